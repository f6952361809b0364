// Integrals and derivatives of sampled functions.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

Term without_first(const Term& x, int64_t dim, int64_t count = 1) { return x("slice.Tensor", dim, count); }
Term without_last(const Term& x, int64_t dim, int64_t count = 1) { return x("slice.Tensor", dim, 0, -count); }
Term differences(const Term& x, int64_t dim) { return without_first(x, dim) - without_last(x, dim); }

template <bool kAccumulates>
Tensor trapezoid(Builder& b, const Term& y, const Value& spacing, int64_t dim) {
  if (y.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no dim to integrate over");
  dim = wrap_dim(dim, y);
  if (y.dtype() == DType::boolean || result_type(spacing) == DType::boolean) fail("bools cannot be integrated");
  if (!kAccumulates && same(y.size(dim), 0)) return full(b, without_dim(y.shape(), dim), 0, y.dtype());
  const Term heights = without_last(y, dim) + without_first(y, dim);
  const auto total = [&](const Term& areas) { return kAccumulates ? areas("cumsum", dim) : areas.summed({dim}); };
  if (const auto* dx = spacing.get_if<Scalar>()) {
    if (dx->category() == Category::complex) fail("dx must be real, not {}", *dx);
    if (kAccumulates) return total(heights * (dx->as<double>() / 2));
    // A symbolic dim may turn out to be empty, and then its ends are sums of nothing.
    const auto end = [&](int64_t at, const Value& stop) {
      if (b.asserted.imply(y.size(dim) > 0)) return y.selected(dim, at);
      return y("slice.Tensor", dim, at, stop).summed({dim}).to(y.dtype());
    };
    const Term area = (y.summed({dim}) - (end(0, 1) + end(-1, {})) * 0.5) * dx->as<double>();
    if (b.asserted.imply(y.size(dim) > 0)) return area;
    // An empty dim gives +0, also for a negative `dx`.
    return where(b, scalar_tensor(b, Scalar::boolean(y.size(dim) == 0), DType::boolean), 0, area);
  }
  const Term x = y.of(spacing.tensor());
  Shape shape = x.shape();
  if (x.rank() == 1) {
    require(b, x.size(0) == y.size(dim), "x {} must have a point for each position of dim {} of {}", x, dim, y);
    shape = with_size(Shape(y.rank(), 1), dim, x.size(0));
  }
  shape.insert(shape.begin(), std::max<int64_t>(y.rank() - std::ssize(shape), 0), 1);
  return total(heights * differences(x.reshaped(shape), dim)) / 2.0;
}

/// Central differences inside, and at each end the slope of the line or the parabola through the nearest points.
Tensor derivative(const Term& y, const Value& spacing, int64_t dim, int64_t edge_order) {
  Builder& b = *y.b;
  const Size count = y.size(dim);
  require(b, count > edge_order, "dim {} of {} needs more than {} points", dim, y, edge_order);
  const auto part = [&](const Term& x, const Size& start, const Size& length) {
    return x.sliced(dim, start, start + length);
  };
  Value steps = spacing;
  if (const auto* coordinates = spacing.get_if<Tensor>()) {
    require(b, equal_sizes(coordinates->shape(), count), "the coordinates {} must have the shape [{}]", *coordinates,
            count);
    steps = differences(y.of(view(b, *coordinates, with_size(Shape(y.rank(), 1), dim, count))), dim);
  }
  const Term slopes = differences(y.to(inexact(result_type({y, steps}))), dim) / steps;
  const Term before = without_last(slopes, dim);
  const Term change = without_first(slopes, dim) - before;
  // How far each inner point lies between the middles of the steps around it.
  Term share = change.constant(0.5).expanded(change.shape());
  if (const auto* widths = steps.get_if<Tensor>()) {
    const Term left = without_last(y.of(*widths), dim);
    share = left / (left + without_first(y.of(*widths), dim));
  }
  const Term bend = change * share;
  Term first = part(slopes, 0, 1);
  Term last = part(slopes, count - 2, 1);
  if (edge_order == 2) {
    first = first - part(bend, 0, 1);
    last = last + part(change - bend, count - 3, 1);
  }
  return cat(b, {first, before + bend, last}, dim);
}

Tensors gradient(Call& call, const Term& self) {
  if (self.dtype() == DType::uint8) fail("{} must be signed", self);
  const auto edge_order = unpack<int64_t>(call.named("edge_order"));
  if (edge_order != 1 && edge_order != 2) fail("edge_order is {}, but must be 1 or 2", edge_order);
  const Value& dim = call.named("dim");
  const Ints dims = dim.is_none()              ? iota(self.rank())
                    : dim.size_if() != nullptr ? Ints{unpack<int64_t>(dim)}
                                               : unpack<Ints>(dim);
  if (self.rank() == 0 && !dims.empty()) fail(ErrorKind::index, "a 0-dim tensor has no dim to differentiate along");
  if (self.dtype() == DType::boolean && !dims.empty()) fail("bools have no differences");
  const Value spacing = argument_or<Value>(call, "spacing", 1.0);
  const auto* listed = spacing.get_if<Value::List>();
  if (listed != nullptr && listed->size() != dims.size())
    fail("there must be a spacing for each of {}", counted(dims.size(), "dim"));
  Tensors results;
  for (const int64_t each : wrap_dims(dims, self.rank()))
    results.push_back(derivative(self, listed != nullptr ? (*listed)[results.size()] : spacing, each, edge_order));
  return results;
}

}  // namespace

void define_calculus(Registry& ops) {
  add_each(ops, {"trapezoid.x", "trapezoid.dx", "trapz.x", "trapz.dx"}, "The integral by the trapezoid rule.",
           trapezoid<false>);
  add_each(ops, {"cumulative_trapezoid.x", "cumulative_trapezoid.dx"}, "`trapezoid` up to each point.",
           trapezoid<true>);
  add_each(ops,
           {"gradient.scalarint", "gradient.scalararray", "gradient.array", "gradient.scalarrayint",
            "gradient.scalarrayarray", "gradient.tensorarrayint", "gradient.tensorarray"},
           "The derivative along each dim, by differences.", gradient);
}

}  // namespace primref
