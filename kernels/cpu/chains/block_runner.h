// Runs a chain's steps on one block of rows after another, with the backend's ordinary kernels.
#pragma once

#include <primref/runtime/eager_builder.h>

#include "prepared_chain.h"
#include "support/caught_loops.h"

namespace primref::cpu {

/// It belongs to one thread.
class BlockRunner {
 public:
  explicit BlockRunner(const PreparedChain& prepared);

  /// Fills these rows of the result. They lie within a period, and are at most one more than a block's.
  void run(Range rows);
  /// Computes any `block_rows` rows of the operands of the chain's scatter.
  void run(const int64_t* rows);
  const Tensor& scattered(size_t operand) const { return stations_.back().operands[operand].tensor; }

  int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  /// A tensor that moves from block to block. It is made anew only when its layout changes.
  struct Window {
    /// For a tensor outside the chain: the walk over its rows, and where its picked rows are copied to.
    std::optional<Walk> rows;
    std::byte* copy = nullptr;
    Tensor tensor;
    int64_t dropped = 0;
  };
  struct Station {
    llvm::SmallVector<Window, 2> operands;
    Window result;
    std::optional<Call> call;
    const Kernel* kernel = nullptr;
    /// If there are any, they do all that the kernel does for this call.
    std::optional<CaughtLoops> loops;
  };
  /// Tells whether a kernel has called other ops.
  struct CountingBuilder : EagerBuilder {
    using EagerBuilder::EagerBuilder;
    Results call(const Op& op, Args args) override {
      ++calls;
      return EagerBuilder::call(op, std::move(args));
    }

    int64_t calls = 0;
  };

  std::byte* allocate(int64_t bytes);
  bool is_narrow(size_t step) const;
  /// False if a narrow block would have given a wrong result.
  bool run_steps(bool may_narrow);
  bool run_step(size_t index);
  /// Sets `dropped_` by the condition, which has just been computed.
  void survey_mask();
  void mask_band(const MaskBands::Band& band);
  /// These two return whether the window has a new tensor. They copy no handle that threads share, whose reference
  /// count would bounce between cores.
  bool aim_operand(size_t step, size_t operand);
  bool aim(Window& window, std::byte* data, DType dtype, const Ints& row_shape, int64_t dropped, bool is_packed,
           const Tensor* outside);
  void make_call(size_t index);
  void run_and_catch(Station& station);

  const PreparedChain& prepared_;
  const Chain& chain_;
  CountingBuilder builder_;
  std::vector<Storage> memory_;
  int64_t scratch_bytes_ = 0;
  std::vector<std::byte*> buffers_;
  std::vector<Station> stations_;

  /// The block: a range of rows, or as many picked ones. Its narrow values lack so many columns.
  Range rows_;
  const int64_t* picked_ = nullptr;
  int64_t dropped_ = 0;
};

}  // namespace primref::cpu
