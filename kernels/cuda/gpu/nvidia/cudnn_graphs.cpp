#include "cudnn_graphs.h"

#include <llvm/ADT/STLExtras.h>

#include "../loader.h"
#include "gpu_call.h"

namespace primref::cuda {
namespace {

constexpr int64_t kFirstConstantId = 100;
constexpr int64_t kFirstIntermediateId = 200;

struct Cudnn {
  SharedLibrary library{"libcudnn.so.9", package_for_this_cuda("nvidia-cudnn")};
  PRIMREF_LOADED(cudnnBackendCreateDescriptor);
  PRIMREF_LOADED(cudnnBackendDestroyDescriptor);
  PRIMREF_LOADED(cudnnBackendExecute);
  PRIMREF_LOADED(cudnnBackendFinalize);
  PRIMREF_LOADED(cudnnBackendGetAttribute);
  PRIMREF_LOADED(cudnnBackendSetAttribute);
  PRIMREF_LOADED(cudnnCreate);
  PRIMREF_LOADED(cudnnGetErrorString);
  PRIMREF_LOADED(cudnnGetVersion);
  PRIMREF_LOADED(cudnnSetStream);
};

const Cudnn& cudnn() { return loaded<Cudnn>(); }

void check(cudnnStatus_t status, std::string_view doing) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail(ErrorKind::system, "cuDNN failed while {}: {}", doing, cudnn().cudnnGetErrorString(status));
}

/// Only one thread at a time may use a cuDNN handle.
struct CudnnHandle {
  CudnnHandle() { check(cudnn().cudnnCreate(&handle), "starting"); }
  cudnnHandle_t handle = nullptr;
  std::mutex mutex;
};

/// The engines and their settings that a heuristic proposes, best first.
std::vector<Descriptor> proposals(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristic.finalize()) return {};
  const int64_t most = heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  if (most == 0) return {};
  std::vector<Descriptor> configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(configs) < most)
    handles.push_back(configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle());
  const int64_t found =
      heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles.data());
  configs.erase(configs.begin() + std::min(found, most), configs.end());
  return configs;
}

template <class Note>
std::vector<Note> notes_of(const Descriptor& engine, cudnnBackendAttributeName_t name,
                           cudnnBackendAttributeType_t type) {
  std::vector<Note> notes(32);
  notes.resize(engine.get(name, type, std::ssize(notes), notes.data()));
  return notes;
}

bool is_within(const Descriptor& config, const EngineLimits& limits) {
  static constexpr std::array kNeverAllowed{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
                                            CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                                            CUDNN_NUMERICAL_NOTE_FFT,
                                            CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
                                            CUDNN_NUMERICAL_NOTE_WINOGRAD,
                                            CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4,
                                            CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
                                            CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13};
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.handle();
  if (config.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle) != 1) return false;
  for (const auto note :
       notes_of<cudnnBackendNumericalNote_t>(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)) {
    if (llvm::is_contained(kNeverAllowed, note)) return false;
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !limits.may_use_tensor_cores) return false;
  }
  const auto behavior =
      notes_of<cudnnBackendBehaviorNote_t>(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  return limits.may_compile || !llvm::is_contained(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

class CudnnCall final : public GpuCall {
 public:
  CudnnCall(Machine& gpu, Descriptor graph, Descriptor plan, Ints argument_ids, std::vector<float> constants)
      : GpuCall(gpu),
        cudnn_(handle_for<CudnnHandle>(gpu)),
        graph_(std::move(graph)),
        plan_(std::move(plan)),
        argument_ids_(std::move(argument_ids)),
        constants_(std::move(constants)) {
    plan_.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes);
  }

 private:
  void queue(llvm::ArrayRef<void*> tensors, void* workspace, cudaStream_t stream) const override {
    llvm::SmallVector<int64_t, 8> ids(argument_ids_.begin(), argument_ids_.end());
    llvm::SmallVector<const void*, 8> addresses;
    for (const int64_t position : argument_ids_) addresses.push_back(tensors[position]);
    for (int64_t i = 0; i < std::ssize(constants_); ++i) {
      ids.push_back(kFirstConstantId + i);
      addresses.push_back(&constants_[i]);
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.size(), addresses.data())
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
        .finalize();
    const std::lock_guard lock(cudnn_.mutex);
    check(cudnn().cudnnSetStream(cudnn_.handle, stream), "choosing a stream");
    check(cudnn().cudnnBackendExecute(cudnn_.handle, plan_.handle(), pack.handle()), "running a plan");
  }

  CudnnHandle& cudnn_;
  /// The plan refers to the graph through its engine, so the graph must stay alive.
  Descriptor graph_;
  Descriptor plan_;
  Ints argument_ids_;
  std::vector<float> constants_;
};

}  // namespace

size_t cudnn_version() { return cudnn().cudnnGetVersion(); }

