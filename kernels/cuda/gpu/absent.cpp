// Takes the place of the rest of this folder in a build without the CUDA toolkit.
#include <primref/core/error.h>

#include "../machine.h"
#include "nvrtc.h"

namespace primref::cuda {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorKind::system, "this primref was built without the CUDA toolkit, so it has no cuda backend");
}

}  // namespace

std::unique_ptr<Machine> open_gpu(int /*index*/) { refuse(); }

bool has_nvrtc() { return false; }
std::vector<std::string> images_of(llvm::ArrayRef<std::string> /*sources*/, int /*architecture*/) { refuse(); }
Assembly assembly_of(const std::string& /*source*/, int /*architecture*/) { refuse(); }

}  // namespace primref::cuda
