// The overloads under `primref.ops.aten`.
#include <primref/graph/effects.h>
#include <primref/prims/forms.h>
#include <primref/prims/random.h>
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

/// The argument whose handle the op may give another layout: `out`, or the first one of an in-place shape op.
nb::object reshaped_argument(const Op& op, const nb::args& args, const nb::kwargs& kwargs) {
  const char* name = op.signature.parameters[op.signature.written.value_or(0)].name.c_str();
  if (kwargs.contains(name)) return kwargs[name];
  return args[0];
}

/// Only a `primref.Tensor` can follow a change of layout. Nothing can follow one to new memory, if it is a view.
void refuse_lost_reshape(const Op& op, const Tensor& before, const Tensor& after, bool is_own) {
  const bool has_moved = !after.shares_storage(before);
  if (!is_own && (has_moved || !same(before.shape(), after.shape()) || !has_strides(before, after.strides())))
    fail("{}: {} would become {}, and only a primref.Tensor can be resized or reshaped", op.signature.base, before,
         after);
  const bool is_view = before.has_data() && before.storage()->bytes > before.span().value() * size_of(before.dtype());
  if (has_moved && is_view && !after.has_data() && (op.reshapes_handle || !same(before.numel(), 0)))
    fail("{}: {} is a part of a larger tensor, and cannot grow to {}", op.signature.base, before, after);
}

nb::object call_reshaping(const Op& op, Args bound, const nb::object& handle, Caller& caller) {
  const Tensor before = unpack<Tensor>(bound[op.signature.written.value_or(0)]);
  PyTensor* own = nullptr;
  nb::try_cast(handle, own, false);
  const Results results = caller.run([&](Builder& b) {
    const Tensor planned = within(op.signature.base, [&] { return Call(b, op, bound).results.front().tensor(); });
    if (planned.is_concrete()) refuse_lost_reshape(op, before, planned, own != nullptr);
    return b.call(op, std::move(bound));
  });
  const Tensor& result = results.front().tensor();
  if (op.mutates()) caller.write_back(result);
  if (own != nullptr) {
    own->value = result;
    return handle;
  }
  // A shape that depends on data is known only now.
  refuse_lost_reshape(op, before, result, false);
  return to_python(result);
}

nb::object call(const PyOp& self, const nb::args& args, const nb::kwargs& kwargs) {
  const Op& op = *self.op;
  const Signature& signature = op.signature;
  Caller caller;
  caller.needs_storages = op.uses_addresses;
  Args bound = within(signature.base, [&] { return bind_arguments(signature, args, kwargs, caller); });
  if (signature.has_out() || op.reshapes_handle)
    return call_reshaping(op, std::move(bound), reshaped_argument(op, args, kwargs), caller);
  const Tensors written = signature.writes.empty() && op.also_writes.empty() ? Tensors() : effects_of(op, bound).writes;
  const Results results = caller.run([&](Builder& b) { return b.call(op, std::move(bound)); });
  for (const Tensor& tensor : written) caller.write_back(tensor);
  return signature.returns_list() ? to_python(Value(results)) : results_to_python(results);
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

PyOp define_op(const std::string& schema, const nb::callable& rule, std::string doc) {
  Op op{.signature = schema, .doc = std::move(doc), .rule = python_rule(rule)};
  if (op.signature.name_space == Signature().name_space)
    fail(ErrorKind::value, "the schema '{}' must start with a namespace of your own, as in 'mylib::'", schema);
  if (known_ops().find(op.name()) != nullptr) fail(ErrorKind::value, "{} is defined already", op.name());
  rule.inc_ref();  // The registry lasts as long as the process.
  return {&add_composite(known_ops(), std::move(op))};
}

}  // namespace

Registry& known_ops() {
  static Registry ops(&builtin_ops());
  return ops;
}

void bind_ops(nb::module_& module) {
  module.def("define_op", define_op);
  module.def("manual_seed", RandomStream::reseed, nb::arg("seed"),
             "Starts the calling thread's random draws again from a seed.");
  nb::class_<PyOp>(module, "Op", "One overload of an ATen op. Call it as its namesake in `torch.ops` is called.")
      .def("__call__", call)
      .def("accepts", accepts, "Whether the arguments have the types that this overload takes.")
      .def_prop_ro(
          "name", [](const PyOp& self) { return self.op->name(); }, "Such as 'aten.index.Tensor'.")
      .def_prop_ro(
          "signature", [](const PyOp& self) { return describe(self.op->signature); },
          "Its schema, as PyTorch writes it.")
      .def_prop_ro(
          "doc", [](const PyOp& self) { return self.op->doc; }, "What it does, in a sentence.")
      .def_prop_ro(
          "is_prim", [](const PyOp& self) { return self.op->is_prim(); },
          "Whether lowering to prims leaves it as it is.")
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
