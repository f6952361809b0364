#include <primref/core/dlpack_types.h>
#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

#include "bindings.h"
#include "dlpack_abi.h"

namespace primref::python {
namespace {

Device device_of(int32_t type, int32_t index) {
  if (type == dl::kCpu || type == dl::kPinnedHost) return {};
  if (type != dl::kCuda) fail(ErrorKind::unsupported, "primref has no backend for DLPack's device type {}", type);
  return {Device::Type::cuda, index};
}

/// Takes over the producer's tensor.
template <class Managed>
Import adopt(Managed* managed) {
  const std::shared_ptr<Managed> owner(managed, [](Managed* held) {
    if (held->deleter != nullptr) held->deleter(held);
  });
  const dl::Tensor& source = managed->tensor;
  const DType dtype = dtype_from_dlpack(source.dtype);
  const Shape shape(source.shape, source.shape + source.ndim);
  Shape strides =
      source.strides != nullptr ? Shape(source.strides, source.strides + source.ndim) : contiguous_strides(shape);
  // An empty tensor may have no address, but a storage with data needs one.
  auto* first = source.data != nullptr ? static_cast<std::byte*>(source.data) + source.byte_offset
                                       : reinterpret_cast<std::byte*>(managed);
  Import result;
  for (int64_t dim = 0; dim < source.ndim; ++dim) {
    if (strides[dim].value() >= 0) continue;
    strides[dim] = -strides[dim];
    if (source.shape[dim] < 2 || same(product(shape), 0)) continue;
    first -= (source.shape[dim] - 1) * strides[dim].value() * size_of(dtype);
    result.reversed.push_back(dim);
  }
  result.tensor = Tensor::fresh(dtype, shape, std::move(strides));
  Storage& storage = *result.tensor.storage();
  storage = {
      {owner, first}, result.tensor.bytes_needed(), device_of(source.device.device_type, source.device.device_id)};
  if (source.data == nullptr && storage.bytes > 0) fail(ErrorKind::value, "the tensor {} has no memory", result.tensor);
  // A write to a copy would never reach the array that the caller holds.
  if constexpr (requires { managed->flags; })
    storage.read_only = (managed->flags & (dl::kReadOnlyFlag | dl::kCopiedFlag)) != 0;
  return result;
}

template <class Managed>
std::optional<Import> adopt_capsule(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), Managed::kName) == 0) return std::nullopt;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
  if constexpr (requires { managed->version; }) {
    if (managed->version.major != 1)
      fail(ErrorKind::unsupported, "primref reads DLPack 1, not {}", managed->version.major);
  }
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  return adopt(managed);
}

/// Before version 1, DLPack could not say that an array is immutable, as JAX's are. Python's buffer protocol can.
bool has_read_only_buffer(nb::handle object) {
  if (PyObject_CheckBuffer(object.ptr()) == 0) return false;
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_STRIDES | PyBUF_WRITABLE) != 0) {
    PyErr_Clear();
    return true;
  }
  PyBuffer_Release(&buffer);
  return false;
}

/// The table lives as long as the process, so the last type's is remembered, along with the type.
const dl::ExchangeApi* exchange_api_of(nb::handle type) {
  static PyObject* last_type = nullptr;
  static const dl::ExchangeApi* last_api = nullptr;
  if (type.ptr() == last_type) return last_api;
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const auto* api = PyCapsule_IsValid(capsule.ptr(), kName) != 0
                        ? static_cast<const dl::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName))
                        : nullptr;
  while (api != nullptr && api->version.major != 1) api = api->older;
  nb::handle(std::exchange(last_type, type.inc_ref().ptr())).dec_ref();
  return last_api = api;
}

