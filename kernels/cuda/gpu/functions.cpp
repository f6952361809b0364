#include "functions.h"

#include <llvm/ADT/StringSet.h>

#include "calls.h"
#include "nvrtc.h"

namespace primref::cuda {
namespace {

class GpuFunction final : public Function {
 public:
  GpuFunction(Machine& gpu, const std::string& image) : gpu_(gpu) {
    const CurrentGpu current(gpu.device.index);
    CUmodule module = nullptr;
    check(driver().cuModuleLoadData(&module, image.data()), "loading a generated kernel");
    check(driver().cuModuleGetFunction(&function_, module, kEntryName), "loading a generated kernel");
  }

  void launch(uint32_t blocks, uint32_t threads, llvm::ArrayRef<uint64_t> arguments) const override {
    if (blocks == 0) return;
    const CurrentGpu current(gpu_.device.index);
    // The kernel's one parameter is an array of all the arguments, which has at least one element.
    uint64_t unused = 0;
    void* parameter = arguments.empty() ? &unused : const_cast<uint64_t*>(arguments.data());
    check(driver().cuLaunchKernel(function_, blocks, 1, 1, threads, 1, 1, 0, static_cast<CUstream>(gpu_.stream()),
                                  &parameter, nullptr),
          "launching a generated kernel");
  }

 private:
  Machine& gpu_;
  CUfunction function_ = nullptr;
};

int architecture_of(int gpu) {
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu), "looking at the GPU");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, gpu), "looking at the GPU");
  return major * 10 + minor;
}

}  // namespace

std::vector<std::shared_ptr<const Function>> GpuFunctions::compile(llvm::ArrayRef<std::string> sources) {
  std::unique_lock lock(mutex_);
  llvm::StringSet<> seen;
  std::vector<std::string> missing;
  for (const std::string& source : sources) {
    if (loaded_.count(source) == 0 && seen.insert(source).second) missing.push_back(source);
  }
  lock.unlock();
  const std::vector<std::string> images = images_of(missing, architecture_of(gpu_.device.index));
  lock.lock();
  for (const auto& [source, image] : llvm::zip(missing, images)) {
    if (loaded_.count(source) == 0) loaded_.try_emplace(source, std::make_shared<GpuFunction>(gpu_, image));
  }
  std::vector<std::shared_ptr<const Function>> functions;
  for (const std::string& source : sources) functions.push_back(loaded_.lookup(source));
  return functions;
}

}  // namespace primref::cuda
