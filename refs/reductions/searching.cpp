// Ops that find values, or count them by bin.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

/// A binary search in the last dim of `sorted` for all of `values` at once. They differ only in that dim.
Term bisect(const Term& sorted, const Term& values, bool right) {
  Builder& b = *sorted.b;
  const Size length = sorted.shape().back();
  Term low(b, full(b, values.shape(), 0, DType::int64));
  Term high = low + length;
  // The extra element is read by searches that have ended, so that no index leaves its range.
  const Term padded(b,
                    cat(b, {sorted, full(b, with_size(sorted.shape(), sorted.rank() - 1, 1), 0, sorted.dtype())}, -1));
  for (int round = 0; round < doublings_past(length); ++round) {
    const Term middle = (low + high)("div.Scalar_mode", 2, "floor");
    const Term probe = padded("gather", -1, middle);
    const Term has_ended = low.is(high);
    const Term goes_left = has_ended | (right ? probe > values : probe >= values);
    low = goes_left.pick(low, middle + 1);
    high = goes_left.pick(middle, high);
  }
  return low;
}

Tensor searchsorted(Builder& b, const Tensor& sorted_sequence, const Value& self, bool out_int32, bool right,
                    std::optional<std::string_view> side, const Tensor& sorter) {
  if (side && side != "right" && (side != "left" || right))
    fail("side is '{}', but must be right, or left if right is False", *side);
  const DType common = result_type({sorted_sequence, self});
  Term values = operand(b, self, common);
  const Shape shape = values.shape();
  if (sorted_sequence.rank() == 1) values = {b, flatten(b, values)};
  if (sorted_sequence.rank() == 0 || values.rank() != sorted_sequence.rank())
    fail("{} cannot be searched for {}", sorted_sequence, self);
  require(b, equal_sizes(Sizes(values.shape()).drop_back(), Sizes(sorted_sequence.shape()).drop_back()),
          "{} and {} may differ only in the last dim", sorted_sequence, self);
  Term sorted = operand(b, sorted_sequence, common);
  if (sorter) {
    if (sorter.dtype() != DType::int64) fail("sorter must be int64, not {}", sorter);
    require(b, equal_sizes(sorter.shape(), sorted.shape()), "sorter {} must have the shape of {}", sorter,
            sorted_sequence);
    sorted = sorted("gather", -1, sorter);
  }
  const DType dtype = out_int32 ? DType::int32 : DType::int64;
  if (same(values.numel(), 0)) return empty(b, shape, dtype);
  require_arithmetic(common, Category::integer, Category::floating);
  return view(b, b("contiguous", {bisect(sorted, values, right || side == "right").to(dtype)}), shape);
}

Tensor bucketize(Builder& b, const Value& self, const Tensor& boundaries, bool out_int32, bool right) {
  if (boundaries.rank() != 1) fail("boundaries must be a vector, not {}", boundaries);
  return searchsorted(b, boundaries, self, out_int32, right, std::nullopt, {});
}

Tensor bincount_meta(Checker& m, const Tensor& self, const Tensor& weights, const Size& minlength) {
  require_arithmetic(self.dtype(), Category::integer, Category::integer);
  m.require(minlength >= 0, "minlength is {}, but must not be negative", minlength);
  if (self.rank() != 1) fail("{} must be a vector", self);
  if (same(self.numel(), 0)) return Tensor::fresh(DType::int64, minlength);
  DType dtype = DType::int64;
  if (weights) {
    m.require(equal_sizes(weights.shape(), self.shape()), "weights {} must have the shape of {}", weights, self);
    dtype = weights.dtype() == DType::float32 ? DType::float32 : DType::float64;
  }
  m.may_refuse_data();
  return Tensor::fresh(dtype, m.unknown_size({minlength.range().low, INT64_MAX}));
}

