#pragma once

#include <primref/graph/graph.h>

#include "bindings.h"

namespace primref::python {

/// `primref.Graph`. It never changes, so the objects that walk it can share it.
class PyGraph {
 public:
  explicit PyGraph(Graph graph) : PyGraph(std::make_shared<const Graph>(std::move(graph))) {}
  explicit PyGraph(std::shared_ptr<const Graph> graph)
      : graph_(std::move(graph)), names_(std::make_shared<std::optional<Names>>()) {}

  const Graph& graph() const { return *graph_; }
  /// With each tensor under its name.
  const Names& names() const;
  nb::object show(const Value& value) const;

 private:
  std::shared_ptr<const Graph> graph_;
  /// Filled at first use, under the GIL.
  std::shared_ptr<std::optional<Names>> names_;
};

struct PyNode {
  PyGraph owner;
  size_t position;

  const Node& node() const { return owner.graph().nodes[position]; }
};

/// A call's arguments as Python passes them: a tuple, and a dict of the keyword-only ones.
std::pair<nb::tuple, nb::dict> split_arguments(const Op& op, const Args& args,
                                               llvm::function_ref<nb::object(const Value&)> show);

}  // namespace primref::python
