#include <primref/kernels/cpu/backend.h>

#include "bindings.h"

namespace primref::python {
namespace {

PyObject* exception_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::index:
      return PyExc_IndexError;
    case ErrorKind::value:
      return PyExc_ValueError;
    case ErrorKind::type:
      return PyExc_TypeError;
    case ErrorKind::unsupported:
      return PyExc_NotImplementedError;
    case ErrorKind::system:
      return PyExc_OSError;
    default:
      return PyExc_RuntimeError;
  }
}

void bind_all(nb::module_& module) {
  // Ops live in module attributes until the interpreter ends, which is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_SetString(exception_for(error.kind()), error.what());
    }
  });
  cpu::use_one_thread_after_fork();  // PyTorch may have started the threads that both share.
  module.attr("__version__") = PRIMREF_VERSION;
  module.def("set_num_threads", cpu::set_num_threads, nb::arg("count"), "Sets how many threads the CPU kernels use.");
  module.def("get_num_threads", cpu::num_threads, "How many threads the CPU kernels use at most.");
  module.def("release_cache", cpu::release_cache,
             "Gives the memory that the CPU backend keeps for reuse back to the system.");
  bind_tensor(module);
  bind_ops(module);
  bind_graph(module);
  bind_passes(module);
  bind_conform(module);
  bind_testing(module);
  bind_cuda(module);
}

}  // namespace
}  // namespace primref::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_core, module) { primref::python::bind_all(module); }