Tensor bincount(Builder& b, const Result& out, const Tensor& self, const Tensor& weights, const Size& minlength) {
  if (same(self.numel(), 0)) return full(b, minlength, 0, out.dtype());
  require(b, ge(b, self, 0), "bincount: self must not be negative");
  const Tensor bins = cast(b, self, self.dtype() == DType::int32 ? DType::int32 : DType::int64);
  // The -1 stands in for the largest bin when there is none.
  const Size last = item(b, amax(b, cat(b, {bins, full(b, Size(1), -1, bins.dtype())}, 0), {0}));
  Tensor counts = full(b, max(last + 1, minlength), 0, out.dtype());
  index_put_(b, counts, {bins}, weights ? cast(b, weights, out.dtype()) : scalar_tensor(b, 1, out.dtype()),
             Accumulate::yes);
  return counts;
}

/// 1, or for a value too large to notice that, just enough for a sum to round to its neighbour. In half precision,
/// PyTorch lets the range stay empty.
Term margin_around(const Term& x) {
  if (is_half(x.dtype())) return x.constant(1);
  const double half_ulp = x.dtype() == DType::float32 ? 0x1p-24 : 0x1p-53;
  return (x("abs") * (half_ulp * (1 + 2 * half_ulp)))("clamp", 1);
}

Tensor histc(Builder& b, const Tensor& self, int64_t bins, double min, double max) {
  require_arithmetic(self.dtype(), Category::floating, Category::floating);
  if (bins <= 0) fail("bins is {}, but must be positive", bins);
  if (!(min <= max) || !std::isfinite(max - min)) fail("[{}, {}] is not a finite range", min, max);
  if (same(self.numel(), 0)) return full(b, Size(bins), 0, self.dtype());
  // Each step is rounded to self's own dtype, which decides the bin of a value in half precision.
  const Term x(b, flatten(b, self));
  const auto constant = [&](double number) { return x.constant(Scalar(number).cast_to(x.dtype())); };
  Term low = constant(min);
  Term high = constant(max);
  if (min == max) {
    require(b, x("isfinite"), "histc: the range of self is not finite");
    const Term least = -largest_or(-x, {0}, -kInfinity);
    const Term most = largest_or(x, {0}, -kInfinity);
    const Term margin = least.is(most).pick(margin_around(least), 0);
    low = least - margin;
    high = most + margin;
  }
  const Term is_above = x >= low;
  const Term is_inside = is_above & (x <= high);
  const Term scaled = (x - low) * constant(static_cast<double>(bins));
  const Term bin = is_inside.pick(scaled / (high - low), 0).to(DType::int64)("clamp", 0, bins - 1);
  const Tensor counts = full(b, Size(bins), 0, DType::int64);
  index_put_(b, counts, {bin}, is_inside.to(DType::int64), Accumulate::yes);
  return cast(b, counts, self.dtype());
}

}  // namespace

void define_searching(Registry& ops) {
  add_composite(ops, "nonzero_numpy(Tensor self) -> Tensor[]", "`where` with only a condition.",
                [](Call& call) { return call.builder.call(call.builder.ops().at("where"), call.args); });
  for (const std::string_view type : {"Tensor", "Scalar"}) {
    add_composite(ops,
                  fmt::format("searchsorted.{0}(Tensor sorted_sequence, {0} self, *, bool out_int32=False, bool "
                              "right=False, str? side=None, Tensor? sorter=None) -> Tensor",
                              type),
                  "Where each value would go in a sorted last dim.", searchsorted);
    add_composite(
        ops,
        fmt::format("bucketize.{0}({0} self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor",
                    type),
        "`searchsorted` in a vector.", bucketize);
  }
  ops.add({
      .signature = "bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor",
      .doc = "How often each integer occurs, or the sum of its weights.",
      .meta = bincount_meta,
      .rule = bincount,
  });
  add_composite(ops, "histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor",
                "How many values fall into each of equally wide bins. Equal bounds mean the range of self.", histc);
}

}  // namespace primref
