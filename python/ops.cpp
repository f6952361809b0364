// The overloads under `primref.ops.aten`.
#include <primref/refs/refs.h>

#include "bindings.h"

namespace primref::python {
namespace {

struct PyOp {
  const Op* op;
};

Args bind_arguments(const Signature& signature, const nb::args& args, const nb::kwargs& kwargs, Caller& caller) {
  Args positional;
  positional.reserve(signature.parameters.size());
  for (const nb::handle arg : args) {
    const size_t position = positional.size();
    positional.push_back(
        caller.convert(arg, position < signature.parameters.size() ? &signature.parameters[position] : nullptr));
  }
  Kwargs keywords;
  for (const auto [key, arg] : kwargs) {
    const auto name = nb::cast<std::string_view>(key);
    const auto position = signature.position_of(name);
    keywords.emplace_back(name, caller.convert(arg, position ? &signature.parameters[*position] : nullptr));
  }
  return signature.bind(std::move(positional), std::move(keywords));
}

nb::object call(const PyOp& self, const nb::args& args, const nb::kwargs& kwargs) {
  const Signature& signature = self.op->signature;
  Caller caller;
  Args bound = within(signature.base, [&] { return bind_arguments(signature, args, kwargs, caller); });
  const Value target = signature.written ? bound[*signature.written] : Value();
  const Results results = caller.run([&](Builder& b) { return b.call(*self.op, std::move(bound)); });
  if (signature.returns_list()) return to_python(Value(results));
  if (!signature.written) return results_to_python(results);

  const Tensor& result = results.front().tensor();
  caller.write_back(result);
  if (!signature.has_out()) return to_python(result);
  const nb::object out = kwargs["out"];
  if (PyTensor* own = nullptr; nb::try_cast(out, own, false)) {
    own->value = result;
    return out;
  }
  if (!result.shares_storage(target.tensor())) {
    fail("{}: out is {}, but the result is {}, and only a primref.Tensor can be resized", signature.base, target,
         result);
  }
  return to_python(result);
}

/// Whether the arguments have the types that the overload takes.
bool accepts(const PyOp& self, const nb::args& args, const nb::kwargs& kwargs) {
  try {
    Caller caller;
    Args bound = bind_arguments(self.op->signature, args, kwargs, caller);
    self.op->signature.complete(bound, false);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void bind_ops(nb::module_& module) {
  nb::class_<PyOp>(module, "Op", "One overload of an ATen op. Call it as its namesake in `torch.ops` is called.")
      .def("__call__", call)
      .def("accepts", accepts, "Whether the arguments have the types that this overload takes.")
      .def_prop_ro("name", [](const PyOp& self) { return self.op->name(); })
      .def_prop_ro("signature", [](const PyOp& self) { return describe(self.op->signature); })
      .def_prop_ro("doc", [](const PyOp& self) { return self.op->doc; })
      .def_prop_ro("is_prim", [](const PyOp& self) { return self.op->is_prim(); })
      .def("__repr__", [](const PyOp& self) { return fmt::format("<primref op {}>", self.op->signature); });
  module.def(
      "all_ops",
      [] {
        std::vector<PyOp> ops;
        for (const Op& op : builtin_ops().all()) ops.push_back({&op});
        return ops;
      },
      "Every overload that primref knows.");
}

}  // namespace primref::python
