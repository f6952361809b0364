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
  /// Reuses a block that the recorded work has released, if one fits, and otherwise takes a new block. Recorded work
  /// runs in the order in which it was queued, so two users of a block never overlap in time.
  Storage allocate(int64_t bytes, llvm::function_ref<Storage()> new_block);

  void replay() override;

 private:
  Machine& gpu_;
  cudaGraphExec_t graph_ = nullptr;
  std::vector<Storage> blocks_;
};

}  // namespace primref::cuda
