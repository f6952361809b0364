// Where a whole graph cannot be planned, each *stretch* of it is planned separately. A stretch ends at a node that
// binds a symbol, has regions or reads memory by address.
//
//   keep = ne(source, target)       a stretch
//   at   = nonzero(keep)            runs by itself, and gives a symbol its value
//   y    = ... x[source[at]] ...    a stretch, planned for that value
#pragma once

#include <memory>

#include "planned_graph.h"

namespace primref {

class Stretch {
 public:
  /// `graph` has the nodes in [begin, end). Its inputs and outputs are the values that cross those two ends.
  Stretch(Graph graph, size_t begin, size_t end);

  /// Returns whether a plan has run the nodes. If not, nothing has been written.
  bool run(Frame& frame, Backend& backend, const Fusion& fusion, Plan::Listener listener);

  const size_t begin;
  const size_t end;

 private:
  bool is_worth_planning(const Frame& frame, const Fusion& fusion) const;

  Graph graph_;
  Schedule schedule_;
  PlannedGraph planned_;
};

/// The graph's stretches, in order. Empty if the only stretch would be the whole graph.
std::vector<std::unique_ptr<Stretch>> stretches_of(const Graph& graph, const Schedule& schedule);

}  // namespace primref
