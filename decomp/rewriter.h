// The base of the passes: it walks a graph, and carries its values over into the graph that a pass is building.
//
//   replace_nodes(graph, is_relu, [](Replacer& r, const Node& old) {
//     return Results{maximum(r, r.mapped(old.self()), 0)};
//   });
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

struct RewriteOptions {
  /// The pass adds the inputs of a whole graph itself, and calls `stand_in` for each. A region's are always added.
  bool adds_inputs = false;
  /// A result that comes out in another layout is copied into its old layout.
  bool restores_layouts = true;
  /// False copies the regions of unknown ops as they are.
  bool enters_opaque_regions = true;
  bool removes_dead_nodes = false;
};

/// For a pass after which layouts do not matter.
inline constexpr RewriteOptions kOnValues{.restores_layouts = false, .enters_opaque_regions = false};
/// The same for a pass that no clean-up follows.
inline constexpr RewriteOptions kPrunedValues{
    .restores_layouts = false, .enters_opaque_regions = false, .removes_dead_nodes = true};

class Rewriter {
 public:
  /// Keeps the source's names free.
  Rewriter(const Scope& scope, GraphBuilder& builder, RewriteOptions options = {});
  Rewriter(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// Calls `rewrite` for each node, takes what it returns for the node's results, and finishes the graph.
  Graph run();

 protected:
  /// `node` is of the source graph.
  virtual Results rewrite(const Node& node) = 0;
  /// Called once for each region of a node that is mapped. A pass runs itself on the region; the default copies it.
  virtual Graph rewrite_region(const Scope& region);
  /// The new value that stands for a tensor of the source graph.
  virtual Tensor mapped(const Tensor& tensor);
  virtual std::vector<Mutation> mutations();
  virtual std::vector<Output> outputs();
  virtual bool restores_layout(const Tensor& /*old*/) const { return options_.restores_layouts; }

  /// `old` is an input of the source graph, or a symbol.
  void stand_in(const Value& old, const Value& now);
  /// From here on, new nodes name the op of the node being rewritten as their origin, unless that node has an origin.
  void note_replacement();

  Value mapped(const Value& value);
  /// The node with its operands mapped and its regions rewritten. Its meta rule runs when it is appended.
  Node mapped(const Node& node);
  /// As `mapped`, for a node that is appended unchanged. It keeps its results if its operands have kept their layouts.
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
  const RewriteOptions options_;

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

/// A pass that has no state of its own. It replaces the nodes that `selects` picks, also within regions.
class Replacer : public GraphBuilder, public Rewriter {
 public:
  using Selects = llvm::function_ref<bool(const Node&)>;
  using Replace = llvm::function_ref<Results(Replacer&, const Node& old)>;

  Replacer(const Scope& scope, Selects selects, Replace replace, RewriteOptions options = {})
      : GraphBuilder(scope.ops()), Rewriter(scope, *this, options), selects_(selects), replace_(replace) {}

  using GraphBuilder::plan;
  using Rewriter::layout_of, Rewriter::mapped, Rewriter::note_replacement;

 private:
  Results rewrite(const Node& old) override { return selects_(old) ? replace_(*this, old) : append(carried(old)); }
  Graph rewrite_region(const Scope& region) override { return Replacer(region, selects_, replace_, options_).run(); }

  Selects selects_;
  Replace replace_;
};

/// Runs a `Replacer`, unless it would pick no node.
std::optional<Graph> replace_nodes(const Graph& graph, Replacer::Selects selects, Replacer::Replace replace,
                                   RewriteOptions options = {});

}  // namespace primref
