// The groups of ops that have kernels.
#pragma once

#include <primref/kernels/cuda/backend.h>
#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

#include "machine.h"

namespace primref::cuda {

void add_indexing_kernels(AddKernel add);
void add_bag_kernels(AddKernel add);
void add_attention_kernels(AddKernel add);
void add_product_kernels(AddKernel add);
void add_transform_kernels(AddKernel add);
void add_pointwise_kernels(AddKernel add);
void add_reduction_kernels(AddKernel add);
void add_simple_kernels(AddKernel add);
void add_sort_kernels(AddKernel add);

inline CudaBackend& cuda_of(Builder& b) { return static_cast<CudaBackend&>(backend_of(b)); }
inline Machine& machine_of(Builder& b) { return cuda_of(b).machine(); }

/// Sets every element of a tensor that has just been allocated.
void fill(Machine& machine, const Tensor& fresh, const Scalar& value);

inline Tensor contiguous(Builder& b, const Tensor& tensor) {
  return is_contiguous(tensor) ? tensor : clone(b, tensor, MemoryFormat::contiguous_format);
}

}  // namespace primref::cuda
