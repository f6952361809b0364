// A whole graph at fixed sizes, as a backend has prepared it to run many times.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/graph/graph.h>

namespace primref {

struct PlanRequest {
  /// Static, and lowered to the backend's `plan_target`. Its outputs are tensors.
  const Graph& graph;
  /// An argument for each input, or an absent tensor for one that is no tensor. Each run brings the same layouts and
  /// alignments. One that the graph writes shares no memory with another, or with itself.
  Tensors inputs;
  /// For each output, a layout without gaps.
  Tensors outputs;
  /// If other sizes may come: the sizes and strides that stay the same. Compiled code should depend on no others.
  std::optional<llvm::DenseSet<int64_t>> fixed_sizes;
};

/// It belongs to one thread at a time.
class Plan {
 public:
  /// Hears of each step when it has been queued, and first of an empty one. With a listener, nothing is replayed.
  using Listener = llvm::function_ref<void(const std::string& step, int64_t result_bytes)>;

  virtual ~Plan() = default;

  /// Fills the outputs and writes the mutated inputs. False if the graph refuses these inputs: then no input has been
  /// written, and running the nodes one by one tells why.
  virtual bool run(llvm::ArrayRef<Tensor> inputs, llvm::ArrayRef<Tensor> outputs, Listener listener) = 0;

  /// The largest power of 2, up to 16, that divides the tensor's address.
  static int64_t alignment_of(const Tensor& tensor);
};

}  // namespace primref
