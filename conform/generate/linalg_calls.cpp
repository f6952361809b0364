// Calls of products, contractions and distances.
#include "calls.h"

namespace primref {
namespace {

/// The ranks of an op's two factors.
std::pair<int64_t, int64_t> ranks_of_factors(Draw& d, std::string_view family) {
  using Ranks = std::pair<int64_t, int64_t>;
  return llvm::StringSwitch<Ranks>(family)
      .Cases("mm", "addmm", {2, 2})
      .Cases("bmm", "baddbmm", {3, 3})
      .Cases("mv", "addmv", {2, 1})
      .Case("dot", {1, 1})
      .Default(Ranks{0, d.one_of({1, 2, 2, 2, 3})});
}

Args product(Draw& d, const Op& op) {
  const auto [left_rank, right_rank] = ranks_of_factors(d, op.family());
  const Ints left = left_rank > 0 ? d.shape(left_rank, left_rank) : d.shape(1, 4);
  Ints right{left.back()};
  if (right_rank > 1) right.push_back(d.size());
  if (right_rank > 2)
    right.insert(right.begin(), left.size() > 2 && (left_rank > 0 || d.chance(0.8)) ? left.end()[-3] : 1);
  if (llvm::is_contained(left, 0) || llvm::is_contained(right, 0)) d.be_careful();
  const bool has_out_dtype = op.signature.position_of("out_dtype").has_value();
  const DType dtype = d.dtype(has_out_dtype ? Category::floating : Category::integer);
  Args args{d.tensor(left, dtype)};
  const DType other = d.like(dtype);
  args.emplace_back(d.tensor(d.near(right), other));
  if (has_out_dtype) args.emplace_back(d.chance(0.8) ? accumulator(dtype) : d.like(dtype));
  if (!op.signature.position_of("beta")) return args;

  Ints result(left.begin(), left.end() - 1);
  if (right_rank > 1) result.push_back(right.back());
  args.insert(args.begin(), d.tensor(d.narrower(result), dtype));
  const auto factor = [&] { return d.one_of<Scalar>({1, 1, 0, 2, -3, is_exact(dtype) ? Scalar(5) : Scalar(0.125)}); };
  args.insert(args.end(), {factor(), factor()});
  return args;
}

Args linear(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape(1, 4);
  const DType dtype = d.dtype(Category::integer);
  const int64_t outputs = d.size();
  return {d.tensor(shape, dtype), d.tensor(d.near({outputs, shape.back()}), dtype),
          d.chance(0.6) ? d.tensor({outputs}, dtype) : Tensor()};
}

Args outer(Draw& d, const Op& /*op*/) {
  const auto vector = [&] {
    const Ints shape = d.near(d.shape(1, 1));
    return d.tensor(shape, d.dtype());
  };
  return {vector(), vector()};
}

Args tensordot(Draw& d, const Op& /*op*/) {
  const Ints left = d.shape();
  const DType dtype = d.dtype(Category::integer);
  const Ints summed = d.dims(std::ssize(left));
  Ints right = d.chance(0.5) ? Ints{d.small_size()} : Ints();
  Ints places;
  for (const int64_t dim : summed) {
    places.push_back(std::ssize(right));
    right.push_back(extent_of(dim, left));
  }
  return {d.tensor(left, dtype), d.tensor(d.near(right), dtype), summed, places};
}

Args einsum(Draw& d, const Op& /*op*/) {
  constexpr std::string_view kLabels = "abcZ";
  Ints sizes = d.shape(1, 3);
  const auto first_rank = std::ssize(sizes);
  while (sizes.size() < kLabels.size()) sizes.push_back(d.small_size());
  const DType dtype = d.dtype(Category::integer);
  const Ints hidden{d.between(1, 2), d.between(1, 2)};
  std::vector<std::string> terms{std::string(kLabels.substr(0, first_rank))};
  Tensors operands{d.tensor({sizes.begin(), sizes.begin() + first_rank}, dtype)};
  for (int64_t more = d.one_of({0, 1, 1, 1, 2}); more > 0; --more) {
    const bool has_ellipsis = d.chance(0.2);
    Ints shape = has_ellipsis ? d.narrower(hidden) : Ints();
    std::string& term = terms.emplace_back(has_ellipsis ? "..." : "");
    Ints labels = d.permutation(std::ssize(kLabels));
    labels.resize(d.between(0, 3));
    if (labels.size() > 1 && d.chance(0.15)) labels.back() = labels.front();
    for (const int64_t label : labels) {
      term += kLabels[label];
      shape.push_back(d.chance(0.05) ? 1 : sizes[label]);
    }
    operands.push_back(d.tensor(d.near(shape), dtype));
  }
  std::string equation = joined(terms, ",");
  std::string result = equation.find('.') != std::string::npos && d.chance(0.7) ? "->..." : "->";
  for (const int64_t label : d.permutation(std::ssize(kLabels))) {
    if ((equation.find(kLabels[label]) != std::string::npos || d.slips()) && d.chance(0.6)) result += kLabels[label];
  }
  return {d.chance(0.75) ? equation + result : equation, operands};
}

Args distances(Draw& d, const Op& op) {
  const bool is_within = op.signature.parameters[0].name == "self";
  const Ints shape = d.shape(2, is_within ? 2 : 3);
  const Tensor points = d.tensor(shape, d.floating());
  const double p =
      d.slips() && op.family() != "_pdist_forward" ? -1 : d.one_of({2.0, 2.0, 1.0, 0.0, 3.0, 0.5, HUGE_VAL});
  if (is_within) return {points, p};
  const Tensor others = d.tensor(d.near(with_extent(shape, -2, d.size())), points.dtype());
  if (!op.signature.position_of("p")) return {points, others};
  return {points, others, p, d.slips() ? Value(3) : d.one_of<Value>({{}, 0, 1, 2})};
}

}  // namespace

DrawArguments linalg_arguments(const Op& op) {
  const std::string_view family = op.family();
  return llvm::StringSwitch<DrawArguments>(family)
      .Cases("mm", "bmm", "mv", "dot", "matmul", "linalg_matmul", "addmm", "addmv", "baddbmm", product)
      .Case("linear", linear)
      .Case("outer", outer)
      .Case("tensordot", tensordot)
      .Case("einsum", einsum)
      .Cases("cdist", "_cdist_forward", "pdist", "_pdist_forward", "_euclidean_dist", distances)
      .Default(nullptr);
}

}  // namespace primref
