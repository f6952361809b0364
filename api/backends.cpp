#include <primref/api/backends.h>
#include <primref/kernels/cpu/backend.h>
#include <primref/kernels/cuda/backend.h>

namespace primref {

Backend& backend_named(std::string_view name) {
  if (name == "reference") return reference_backend();
  if (name == "cpu") return backend_for({});
  if (name == "cuda") return backend_for({.type = Device::Type::cuda});
  if (name == "cuda-emulated") return cuda::emulated_backend();
  if (llvm::StringRef number = name; number.consume_front("cuda:")) {
    if (int index = 0; !number.getAsInteger(10, index)) return backend_for({Device::Type::cuda, index});
  }
  fail(ErrorKind::value, "there is no backend '{}'{}", name,
       suggestion(name, {"reference", "cpu", "cuda", "cuda-emulated"}));
}

Backend& backend_for(Device device) {
  return device.type == Device::Type::cpu ? cpu::backend() : cuda::backend(device.index);
}

}  // namespace primref
