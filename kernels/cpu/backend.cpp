#include <primref/kernels/cpu/backend.h>

namespace primref::cpu {

Backend& backend() {
  static Backend instance("cpu");
  return instance;
}

}  // namespace primref::cpu
