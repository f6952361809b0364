// The CUDA backend. Its arguments and results are in the GPU's memory.
//
//   CudaBackend& gpu = cuda::backend();
//   EagerBuilder b(gpu);
//   const Tensor y = gpu.to_host(b("sin", {gpu.from_host(x)}));
#pragma once

#include <primref/runtime/backend.h>

#include <atomic>

namespace primref::cuda {

class Machine;
class PendingChecks;

/// The options apply to all threads, from the next call on.
struct Options {
  /// Adds float32 duplicates in whatever order they arrive, so results no longer repeat.
  std::atomic<bool> atomics = false;
  /// A call does not wait to hear whether its indices were in range. See `report_errors`.
  std::atomic<bool> defer_errors = false;
  /// Runs the prims that have no kernel, on copies in host memory. Without a fallback, such a prim is an error.
  std::atomic<Backend*> host_fallback = nullptr;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(std::unique_ptr<Machine> machine);
  ~CudaBackend() override;

  /// Waits for the deferred checks, forgets them all, and throws the error of the first that failed.
  void report_errors();
  /// Gives the driver the pool's unused memory.
  void release_memory();

  Storage allocate(int64_t bytes) override;
  Storage upload(Storage host) override;
  Storage download(Storage stored) override;
  void* stream() override;
  void set_stream(void* stream) override;
  void make_wait(void* consumer_stream) override;
  void wait() override;
  const Target* plan_target() const override;
  std::unique_ptr<Plan> plan(const PlanRequest& request) override;
  bool in_range(const Tensor& index, int64_t low, int64_t high) override;
  void run_plain_loop(Call& call) override;

  Machine& machine() const { return *machine_; }
  PendingChecks& pending_checks() const { return *pending_checks_; }

  Options options;

 private:
  std::unique_ptr<Machine> machine_;
  std::unique_ptr<PendingChecks> pending_checks_;
};

/// The backend of one GPU. The error says whether the toolkit, the driver or the card is missing.
CudaBackend& backend(int index = 0);
/// The same plans and kernels, run slowly on the host, on tensors in its memory. Graphs need the C++ compiler.
CudaBackend& emulated_backend();

}  // namespace primref::cuda
