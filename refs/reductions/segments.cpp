// Reductions over runs of a dim whose lengths are data.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

/// The segment of each position along the last dim. Those that none holds get the number of segments.
Term segments_of_positions(const Term& offsets, const Size& length) {
  const Term positions = offsets.of(arange(*offsets.b, length, offsets.dtype()))
                             .expanded(with_size(offsets.shape(), offsets.rank() - 1, length));
  const Term passed = offsets("searchsorted.Tensor", positions, false, true);
  return passed.is(0).pick(offsets.length(-1), passed) - 1;
}

Tensor segment_reduce(Builder& b, const Term& data, std::string_view reduce, const Term& lengths, const Term& indices,
                      const Term& offsets, int64_t axis, bool unsafe, const std::optional<Scalar>& initial) {
  const Reduction reduction = parse_reduction(reduce == "max" ? "amax" : reduce == "min" ? "amin" : reduce);
  require_floats(data);
  const Term& given = offsets ? offsets : lengths;
  if (indices || !given) fail("it takes lengths or offsets, and no indices");
  axis = wrap_dim(axis, data);
  if (given.dtype() != DType::int32 && given.dtype() != DType::int64) fail("{} must be int32 or int64", given);
  require(b,
          Condition(data.rank() > 0 && given.rank() == axis + 1) &&
              equal_sizes(Sizes(given.shape()).drop_back(), Sizes(data.shape()).take_front(axis)),
          "{} must have the dims of {} that come before axis {}, and one more", given, data, axis);
  const Term edges = offsets ? offsets : lengths("cumsum", -1)("constant_pad_nd", Ints{1, 0});
  const Size count = edges.length(-1) - 1;
  const Term sizes = edges.sliced(-1, 1, count + 1) - edges.sliced(-1, 0, count);
  const Term last = edges.selected(-1, -1);
  require(b, sizes >= 0, "segment_reduce: no segment may have a negative length");
  require(b, offsets || unsafe ? last <= data.size(axis) : last.is(data.size(axis)),
          "segment_reduce: the segments do not fit the data");
  const auto placed = [&](const Term& along_axis) {
    Shape shape = along_axis.shape();
    shape.resize(data.rank(), 1);
    return along_axis.reshaped(shape);
  };
  const Term x = data.wide();
  const double identity = reduction == Reduction::amax   ? -kInfinity
                          : reduction == Reduction::amin ? kInfinity
                          : reduction == Reduction::prod ? 1
                                                         : 0;
  const Term start =
      x.of(full(b, with_size(x.shape(), axis, count + 1), initial.value_or(identity).cast_to(data.dtype()), x.dtype()));
  const Term segment = placed(segments_of_positions(edges, data.size(axis))).expanded(x.shape());
  Term totals =
      start("scatter_reduce.two", axis, segment, x, describe(reduction == Reduction::mean ? Reduction::sum : reduction))
          .sliced(axis, 0, count);
  if (reduction == Reduction::mean) totals = totals / placed(initial ? sizes("clamp", 1) : sizes);
  return totals.to(data.dtype()).dense();
}

}  // namespace

void define_segments(Registry& ops) {
  Op op = declared("segment_reduce", "The sum, mean, product, largest or smallest of each run along an axis.",
                   segment_reduce);
  op.error.magnitude = sum_of_magnitudes;
  add_composite(ops, std::move(op));
}

}  // namespace primref
