// A graph or a region, ready to run.
#pragma once

#include <primref/runtime/executor.h>

#include "frame.h"
#include "schedule.h"

namespace primref {

class Program {
 public:
  /// What stays the same in the regions of one run.
  struct Context {
    Backend& backend;
    const Registry& ops;
    const Executor::Observer& observer;
  };

  /// The graph must outlive this.
  Program(const Graph& graph, bool is_region);

  /// `outer` has the symbols around a region. The memory of the first `owned` arguments may be used again.
  Results run(llvm::ArrayRef<Value> arguments, const Context& context, const Frame* outer = nullptr,
              size_t owned = 0) const;

 private:
  class Runner;

  const Graph& graph_;
  Schedule schedule_;
  llvm::DenseMap<const Graph*, std::unique_ptr<const Program>> regions_;
};

}  // namespace primref
