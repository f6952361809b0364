// A `where` may put one value into the last columns of a block, as a causal mask does. One of those columns then
// stands for them all, and the steps around the `where` run on *narrow* blocks that end with it.
#pragma once

#include <primref/runtime/chain.h>

namespace primref::cpu {

struct MaskedColumns {
  enum class Role : uint8_t {
    whole,       ///< It runs as usual.
    condition,   ///< The condition needs it, so it runs before the block's width is known.
    narrow,      ///< Its operands and its result lack the columns.
    ignores,     ///< It folds narrow rows, and repeated values make no difference to it.
    needs_zero,  ///< It adds up narrow rows, which is right only if the last column is zero.
  };

  /// Nothing if none of the chain's first few `where`s allows this.
  static std::optional<MaskedColumns> find(const Chain& chain);

  /// How many columns a block can do without, given that of the condition.
  int64_t droppable(const Tensor& flags) const;

  /// The step of the `where`, whose first operand is the condition.
  size_t step;
  /// Which of its operands has the values that are not masked.
  size_t varying;
  /// The condition's value where the result is the one value.
  bool masks_if;
  int64_t width;
  /// One for each step.
  std::vector<Role> roles;
};

/// Whether the last column of a matrix has no bit set.
bool ends_with_zeros(const Tensor& block);

}  // namespace primref::cpu
