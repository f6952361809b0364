#pragma once

#include <primref/graph/graph.h>
#include <primref/runtime/backend.h>

#include <map>

namespace primref {

/// By the graph's input names: tensors, and integers for inputs that are sizes.
using Arguments = std::map<std::string, Value, std::less<>>;

class Program;

/// Runs a graph on a backend. It holds its own copy of the weights, so a buffer that the graph writes keeps its new
/// value from one run to the next, as in a module. It belongs to one thread.
class Executor {
 public:
  /// An error if the graph has an op that primref doesn't know.
  Executor(Graph graph, Backend& backend);
  Executor(const Executor&) = delete;
  ~Executor();

  /// The outputs, in the graph's order. Arguments are on the backend's device, and may also stand in for weights.
  std::vector<Value> run(const Arguments& arguments);

  Backend& backend() const { return backend_; }
  const Graph& graph() const { return graph_; }

  /// Sees each call, with its arguments, just before it runs, and also those within regions.
  using Observer = std::function<void(const Node&, const Args&)>;
  Observer observer;
  /// With one, each run makes the same random draws. Without, it goes on with those of the calling thread.
  std::optional<uint64_t> seed;

 private:
  Graph graph_;
  Backend& backend_;
  std::unique_ptr<const Program> program_;
  llvm::DenseMap<const Weights*, std::shared_ptr<Storage>> weights_;
};

}  // namespace primref
