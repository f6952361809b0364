#include <primref/api/backends.h>
#include <primref/kernels/cpu/backend.h>
#include <primref/kernels/cuda/backend.h>

namespace primref {

Backend& backend_named(std::string_view name) {
  if (name == "reference") return reference_backend();
  if (name == "cpu") return backend_for({});
  if (name == "cuda") return backend_for({.type = Device::Type::cuda});
  fail(ErrorKind::value, "there is no backend '{}'{}", name, suggestion(name, {"reference", "cpu", "cuda"}));
}

Backend& backend_for(Device device) {
  return device.type == Device::Type::cpu ? cpu::backend() : cuda::backend(device.index);
}

}  // namespace primref
