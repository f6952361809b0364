#pragma once

#include <primref/graph/graph.h>
#include <primref/runtime/backend.h>

#include <map>

namespace primref {

/// By the graph's input names: tensors, and integers for inputs that are sizes.
using Arguments = std::map<std::string, Value, std::less<>>;

class Program;

/// What a node has cost in one run, or the nodes of a chain together, or a step of a plan.
struct Cost {
  std::vector<const Node*> nodes;
  /// What the step does. It has no nodes.
  std::string step;
  double seconds = 0;
  /// The new memory of the results.
  int64_t result_bytes = 0;
  /// For a chain: the intermediate results that it has not stored, and the memory that it has used in their place.
  int64_t spared_bytes = 0;
  int64_t scratch_bytes = 0;
};

/// The step, the chain's ops, or the node's op.
std::string describe(const Cost& cost);

/// Runs a graph on a backend. It holds its own copy of the weights, so a buffer that the graph writes keeps its new
/// value from one run to the next, as in a module. It belongs to one thread.
class Executor {
 public:
  /// An error if the graph has an op that primref doesn't know.
  Executor(Graph graph, Backend& backend);
  Executor(const Executor&) = delete;
  ~Executor();

  /// The outputs, in the graph's order. Arguments are on the backend's device, and may also stand in for weights.
  /// `in_order` may have a tensor at an input's place, which serves if `arguments` has none. That spares a search by
  /// name.
  std::vector<Value> run(const Arguments& arguments, llvm::ArrayRef<Tensor> in_order = {});

  Backend& backend() const { return backend_; }
  const Graph& graph() const { return graph_; }

  /// Sees each call, with its arguments, just before it runs, and also those within regions. With one, no
  /// chains are formed.
  using Observer = std::function<void(const Node&, const Args&)>;
  Observer observer;
  /// With one, each run makes the same random draws. Without, it goes on with those of the calling thread.
  std::optional<uint64_t> seed;
  Fusion fusion;
  /// Hears of each node or chain after it has run. A node's cost includes that of its regions.
  using Profiler = std::function<void(const Cost&)>;
  Profiler profiler;

 private:
  Graph graph_;
  Backend& backend_;
  std::unique_ptr<const Program> program_;
  llvm::DenseMap<const Weights*, std::shared_ptr<Storage>> weights_;
};

}  // namespace primref
