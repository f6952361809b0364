// Ops that resize the dims after the channels, one dim at a time.
#include <primref/refs/interpolation.h>

#include <cmath>

#include "families.h"
#include "positions.h"
#include "vision/sampling.h"
#include "windows.h"

namespace primref {
namespace {

enum class Method : uint8_t { nearest, nearest_exact, linear, cubic, lanczos };

struct Kind {
  bool interpolates() const { return method >= Method::linear; }
  std::string base() const {
    const bool is_private = antialiases || method == Method::nearest_exact;
    return fmt::format("{}upsample_{}{}d{}", is_private ? "_" : "", name, axes, antialiases ? "_aa" : "");
  }

  std::string_view name;
  int64_t axes;
  Method method;
  bool antialiases = false;
};

/// `length * factor`, rounded down.
Size scaled_length(const Size& length, double factor) {
  if (!(factor > 0 && factor < 0x1p31)) fail("the scale factor {} must be positive, and below 2^31", factor);
  if (length.is_concrete()) return Scalar(length.typical() * factor).cast_to(DType::int64).as<int64_t>();
  return python_call("trunc", *python_call("*", {length, factor}))->encoded();
}

/// The arguments of either overload.
struct Resizing {
  Resizing(const Call& call, Kind kind, Tensor source)
      : input(std::move(source)), kind(kind), aligns_corners(argument_or(call, "align_corners", false)) {
    if (input.rank() != kind.axes + 2) fail("{} must have {} dims", input, kind.axes + 2);
    const Value& size = call.args[1];
    if (call.op.signature.overload != "vec") {
      for (const Value& factor : llvm::ArrayRef<Value>(call.args).take_back(kind.axes)) {
        factors.push_back(factor.is_none() ? 0 : unpack<double>(factor));
      }
    } else if (size.is_none() == call.args.back().is_none()) {
      fail("it takes either output_size or scale_factors");
    } else {
      factors = size.is_none() ? unpack<decltype(factors)>(call.args.back()) : decltype(factors)(kind.axes, 0);
    }
    if (!size.is_none()) sizes = unpack<Shape>(size);
    if (std::ssize(factors) != kind.axes || (!size.is_none() && std::ssize(sizes) != kind.axes)) {
      fail("there must be a size or a factor for each of {}", counted(kind.axes, "dim"));
    }
    for (int64_t axis = std::ssize(sizes); axis < kind.axes; ++axis) {
      sizes.push_back(scaled_length(input.size(axis + 2), factors[axis]));
    }
  }

  bool is_in_fixed_point() const { return kind.interpolates() && input.dtype() == DType::uint8; }
  bool skips_equal_sizes() const {
    return kind.antialiases ? !is_undone : kind.method == Method::linear || is_in_fixed_point();
  }

  /// Whether the kernel that PyTorch picks ignores the factor of a dim whose size grows by exactly this multiple.
  Condition has_shortcut(int64_t multiple) const {
    if (kind.method == Method::nearest && is_undone) return true;
    if (kind.method != Method::nearest || sizes.size() == 1) return skips_equal_sizes() && multiple == 1;
    const MemoryFormat last = sizes.size() == 2 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d;
    return (sizes.size() == 2 && sizes[0] + sizes[1] <= 128) ||
           (has_strides(input, strides_in(last, input.shape())) && input.size(1) > 3);
  }

  /// How far the input moves for each element of the result. It is rounded as PyTorch's is, since that picks elements.
  Tensor step(Builder& b, int64_t axis, DType dtype) const {
    if (!aligns_corners && factors[axis] > 0) {
      Tensor given = scalar_tensor(b, 1 / factors[axis], dtype);
      for (const int64_t multiple : {1, 2}) {
        const Condition overrules = sizes[axis] == input.size(axis + 2) * multiple && has_shortcut(multiple);
        if (!possibly(overrules) || factors[axis] == static_cast<double>(multiple)) continue;
        given = where(b, scalar_tensor(b, overrules.indicator(), DType::boolean), 1.0 / static_cast<double>(multiple),
                      given);
      }
      return given;
    }
    const int64_t ends = aligns_corners ? 1 : 0;
    const Size steps = sizes[axis] - ends;
    return div(b, scalar_tensor(b, (input.size(axis + 2) - ends) * (kind.antialiases ? min(steps, 1) : 1), dtype),
               max(steps, 1));
  }

