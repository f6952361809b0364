// Clean-up merges equal values wherever they are. PyTorch needs one on each device, and one in each submodule whose
// signature is preserved. So the writer makes such a value again where it is needed.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/meta/graph_builder.h>

namespace primref {

class Repeater {
 public:
  /// A value can be repeated if it follows from nothing but the inputs for which `is_everywhere` holds.
  Repeater(const Graph& graph, llvm::function_ref<bool(const Input&)> is_everywhere);

  /// Null for an input.
  const Node* producer(const Tensor& tensor) const { return producers_.lookup(tensor.id()); }
  bool is_written(const Tensor& tensor) const { return written_.contains(tensor.storage().get()); }
  bool can_repeat(const Tensor& tensor) const { return producer(tensor) && repeatable_.contains(tensor.id()); }

  /// The tensor's producer with other operands and new results, and the new result that stands for the tensor.
  std::pair<Node, Tensor> repeated(const Tensor& tensor, llvm::function_ref<Tensor(const Tensor&)> operand);

  NamePool names;

 private:
  llvm::DenseMap<const void*, const Node*> producers_;
  llvm::DenseSet<const Storage*> written_;
  llvm::DenseSet<const void*> repeatable_;
};

}  // namespace primref
