#include "pytorch_memory.h"

#include <primref/conform/case.h>
#include <primref/prims/copies.h>
#include <primref/runtime/eager_builder.h>

namespace primref::python {
namespace {

/// The parts of PyTorch that are used here. They are never released, since they outlive the interpreter.
struct PyTorch {
  nb::handle module;
  nb::handle tensor_type;
  nb::handle from_dlpack;
  nb::handle increment_version;
};

/// Null until PyTorch has been imported.
const PyTorch* imported_pytorch() {
  static PyTorch parts;
  if (parts.module) return &parts;
  nb::object module = nb::steal(PyImport_GetModule(nb::str("torch").ptr()));
  if (!module) return nullptr;
  const auto kept = [](nb::object part) { return part.release(); };
  parts.tensor_type = kept(module.attr("Tensor"));
  parts.from_dlpack = kept(module.attr("from_dlpack"));
  parts.increment_version = kept(module.attr("autograd").attr("graph").attr("increment_version"));
  parts.module = module.release();
  return &parts;
}

/// The deleter of shared memory. Each copy of a storage's pointer has it, so views find their owner there.
struct SharedMemory {
  std::shared_ptr<std::byte> bytes;
  nb::handle owner;

  void operator()(std::byte* /*first*/) {
    bytes.reset();
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire held;
    owner.dec_ref();
  }
};

nb::handle owner_of(const Tensor& tensor) {
  const auto* shared = std::get_deleter<SharedMemory>(tensor.storage()->data);
  return shared != nullptr ? shared->owner : nb::handle();
}

/// The tensor on a PyTorch storage of its own.
nb::object exported(const Tensor& tensor) {
  // The export must not hold the storage itself, which is about to hold the export.
  const Tensor apart(tensor.dtype(), tensor.shape(), tensor.strides(), tensor.offset(),
                     std::make_shared<Storage>(*tensor.storage()));
  const nb::object direct = export_directly(apart, imported_pytorch()->tensor_type);
  return direct ? direct : imported_pytorch()->from_dlpack(PyTensor{apart});
}

nb::object pytorch_dtype(DType dtype) { return imported_pytorch()->module.attr(nb::cast(describe(dtype))); }

struct Bytes {
  intptr_t first;
  int64_t count;
};

Bytes storage_of(nb::handle owner) {
  const nb::object storage = owner.attr("untyped_storage")();
  return {nb::cast<intptr_t>(storage.attr("data_ptr")()), nb::cast<int64_t>(storage.attr("nbytes")())};
}

/// Null if PyTorch cannot view the owner so, as after the owner has been given other memory.
nb::object view_of(nb::handle owner, const Tensor& tensor) {
  const Bytes storage = storage_of(owner);
  const int64_t element = size_of(tensor.dtype());
  const int64_t skipped = reinterpret_cast<intptr_t>(tensor.data()) - storage.first;
  if (skipped < 0 || skipped % element != 0 || skipped + tensor.span().value() * element > storage.count) return {};
  const nb::tuple shape(to_python(tensor.shape()));
  const nb::tuple strides(to_python(tensor.strides()));
  const nb::object dtype = pytorch_dtype(tensor.dtype());
  // primref has no autograd. A detached tensor still shares the version counter.
  nb::object base = nb::cast<bool>(owner.attr("requires_grad")) ? owner.attr("detach")() : nb::borrow(owner);
  if (!dtype.is(base.attr("dtype"))) {
    const auto own_element = nb::cast<int64_t>(base.attr("element_size")());
    const int64_t unit = std::max(element, own_element);
    const nb::tuple count = nb::make_tuple(storage.count / unit * unit / own_element);
    base = base.attr("as_strided")(count, nb::make_tuple(1), 0).attr("view")(dtype);
  } else if (shape.equal(base.attr("shape")) && strides.equal(base.attr("stride")()) &&
             nb::cast<int64_t>(base.attr("storage_offset")()) == skipped / element) {
    return base;
  }
  return base.attr("as_strided")(shape, strides, skipped / element);
}

}  // namespace

bool is_pytorch_tensor(nb::handle object) {
  const PyTorch* pytorch = imported_pytorch();
  return pytorch != nullptr && PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(object.type().ptr()),
                                                reinterpret_cast<PyTypeObject*>(pytorch->tensor_type.ptr())) != 0;
}

void note_pytorch_owner(Storage& storage, nb::handle owner) {
  std::byte* first = storage.data.get();
  storage.data = {first, SharedMemory{std::move(storage.data), owner.inc_ref()}};
}

Tensor on_whole_storage(const Tensor& lent, nb::handle owner) {
  if (same(lent.numel(), 0)) return lent;
  const Bytes whole = storage_of(owner);
  const int64_t skipped = reinterpret_cast<intptr_t>(lent.data()) - whole.first;
  Storage storage = *lent.storage();
  storage.data = {storage.data, lent.data() - skipped};
  storage.bytes = whole.count;
  return {lent.dtype(), lent.shape(), lent.strides(), skipped / size_of(lent.dtype()),
          std::make_shared<Storage>(std::move(storage))};
}

void note_write(const Tensor& written) {
  if (const nb::handle owner = owner_of(written)) imported_pytorch()->increment_version(owner);
}

nb::object to_pytorch(const Tensor& tensor) {
  if (imported_pytorch() == nullptr) nb::module_::import_("torch");
  if (!tensor.has_data()) fail(ErrorKind::value, "{} is a value of a graph, and has no data", tensor);
  Storage& storage = *tensor.storage();
  if (storage.read_only) {
    // PyTorch has no read-only tensors.
    EagerBuilder builder(backend_for(storage.device));
    return to_pytorch(clone(builder, tensor));
  }
  if (same(tensor.numel(), 0)) return exported(tensor);
  if (!owner_of(tensor)) {
    // As in eager PyTorch, a tensor that fills its storage is no view.
    const bool is_whole = same(tensor.offset(), 0) && tensor.bytes_needed() == storage.bytes && dense_order(tensor);
    nb::object owner = exported(is_whole ? tensor : all_of_storage(tensor));
    note_pytorch_owner(storage, owner);
    if (is_whole) return owner;
  }
  const nb::object view = view_of(owner_of(tensor), tensor);
  return view ? view : exported(tensor);
}

}  // namespace primref::python
