// What the kernels that call a library have in common.
#pragma once

#include "../families.h"
#include "libraries.h"

namespace primref::cuda {

/// The largest power of 2, up to `kFullAlignment`, that divides the address of each tensor that is present.
inline int64_t alignment_of(llvm::ArrayRef<Tensor> tensors) {
  uintptr_t bits = kFullAlignment;
  for (const Tensor& tensor : tensors) bits |= tensor ? reinterpret_cast<uintptr_t>(tensor.data()) : 0;
  return static_cast<int64_t>(bits & -bits);
}

/// The tensor itself if it is fully aligned and has the dtype and strides of `layout`, and otherwise a copy that is so.
inline Tensor laid_out(Builder& b, const Tensor& tensor, const Tensor& layout) {
  const bool fits = tensor.dtype() == layout.dtype() && has_strides(tensor, layout.strides());
  return fits && alignment_of(tensor) == kFullAlignment ? tensor : copy_as(b, tensor, layout);
}

/// Runs a problem on its own tensors. False if the library declines it.
template <class Problem>
bool ran_in_library(Builder& b, Problem problem) {
  const Tensors tensors = problem.tensors();
  problem.alignment = alignment_of(tensors);
  Machine& machine = machine_of(b);
  const std::shared_ptr<const LibraryCall> call = machine.libraries().prepare(problem);
  if (call == nullptr) return false;
  llvm::SmallVector<void*, 5> addresses;
  for (const Tensor& tensor : tensors) addresses.push_back(tensor ? tensor.data() : nullptr);
  const Storage workspace = call->workspace_bytes > 0 ? machine.allocate(call->workspace_bytes) : Storage();
  call->run(addresses, workspace.data.get());
  return true;
}

}  // namespace primref::cuda
