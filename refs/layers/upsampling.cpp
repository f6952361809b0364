// Ops that resize the dims after the channels, one dim at a time.
#include <cmath>

#include "elementwise/formula.h"
#include "families.h"
#include "positions.h"
#include "windows.h"

namespace primref {
namespace {

enum class Method : uint8_t { nearest, linear, cubic };

struct Kind {
  bool interpolates() const { return method != Method::nearest; }

  std::string_view name;
  int64_t axes;
  Method method;
};

/// `length * factor`, rounded down.
Size scaled_length(const Size& length, double factor) {
  if (!(factor > 0 && factor < 0x1p31)) fail("the scale factor {} must be positive, and below 2^31", factor);
  if (length.is_concrete()) return Scalar(length.typical() * factor).cast_to(DType::int64).as<int64_t>();
  return python_call("trunc", *python_call("*", {length, factor}))->encoded();
}

/// The arguments of either overload.
struct Resizing {
  Resizing(const Call& call, Kind kind)
      : input(call.arg<Tensor>(0)), method(kind.method), aligns_corners(kind.interpolates() && call.arg<bool>(2)) {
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

  /// Whether the kernel that PyTorch picks ignores the factor of a dim whose size grows by exactly this multiple.
  Condition has_shortcut(int64_t multiple) const {
    if (method != Method::nearest || sizes.size() == 1) return method == Method::linear && multiple == 1;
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
    return div(b, scalar_tensor(b, input.size(axis + 2) - ends, dtype), max(sizes[axis] - ends, 1));
  }

  Tensor input;
  Method method;
  bool aligns_corners;
  Shape sizes;
  /// One that is not positive stands for the ratio of the sizes.
  llvm::SmallVector<double, 3> factors;
};

Tensor upsample_meta(Checker& m, const Resizing& r, Kind kind) {
  check_pool_input(m, r.input, kind.axes);
  for (const Size& size : r.sizes) m.require(size > 0, "the result's sizes {} must be positive", r.sizes);
  const bool takes_bytes = !kind.interpolates() || kind.axes == 2;
  if (r.input.dtype() != DType::uint8 || !takes_bytes)
    require_arithmetic(r.input.dtype(), Category::floating, Category::floating);
  return pooled_result(r.input, r.sizes);
}

Tensor nearest(Builder& b, const Resizing& r) {
  Tensor x = r.input;
  for (int64_t axis = std::ssize(r.sizes); axis-- > 0;) {
    const Size length = x.size(axis + 2);
    const Tensor step = r.step(b, axis, DType::float32);
    const Tensor at = mul(b, arange(b, r.sizes[axis], DType::float32), step);
    const Tensor whole = cast(b, minimum(b, at, length), position_dtype(b, length * 2));
    x = b("index_select", {x, axis + 2, minimum(b, whole, length - 1)});
  }
  return x;
}

/// The weights of the neighbours, for a point that lies `t` past the one before it. The cubic is Keys's, with a = -3/4.
llvm::SmallVector<Term, 4> neighbour_weights(Method method, const Term& t) {
  const Term rest = -t + 1;
  if (method == Method::linear) return {rest, t};
  const auto near = [](const Term& x) { return (x * 1.25 - 2.25) * x * x + 1; };
  const auto far = [](const Term& x, const Term& other) { return x * other * other * -0.75; };
  return {far(t, rest), near(t), near(rest), far(rest, t)};
}

Term interpolate_along(const Term& x, const Resizing& r, int64_t axis) {
  Builder& b = *x.b;
  const int64_t dim = axis + 2;
  const Size last = x.size(dim) - 1;
  const Tensor step = r.step(b, axis, x.dtype());
  const Term count(b, arange(b, r.sizes[axis], x.dtype()));
  Term at = r.aligns_corners ? count * step : (count + 0.5) * step - 0.5;
  if (r.method == Method::linear) at = at("clamp", 0);
  const Term whole = at("floor")("clamp", Value(), last);
  const auto weights = neighbour_weights(r.method, (at - whole)("clamp", 0, 1));
  const Term before = whole.to(position_dtype(b, last + 2));
  const auto share = [&](int64_t i) {
    const Term neighbour = (before + (i + 1 - std::ssize(weights) / 2))("clamp", 0, last);
    return x("index_select", dim, neighbour) * along_dim(b, weights[i], dim, x.rank());
  };
  Term total = share(0);
  for (int64_t i = 1; i < std::ssize(weights); ++i) total = total + share(i);
  return total;
}

Tensor interpolate(Builder& b, const Resizing& r) {
  if (r.input.dtype() == DType::uint8)
    fail(ErrorKind::unsupported, "uint8 cannot be interpolated; convert it to a float");
  Term x = operand(b, r.input, r.input.dtype());
  for (int64_t axis = std::ssize(r.sizes); axis-- > 0;) {
    if (r.method == Method::cubic || !same(x.size(axis + 2), r.sizes[axis])) x = interpolate_along(x, r, axis);
  }
  return x.id() == r.input.id() ? clone(b, x) : x.to(r.input.dtype());
}

void add_upsampling(Registry& ops, Kind kind) {
  constexpr std::array kScales{"float? scales=None", "float? scales_h=None, float? scales_w=None",
                               "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
  const char* corners = kind.interpolates() ? "bool align_corners, " : "";
  Op op{
      .signature =
          fmt::format("upsample_{}{}d.vec(Tensor input, SymInt[]? output_size, {}float[]? scale_factors) -> Tensor",
                      kind.name, kind.axes, corners),
      .doc = kind.interpolates() ? "Resizes by interpolating between neighbours."
                                 : "Resizes by repeating or skipping elements.",
      .meta = [=](Call& call, Checker& m) { return upsample_meta(m, Resizing(call, kind), kind); },
      .rule = [=](Call& call,
                  Builder& b) { return (kind.interpolates() ? interpolate : nearest)(b, Resizing(call, kind)); },
  };
  ops.add(op);
  op.signature = fmt::format("upsample_{0}{1}d(Tensor self, SymInt[{1}] output_size, {2}{3}) -> Tensor", kind.name,
                             kind.axes, corners, kScales[kind.axes - 1]);
  ops.add(op);
}

}  // namespace

void define_upsampling(Registry& ops) {
  for (const int64_t axes : {1, 2, 3}) add_upsampling(ops, {"nearest", axes, Method::nearest});
  add_upsampling(ops, {"linear", 1, Method::linear});
  add_upsampling(ops, {"bilinear", 2, Method::linear});
  add_upsampling(ops, {"trilinear", 3, Method::linear});
  add_upsampling(ops, {"bicubic", 2, Method::cubic});
}

}  // namespace primref
