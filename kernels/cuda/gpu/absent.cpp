// Takes the place of the rest of this folder in a build without the CUDA toolkit.
#include <primref/core/error.h>

#include "../machine.h"

namespace primref::cuda {

std::unique_ptr<Machine> open_gpu(int /*index*/) {
  fail(ErrorKind::system, "this primref was built without the CUDA toolkit, so it has no cuda backend");
}

}  // namespace primref::cuda
