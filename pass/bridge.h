// Between the plain types of <primref/pass.h> and primref's own.
#pragma once

#include <primref/graph/builder.h>
#include <primref/graph/graph.h>
#include <primref/pass.h>

namespace primref::pass {

class Bridge {
 public:
  static Graph wrap(std::shared_ptr<const primref::Graph> graph) { return Graph(std::move(graph)); }
  static const primref::Graph& unwrap(const Graph& graph) {
    return *static_cast<const primref::Graph*>(graph.graph_.get());
  }
};

Program to_program(const primref::Graph& graph);
/// The caller keeps the rule alive.
Stage to_stage(const Rule& rule);

/// The exception that is being handled.
Error current_error() noexcept;

/// Runs `work`, and returns what it throws as a value.
template <class Work>
auto guarded(Work&& work) noexcept -> Result<decltype(work())> {
  try {
    return work();
  } catch (...) {
    return current_error();
  }
}

}  // namespace primref::pass