Import import_directly(nb::handle object, const dl::ExchangeApi& api) {
  dl::ManagedVersioned* managed = nullptr;
  if (api.to_managed(object.ptr(), &managed) != 0) throw nb::python_error();
  Import result = adopt(managed);
  const Tensor& tensor = result.tensor;
  // A fake tensor, or one whose storage was freed, gives its offset as its address. Only a low address can be that.
  const auto address = reinterpret_cast<uintptr_t>(tensor.data());
  if (address < UINT64_C(1) << 42 && !same(tensor.numel(), 0) && nb::hasattr(object, "storage_offset") &&
      address == nb::cast<uintptr_t>(object.attr("storage_offset")()) * size_of(tensor.dtype()))
    fail(ErrorKind::value, "the tensor {} has no memory", tensor);
  // PyTorch conjugates and negates lazily, and DLPack has no way to say so.
  static const nb::handle kIsNegated = PyUnicode_InternFromString("is_neg");
  const auto says = [&](nb::handle flag) {
    const nb::object method = nb::getattr(object, flag, nb::none());
    return !method.is_none() && method().is(nb::handle(Py_True));
  };
  result.is_lazy = (is_complex(tensor.dtype()) && says(nb::str("is_conj"))) || says(kIsNegated);
  const Device device = result.tensor.storage()->device;
  if (device != Device{} && api.current_stream(dl::kCuda, device.index, &result.stream.emplace()) != 0)
    throw nb::python_error();
  return result;
}

/// Lets go of a tensor after the work that its consumer has queued. PyTorch does not tell foreign memory which streams
/// have used it. But autograd, and most other code, drops a tensor while the stream of its last use is the current one.
void release_on_current_stream(Tensor tensor, const dl::ExchangeApi& consumer) {
  const Device device = tensor.storage()->device;
  void* stream = nullptr;
  if (device == Device{} || !nb::is_alive() || consumer.current_stream(dl::kCuda, device.index, &stream) != 0) return;
  try {
    Backend& backend = backend_for(device);
    void* own = backend.stream();
    backend.set_stream(stream);
    tensor = {};
    backend.set_stream(own);
  } catch (const Error&) {
    // A failure of the device lasts, so the next call reports it.
  }
}

template <class Managed>
Managed* exported(const Tensor& tensor, uint64_t flags, const dl::ExchangeApi* consumer = nullptr) {
  struct Export {
    Managed managed;
    Tensor tensor;
    Ints shape;
    Ints strides;
    const dl::ExchangeApi* consumer;
  };
  auto* held = new Export{{}, tensor, concrete(tensor.shape()), concrete(tensor.strides()), consumer};
  dl::Tensor& target = held->managed.tensor;
  const Device device = tensor.storage()->device;
  target.data = same(tensor.numel(), 0) ? nullptr : tensor.data();
  target.device = {device == Device{} ? dl::kCpu : dl::kCuda, device.index};
  target.ndim = static_cast<int32_t>(tensor.rank());
  target.dtype = to_dlpack<nb::dlpack::dtype>(tensor.dtype());
  target.shape = held->shape.data();
  target.strides = held->strides.data();
  held->managed.context = held;
  held->managed.deleter = [](Managed* managed) {
    const std::unique_ptr<Export> done(static_cast<Export*>(managed->context));
    if (done->consumer != nullptr) release_on_current_stream(std::move(done->tensor), *done->consumer);
  };
  if constexpr (requires { held->managed.flags; }) {
    held->managed.version = {1, 1};
    held->managed.flags = flags;
  }
  return &held->managed;
}

template <class Managed>
nb::object capsule_of(const Tensor& tensor, uint64_t flags) {
  return nb::steal(PyCapsule_New(exported<Managed>(tensor, flags), Managed::kName, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Managed::kName) == 0) return;  // A consumer has taken it.
    auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
    managed->deleter(managed);
  }));
}

}  // namespace

