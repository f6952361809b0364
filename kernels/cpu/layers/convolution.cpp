// Brings each call of a convolution, alone or with its followers, into the form that its method takes.
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include "kernels.h"
#include "plain_convolution.h"
#include "support/packed.h"
#include "tiles.h"
#include "transposed_convolution.h"

namespace primref::cpu {
namespace {

Axes axes_of(const Convolution& c, const Tensor& from, const Tensor& to) {
  Axes axes;
  for (int64_t i = 0; i < c.axes(); ++i) {
    axes[3 - c.axes() + i] = {from.size(i + 2).value(),
                              to.size(i + 2).value(),
                              c.weight.size(i + 2).value(),
                              c.stride[i],
                              c.padding[i],
                              c.dilation[i]};
  }
  return axes;
}

bool is_spreading(const Convolution& c) {
  return c.transposed && llvm::any_of(c.stride, [](int64_t stride) { return stride > 1; });
}

/// One that spreads takes no epilogue.
template <class T>
void convolve(Builder& b, Convolution c, const Tensor& out, Epilogue epilogue) {
  const bool spreads = is_spreading(c);
  Axes axes = spreads ? axes_of(c, out, c.input) : axes_of(c, c.input, out);
  if (c.transposed) {
    const Shape by_group{c.groups, floor_div(c.weight.size(0), c.groups), c.weight.size(1), volume(axes, &Axis::taps)};
    c.weight = reshape(b, c.weight, by_group);
    // Without a stride it is a plain convolution, whose taps come in the opposite order.
    c.weight = spreads ? permute(b, c.weight, {0, 2, 3, 1}) : transpose(b, b("flip", {c.weight, Ints{3}}), 1, 2);
    if (!spreads) {
      for (Axis& axis : axes) axis.padding = (axis.taps - 1) * axis.dilation - axis.padding;
    }
  }
  for (Tensor* operand : {&c.input, &c.weight, &c.bias, &epilogue.residual})
    *operand = packed(b, *operand, out.dtype());
  spreads ? convolve_transposed<T>(c, axes, out) : convolve_plain<T>(b, c, axes, out, epilogue);
}

void convolve_into(Builder& b, const Tensor& out, const Convolution& c, const Epilogue& epilogue) {
  const DType wide = accumulator(out.dtype());
  write_packed(b, out, wide, [&](const Tensor& result) {
    (wide == DType::float32 ? convolve<float> : convolve<double>)(b, c, result, epilogue);
  });
}

void convolution_kernel(Call& call, Builder& b, const Result& out) { convolve_into(b, out, Convolution(call), {}); }

/// `convolution`, and then its forms for 1, 2 and 3 dims.
const std::array<const Op*, 4>& convolutions() {
  const auto op = [](const char* name) { return &builtin_ops().at(name); };
  static const std::array kOps{op("convolution"), op("conv1d"), op("conv2d"), op("conv3d")};
  return kOps;
}

/// Nothing if the call is refused or has no batch dim.
std::optional<Call> planned_convolution(const Call& call) {
  const int64_t axes = llvm::find(convolutions(), &call.op) - convolutions().begin();
  Args args = call.args;
  if (axes > 0 && call.self().rank() != axes + 2) return std::nullopt;
  if (axes > 0) args.insert(args.end() - 1, {false, Ints(axes)});
  try {
    return std::optional<Call>(std::in_place, call.builder, *convolutions().front(), std::move(args));
  } catch (const Error& error) {
    if (error.is_refusal()) return std::nullopt;
    throw;
  }
}

}  // namespace

bool is_convolution(const Op& op) { return llvm::is_contained(convolutions(), &op); }

std::optional<FusedCalls> fuse_with_convolution(llvm::ArrayRef<Call> calls) {
  // A narrower float would have to be rounded after each step.
  const DType dtype = calls.front().result().dtype();
  if (dtype != DType::float32 && dtype != DType::float64) return std::nullopt;
  const std::optional<Call> planned = planned_convolution(calls.front());
  if (!planned || !has_float_elements(*planned)) return std::nullopt;
  const Convolution c(*planned);
  const Tensor& out = planned->result();
  Epilogue epilogue;
  const size_t followers = is_spreading(c) ? 0 : epilogue.absorb(calls, out);
  if (followers == 0) return std::nullopt;
  return FusedCalls{followers + 1, out,
                    [&b = planned->builder, out, c, epilogue] { convolve_into(b, out, c, epilogue); }};
}

void add_convolution(AddKernel add) { add("convolution", {.run = convolution_kernel, .accepts = has_float_elements}); }

}  // namespace primref::cpu
