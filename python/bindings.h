// What the parts of the extension share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <primref/api/backends.h>
#include <primref/graph/builder.h>

namespace primref::python {

namespace nb = nanobind;

/// `primref.Tensor`.
struct PyTensor {
  Tensor value;
  /// Its name in a graph, if it came from walking one.
  std::string name;
};

/// The built-in ops, and those that `define_op` has added.
Registry& known_ops();
/// A rule that calls a Python function. The caller keeps the function alive.
Stage python_rule(nb::handle function);

/// While a function is traced or a rule runs, the builder to which this thread's ops go. Else null, and they compute.
Builder*& active_builder();

/// Converts the arguments of one call, and finishes it.
class Caller {
 public:
  Caller() = default;
  Caller(const Caller&) = delete;
  /// Makes each copy of an argument read-only, since a later write to a view of the copy would never reach the caller.
  ~Caller();

  /// A parameter says what a string or an object of another library stands for.
  Value convert(nb::handle object, const Parameter* parameter = nullptr);
  Tensor tensor(nb::handle object);
  /// That of the tensors converted so far.
  Backend& backend() const { return backend_for(device_); }
  /// Runs `work` on the active builder, or else on the backend with the GIL released.
  Results run(llvm::function_ref<Results(Builder&)> work);
  /// Passes a write on to the caller's array if that was copied, and lets PyTorch's autograd know of it.
  void write_back(const Tensor& written);
  /// The caller's memory that a converted tensor stands for: its own, unless it is a copy.
  const Tensor& original(const Tensor& converted) const;
  bool has_copies() const { return !copies_.empty(); }
  /// Makes a result read-only if it lies in the copy of an argument, as the executor's view of that copy does.
  void protect_copies(const Tensor& result) const;

  /// DLPack lends only a tensor's own elements. With this, a PyTorch tensor comes with its whole storage and its
  /// offset.
  bool needs_storages = false;

 private:
  Device device_;
  struct Copy {
    Tensor tensor;
    Tensor original;
    std::function<void()> write_back;
  };
  std::vector<Copy> copies_;
};

/// A tensor that another library lends through DLPack.
struct Import {
  /// With every stride made positive.
  Tensor tensor;
  /// The dims whose strides were negative.
  Ints reversed;
  /// The stream on which its library is working, if it says.
  std::optional<void*> stream;
  /// Its library has yet to conjugate or negate the elements.
  bool is_lazy = false;
};

/// Nothing if the object doesn't speak DLPack.
std::optional<Import> import_tensor(nb::handle object);
/// Whether the object's memory and layout are still those of a tensor that was imported from it. False if its library
/// has no quick way to tell.
bool still_has(nb::handle object, const Tensor& imported);
/// The tensor as an object of another library's `type`, ready for use on that library's current stream. Null if the
/// type has no direct way to take it.
nb::object export_directly(const Tensor& tensor, nb::handle type);
nb::object export_tensor(const Tensor& tensor, nb::handle stream, nb::handle max_version, nb::handle dl_device,
                         nb::handle copy);
nb::tuple dlpack_device(const Tensor& tensor);

nb::object to_python(const Value& value, llvm::function_ref<std::string(const Tensor&)> name = {});
/// None, the one result, or a tuple.
nb::object results_to_python(llvm::ArrayRef<Value> results);
/// One value, or the items of a tuple or a list.
Results results_from_python(nb::handle object, Caller& caller);
DType to_dtype(nb::handle object);

void bind_tensor(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_passes(nb::module_& module);
void bind_conform(nb::module_& module);
void bind_testing(nb::module_& module);
void bind_cuda(nb::module_& module);

}  // namespace primref::python