cudnnDataType_t cudnn_type_of(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::boolean: return CUDNN_DATA_BOOLEAN;
    case DType::int32: return CUDNN_DATA_INT32;
    case DType::float16: return CUDNN_DATA_HALF;
    case DType::bfloat16: return CUDNN_DATA_BFLOAT16;
    case DType::float32: return CUDNN_DATA_FLOAT;
    case DType::float64: return CUDNN_DATA_DOUBLE;
    default: fail(ErrorKind::unsupported, "cuDNN takes no {}", dtype);
  }  // clang-format on
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  check(cudnn().cudnnBackendCreateDescriptor(type, &created), "creating a descriptor");
  handle_.reset(created, cudnn().cudnnBackendDestroyDescriptor);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count,
                            const void* values) {
  if (!is_declined_) note(cudnn().cudnnBackendSetAttribute(handle(), name, type, static_cast<int64_t>(count), values));
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, llvm::ArrayRef<int64_t> values) {
  return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, llvm::ArrayRef<Descriptor> values) {
  llvm::SmallVector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& part : values) {
    is_declined_ = is_declined_ || part.is_declined_;
    handles.push_back(part.handle());
    llvm::append_range(parts_, part.parts_);
    parts_.push_back(part.handle_);
  }
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(), handles.data());
}

int64_t Descriptor::get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                        void* values) const {
  int64_t count = 0;
  const cudnnStatus_t status = cudnn().cudnnBackendGetAttribute(handle(), name, type, most, &count, values);
  // A heuristic says in this way that it has nothing to propose.
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && status != CUDNN_STATUS_SUCCESS) return 0;
  check(status, "reading a descriptor");
  return count;
}

bool Descriptor::finalize() {
  if (!is_declined_) note(cudnn().cudnnBackendFinalize(handle()));
  return !is_declined_;
}

void Descriptor::note(cudnnStatus_t status) {
  // The statuses between these two say that cuDNN does not take a parameter or does not support a problem.
  is_declined_ = status >= CUDNN_STATUS_BAD_PARAM && status < CUDNN_STATUS_INTERNAL_ERROR;
  if (!is_declined_) check(status, "planning");
}

CudnnTensor CudnnGraph::argument(int64_t position, const Tensor& layout) {
  argument_ids_.push_back(position);
  return tensor(position, layout, std::nullopt);
}

CudnnTensor CudnnGraph::constant(float value, int64_t rank) {
  const int64_t id = kFirstConstantId + std::ssize(constants_);
  constants_.push_back(value);
  return tensor(id, Tensor::fresh(DType::float32, Shape(rank, 1)), CUDNN_ATTR_TENSOR_IS_BY_VALUE);
}

CudnnTensor CudnnGraph::intermediate(const Tensor& layout) {
  return tensor(kFirstIntermediateId + intermediates_++, layout, CUDNN_ATTR_TENSOR_IS_VIRTUAL);
}

CudnnTensor CudnnGraph::tensor(int64_t id, const Tensor& layout,
                               std::optional<cudnnBackendAttributeName_t> flag) const {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type_of(layout.dtype()))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, concrete(layout.shape()))
      .set(CUDNN_ATTR_TENSOR_STRIDES, concrete(layout.strides()))
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment_);
  if (flag) tensor.set(*flag, CUDNN_TYPE_BOOLEAN, true);
  return tensor.finalized();
}

CudnnTensor CudnnGraph::pointwise(cudnnPointwiseMode_t mode, llvm::ArrayRef<CudnnTensor> operands,
                                  const CudnnTensor& result, DType computed, std::optional<int64_t> axis) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, cudnn_type_of(computed));
  if (axis) function.set(CUDNN_ATTR_POINTWISE_AXIS, *axis);
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalized())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
  static constexpr std::array kPorts{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                     CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  for (const auto& [port, operand] : llvm::zip(kPorts, operands)) operation.set(port, operand);
  add(operation);
  return result;
}

std::shared_ptr<const LibraryCall> CudnnGraph::call(Machine& gpu, const EngineLimits& limits) const {
  auto& shared = handle_for<CudnnHandle>(gpu);
  const std::lock_guard lock(shared.mutex);
  // The stream of the last run may be gone.
  check(cudnn().cudnnSetStream(shared.handle, nullptr), "choosing a stream");
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, shared.handle)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_);
  if (!graph.finalize()) return nullptr;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& config : proposals(graph, mode)) {
      if (!is_within(config, limits)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, shared.handle)
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
      try {
        if (!plan.finalize()) continue;
      } catch (const Error&) {
        // An engine may fail to compile its kernel, and the next engine or primref's own kernel can still serve.
        continue;
      }
      auto call = std::make_shared<CudnnCall>(gpu, graph, plan, argument_ids_, constants_);
      if (call->workspace_bytes <= limits.most_workspace) return call;
    }
  }
  return nullptr;
}

}  // namespace primref::cuda
