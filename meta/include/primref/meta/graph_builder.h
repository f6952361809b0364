// The meta evaluator: it finds each call's shape, dtype, strides and aliasing without data, and records a node.
//
//   GraphBuilder b(builtin_ops());
//   const Tensor x = b.add_input("x", DType::float32, {2, 3});
//   const Graph graph = b.finish({{"y", b("sin", {x})}});
#pragma once

#include <llvm/ADT/StringSet.h>
#include <llvm/Support/Allocator.h>
#include <primref/graph/builder.h>
#include <primref/graph/graph.h>

namespace primref {

/// Hands out names that nothing else has.
class NamePool {
 public:
  void reserve(std::string_view name) { taken_.try_emplace(name, 0); }
  /// Reserves the names of a graph, which must outlive this. That waits until a name is needed, as often none is.
  void reserve_all_of(const Graph& graph) { unread_ = &graph; }
  /// For a region: its symbols must differ from all those around it, though the names of its values need not.
  void take_symbols_from(NamePool& outer) { outer_ = &outer; }
  void reserve_symbol(std::string_view name);
  /// `stem` if it is free, else `stem_1`, `stem_2` and so on.
  std::string take(std::string stem);
  /// u0, u1 and so on, as PyTorch names sizes that depend on data.
  std::string take_symbol(char letter = 'u');

 private:
  void catch_up();

  llvm::StringMap<int, llvm::BumpPtrAllocator> taken_;  // with the last suffix tried
  const Graph* unread_ = nullptr;
  NamePool* outer_ = nullptr;
  int symbols_ = 0;
};

class GraphBuilder : public Builder {
 public:
  using Builder::Builder;

  /// Makes this the builder of a region within the graph that `outer` is building. Call it first.
  void nest_in(GraphBuilder& outer);

  Value add_input(Input input);
  /// A contiguous input of its own.
  Tensor add_input(std::string name, DType dtype, Sizes shape);

  Results call(const Op& op, Args args) override;
  Results call_region(const Graph& region, const Args& inputs, size_t owned = 0) override;
  /// Appends a node that a file or an earlier graph describes. The results of a known op are inferred anew, and take
  /// the names of the symbols that the given results bind. Those of an unknown op are believed, and so
  /// are those of a settled node, whose names must have been reserved.
  Results append(Node node);
  /// Makes room for so many nodes.
  void expect(size_t nodes);
  /// A node to annotate and then append.
  Node node_for(const Op& op, Args args) const;

  /// Outputs keep their names: a value that already has to have another gets a view that changes nothing. The one
  /// exception is the new value of an input, where the output has that input's name.
  Graph finish(std::vector<Output> outputs, std::vector<Mutation> mutations = {});

  /// Names the values "output", or "output_0", "output_1" and so on.
  std::vector<Output> numbered_outputs(llvm::ArrayRef<Value> values);

  /// The graph so far.
  const Graph& graph() const { return graph_; }
  /// Null for an input.
  const Node* producer(const Tensor& tensor) const;
  /// The name of a tensor of this graph.
  const std::string& name_of(const Tensor& tensor);
  void rename(const Tensor& tensor, std::string name);

  NamePool names;
  /// For the nodes that `call` adds: where they come from, and what their names start with.
  std::shared_ptr<const Origin> origin;
  std::string name_prefix;

 protected:
  /// Runs the meta rule without adding a node.
  Call plan(const Op& op, Args args);
  /// Adds a node whose results have been inferred.
  virtual Results record(Node&& node, const Checker* checks);
  Results record(Call&& call, Node&& node);

 private:
  /// A result of a node, or with node -1 an input.
  struct Place {
    int64_t node;
    size_t position;
  };

  std::string& name_at(const Tensor& tensor);
  Size new_symbol(Interval range, const Results& declared);

  bool is_bound(const std::string& symbol) const;

  const GraphBuilder* outer_ = nullptr;
  /// Whether some op has given a tensor another size.
  bool has_resized_ = false;
  Graph graph_;
  llvm::DenseMap<const void*, Place> places_;
  llvm::StringSet<> bound_symbols_;
};

/// The inputs of a region for a call of `op`, with symbols from `outer` for the integers that are carried.
Args region_inputs(GraphBuilder& outer, const Op& op, const Region& region, const Args& args);

/// Builds a region for a call that `outer` is about to make. `body` gets a value for each of `inputs`, and returns the
/// outputs. An output that aliases an input or another output is copied, as PyTorch's control flow demands. The inputs
/// take their names from `like`, if that is given.
Value::Subgraph build_region(Builder& outer, const Args& inputs,
                             llvm::function_ref<Results(GraphBuilder&, const Args& inputs)> body,
                             const Graph* like = nullptr);

/// How `actual` differs from `expected` in dtype or shape, or nothing. Sizes differ only if they surely do.
std::optional<std::string> type_difference(const Value& expected, const Value& actual);

}  // namespace primref
