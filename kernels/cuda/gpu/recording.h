#pragma once

#include <cuda_runtime_api.h>

#include "../machine.h"

namespace primref::cuda {

/// A CUDA graph, and the memory that its work allocated. That is ordinary memory of the pool: a graph with nodes that
/// allocate would take its memory from the driver, and be slower to launch.
class GpuRecording final : public Recording {
 public:
  explicit GpuRecording(Machine& gpu) : gpu_(gpu) {}
  GpuRecording(const GpuRecording&) = delete;
  ~GpuRecording() override;

  /// Records what `work` queues on `stream`, which must not block on the default stream. False if that failed.
  bool capture(cudaStream_t stream, llvm::function_ref<void()> work);
  /// A block that the work has let go of, if one fits, and otherwise a new one. Recorded work runs in the order in
  /// which it was queued, so its users cannot meet.
  Storage allocate(int64_t bytes, llvm::function_ref<Storage()> new_block);

  void replay() override;

 private:
  Machine& gpu_;
  cudaGraphExec_t graph_ = nullptr;
  std::vector<Storage> blocks_;
};

}  // namespace primref::cuda
