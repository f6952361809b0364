// Runs a whole graph by a backend's plan. A plan computes only values, so this class restores the outputs' layouts and
// aliasing.
//
//   graph    y = add(x, 1);  row = select(y, 0, 1);  return y, row
//   plan     y = add(x, 1);  return y                      (row is then bound as a view of y's memory)
#pragma once

#include <primref/runtime/plan.h>

#include <list>

#include "frame.h"

namespace primref {

class PlannedGraph {
 public:
  /// The graph and the schedule must outlive this.
  PlannedGraph(const Graph& graph, const Schedule& schedule, bool is_region);

  enum class Outcome : uint8_t { done, refused, no_plan };
  /// Applies the mutations and binds the outputs in the frame. Any outcome but `done` means that nothing has been
  /// written, and that the caller has to run the nodes. The listener is told why there is no plan.
  Outcome run(Frame& frame, Backend& backend, Plan::Listener listener);

 private:
  /// An output, as a layout on the memory of an input or on a result of the plan.
  struct Place {
    size_t output;
    Tensor layout;
    bool is_on_input;
    size_t holder;
  };
  struct Entry {
    /// The symbols' values, and then the inputs' alignments.
    std::vector<int64_t> key;
    /// Null if the graph cannot be planned for this key. `obstacle` then says why.
    std::unique_ptr<Plan> plan;
    std::string obstacle;
    Tensors results;
    std::vector<Place> places;
  };

  Entry& entry_for(const Frame& frame, const Tensors& inputs, Backend& backend);
  void prepare(Entry& entry, const Tensors& inputs, Backend& backend) const;
  /// Gives the graph one output for each new storage that its outputs lie on.
  void keep_storages_as_outputs(Graph& bound, Entry& entry) const;

  const Graph& graph_;
  /// Why there can be no plan at any sizes, or nothing.
  std::string_view obstacle_;
  std::vector<Size> symbols_;
  /// The most recently used comes first.
  std::list<Entry> entries_;
};

}  // namespace primref
