// Where a whole graph can have no plan, the stretches between its awkward nodes can.
//
//     keep = ne(source, target)       a stretch
//     at   = nonzero(keep)            runs by itself, and gives a symbol its value
//     y    = ... x[source[at]] ...    a stretch, planned for that value
#pragma once

#include <memory>

#include "planned_graph.h"

namespace primref {

class Stretch {
 public:
  /// `graph` has the nodes in [begin, end). Its inputs and outputs are the values that cross those two ends.
  Stretch(Graph graph, size_t begin, size_t end);

  /// Whether a plan has done the nodes. Otherwise nothing has been written.
  bool run(Frame& frame, Backend& backend, const Fusion& fusion, Plan::Listener listener);

  const size_t begin;
  const size_t end;

 private:
  bool is_worth_planning(const Frame& frame, const Fusion& fusion) const;

  Graph graph_;
  Schedule schedule_;
  PlannedGraph planned_;
};

/// In order. None if one would be the whole graph.
std::vector<std::unique_ptr<Stretch>> stretches_of(const Graph& graph, const Schedule& schedule);

}  // namespace primref
