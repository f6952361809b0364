// A graph or a region, ready to run.
#pragma once

#include <primref/runtime/executor.h>

#include "chains/chain_plan.h"
#include "frame.h"
#include "replay.h"
#include "schedule.h"
#include "stretches.h"

namespace primref {

class Program {
 public:
  /// What stays the same in the regions of one run.
  struct Context {
    Backend& backend;
    const Registry& ops;
    const Executor::Observer& observer;
    Fusion fusion;
    Executor::Profiler profiler;
    /// False for a program that runs only once, for which planning would not pay.
    bool may_plan = true;
  };

  /// The graph must outlive this.
  Program(const Graph& graph, bool is_region);

  /// `outer` has the symbols around a region. The memory of the first `owned` arguments may be used again.
  Results run(llvm::ArrayRef<Value> arguments, const Context& context, const Frame* outer = nullptr,
              size_t owned = 0) const;

 private:
  class Run;

  /// What is known of replaying the nodes from one position on.
  struct ReplaySlot {
    bool is_tried = false;
    std::unique_ptr<Replay> replay;
    size_t end = 0;
  };

  /// The chains at the frame's sizes, cached until the sizes change. A second run at those sizes sets up the replays.
  const ChainPlan& chains_for(const Frame& frame, const Fusion& fusion) const;

  const Graph& graph_;
  bool is_region_;
  Schedule schedule_;
  mutable std::optional<PlannedGraph> planned_;
  mutable std::optional<std::vector<std::unique_ptr<Stretch>>> stretches_;
  llvm::DenseMap<const Graph*, std::unique_ptr<const Program>> regions_;
  mutable std::vector<Size> symbols_;
  mutable std::optional<ChainPlan> chains_;
  /// The size of a block, and the symbols' values, for which the chains were planned.
  mutable Shape chains_key_;
  /// A slot for each node, or none until the sizes have repeated.
  mutable std::vector<ReplaySlot> replays_;
};

}  // namespace primref
