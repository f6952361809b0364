#include <primref/api/backends.h>
#include <primref/kernels/cpu/backend.h>

namespace primref {

Backend& backend_named(std::string_view name) {
  if (name == "reference") return reference_backend();
  if (name == "cpu") return backend_for({});
  if (name == "cuda") return backend_for({.type = Device::Type::cuda});
  fail(ErrorKind::value, "there is no backend '{}'{}", name, suggestion(name, {"reference", "cpu", "cuda"}));
}

Backend& backend_for(Device device) {
  if (device.type == Device::Type::cpu) return cpu::backend();
  fail(ErrorKind::system, "this primref was built without the CUDA toolkit, so it has no cuda backend");
}

}  // namespace primref
