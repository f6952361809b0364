// Carries a graph's values over into the graph that a pass is building.
#pragma once

#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>

namespace primref {

/// What a pass works on: a whole graph, or a region within the graph that it is rewriting.
struct Scope {
  Scope(const Graph& graph) : graph(graph) {}  // NOLINT(google-explicit-constructor)

  const Registry& ops() const { return outer != nullptr ? outer->ops() : ops_for(graph); }
  bool is_region() const { return outer != nullptr; }
  /// The region of an unknown op must keep its inputs and outputs, since nothing says what they stand for.
  bool is_opaque() const { return is_region() && region == nullptr; }

  const Graph& graph;
  /// The builder of the graph around a region.
  GraphBuilder* outer = nullptr;
  const Region* region = nullptr;
  /// The inputs that the region is to have, which follow from the rewritten operands.
  Args inputs;
  /// The new value of each symbol around the region. Any other symbol stays.
  SizeMap symbols;
};

class Rewriter {
 public:
  enum class Inputs : bool { same, own };

  /// Keeps the source's names free. With `Inputs::own` the subclass adds the inputs of a whole graph, and calls
  /// `stand_in` for each. The inputs of a region are always added here.
  Rewriter(const Scope& scope, GraphBuilder& builder, Inputs inputs = Inputs::same);
  Rewriter(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// Calls `rewrite` for each node, takes what it returns for the node's results, and finishes the graph.
  Graph run();

 protected:
  /// `node` is of the source graph.
  virtual Results rewrite(const Node& node) = 0;
  /// Called once for each region of a node that is mapped. A pass runs itself on it; this only copies it.
  virtual Graph rewrite_region(const Scope& region);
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
  /// The node with its operands mapped and its regions rewritten. It may be changed, and is planned when it is
  /// appended.
  Node mapped(const Node& node);
  /// The same for a node that will be appended as it is. Its results are reused if its operands have kept their
  /// layouts.
  Node carried(const Node& node);
  /// One region of a node of the source graph, for a call with these new arguments.
  Scope scope_of(const Op& op, const Args& args, const Region* region, const Graph& graph);
  Size mapped_size(const Size& size) const;
  /// A tensor with the old one's dtype and layout in the new graph's symbols, which is not a value of either graph.
  Tensor layout_of(const Tensor& old) const;
  /// The position in the source graph of the node being rewritten.
  int64_t now() const { return current_ - source_.nodes.data(); }

  const Graph& source_;
  const bool is_region_;

 private:
  Node with_args_mapped(const Node& node);
  Node completed(Node copy, const Node& node);
  void bind(const Node& node, size_t position, const Value& result, size_t first_new_node);

  GraphBuilder& builder_;
  const Node* current_ = nullptr;
  llvm::DenseMap<const void*, Tensor> tensors_;
  llvm::DenseMap<const Storage*, std::shared_ptr<Storage>> storages_;
  SizeMap symbols_;
};

}  // namespace primref
