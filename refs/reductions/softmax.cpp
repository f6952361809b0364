// Softmax and its logarithm. Half-precision inputs are computed in float32 and rounded once.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

Tensor softmax_meta(const Tensor& self, int64_t dim, bool half_to_float) {
  wrap_dim(dim, self);
  if (half_to_float) fail("half_to_float must be False; convert self instead");
  if (!same(self.numel(), 0)) require_arithmetic(self.dtype(), Category::floating, Category::floating);
  return contiguous_result(self);
}

template <bool kLog>
Tensor softmax(Builder& b, const Tensor& self, int64_t dim) {
  if (same(self.numel(), 0)) return empty(b, self.shape(), self.dtype());
  const Tensor x = cast(b, self, accumulator(self.dtype()));
  // Without the largest element the exponential cannot overflow.
  const Tensor shifted = sub(b, x, largest_or({b, x}, {dim}, -kInfinity));
  const Tensor weights = b("exp", {shifted});
  const Tensor total = sum(b, weights, {dim}, true);
  return cast(b, kLog ? sub(b, shifted, b("log", {total})) : div(b, weights, total), self.dtype());
}

void add_softmax(Registry& ops, std::string_view name, const std::string& doc, Stage rule) {
  const Op& op = ops.add({
      .signature = fmt::format("_{}(Tensor self, int dim, bool half_to_float) -> Tensor", name),
      .doc = doc,
      .meta = softmax_meta,
      .rule = std::move(rule),
      .works_along_dim = true,
  });
  add_composite(ops,
                {
                    .signature = fmt::format("{}.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", name),
                    .doc = doc,
                    .rule =
                        [&op](Builder& b, const Tensor& self, int64_t dim, OptionalDType dtype) {
                          return b.call(op, {cast(b, self, dtype.value_or(self.dtype())), dim, false});
                        },
                });
}

}  // namespace

void define_softmax(Registry& ops) {
  add_softmax(ops, "softmax", "`exp(self)`, scaled to sum to 1 along a dim.", softmax<false>);
  add_softmax(ops, "log_softmax", "The logarithm of `softmax`.", softmax<true>);
}

}  // namespace primref
