// A chain calls the same elementwise kernel on block after block. On a small block, the
// kernel's preparation takes about as long as its loop, so the chain *catches* the loop once and then runs only that.
//
//   CaughtLoops loops([&] { kernel.run(call); });
//   ... point the storages of the call's tensors at the next block ...
//   loops.run();
#pragma once

#include <functional>

#include "stretches.h"

namespace primref::cpu {

class CaughtLoops {
 public:
  /// Does the work, and keeps each loop that it passes to `run_elementwise` on this thread.
  explicit CaughtLoops(llvm::function_ref<void()> work);

  bool empty() const { return loops_.empty(); }
  /// Runs the loops again, on the memory that their operands' storages have now.
  void run() const;

  /// Null unless this thread is catching loops.
  static CaughtLoops* catcher();
  void add(llvm::ArrayRef<Tensor> operands, std::function<void(const Stretch&)> visit, NeedsNoRoom needs_no_room);

 private:
  struct Operand {
    Tensor tensor;
    const std::byte* first_data;
    int size_bits;
  };
  struct OwnedStretch {
    Ints offsets;
    Ints strides;
    Ints pitches;
    int64_t lines;
    int64_t length;
    std::vector<int64_t> columns;
  };
  struct Loop {
    llvm::SmallVector<Operand, 4> operands;
    std::function<void(const Stretch&)> visit;
    std::vector<OwnedStretch> stretches;
  };

  std::vector<Loop> loops_;
};

/// `for_each_block` for a kernel that does nothing else with its operands' elements. `visit` may be kept and run again,
/// so it must capture by value.
template <class Visit>
void run_elementwise(llvm::ArrayRef<Tensor> operands, const Visit& visit, NeedsNoRoom needs_no_room = nullptr,
                     Effort effort = Effort::light) {
  if (CaughtLoops* catcher = CaughtLoops::catcher()) catcher->add(operands, visit, needs_no_room);
  for_each_block(operands, visit, needs_no_room, effort);
}

}  // namespace primref::cpu