  Tensor input;
  Kind kind;
  bool aligns_corners;
  /// Whether it is for the gradient.
  bool is_undone = false;
  Shape sizes;
  /// One that is not positive stands for the ratio of the sizes.
  llvm::SmallVector<double, 3> factors;
};

Tensor upsample_meta(Checker& m, const Resizing& r) {
  const Kind& kind = r.kind;
  check_pool_input(m, r.input, kind.axes);
  for (const Size& size : r.sizes) m.require(size > 0, "the result's sizes {} must be positive", r.sizes);
  const bool takes_bytes = !kind.interpolates() || kind.axes == 2;
  if (r.input.dtype() != DType::uint8 || !takes_bytes)
    require_arithmetic(r.input.dtype(), Category::floating, Category::floating);
  if (kind.antialiases && is_half(r.input.dtype())) fail("{} must be in single or double precision", r.input);
  return pooled_result(r.input, r.sizes);
}

/// A position in the input for each element of the result, and its weight. These may have rows to be summed over.
struct Source : Tap {
  /// With rows, whether each position lies within the filter. A weight of 0 would not keep an infinity out.
  Tensor is_read;
};
using Sources = llvm::SmallVector<Source, 4>;

/// Whether PyTorch leaves an axis as it is, where only the sizes at run time tell. Absent if it surely does not.
Tensor turns_out_skipped(Builder& b, const Resizing& r, int64_t axis) {
  const Condition is_skipped = Condition(r.skips_equal_sizes()) && r.input.size(axis + 2) == r.sizes[axis];
  return possibly(is_skipped) ? scalar_tensor(b, is_skipped.indicator(), DType::boolean) : Tensor();
}

Sources nearest_sources(Builder& b, const Resizing& r, int64_t axis) {
  const Size length = r.input.size(axis + 2);
  const Tensor step = r.step(b, axis, DType::float32);
  const Term count(b, arange(b, r.sizes[axis], DType::float32));
  const Term at = (r.kind.method == Method::nearest_exact ? count + 0.5 : count) * step;
  const Tensor whole = cast(b, minimum(b, at, length), position_dtype(b, length * 2));
  return {{{at.of(minimum(b, whole, length - 1)), at.of({})}}};
}

Sources neighbours(Builder& b, const Resizing& r, int64_t axis, DType dtype) {
  const Size last = r.input.size(axis + 2) - 1;
  const Tensor step = r.step(b, axis, dtype);
  const Term count(b, arange(b, r.sizes[axis], dtype));
  Term at = r.aligns_corners ? count * step : (count + 0.5) * step - 0.5;
  if (r.kind.method == Method::linear) at = at("clamp", 0);
  const Term whole = at("floor")("clamp", Value(), last);
  const Term t = (at - whole)("clamp", 0, 1);
  const Terms weights = r.kind.method == Method::linear ? Terms{1 - t, t} : cubic_weights(t);
  const Term before = whole.to(position_dtype(b, last + 2));
  Sources sources;
  for (const Term& weight : weights)
    sources.push_back({{(before + (std::ssize(sources) + 1 - std::ssize(weights) / 2))("clamp", 0, last), weight}});
  if (const Tensor is_skipped = r.kind.method == Method::linear ? turns_out_skipped(b, r, axis) : Tensor())
    sources[1].position = before.of(is_skipped).pick(sources[0].position, sources[1].position);
  return sources;
}

/// At a distance, within a radius of 1, 2 or 3. This cubic has a = -1/2.
Term filter_at(Method method, const Term& x) {
  if (method == Method::linear) return (1 - x)("clamp", 0);
  if (method == Method::lanczos) return (x < 3).pick(x("sinc") * (x / 3)("sinc"), 0);
  return (x < 1).pick((x * 1.5 - 2.5) * x * x + 1, (x < 2).pick((((x - 5) * x + 8) * x - 4) * -0.5, 0));
}

/// Where an image shrinks, the filter is stretched by as much, so that every pixel counts.
Sources filtered(Builder& b, const Resizing& r, int64_t axis, DType dtype) {
  const Size length = r.input.size(axis + 2);
  const int64_t radius = r.kind.method == Method::linear ? 1 : r.kind.method == Method::cubic ? 2 : 3;
  const Term step(b, r.step(b, axis, dtype));
  const Term stretch = step("clamp", 1);
  const Size steps = max(r.sizes[axis] - (r.aligns_corners ? 1 : 0), 1);
  const Size widest = !r.aligns_corners && r.factors[axis] > 0
                          ? Size(static_cast<int64_t>(std::min(1 / r.factors[axis], 0x1p40)))
                          : floor_div(length, steps);
  const Term centre = (step.of(arange(b, r.sizes[axis], dtype)) + 0.5) * step;
  const Term first = (centre - stretch * radius + 0.5)("floor")("clamp", 0);
  const Term at = first + unsqueeze(b, arange(b, min((widest + 1) * 2 * radius + 1, length), dtype), 1);
  Term is_read = at < (centre + stretch * radius + 0.5)("floor")("clamp", Value(), length);
  const Term weights = is_read.pick(filter_at(r.kind.method, ((at - centre + 0.5) / stretch)("abs")), 0);
  if (const Tensor is_skipped = turns_out_skipped(b, r, axis)) is_read = at.of(is_skipped).pick(weights > 0.5, is_read);
  const Term total = weights.summed({0});
  const Tap tap{at("clamp", 0, length - 1).to(position_dtype(b, length)), weights / total.is(0).pick(1, total)};
  return {{tap, r.is_in_fixed_point() ? Tensor() : is_read}};
}

/// Nothing for an axis that stays as it is.
Sources sources_along(Builder& b, const Resizing& r, int64_t axis, DType dtype) {
  if (!r.kind.interpolates()) return nearest_sources(b, r, axis);
  if (r.is_undone && !r.kind.antialiases && same(Sizes(r.input.shape()).drop_front(2), r.sizes)) return {};
  if (r.skips_equal_sizes() && same(r.input.size(axis + 2), r.sizes[axis])) return {};
  return (r.kind.antialiases ? filtered : neighbours)(b, r, axis, dtype);
}

/// The positions' dims stand where the axis was.
Term weighted(const Term& values, const Source& source, int64_t axes_after) {
  if (!source.weight) return values;
  Shape shape = source.weight.shape();
  shape.append(axes_after, 1);
  const Term shares = values * source.weight.reshaped(shape);
  return source.is_read ? values.of(source.is_read).reshaped(shape).pick(shares, 0) : shares;
}

/// Where an axis keeps its size, a linear interpolation takes each element as both of its neighbours. The second has a
/// weight of 0, which makes NaN of an infinity.
bool doubles_kept_axes(const Resizing& r) {
  return r.kind.method == Method::linear && !r.kind.antialiases && !r.is_in_fixed_point();
}

Term along_kept_axis(const Term& x, const Resizing& r) { return doubles_kept_axes(r) ? x + x * 0 : x; }

/// The weighted sum of the sources along one axis.
Term resampled(const Term& x, const Resizing& r, int64_t axis, const Sources& sources) {
  Term total = x.of({});
  for (const Source& source : sources) {
    const bool has_rows = source.position.rank() == 2;
    const Term values = has_rows ? x.at(axis + 2, source.position) : x("index_select", axis + 2, source.position);
    Term share = weighted(values, source, r.kind.axes - 1 - axis);
    if (has_rows) share = x.of(sum(*x.b, share, {axis + 2}, false, share.dtype()));
    total = total ? total + share : share;
  }
  return total;
}

/// Turns the weights into the int16 multiples of a unit that PyTorch resizes bytes with, and returns the unit. It is
/// the largest power of 2, up to 2^22, at which all weights of the axis fit.
Term to_fixed_point(Builder& b, Sources& sources) {
  // At the border several neighbours are one pixel, whose weights are added up before they are rounded.
  Term largest = sources.front().weight;
  for (size_t i = 1; i < sources.size(); ++i) {
    Term& earlier = sources[i - 1].weight;
    const Term is_repeat = sources[i].position.is(sources[i - 1].position);
    sources[i].weight = sources[i].weight + is_repeat.pick(earlier, 0);
    earlier = is_repeat.pick(0, earlier);
    largest = largest("maximum", sources[i].weight);
  }
  constexpr int64_t kMostBits = 22;
  const Term bits(b, arange(b, kMostBits + 1, DType::int32));
  const Term units = bits.constant(2)("pow.Tensor_Tensor", bits);
  Term unit = (largest("amax") * units < INT16_MAX + 0.5).pick(units, 1)("amax");
  for (Tap& source : sources) {
    const Term exact = source.weight * unit;
    source.weight = (exact + exact("sign") * 0.5).to(DType::int32);
  }
  return unit;
}

/// Each axis is rounded to bytes before the next is resized.
Term resampled_bytes(const Term& x, const Resizing& r, int64_t axis, Sources sources) {
  const Term unit = to_fixed_point(*x.b, sources);
  const Term total = resampled(x, r, axis, sources) + floor_divide(*x.b, unit, 2);
  return total("div.Tensor_mode", unit, "floor")("clamp", 0, UINT8_MAX).to(DType::uint8);
}

Tensor upsample(Builder& b, const Resizing& r) {
  Term x = r.kind.interpolates() && !r.is_in_fixed_point() ? Term(b, r.input).wide() : Term(b, r.input);
  for (int64_t axis = r.kind.axes; axis-- > 0;) {
    const Sources sources = sources_along(b, r, axis, r.is_in_fixed_point() ? DType::float64 : x.dtype());
    x = sources.empty()         ? along_kept_axis(x, r)
        : r.is_in_fixed_point() ? resampled_bytes(x, r, axis, sources)
                                : resampled(x, r, axis, sources);
  }
  return x.id() == r.input.id() ? clone(b, x) : x.to(r.input.dtype());
}

Resizing resizing_undone_by(const Call& call, Kind kind) {
  Resizing r(call, kind, Tensor::fresh(call.arg<Tensor>(0).dtype(), call.arg<Shape>(2)));
  r.is_undone = true;
  return r;
}

Tensor backward_meta(Checker& m, const Tensor& grad, const Resizing& r) {
  require_floats(grad);
  const Tensor output = upsample_meta(m, r);
  m.require(equal_sizes(grad.shape(), output.shape()), "grad_output {} must have the shape of {}", grad, output);
  const bool keeps_format = r.kind.method == Method::linear || (r.kind.axes == 2 && !r.kind.interpolates());
  return keeps_format ? pooled_result(grad, Sizes(r.input.shape()).drop_front(2)) : contiguous_result(r.input);
}

Tensor backward(Builder& b, const Term& grad, const Resizing& r) {
  Term x = grad.wide();
  for (int64_t axis = 0; axis < r.kind.axes; ++axis) {
    const Sources sources = sources_along(b, r, axis, x.dtype());
    if (sources.empty()) {
      x = along_kept_axis(x, r);
      continue;
    }
    const Term sums = x.of(full(b, with_size(x.shape(), axis + 2, r.input.size(axis + 2)), 0, x.dtype()));
    for (const Source& source : sources) {
      const Term shares =
          weighted(source.position.rank() == 2 ? x.unsqueezed(axis + 2) : x, source, r.kind.axes - 1 - axis);
      index_put_(b, sums, only_at(axis + 2, source.position), shares, Accumulate::yes);
    }
    x = sums;
  }
  return x.id() == grad.id() ? clone(b, x) : x.to(grad.dtype());
}

void add_upsampling(Registry& ops, Kind kind) {
  const std::string name = kind.base();
  const char* doc = kind.antialiases ? "Resizes with a filter that is as wide as the step, so that nothing aliases."
                    : kind.interpolates() ? "Resizes by interpolating between neighbours."
                                          : "Resizes by repeating or skipping elements.";
  for (const std::string& overload : {name + ".vec", name}) {
    Op& op = add_planned(
        ops, overload, doc,
        [=](Call& call, Checker& m, const Tensor& input) {
          return upsample_meta(m, {call, kind, input});
        },
        [=](Call& call, Builder& b, const Tensor& input) {
          return upsample(b, {call, kind, input});
        });
    // See `has_shortcut`.
    op.depends_on_strides = kind.method == Method::nearest && kind.axes > 1;
  }
  add_planned(
      ops, name + "_backward", fmt::format("The gradient of `{}`.", name),
      [=](Call& call, Checker& m, const Tensor& grad) {
        return backward_meta(m, grad, resizing_undone_by(call, kind));
      },
      [=](Call& call, Builder& b, const Term& grad) { return backward(b, grad, resizing_undone_by(call, kind)); })
      .error.magnitude = sum_of_magnitudes;
}

constexpr std::array kInterpolating{
    Kind{"linear", 1, Method::linear},         Kind{"bilinear", 2, Method::linear},
    Kind{"trilinear", 3, Method::linear},      Kind{"bicubic", 2, Method::cubic},
    Kind{"bilinear", 2, Method::linear, true}, Kind{"bicubic", 2, Method::cubic, true},
    Kind{"lanczos", 2, Method::lanczos, true},
};

std::vector<Interpolation> interpolations_of(Builder& b, const Resizing& r) {
  const DType dtype = accumulator(r.input.dtype());
  std::vector<Interpolation> all;
  for (int64_t axis = r.kind.axes; axis-- > 0;) {
    Sources sources = sources_along(b, r, axis, dtype);
    if (sources.empty() && !doubles_kept_axes(r)) continue;
    for (int weight = sources.empty() ? 1 : -1; weight >= 0; --weight) {
      const Term own(b, arange(b, r.sizes[axis], DType::int64));
      sources.push_back({{own, own.of(full(b, r.sizes[axis], weight, dtype))}});
    }
    const auto rows = [&](Term Tap::*part) {
      Tensors parts;
      for (const Source& source : sources) parts.push_back(source.*part);
      return b("vstack", {parts});
    };
    all.push_back({axis + 2, rows(&Tap::position), rows(&Tap::weight), sources.front().is_read});
  }
  return all;
}

}  // namespace

void for_each_interpolating_op(llvm::function_ref<void(const std::string&, Interpolations)> visit) {
  for (const Kind& kind : kInterpolating) {
    for (const char* overload : {"", ".vec"}) {
      visit(kind.base() + overload, [&kind](const Call& call) {
        return interpolations_of(call.builder, {call, kind, call.args.front().tensor()});
      });
    }
  }
}

void define_upsampling(Registry& ops) {
  for (const int64_t axes : {1, 2, 3}) {
    add_upsampling(ops, {"nearest", axes, Method::nearest});
    add_upsampling(ops, {"nearest_exact", axes, Method::nearest_exact});
  }
  for (const Kind& kind : kInterpolating) add_upsampling(ops, kind);
}

}  // namespace primref
