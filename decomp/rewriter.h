// Carries a graph's values over into the graph that a pass is building.
#pragma once

#include <primref/meta/graph_builder.h>

namespace primref {

class Rewriter {
 public:
  enum class Inputs : bool { same, own };

  /// Keeps the source's names free. With `Inputs::own` the subclass adds the inputs, and calls `stand_in` for each.
  Rewriter(const Graph& source, GraphBuilder& builder, Inputs inputs = Inputs::same);
  Rewriter(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// Calls `rewrite` for each node, takes what it returns for the node's results, and finishes the graph.
  Graph run();

 protected:
  /// `node` is of the source graph.
  virtual Results rewrite(const Node& node) = 0;
  /// The new value that stands for a tensor of the source graph.
  virtual Tensor mapped(const Tensor& tensor);
  virtual std::vector<Mutation> mutations();
  virtual std::vector<Output> outputs();
  /// Whether a new tensor is to be copied into its old layout, should it have come out in another.
  virtual bool restores_layout(const Tensor& /*old*/) const { return true; }

  /// `old` is an input of the source graph, or a symbol.
  void stand_in(const Value& old, const Value& now);
  /// From here on, new nodes name the op of the node being rewritten as their origin, unless it has one itself.
  void note_replacement();

  Value mapped(const Value& value);
  /// The node with its operands mapped, ready to be appended.
  Node mapped(const Node& node);
  /// The same, for a node that will not be changed. It stays settled if its operands have kept their layouts.
  Node carried(const Node& node);
  Size mapped_size(const Size& size) const;
  /// A tensor with the old one's dtype and layout in the new graph's symbols, which is not a value of either graph.
  Tensor layout_of(const Tensor& old) const;

  const Graph& source_;

 private:
  Node with_args_mapped(const Node& node);
  Node with_results_mapped(Node copy, const Node& node);
  void bind(const Node& node, size_t position, const Value& result, size_t first_new_node);

  GraphBuilder& builder_;
  const Node* current_ = nullptr;
  llvm::DenseMap<const void*, Tensor> tensors_;
  llvm::DenseMap<const Storage*, std::shared_ptr<Storage>> storages_;
  llvm::StringMap<Size> symbols_;
};

}  // namespace primref
