#include <dlfcn.h>
#include <primref/backend_abi.h>
#include <primref/conform/plugin.h>
#include <primref/core/dlpack_types.h>
#include <primref/io/graph_io.h>

#include <cstring>
#include <forward_list>

#include "check/memory.h"

namespace primref {
namespace {

/// One call across the C interface. No exception leaves the functions that the backend calls.
class Exchange : public PrimrefCall {
 public:
  Exchange(const Invocation& call, void* program) : PrimrefCall{}, call_(call) {
    const Args all = call.flattened();
    op = program == nullptr ? call.op.c_str() : nullptr;
    args = show(all);
    arg_count = all.size();
    compiled = program;
    new_result = [](PrimrefCall* self, DLDataType dtype, int ndim, const int64_t* shape, const int64_t* strides) {
      return safely(self, [&](Exchange& exchange) { return exchange.add_new(layout(dtype, ndim, shape, strides)); });
    };
    planned_result = [](PrimrefCall* self) {
      return safely(self, [](Exchange& exchange) { return exchange.add_planned(); });
    };
    add_result = [](PrimrefCall* self, const DLTensor* result) {
      safely(self, [&](Exchange& exchange) { return exchange.add_given(*result); });
    };
  }

  Results finish(PrimrefStatus status) && {
    if (const auto breach = memory_.breach()) throw Fault(Check::guards, *breach);
    if (!misuse_.empty()) throw Fault(Check::shape, fmt::format("it gave an impossible result: {}", misuse_));
    if (status == PRIMREF_OK) return std::move(results_);
    fail(status == PRIMREF_UNSUPPORTED ? ErrorKind::unsupported : ErrorKind::runtime, "{}",
         message != nullptr ? message : "the backend gave no reason");
  }

 private:
  static const DLTensor* safely(PrimrefCall* self, llvm::function_ref<const DLTensor*(Exchange&)> work) noexcept {
    auto& exchange = static_cast<Exchange&>(*self);
    try {
      return work(exchange);
    } catch (const std::exception& error) {
      exchange.misuse_ = error.what();
      return nullptr;
    }
  }

  static Tensor layout(DLDataType dtype, int rank, const int64_t* sizes, const int64_t* strides) {
    if (rank < 0 || rank > kMaxRank) fail("it has {} dims", rank);
    const Shape shape(sizes, sizes + rank);
    return Tensor::fresh(dtype_from_dlpack(dtype), shape,
                         strides != nullptr ? Shape(strides, strides + rank) : contiguous_strides(shape));
  }

  const DLTensor* add_new(const Tensor& tensor) {
    *tensor.storage() = memory_.allocate(tensor.bytes_needed());
    results_.push_back(tensor);
    return &show({tensor})->tensor;
  }

  const DLTensor* add_planned() {
    try {
      if (compiled != nullptr) return nullptr;
      const Graph graph = trace_call(call_);
      if (results_.size() >= graph.outputs.size()) return nullptr;
      const Tensor& plan = graph.outputs[results_.size()].value.tensor();
      if (const Tensor target = call_.written(); target && same(target.shape(), plan.shape())) {
        results_.push_back(target);
        return &show({target})->tensor;
      }
      return plan.is_concrete() ? add_new(Tensor::fresh(plan.dtype(), plan.shape(), plan.strides())) : nullptr;
    } catch (const Error&) {
      return nullptr;
    }
  }

  const DLTensor* add_given(const DLTensor& given) {
    const Tensor window = layout(given.dtype, given.ndim, given.shape, given.strides);
    const int64_t bytes = window.bytes_needed();
    const int64_t size = size_of(window.dtype());
    for (const Tensor& argument : call_.tensors()) {
      const Storage& storage = *argument.storage();
      const auto place =
          reinterpret_cast<intptr_t>(primref_data(&given)) - reinterpret_cast<intptr_t>(storage.data.get());
      if (place < 0 || place >= storage.bytes || place % size != 0) continue;
      if (place + bytes > storage.bytes) fail("{} reaches past the end of the argument {}", window, argument);
      results_.push_back(Tensor(window.dtype(), window.shape(), window.strides(), place / size, argument.storage()));
      return nullptr;
    }
    const DLTensor* copy = add_new(window);
    if (bytes > 0) std::memcpy(copy->data, primref_data(&given), bytes);
    return copy;
  }

