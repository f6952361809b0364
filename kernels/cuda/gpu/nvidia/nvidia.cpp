#include "nvidia.h"

#include <llvm/ADT/ScopeExit.h>

#include "../attention.h"
#include "../calls.h"

namespace primref::cuda {
namespace {

class NvidiaLibraries final : public Libraries {
 public:
  using Libraries::Libraries;

  int multiprocessors() override {
    int count = 0;
    check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, machine.device.index), "looking at the GPU");
    return count;
  }

  void launch(const Attend& call) override {
    const CurrentGpu current(machine.device.index);
    check(queue_attention(call, static_cast<cudaStream_t>(machine.stream())), "launching a kernel");
  }

 private:
  std::shared_ptr<const LibraryCall> make(const ProductProblem& problem) override { return planned(problem); }
  std::shared_ptr<const LibraryCall> make(const ConvolutionProblem& problem) override { return planned(problem); }
  std::shared_ptr<const LibraryCall> make(const AttentionProblem& problem) override { return planned(problem); }
  std::shared_ptr<const LibraryCall> make(const TransformProblem& problem) override { return planned(problem); }

  template <class Problem>
  std::shared_ptr<const LibraryCall> planned(const Problem& problem) {
    const CurrentGpu current(machine.device.index);
    // Planning allocates memory and loads code, which the other modes forbid while a stream is recording.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    check(cudaThreadExchangeStreamCaptureMode(&mode), "preparing a library's call");
    const auto restore = llvm::make_scope_exit([&] { dismiss(cudaThreadExchangeStreamCaptureMode(&mode)); });
    return library_call(machine, problem);
  }
};

}  // namespace

std::unique_ptr<Libraries> nvidia_libraries(Machine& gpu) { return std::make_unique<NvidiaLibraries>(gpu); }

}  // namespace primref::cuda
