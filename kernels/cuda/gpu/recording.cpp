#include "recording.h"

#include <llvm/ADT/ScopeExit.h>

#include "calls.h"

namespace primref::cuda {
namespace {

bool succeeded(cudaError_t status) {
  dismiss(status);
  return status == cudaSuccess;
}

}  // namespace

GpuRecording::~GpuRecording() {
  // A launch that is under way still completes.
  if (graph_ != nullptr) dismiss(cudaGraphExecDestroy(graph_));
}

bool GpuRecording::capture(cudaStream_t stream, llvm::function_ref<void()> work) {
  // Only the relaxed mode lets the work allocate on another stream, and lets a library set itself up.
  if (!succeeded(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed))) return false;
  cudaGraph_t captured = nullptr;
  const auto destroy = llvm::make_scope_exit([&] {
    if (captured != nullptr) dismiss(cudaGraphDestroy(captured));
  });
  bool has_ended_well = false;
  try {
    const auto end =
        llvm::make_scope_exit([&] { has_ended_well = succeeded(cudaStreamEndCapture(stream, &captured)); });
    work();
  } catch (const Error&) {
    return false;
  }
  return has_ended_well && succeeded(cudaGraphInstantiateWithFlags(&graph_, captured, 0));
}

Storage GpuRecording::allocate(int64_t bytes, llvm::function_ref<Storage()> new_block) {
  const Storage* best = nullptr;
  for (const Storage& block : blocks_) {
    if (block.data.use_count() == 1 && block.bytes >= bytes && (best == nullptr || block.bytes < best->bytes))
      best = &block;
  }
  Storage given = best != nullptr ? *best : blocks_.emplace_back(new_block());
  given.bytes = bytes;
  return given;
}

void GpuRecording::replay() {
  const CurrentGpu current(gpu_.device.index);
  check(cudaGraphLaunch(graph_, static_cast<cudaStream_t>(gpu_.stream())), "launching a graph");
}

}  // namespace primref::cuda
