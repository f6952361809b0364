// Ops that resize the dims after the channels, one dim at a time.
#include <cmath>

#include "families.h"
#include "positions.h"
#include "windows.h"

namespace primref {
namespace {

struct Kind {
  std::string_view name;
  int64_t axes;
  bool is_linear;
};

/// `length * factor`, rounded down.
Size scaled_length(const Size& length, double factor) {
  if (!(factor > 0 && factor < 0x1p31)) fail("the scale factor {} must be positive, and below 2^31", factor);
  if (length.is_concrete()) return Scalar(length.typical() * factor).cast_to(DType::int64).as<int64_t>();
  int64_t denominator = 1;
  for (; factor != std::floor(factor) && denominator < 1 << 16; factor *= 2) denominator *= 2;
  if (factor != std::floor(factor)) {
    fail(ErrorKind::unsupported, "the symbolic size {} can only be scaled by a multiple of 2^-16", length);
  }
  return floor_div(length * static_cast<int64_t>(factor), denominator);
}

/// The arguments of either overload.
struct Resizing {
  Resizing(const Call& call, Kind kind)
      : input(call.arg<Tensor>(0)), aligns_corners(kind.is_linear && call.arg<bool>(2)) {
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

  /// How far the input moves for each element of the result. It is rounded as PyTorch's is, since that picks elements.
  Tensor step(Builder& b, int64_t axis, DType dtype) const {
    if (!aligns_corners && factors[axis] > 0) return scalar_tensor(b, 1 / factors[axis], dtype);
    const int64_t ends = aligns_corners ? 1 : 0;
    return div(b, scalar_tensor(b, input.size(axis + 2) - ends, dtype), max(sizes[axis] - ends, 1));
  }

  Tensor input;
  bool aligns_corners;
  Shape sizes;
  /// One that is not positive stands for the ratio of the sizes.
  llvm::SmallVector<double, 3> factors;
};

Tensor upsample_meta(Checker& m, const Resizing& r, Kind kind) {
  check_pool_input(m, r.input, kind.axes);
  for (const Size& size : r.sizes) m.require(size > 0, "the result's sizes {} must be positive", r.sizes);
  const bool takes_bytes = !kind.is_linear || kind.axes == 2;
  if (r.input.dtype() != DType::uint8 || !takes_bytes)
    require_arithmetic(r.input.dtype(), Category::floating, Category::floating);
  return pooled_result(r.input, r.sizes);
}

Tensor whole_part(Builder& b, const Tensor& at, const Size& length, const Size& count) {
  return minimum(b, cast(b, at, position_dtype(b, max(length, count))), length - 1);
}

Tensor nearest(Builder& b, const Resizing& r) {
  Tensor x = r.input;
  for (int64_t axis = std::ssize(r.sizes); axis-- > 0;) {
    const Size length = x.size(axis + 2);
    const Tensor step = r.step(b, axis, DType::float32);
    const Tensor at = mul(b, arange(b, r.sizes[axis], DType::float32), step);
    x = b("index_select", {x, axis + 2, whole_part(b, minimum(b, at, length), length, r.sizes[axis])});
  }
  return x;
}

Tensor linear(Builder& b, const Resizing& r) {
  if (r.input.dtype() == DType::uint8)
    fail(ErrorKind::unsupported, "PyTorch's fixed-point rounding of uint8 is not built");
  const DType wide = accumulator(r.input.dtype());
  Tensor x = cast(b, r.input, wide);
  for (int64_t axis = std::ssize(r.sizes); axis-- > 0;) {
    const int64_t dim = axis + 2;
    const Size length = x.size(dim);
    if (same(length, r.sizes[axis])) continue;
    const Tensor step = r.step(b, axis, wide);
    Tensor at = arange(b, r.sizes[axis], wide);
    at = r.aligns_corners ? mul(b, at, step) : maximum(b, sub(b, mul(b, add(b, at, 0.5), step), 0.5), 0);
    at = minimum(b, at, length - 1);
    const Tensor low = whole_part(b, at, length, r.sizes[axis]);
    const Tensor share = along_dim(b, sub(b, at, cast(b, low, wide)), dim, x.rank());
    const Tensor from_high = mul(b, b("index_select", {x, dim, minimum(b, add(b, low, 1), length - 1)}), share);
    const Tensor rest = add(b, b("neg", {share}), 1);
    x = add(b, mul(b, b("index_select", {x, dim, low}), rest), from_high);
  }
  x = cast(b, x, r.input.dtype());
  return x.id() == r.input.id() ? clone(b, x) : x;
}

void add_upsampling(Registry& ops, Kind kind) {
  constexpr std::array kScales{"float? scales=None", "float? scales_h=None, float? scales_w=None",
                               "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
  const char* corners = kind.is_linear ? "bool align_corners, " : "";
  Op op{
      .signature =
          fmt::format("upsample_{}{}d.vec(Tensor input, SymInt[]? output_size, {}float[]? scale_factors) -> Tensor",
                      kind.name, kind.axes, corners),
      .doc = kind.is_linear ? "Resizes by interpolating between neighbours."
                            : "Resizes by repeating or skipping elements.",
      .meta = [=](Call& call, Checker& m) { return upsample_meta(m, Resizing(call, kind), kind); },
      .rule = [=](Call& call, Builder& b) { return (kind.is_linear ? linear : nearest)(b, Resizing(call, kind)); },
  };
  ops.add(op);
  op.signature = fmt::format("upsample_{0}{1}d(Tensor self, SymInt[{1}] output_size, {2}{3}) -> Tensor", kind.name,
                             kind.axes, corners, kScales[kind.axes - 1]);
  ops.add(op);
}

}  // namespace

void define_upsampling(Registry& ops) {
  for (const int64_t axes : {1, 2, 3}) add_upsampling(ops, {"nearest", axes, false});
  add_upsampling(ops, {"linear", 1, true});
  add_upsampling(ops, {"bilinear", 2, true});
  add_upsampling(ops, {"trilinear", 3, true});
}

}  // namespace primref