std::optional<Import> import_tensor(nb::handle object) {
  if (const dl::ExchangeApi* api = exchange_api_of(object.type())) return import_directly(object, *api);
  if (!nb::hasattr(object, "__dlpack__")) return std::nullopt;
  const nb::object place = object.attr("__dlpack_device__")();
  const Device device = device_of(nb::cast<int32_t>(nb::int_(place[0])), nb::cast<int32_t>(place[1]));
  nb::dict options;
  // DLPack numbers the default stream 1.
  if (device != Device{})
    options["stream"] = std::max<intptr_t>(reinterpret_cast<intptr_t>(backend_for(device).stream()), 1);
  nb::object capsule;
  try {
    capsule = object.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 1), **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = object.attr("__dlpack__")(**options);  // A producer from before DLPack 1.
  }
  if (auto result = adopt_capsule<dl::ManagedVersioned>(capsule)) return result;
  std::optional<Import> result = adopt_capsule<dl::Managed>(capsule);
  if (result) result->tensor.storage()->read_only = has_read_only_buffer(object);
  return result;
}

bool still_has(nb::handle object, const Tensor& imported) {
  const dl::ExchangeApi* api = exchange_api_of(object.type());
  if (api == nullptr || api->to_borrowed == nullptr) return false;
  dl::Tensor now;
  if (api->to_borrowed(object.ptr(), &now) != 0) {
    PyErr_Clear();
    return false;
  }
  if (static_cast<std::byte*>(now.data) + now.byte_offset != imported.data() || now.ndim != imported.rank() ||
      now.strides == nullptr || now.dtype != to_dlpack<nb::dlpack::dtype>(imported.dtype()))
    return false;
  for (int32_t dim = 0; dim < now.ndim; ++dim) {
    if (!same(imported.shape()[dim], now.shape[dim]) || !same(imported.strides()[dim], now.strides[dim])) return false;
  }
  return true;
}

nb::object export_directly(const Tensor& tensor, nb::handle type) {
  const dl::ExchangeApi* api = exchange_api_of(type);
  if (api == nullptr) return {};
  if (const Device device = tensor.storage()->device; device != Device{}) {
    void* stream = nullptr;
    if (api->current_stream(dl::kCuda, device.index, &stream) != 0) throw nb::python_error();
    backend_for(device).make_wait(stream);
  }
  void* object = nullptr;
  if (api->from_managed(exported<dl::ManagedVersioned>(tensor, 0, api), &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

nb::tuple dlpack_device(const Tensor& tensor) {
  const Device device = tensor.storage()->device;
  return nb::make_tuple(device == Device{} ? dl::kCpu : dl::kCuda, device.index);
}

nb::object export_tensor(const Tensor& tensor, nb::handle stream, nb::handle max_version, nb::handle dl_device,
                         nb::handle copy) {
  if (!tensor.has_data()) throw nb::buffer_error("a value of a graph has no data to export");
  if (!dl_device.is_none() && !nb::tuple(dl_device).equal(dlpack_device(tensor)))
    throw nb::buffer_error("primref exports a tensor only on its own device");
  Backend& backend = backend_for(tensor.storage()->device);
  EagerBuilder builder(backend);
  const bool copies = copy.is(nb::bool_(true));
  const Tensor exported = copies ? clone(builder, tensor) : tensor;
  // -1 asks for no waiting, and 1 or none means the default stream.
  const intptr_t consumer = stream.is_none() ? 1 : nb::cast<intptr_t>(stream);
  if (consumer != -1) backend.make_wait(std::bit_cast<void*>(consumer == 1 ? intptr_t{0} : consumer));
  const bool is_read_only = exported.storage()->read_only;
  if (!max_version.is_none() && nb::cast<int>(max_version[0]) >= 1) {
    return capsule_of<dl::ManagedVersioned>(exported,
                                            (is_read_only ? dl::kReadOnlyFlag : 0) | (copies ? dl::kCopiedFlag : 0));
  }
  if (is_read_only) throw nb::buffer_error("the tensor is read-only, which only DLPack 1 can say");
  return capsule_of<dl::Managed>(exported, 0);
}

}  // namespace primref::python
