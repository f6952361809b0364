// Calls of the ops that reduce, scan, order or search.
#include <primref/conform/subject.h>

#include "calls.h"
#include "check/memory.h"

namespace primref {
namespace {

/// Keeps dims short, because whether a long product overflows depends on the order of its factors.
Args product(Draw& d, const Op& op) {
  Ints shape = d.shape();
  for (int64_t& size : shape) size = std::min<int64_t>(size, 9);
  return by_signature(d, op, {{"self", d.target(shape, d.dtype())}});
}

Args norm(Draw& d, const Op& op) {
  const Scalar order = d.one_of<Scalar>({2, 2, 1, 0, 3, 0.5, -1, HUGE_VAL, -HUGE_VAL});
  return by_signature(d, op, {{"ord", order}, {"p", order}});
}

Args variance(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  const Tensor self = d.tensor(shape, d.dtype(Category::floating));
  return by_signature(d, op, {{"self", self}, {"correction", d.one_of<Value>({{}, 0, 1, 0.5, -1, 2, 7})}});
}

Args softmax(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  return by_signature(d, op, {{"self", d.logits(shape, d.chance(0.8) ? d.floating() : d.dtype())}});
}

Args topk(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  const int64_t dim = d.dim(std::ssize(shape));
  const int64_t k = d.slips() ? d.one_of<int64_t>({-1, 99}) : d.between(0, extent_of(dim, shape));
  return by_signature(d, op, {{"self", d.tensor(shape, d.dtype())}, {"k", k}, {"dim", dim}});
}

Args diff(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape(1, 3);
  const Tensor self = d.tensor(shape, d.dtype());
  const int64_t dim = d.dim(self.rank());
  const auto edge = [&] {
    return d.chance(0.3) ? d.tensor(d.near(with_extent(shape, dim, d.small_size())), self.dtype()) : Tensor();
  };
  return {self, d.slips() ? -1 : d.one_of({1, 1, 2, 5, 0}), dim, edge(), edge()};
}

Args search(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  const DType dtype = d.dtype(Category::integer, Category::floating);
  const Tensor wanted = d.tensor(shape, dtype);
  const bool is_batched = op.signature.position_of("sorter") && shape.size() > 1 && d.chance(0.5);
  const Ints searched = is_batched ? with_extent(shape, -1, d.size()) : Ints{d.size()};
  const Tensor unsorted = d.tensor(searched, d.chance(0.2) ? d.dtype(Category::integer, Category::floating) : dtype);
  // A call that is meant to be invalid may have a dtype that cannot be sorted, so sort a float32 copy.
  const DType own =
      is_complex(unsorted.dtype()) || !has_arithmetic(unsorted.dtype()) ? DType::float32 : unsorted.dtype();
  const Results sorted = eager_subject(reference_backend())({.op = "sort", .args = {contiguous_copy(unsorted, own)}});
  const bool has_sorter = op.signature.position_of("sorter") && d.chance(0.3);
  const bool takes_tensor = op.signature.overload.starts_with("Tensor");
  d.tame();
  return by_signature(d, op,
                      {{"self", takes_tensor ? Value(wanted) : Value(d.number(dtype))},
                       {"boundaries", sorted[0]},
                       {"sorted_sequence", has_sorter ? Value(unsorted) : sorted[0]},
                       {"sorter", has_sorter ? sorted[1] : Value()}});
}

Args isin(Draw& d, const Op& op) {
  if (op.signature.overload != "Tensor_Tensor") return by_signature(d, op);
  const Ints shape = d.shape();
  const Tensor elements = d.tensor(shape, d.dtype());
  const Ints tested{d.chance(0.5) ? d.size() : d.between(8, 40)};
  return by_signature(d, op, {{"elements", elements}, {"test_elements", d.tensor(tested, elements.dtype())}});
}

Args bincount(Draw& d, const Op& /*op*/) {
  const Ints shape = d.near(d.shape(1, 1));
  const DType dtype = d.dtype(Category::integer, Category::integer);
  const Tensor bins = d.filled(shape, dtype, true, [&] { return d.between(d.slips() ? -1 : 0, 5); });
  const DType weighed = d.dtype(Category::integer, Category::floating);
  return {bins, d.chance(0.5) ? d.tensor(d.near(shape), weighed) : Tensor(), d.slips() ? -1 : d.one_of({0, 0, 3, 8})};
}

Args histc(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape();
  Args args{d.tensor(shape, d.floating()), d.slips() ? 0 : d.one_of({1, 2, 4, 7, 10})};
  llvm::append_range(args, d.slips() ? Args{2, 1} : d.one_of<Args>({{0, 0}, {-2, 2}, {0, 3.5}, {1, 1}, {-0.3, 1.1}}));
  return args;
}

}  // namespace

DrawArguments reduction_arguments(const Op& op) {
  const std::string_view family = op.family();
  return llvm::StringSwitch<DrawArguments>(family)
      .Case("prod", product)
      .Cases("norm", "linalg_vector_norm", norm)
      .Cases("var", "std", "var_mean", "std_mean", variance)
      .Cases("softmax", "_softmax", "_safe_softmax", "log_softmax", "_log_softmax", "logsumexp", softmax)
      .Case("topk", topk)
      .Case("diff", diff)
      .Cases("searchsorted", "bucketize", search)
      .Case("isin", isin)
      .Case("bincount", bincount)
      .Case("histc", histc)
      .Default(nullptr);
}

}  // namespace primref