  const PrimrefValue* show(const Args& values) {
    auto& shown = lists_.emplace_front();
    shown.reserve(values.size());
    for (const Value& value : values) shown.push_back(show_one(value));
    return shown.data();
  }

  PrimrefValue show_one(const Value& value) {
    if (const auto* tensor = value.get_if<Tensor>()) {
      Ints& sizes = integers_.emplace_front(concrete(tensor->shape()));
      sizes.append(concrete(tensor->strides()));
      const auto offset = static_cast<uint64_t>(tensor->offset().value() * size_of(tensor->dtype()));
      return {.kind = PRIMREF_TENSOR,
              .tensor = {tensor->storage()->data.get(),
                         {kDLCPU, 0},
                         static_cast<int>(tensor->rank()),
                         to_dlpack<DLDataType>(tensor->dtype()),
                         sizes.data(),
                         sizes.data() + tensor->rank(),
                         offset}};
    }
    if (const auto* number = value.get_if<Scalar>()) {
      constexpr std::array kKinds{PRIMREF_BOOL, PRIMREF_INT, PRIMREF_FLOAT, PRIMREF_COMPLEX};
      return {.kind = kKinds[static_cast<size_t>(number->category())],
              .integer = number->category() <= Category::integer ? number->as<int64_t>() : 0,
              .real = number->as<Complex>().real(),
              .imaginary = number->as<Complex>().imag()};
    }
    if (const auto* list = value.get_if<Value::List>())
      return {.kind = PRIMREF_LIST, .items = show(*list), .item_count = list->size()};
    if (const auto* dtype = value.get_if<DType>())
      return {.kind = PRIMREF_DTYPE, .dtype = to_dlpack<DLDataType>(*dtype)};
    if (value.is_none()) return {.kind = PRIMREF_NONE};
    const auto* text = value.get_if<std::string>();
    return {.kind = PRIMREF_STRING, .string = texts_.emplace_front(text != nullptr ? *text : describe(value)).c_str()};
  }

  const Invocation& call_;
  GuardedMemory memory_;
  Results results_;
  std::string misuse_;
  std::forward_list<std::vector<PrimrefValue>> lists_;
  std::forward_list<Ints> integers_;
  std::forward_list<std::string> texts_;
};

class LibraryPlugin : public Plugin {
 public:
  explicit LibraryPlugin(const PrimrefBackend& backend) : backend_(backend) {}

  std::string declaration() const override { return backend_.declaration != nullptr ? backend_.declaration : "{}"; }
  Results call(const Invocation& call) override { return run(call, nullptr); }
  bool takes_graphs() const override { return backend_.compile != nullptr; }

  Program compile(const Graph& graph) override {
    void* compiled = backend_.compile(to_json(graph).c_str());
    if (compiled == nullptr) fail(ErrorKind::unsupported, "the backend cannot compile the graph");
    const std::shared_ptr<void> program(
        compiled, backend_.release != nullptr ? backend_.release : [](void*) {});
    return [this, program](const Tensors& inputs) {
      return run({.args = {inputs.begin(), inputs.end()}}, program.get());
    };
  }

 private:
  Results run(const Invocation& call, void* program) const {
    Exchange exchange(call, program);
    const PrimrefStatus status = backend_.run(&exchange);
    return std::move(exchange).finish(status);
  }

  const PrimrefBackend& backend_;
};

}  // namespace

std::unique_ptr<Plugin> load_library_plugin(const Path& library) {
  // The library is never unloaded, since it may have threads of its own.
  void* handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorKind::system, "cannot load the backend: {}", dlerror());
  const auto entry = reinterpret_cast<decltype(&primref_backend)>(dlsym(handle, "primref_backend"));
  const PrimrefBackend* backend = entry != nullptr ? entry() : nullptr;
  if (backend == nullptr)
    fail(ErrorKind::value, "{} has no primref_backend(); see <primref/backend_abi.h>", library.string());
  if (backend->abi_version < 1 || backend->abi_version > PRIMREF_ABI_VERSION) {
    fail(ErrorKind::value, "{} is built for version {} of the C interface, and this primref has version {}",
         library.string(), backend->abi_version, PRIMREF_ABI_VERSION);
  }
  if (backend->run == nullptr) fail(ErrorKind::value, "the backend in {} has no `run`", library.string());
  return std::make_unique<LibraryPlugin>(*backend);
}

}  // namespace primref
