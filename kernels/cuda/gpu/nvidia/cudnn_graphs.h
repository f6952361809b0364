// Graphs of cuDNN's backend interface, and the choice of an engine for one.
//
//     CudnnGraph graph(problem.alignment);
//     const CudnnTensor x = graph.argument(1, problem.input);
//     graph.pointwise(CUDNN_POINTWISE_MUL, {x, graph.constant(2, rank)}, graph.argument(0, problem.result));
//     return graph.call(gpu, {});
#pragma once

#include "../../libraries/libraries.h"
#include "../../machine.h"
#include "cudnn_interface.h"

namespace primref::cuda {

/// Such as 91900 for 9.19.0.
size_t cudnn_version();
cudnnDataType_t cudnn_type_of(DType dtype);

/// A cuDNN descriptor, which keeps alive the descriptors that it refers to. Setters can be chained.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    return set(name, type, 1, &value);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count, const void* values);
  Descriptor& set(cudnnBackendAttributeName_t name, llvm::ArrayRef<int64_t> values);
  Descriptor& set(cudnnBackendAttributeName_t name, llvm::ArrayRef<Descriptor> values);
  /// Returns how many values it has written.
  int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most, void* values) const;

  /// Whether cuDNN accepts the descriptor. False too if cuDNN has declined a descriptor that this one refers to.
  bool finalize();
  Descriptor& finalized() {
    finalize();
    return *this;
  }
  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

 private:
  void note(cudnnStatus_t status);

  std::vector<std::shared_ptr<void>> parts_;
  std::shared_ptr<void> handle_;
  bool is_declined_ = false;
};

using CudnnTensor = Descriptor;

/// What an engine may do, beside being repeatable and keeping to the precision of its dtypes.
struct EngineLimits {
  /// Tensor cores would cut float32 operands to TF32.
  bool may_use_tensor_cores = true;
  bool may_compile = false;
  int64_t most_workspace = INT64_MAX;
};

class CudnnGraph {
 public:
  explicit CudnnGraph(int64_t alignment) : alignment_(alignment) {}

  /// The tensor whose address is at `position` in a run's list.
  CudnnTensor argument(int64_t position, const Tensor& layout);
  CudnnTensor constant(float value, int64_t rank);
  /// A value between two operations, which never reaches memory.
  CudnnTensor intermediate(const Tensor& layout);

  void add(Descriptor operation) { operations_.push_back(operation.finalized()); }
  /// `axis` is for the mode that gives each element its index.
  CudnnTensor pointwise(cudnnPointwiseMode_t mode, llvm::ArrayRef<CudnnTensor> operands, const CudnnTensor& result,
                        DType computed = DType::float32, std::optional<int64_t> axis = std::nullopt);

  /// The call of the first engine within the limits, in the order of cuDNN's heuristics. Null if there is none.
  std::shared_ptr<const LibraryCall> call(Machine& gpu, const EngineLimits& limits) const;

 private:
  CudnnTensor tensor(int64_t id, const Tensor& layout, std::optional<cudnnBackendAttributeName_t> flag) const;

  int64_t alignment_;
  std::vector<Descriptor> operations_;
  /// An argument's id is its position, and a constant's is its place in `constants_` after all the positions.
  Ints argument_ids_;
  std::vector<float> constants_;
  int64_t intermediates_ = 0;
};

}  // namespace primref::cuda
