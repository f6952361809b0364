// Each family of kernels adds itself to the backend's table.
#pragma once

#include <primref/runtime/eager_builder.h>

namespace primref::cpu {

using AddKernel = llvm::function_ref<void(std::string_view op, Kernel kernel)>;

void add_indexing(AddKernel add);
void add_nonzero(AddKernel add);
void add_embedding_bag(AddKernel add);
void add_copies(AddKernel add);
void add_pointwise(AddKernel add);
void add_reductions(AddKernel add);
void add_products(AddKernel add);

/// `self[mask]`, where both are contiguous and have one shape.
Tensor compress(const Tensor& self, const Tensor& mask);

}  // namespace primref::cpu
