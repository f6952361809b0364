// Runs a graph on a backend.
//
//   Executor executor(load_graph("model.pt2"), reference_backend());
//   const std::vector<Value> outputs = executor.run({{"x", make_tensor(DType::float32, {2}, {1, 2})}});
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
  /// For a step of a plan, the step's description. `nodes` is then empty.
  std::string step;
  double seconds = 0;
  /// The new memory of the results.
  int64_t result_bytes = 0;
  /// For a chain: the bytes of the intermediate results that were never stored, and of the scratch memory used instead.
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

  /// Returns the outputs, in the graph's order. Arguments are on the backend's device, and may also stand in for
  /// weights. An input that `arguments` lacks may be given by position in `in_order`, which avoids a search by name.
  std::vector<Value> run(const Arguments& arguments, llvm::ArrayRef<Tensor> in_order = {});

  Backend& backend() const { return backend_; }
  const Graph& graph() const { return graph_; }

  /// Sees each call with its arguments just before the call runs, also within regions. With an observer, the executor
  /// uses no chains and no plans.
  using Observer = std::function<void(const Node&, const Args&)>;
  Observer observer;
  /// With a seed, each run makes the same random draws. Without a seed, a run continues the calling thread's random
  /// stream.
  std::optional<uint64_t> seed;
  Fusion fusion;
  /// Called after each node or chain has run. A node's cost includes the cost of its regions.
  using Profiler = std::function<void(const Cost&)>;
  Profiler profiler;

 private:
  Graph graph_;
  Backend& backend_;
  std::unique_ptr<const Program> program_;
  llvm::DenseMap<const Weights*, std::shared_ptr<Storage>> weights_;
};

}  // namespace primref
