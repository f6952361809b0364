// A whole graph at fixed sizes, as a backend has prepared it to run many times.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/graph/graph.h>

namespace primref {

struct PlanRequest {
  /// Static, and lowered to the backend's `plan_target`. Its outputs are tensors.
  const Graph& graph;
  /// An argument for each input, or an absent tensor for an input that is no tensor. Each run brings the same layouts
  /// and alignments. A written input overlaps neither another input nor itself.
  Tensors inputs;
  /// For each output, a layout without gaps.
  Tensors outputs;
  /// Set if the graph may also run at other sizes: the sizes and strides that never change. Compiled code should take
  /// any other size as an argument.
  std::optional<llvm::DenseSet<int64_t>> fixed_sizes;
};

/// A plan belongs to one thread at a time.
class Plan {
 public:
  /// Called once with an empty step before the run, and then after each step has been queued. A run with a listener
  /// replays no recording.
  using Listener = llvm::function_ref<void(const std::string& step, int64_t result_bytes)>;

  virtual ~Plan() = default;

  /// Fills the outputs and writes the mutated inputs. Returns false, with no input written, if the graph refuses these
  /// inputs. Running the nodes one by one then gives the error.
  virtual bool run(llvm::ArrayRef<Tensor> inputs, llvm::ArrayRef<Tensor> outputs, Listener listener) = 0;

  /// The largest power of 2, up to 16, that divides the tensor's address.
  static int64_t alignment_of(const Tensor& tensor);
};

}  // namespace primref
