// For kernels that are written for contiguous tensors of one dtype. Any other tensor goes by way of a copy.
#pragma once

#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

namespace primref::cpu {

/// An absent tensor stays absent.
inline Tensor packed(Builder& b, const Tensor& tensor, DType dtype) {
  if (!tensor || (tensor.dtype() == dtype && is_contiguous(tensor))) return tensor;
  return b("_to_copy", {tensor, dtype, {}, {}, {}, false, MemoryFormat::contiguous_format});
}

/// A layer's weight or bias in float32, or else so many copies of a number.
inline Tensor parameter_or(Builder& b, const Tensor& given, int64_t length, double otherwise) {
  return given ? packed(b, given, DType::float32) : full(b, Size(length), otherwise, DType::float32);
}

/// `fill` gets a contiguous tensor of `dtype`, whose values end up in `out`.
inline void write_packed(Builder& b, const Tensor& out, DType dtype, llvm::function_ref<void(const Tensor&)> fill) {
  if (out.dtype() == dtype && is_contiguous(out)) return fill(out);
  const Tensor result = backend_of(b).allocate_for(Tensor::fresh(dtype, out.shape()));
  fill(result);
  copy_(b, out, result);
}

/// Whether the first argument has elements, and they are computed in float32.
inline bool works_in_float32(const Call& call) {
  const auto* input = call.args[0].get_if<Tensor>();
  return input != nullptr && accumulator(input->dtype()) == DType::float32 && input->numel().value() > 0;
}

}  // namespace primref::cpu
