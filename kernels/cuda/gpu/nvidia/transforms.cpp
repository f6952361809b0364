// Fourier transforms by cuFFT.
#include <cufftXt.h>

#include "../loader.h"
#include "gpu_call.h"
#include "nvidia.h"

namespace primref::cuda {
namespace {

struct Cufft {
  SharedLibrary library{fmt::format("libcufft.so.{}", CUFFT_VER_MAJOR), package_for_this_cuda("nvidia-cufft")};
  PRIMREF_LOADED(cufftCreate);
  PRIMREF_LOADED(cufftDestroy);
  PRIMREF_LOADED(cufftSetAutoAllocation);
  PRIMREF_LOADED(cufftSetStream);
  PRIMREF_LOADED(cufftSetWorkArea);
  PRIMREF_LOADED(cufftXtExec);
  PRIMREF_LOADED(cufftXtMakePlanMany);
};

const Cufft& cufft() { return loaded<Cufft>(); }

void check(cufftResult status, std::string_view doing) {
  if (status == CUFFT_SUCCESS) return;
  fail(ErrorKind::system, "cuFFT failed while {}: {}", doing,
       status == CUFFT_ALLOC_FAILED ? "out of memory" : fmt::format("error {}", static_cast<int>(status)));
}

class Transform final : public GpuCall {
 public:
  Transform(Machine& gpu, bool forward) : GpuCall(gpu), direction_(forward ? CUFFT_FORWARD : CUFFT_INVERSE) {
    check(cufft().cufftCreate(&plan_), "creating a plan");
  }
  ~Transform() override { cufft().cufftDestroy(plan_); }

  void make_plan(const Tensor& result, const Tensor& input) {
    const Tensor& signals = is_complex(input.dtype()) ? result : input;
    const Ints sizes = concrete(signals.shape());
    llvm::SmallVector<long long, 3> lengths(sizes.begin() + 1, sizes.end());
    const DType computed = is_complex(input.dtype()) ? input.dtype() : result.dtype();
    size_t bytes = 0;
    check(cufft().cufftSetAutoAllocation(plan_, 0), "creating a plan");
    // Without embeddings, cuFFT takes both tensors as contiguous and ignores the strides and distances.
    check(cufft().cufftXtMakePlanMany(plan_, static_cast<int>(lengths.size()), lengths.data(), nullptr, 1, 1,
                                      data_type_of(input.dtype()), nullptr, 1, 1, data_type_of(result.dtype()),
                                      sizes.front(), &bytes, data_type_of(computed)),
          fmt::format("planning the transform of {}", input));
    workspace_bytes = static_cast<int64_t>(bytes);
  }

 private:
  void queue(llvm::ArrayRef<void*> tensors, void* workspace, cudaStream_t stream) const override {
    const auto [result, input] = std::tie(tensors[0], tensors[1]);
    check(cufft().cufftSetStream(plan_, stream), "choosing a stream");
    if (workspace_bytes > 0) check(cufft().cufftSetWorkArea(plan_, workspace), "taking its workspace");
    check(cufft().cufftXtExec(plan_, input, result, direction_), "transforming");
  }

  cufftHandle plan_ = 0;
  int direction_;
};

}  // namespace

std::shared_ptr<const LibraryCall> library_call(Machine& gpu, const TransformProblem& problem) {
  const auto transform = std::make_shared<Transform>(gpu, problem.forward);
  transform->make_plan(problem.result, problem.input);
  return transform;
}

}  // namespace primref::cuda
