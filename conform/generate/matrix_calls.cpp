// Calls of factorizations, solvers, norms of matrices, and the rarer products.
#include "calls.h"
#include "check/memory.h"

namespace primref {
namespace {

DType solvable_dtype(Draw& d) { return d.chance(0.25) ? d.dtype(Category::complex) : d.precise(); }
Ints batch_shape(Draw& d) { return d.one_of<Ints>({{}, {}, {2}, {1, 3}, {d.size()}}); }
int64_t side(Draw& d) { return d.chance(0.04) ? d.between(9, 10) : d.small_size(); }

/// Each row has one element that outweighs all others, so no pivot is in doubt. With `shuffles`, that element may be
/// off the diagonal.
Tensor dominant(Draw& d, Ints shape, DType dtype, bool shuffles) {
  const int64_t rows = shape.end()[-2];
  const Ints heavy = shuffles ? d.permutation(rows) : iota(rows);
  const Tensor matrices = d.filled(shape, dtype, false, [&] {
    return Complex{static_cast<double>(d.between(-8, 8)) / 8, static_cast<double>(d.between(-4, 4)) / 8};
  });
  const Elements elements(matrices);
  for_each_position(matrices.shape(), [&](Position at) {
    if (heavy[at[at.size() - 2]] == at.back()) elements.set(at, static_cast<double>(2 * rows + at.back()));
  });
  return matrices;
}

Args factorization(Draw& d, const Op& op) {
  d.tame();
  const llvm::StringRef family = op.family();
  const Ints batch = batch_shape(d);
  const int64_t count = side(d);
  const DType dtype = solvable_dtype(d);
  const bool may_be_oblong = family.contains("lu") && !family.contains("solve");
  const int64_t columns =
      may_be_oblong && d.chance(0.5) ? std::min(count, d.small_size()) : count + (d.slips() ? 1 : 0);
  const bool pivots = !family.contains("cholesky") && !family.contains("triangular") && !family.contains("lu_solve");
  const Tensor matrices = d.slips() && !family.contains("_ex") && !may_be_oblong
                              ? d.within(joined_sizes(batch, {count, count}), dtype, 0, 0)
                              : dominant(d, joined_sizes(batch, {count, columns}), dtype, pivots);
  const bool is_left = !op.signature.position_of("left") || d.chance(0.7);
  const int64_t width = d.between(1, 3);
  const Ints sides = family.contains("linalg_solve") && d.chance(0.2) ? Ints{count}
                     : is_left                                        ? Ints{count, width}
                                                                      : Ints{width, count};
  const Tensor rhs = d.tensor(d.near(joined_sizes(d.chance(0.7) ? batch : Ints(), sides)), dtype);
  const bool starts_with_rhs = family == "triangular_solve" || family == "cholesky_solve" || family == "lu_solve";
  const Tensor swaps = d.within(joined_sizes(batch, {columns}), DType::int32, 1, static_cast<double>(count));
  return by_signature(d, op,
                      {{"self", starts_with_rhs ? rhs : matrices},
                       {"A", matrices},
                       {"input2", matrices},
                       {"LU", matrices},
                       {"LU_data", matrices},
                       {"B", rhs},
                       {"pivots", swaps},
                       {"LU_pivots", swaps},
                       {"pivot", true},
                       {"left", is_left},
                       {"n", d.between(-2, 5)}});
}

Args statuses(Draw& d, const Op& /*op*/) {
  const Ints batch = batch_shape(d);
  const Tensor info = contiguous_copy(d.within(batch, DType::int32, 0, d.slips() ? 2 : 0));
  return {info, d.one_of({"linalg.inv", "linalg.solve", "linalg.cholesky"}), batch.empty()};
}

Args reflections(Draw& d, const Op& op) {
  const Ints batch = batch_shape(d);
  const int64_t rows = side(d);
  const int64_t columns = d.between(0, rows);
  const DType dtype = solvable_dtype(d);
  const auto tensor = [&](const Ints& shape) { return d.within(joined_sizes(batch, shape), dtype, -1, 1); };
  if (!op.signature.position_of("left")) return {tensor({rows, columns}), tensor({d.between(0, columns)})};
  const bool is_left = d.chance(0.5);
  const int64_t other = d.between(1, 3);
  return {tensor({rows, columns}), tensor({columns}), tensor(is_left ? Ints{rows, other} : Ints{other, rows}), is_left,
          d.chance(0.5)};
}

Args exponential(Draw& d, const Op& /*op*/) {
  const int64_t count = d.small_size();
  return {d.within(d.near(joined_sizes(batch_shape(d), {count, count})), solvable_dtype(d), -1, 1)};
}

Args tensor_system(Draw& d, const Op& op) {
  d.tame();
  const Ints sizes{d.between(1, 3), d.between(1, 2)};
  const int64_t count = sizes[0] * sizes[1];
  const Tensor matrix = contiguous_copy(dominant(d, {count, count}, solvable_dtype(d), true));
  const Shape shape = to_shape(joined_sizes(sizes, {count}));
  const Tensor self = matrix.view(shape, contiguous_strides(shape), 0);
  if (op.signature.position_of("ind")) return {self, d.slips() ? 1 : 2};
  return {self, d.tensor(d.near(sizes), self.dtype()), d.chance(0.3) ? Value(Ints{2}) : Value()};
}

Args norm(Draw& d, const Op& op) {
  const Ints shape = d.shape(op.family() == "linalg_norm" ? 1 : 2, 3);
  Ints dims = d.permutation(std::ssize(shape));
  dims.resize(op.family() == "linalg_norm" ? d.between(1, std::min<int64_t>(2, std::ssize(shape))) : 2);
  const bool is_named = op.signature.parameters[1].type == Parameter::Type::text;
  const Value order = is_named ? Value(d.slips() ? "other" : "fro") : d.one_of<Value>({1, -1, HUGE_VAL, -HUGE_VAL, 3});
  const bool has_defaults = op.family() == "linalg_norm";
  return by_signature(d, op,
                      {{"self", d.tensor(shape, d.dtype(Category::floating))},
                       {"ord", has_defaults && !is_named && d.chance(0.3) ? Value() : order},
                       {"dim", has_defaults && d.chance(0.3) ? Value() : Value(dims)},
                       {"dtype", Value()}});
}

/// Two tensors that broadcast, and agree in the dim that is worked on.
Args vectors(Draw& d, const Op& op) {
  d.tame();
  const llvm::StringRef family = op.family();
  Ints shape = d.shape(1, family == "vdot" ? 1 : 3);
  const int64_t dim = op.signature.position_of("dim") ? d.dim(std::ssize(shape)) : -1;
  if (family.contains("cross")) shape = with_extent(shape, dim, 3);
  const DType dtype = d.dtype(family.contains("cross") || family == "vdot" || family == "inner" ? Category::integer
                                                                                                : Category::floating);
  const auto& parameters = op.signature.parameters;
  return by_signature(d, op,
                      {{parameters[0].name, d.tensor(shape, dtype)},
                       {parameters[1].name, d.tensor(d.near(shape), dtype)},
                       {"dim", dim},
                       {"p", d.one_of({1.0, 2.0, 3.0, HUGE_VAL})}});
}

Args added_product(Draw& d, const Op& op) {
  d.tame();
  const Ints sizes{d.size(), d.size(), d.size(), d.size()};
  const DType dtype = d.dtype(Category::integer);
  const bool is_outer = op.family() == "addr";
  return {d.tensor(d.narrower({sizes[0], sizes[1]}), dtype),
          d.tensor(is_outer ? Ints{sizes[0]} : Ints{sizes[2], sizes[0], sizes[3]}, dtype),
          d.tensor(is_outer ? Ints{sizes[1]} : Ints{sizes[2], sizes[3], sizes[1]}, dtype), d.between(0, 2),
          d.between(1, 3)};
}

Args bilinear(Draw& d, const Op& /*op*/) {
  d.tame();
  const Ints batch = batch_shape(d);
  const Ints weight{d.between(1, 3), d.between(1, 4), d.between(1, 3)};
  const DType dtype = d.floating();
  return {d.tensor(joined_sizes(batch, {weight[1]}), dtype), d.tensor(d.near(joined_sizes(batch, {weight[2]})), dtype),
          d.tensor(weight, dtype), d.chance(0.5) ? d.tensor({weight[0]}, dtype) : Tensor()};
}

/// The product that `bilinear` takes, or one of those that its gradients take.
Args trilinear(Draw& d, const Op& /*op*/) {
  d.tame();
  const Ints sizes{d.between(1, 3), d.between(1, 3), d.between(1, 4), d.between(1, 3)};
  std::array<Ints, 4> lacked{Ints{1, 3}, Ints{0}, Ints{1, 2}, Ints{2, 3}};
  std::swap(lacked[d.between(0, 3)], lacked.back());
  const DType dtype = d.precise();
  const auto factor = [&](size_t which) {
    Ints shape = sizes;
    for (const int64_t dim : llvm::reverse(lacked[which])) shape.erase(shape.begin() + dim);
    return d.tensor(shape, dtype);
  };
  return {factor(0), factor(1), factor(2), lacked[0], lacked[1], lacked[2], lacked[3]};
}

Args chain(Draw& d, const Op& /*op*/) {
  d.tame();
  const DType dtype = d.dtype(Category::integer);
  Tensors factors;
  int64_t rows = d.between(1, 4);
  for (int64_t left = d.between(2, 4); left > 0; --left) {
    const int64_t columns = d.between(1, 4);
    const Ints shape = factors.empty() && d.chance(0.2) ? Ints{columns}
                       : left == 1 && d.chance(0.2)     ? Ints{rows}
                                                        : Ints{rows, columns};
    factors.push_back(d.tensor(d.near(shape), dtype));
    rows = columns;
  }
  return {factors};
}

/// PyTorch wants rows of whole 16 bytes, and leaves what follows the last group unset.
Args grouped(Draw& d, const Op& op) {
  d.be_careful();
  d.tame();
  const bool is_atens = op.signature.position_of("bias").has_value();
  const auto size = [&] { return is_atens ? 8 * d.between(1, 2) : d.between(1, 5); };
  const Ints sizes{d.between(1, 4), size(), size(), size()};
  const DType dtype = d.one_of({DType::float32, DType::float32, DType::bfloat16});
  const std::array<bool, 2> is_matrix{!is_atens || d.chance(0.6), is_atens && d.chance(0.4)};
  const auto factor = [&](size_t which) {
    const Ints matrix{sizes[which + 1], sizes[which + 2]};
    return contiguous_copy(d.tensor(is_matrix[which] ? matrix : joined_sizes({sizes[0]}, matrix), dtype));
  };
  const int64_t length = is_matrix[0] && is_matrix[1] ? sizes[2] : is_matrix[0] ? sizes[1] : sizes[3];
  Ints ends(sizes[0]);
  for (int64_t& end : ends) end = d.between(0, length);
  llvm::sort(ends);
  if (is_atens) ends.back() = length;
  const Tensor offsets = make_tensor(DType::int32, Size(sizes[0]), std::vector<Scalar>(ends.begin(), ends.end()));
  return {factor(0), factor(1), is_matrix[0] || is_matrix[1] ? offsets : Tensor()};
}

}  // namespace

DrawArguments matrix_arguments(const Op& op) {
  return llvm::StringSwitch<DrawArguments>(op.family())
      .Cases("linalg_cholesky", "linalg_cholesky_ex", "cholesky_solve", "cholesky_inverse", factorization)
      .Cases("linalg_lu", "linalg_lu_factor", "linalg_lu_factor_ex", "linalg_lu_solve", "lu_solve", "lu_unpack",
             factorization)
      .Cases("linalg_det", "det", "linalg_slogdet", "slogdet", "logdet", "linalg_matrix_power", "matrix_power",
             factorization)
      .Cases("linalg_solve", "linalg_solve_ex", "linalg_solve_triangular", "triangular_solve", factorization)
      .Cases("linalg_inv", "linalg_inv_ex", "inverse", factorization)
      .Cases("_linalg_det", "_linalg_slogdet", "_linalg_solve_ex", factorization)
      .Case("_linalg_check_errors", statuses)
      .Cases("linalg_householder_product", "orgqr", "ormqr", reflections)
      .Cases("linalg_matrix_exp", "matrix_exp", exponential)
      .Cases("linalg_tensorinv", "linalg_tensorsolve", tensor_system)
      .Cases("linalg_norm", "linalg_matrix_norm", norm)
      .Cases("cross", "linalg_cross", "vdot", "linalg_vecdot", "inner", "cosine_similarity", "pairwise_distance",
             "dist", vectors)
      .Cases("addr", "addbmm", added_product)
      .Case("bilinear", bilinear)
      .Case("_trilinear", trilinear)
      .Case("linalg_multi_dot", chain)
      .Cases("_grouped_mm", "grouped_mm_fallback", grouped)
      .Default(nullptr);
}

}  // namespace primref
