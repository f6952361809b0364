// `primref.Tensor` and `primref.Size`.
#include <primref/conform/case.h>
#include <primref/core/elements.h>
#include <primref/core/large_unsigned.h>
#include <primref/decomp/explicit_form.h>
#include <primref/meta/promotion.h>
#include <primref/refs/subscript.h>

#include "pytorch_memory.h"

namespace primref::python {
namespace {

using namespace nb::literals;

Size to_size(nb::handle object) {
  if (const Size* size = nullptr; nb::try_cast(object, size, false) && size != nullptr) {
    if (as_scalar(*size).integer() == nullptr)
      fail(ErrorKind::type, "{} is a float, where an integer is needed", *size);
    return *size;
  }
  // As in Python, a slice's ends may lie beyond any machine integer.
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

/// A list in a key, or a list to assign, as a tensor.
void flatten_list(nb::handle object, size_t depth, Shape& shape, std::vector<Scalar>& values, Caller& caller) {
  const bool is_list = nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
  if (is_list && values.empty() && depth == shape.size() && depth < kMaxRank)
    shape.push_back(static_cast<int64_t>(nb::len(object)));
  if (is_list != (depth < shape.size()) || (is_list && !same(shape[depth], static_cast<int64_t>(nb::len(object))))) {
    fail(ErrorKind::value, "the lists are not all of one length and depth");
  }
  if (!is_list) return values.push_back(caller.convert(object).get<Scalar>());
  for (const nb::handle item : object) flatten_list(item, depth + 1, shape, values, caller);
}

Tensor from_list(nb::handle object, std::optional<DType> dtype, Caller& caller) {
  Shape shape;
  std::vector<Scalar> values;
  flatten_list(object, 0, shape, values, caller);
  Category highest = values.empty() ? Category::integer : Category::boolean;
  for (const Scalar& value : values) highest = std::max(highest, value.category());
  const DType chosen = dtype.value_or(default_dtype(highest));
  for (const Scalar& value : values) {
    if (!surely(value.fits(chosen))) fail("{} cannot hold {}", chosen, value);
  }
  return caller.backend().from_host(make_tensor(chosen, shape, values));
}

Subscript to_subscript(nb::handle item, Caller& caller) {
  if (item.is_none()) return None;
  if (item.is(nb::ellipsis())) return Ellipsis;
  if (PyBool_Check(item.ptr())) return item.ptr() == Py_True;
  if (PySlice_Check(item.ptr())) {
    const auto part = [&](const char* name) {
      return item.attr(name).is_none() ? None : std::optional(to_size(item.attr(name)));
    };
    return Slice(part("start"), part("stop"), part("step"));
  }
  if (nb::isinstance<nb::list>(item) || nb::isinstance<nb::tuple>(item)) return from_list(item, std::nullopt, caller);
  if (Tensor tensor = caller.tensor(item)) return tensor;
  if (PyIndex_Check(item.ptr()) == 0 && !nb::isinstance<Size>(item)) {
    fail(ErrorKind::index, "a key holds integers, slices, None, ..., bools, lists and tensors, not {}",
         nb::type_name(item.type()).c_str());
  }
  return to_size(item);
}

std::vector<Subscript> to_key(nb::handle key, Caller& caller) {
  std::vector<Subscript> items;
  for (const nb::handle item : nb::isinstance<nb::tuple>(key) ? nb::borrow(key) : nb::make_tuple(key))
    items.push_back(to_subscript(item, caller));
  return items;
}

nb::object get(nb::handle self, nb::handle key) {
  Caller caller;
  const Tensor tensor = caller.tensor(self);
  const std::vector<Subscript> items = to_key(key, caller);
  return results_to_python(caller.run([&](Builder& b) { return Results{get_item(b, tensor, items)}; }));
}

void set(nb::handle self, nb::handle key, nb::handle value) {
  Caller caller;
  const Tensor tensor = caller.tensor(self);
  const std::vector<Subscript> items = to_key(key, caller);
  const Value source =
      nb::isinstance<nb::list>(value) ? from_list(value, tensor.dtype(), caller) : caller.convert(value);
  caller.run([&](Builder& b) {
    set_item(b, tensor, items, source);
    return Results();
  });
  if (tensor.has_data()) caller.write_back(tensor);
}

nb::object nested_list(const Elements& elements, Sizes shape, Ints& position) {
  if (position.size() == shape.size()) {
    const std::optional<uint64_t> large = large_unsigned(elements, position);
    return large ? nb::int_(*large) : to_python(elements.scalar(position));
  }
  nb::list items;
  const int64_t count = shape[position.size()].value();
  for (position.push_back(0); position.back() < count; ++position.back())
    items.append(nested_list(elements, shape, position));
  position.pop_back();
  return items;
}

nb::object to_list(const PyTensor& self) {
  const Tensor host = backend_for(self.value.storage()->device).to_host(self.value);
  Ints position;
  return nested_list(Elements(host), host.shape(), position);
}

std::string represent(const PyTensor& self) {
  const bool is_small = self.value.has_data() && self.value.numel().value() <= 32;
  return fmt::format("primref.Tensor({}{}{}{})", self.name, self.name.empty() ? "" : ": ", self.value,
                     is_small ? fmt::format(", {}", nb::repr(to_list(self)).c_str()) : "");
}

void bind_size(nb::module_& module) {
  nb::class_<Size> type(module, "Size", "A number that is known only at run time. Arithmetic on it gives another.");
  type.def("__repr__", [](const Size& self) { return describe(self); });
  type.def_prop_ro(
      "tree",
      [](const Size& self) -> nb::object {
        if (self.is_symbol()) return nb::cast(describe(self));
        const auto [function, operands] = tree_of(self);
        nb::list parts;
        parts.append(function);
        for (const Scalar& operand : operands) parts.append(to_python(operand));
        return nb::tuple(parts);
      },
      "A symbol's name, or a Python function or operator and its operands, such as `('+', n, 1)`.");
  type.def("__eq__", [](const Size& self, nb::handle other) {
    return nb::isinstance<Size>(other) && same(self, nb::cast<Size>(other));
  });
  type.def("__hash__", [](const Size& self) { return std::hash<std::string>()(describe(self)); });
  type.def("__neg__", [](const Size& self) { return to_python(*python_call("-", as_scalar(self))); });
  const auto add_operator = [&](const std::string& name, std::string_view sign) {
    const auto apply = [sign](const Size& self, nb::handle other, bool is_swapped) {
      const Scalar a = as_scalar(self);
      const Scalar b = nb::isinstance<Size>(other)         ? as_scalar(nb::cast<Size>(other))
                       : nb::isinstance<nb::float_>(other) ? Scalar(nb::cast<double>(other))
                                                           : Scalar(to_size(other));
      return to_python(*python_call(sign, {is_swapped ? b : a, is_swapped ? a : b}));
    };
    type.def(("__" + name + "__").c_str(),
             [apply](const Size& self, nb::handle other) { return apply(self, other, false); });
    type.def(("__r" + name + "__").c_str(),
             [apply](const Size& self, nb::handle other) { return apply(self, other, true); });
  };
  add_operator("add", "+");
  add_operator("sub", "-");
  add_operator("mul", "*");
  add_operator("truediv", "/");
  add_operator("floordiv", "//");
  add_operator("mod", "%");
  module.def(
      "symbol",
      [](std::string name, int64_t min, std::optional<int64_t> max) {
        const Size symbol = Size::symbol(std::move(name), {min, max.value_or(INT64_MAX)});
        if (!same(
                parse_size(describe(symbol), [](std::string_view read) { return Size::symbol(std::string(read), {}); }),
                symbol)) {
          fail(ErrorKind::value, "'{}' is not a name", symbol);
        }
        return symbol;
      },
      "name"_a, "min"_a = 0, "max"_a = nb::none(), "A size for `placeholder` that may take any value from min to max.");
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_size(module);
  nb::class_<PyTensor>(module, "Tensor", "A strided tensor that speaks DLPack; or, without data, a value of a graph.")
      .def_prop_ro(
          "dtype", [](const PyTensor& self) { return describe(self.value.dtype()); }, "Such as 'float32'.")
      .def_prop_ro(
          "shape", [](const PyTensor& self) { return nb::tuple(to_python(self.value.shape())); },
          "The size of each dim.")
      .def_prop_ro(
          "strides", [](const PyTensor& self) { return nb::tuple(to_python(self.value.strides())); }, "In elements.")
      .def_prop_ro(
          "offset", [](const PyTensor& self) { return to_python(self.value.offset()); },
          "In elements, into its storage.")
      .def(
          "storage", [](const PyTensor& self) { return PyTensor{all_of_storage(self.value)}; },
          "All of the memory that it is a window onto, as a vector.")
      .def_prop_ro(
          "ndim", [](const PyTensor& self) { return self.value.rank(); }, "The number of dims.")
      .def_prop_ro(
          "device",
          [](const PyTensor& self) {
            const Device device = self.value.storage()->device;
            return !self.value.has_data() ? "meta" : device == Device{} ? "cpu" : fmt::format("cuda:{}", device.index);
          },
          "'cpu', or a GPU such as 'cuda:0'.")
      .def_ro("name", &PyTensor::name, "Its name in the graph that it was read from, or ''.")
      .def(
          "to_torch", [](const PyTensor& self) { return to_pytorch(self.value); },
          "A PyTorch tensor on the same memory. Unlike `torch.from_dlpack`, it keeps the storage, the offset and the "
          "version counter that it shares with other tensors. A read-only tensor is copied.")
      .def("tolist", to_list, "The values as nested lists.")
      .def("__getitem__", get, "key"_a.none())
      .def("__setitem__", set, "key"_a.none(), "value"_a)
      .def("__len__",
           [](const PyTensor& self) {
             if (self.value.rank() == 0) fail(ErrorKind::type, "a 0-dim tensor has no length");
             return self.value.size(0).value();
           })
      .def("__bool__",
           [](const PyTensor& self) {
             if (!same(self.value.numel(), 1))
               fail("only a tensor of one element is true or false, not {}", self.value);
             return values_of<Complex>(backend_for(self.value.storage()->device).to_host(self.value)).front() != 0.0;
           })
      .def("__repr__", represent)
      .def("__dlpack_device__", [](const PyTensor& self) { return dlpack_device(self.value); })
      .def(
          "__dlpack__",
          [](const PyTensor& self, nb::handle stream, nb::handle max_version, nb::handle dl_device, nb::handle copy) {
            return export_tensor(self.value, stream, max_version, dl_device, copy);
          },
          nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(), "dl_device"_a = nb::none(),
          "copy"_a = nb::none());

  module.def(
      "from_dlpack",
      [](nb::handle array) {
        Caller caller;
        const Tensor tensor = caller.tensor(array);
        if (!tensor)
          fail(ErrorKind::type, "an object of type {} does not speak DLPack", nb::type_name(array.type()).c_str());
        return PyTensor{tensor};
      },
      "array"_a, "A tensor on the memory of any DLPack tensor. One with negative strides gives a read-only copy.");
  module.def(
      "tensor",
      [](nb::handle values, nb::handle dtype) {
        Caller caller;
        return PyTensor{from_list(values, dtype.is_none() ? std::nullopt : std::optional(to_dtype(dtype)), caller)};
      },
      "values"_a, "dtype"_a = nb::none(), "A CPU tensor from a number or from nested lists.");
  module.def(
      "placeholder",
      [](nb::handle dtype, const nb::sequence& shape) {
        Shape sizes;
        for (const nb::handle size : shape) sizes.push_back(to_size(size));
        return PyTensor{Tensor::fresh(to_dtype(dtype), sizes)};
      },
      "dtype"_a, "shape"_a, "A contiguous tensor without data, as an example input for `trace`.");
}

}  // namespace primref::python
