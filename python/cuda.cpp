// What `primref.cuda` wraps.
#include <primref/kernels/cuda/backend.h>

#include "bindings.h"

namespace primref::python {
namespace {

void configure(int device, std::optional<bool> atomics, std::optional<bool> defer_errors,
               std::optional<bool> host_fallback) {
  cuda::Options& options = cuda::backend(device).options;
  if (atomics) options.atomics = *atomics;
  if (defer_errors) options.defer_errors = *defer_errors;
  if (host_fallback) options.host_fallback = *host_fallback ? &backend_for({}) : nullptr;
}

}  // namespace

void bind_cuda(nb::module_& module) {
  using Waits = nb::call_guard<nb::gil_scoped_release>;
  module.def("cuda_configure", configure, nb::arg("device"), nb::arg("atomics").none(), nb::arg("defer_errors").none(),
             nb::arg("host_fallback").none());
  module.def(
      "cuda_report_errors", [](int device) { cuda::backend(device).report_errors(); }, Waits());
  module.def(
      "cuda_release_memory", [](int device) { cuda::backend(device).release_memory(); }, Waits());
  module.def("cuda_set_stream",
             [](int device, intptr_t stream) { cuda::backend(device).set_stream(std::bit_cast<void*>(stream)); });
}

}  // namespace primref::python
