// The generator and the shrinker, for the operands of a function that is no op.
#pragma once

#include <primref/graph/op.h>

namespace primref {

// Each draw is the same for the same arguments, on any machine. A tensor has one dim.

/// On or next to a power of two with an exponent from `low` to `high`, or sometimes between two.
int64_t draw_size(uint64_t seed, int64_t low, int64_t high);
/// `style` is "plain", "large", "large mean", "tiny", "positive", "duplicates" or "padded", which is with minus
/// infinity. With `exact_sums`, the values lie on a coarse grid.
Tensor draw_reals(uint64_t seed, int64_t count, DType dtype, std::string_view style, bool exact_sums);
/// int64 positions in a dim of `extent`: spread evenly, rising, crowded or at the ends. Negative ones if it `wraps`.
Tensor draw_indices(uint64_t seed, int64_t count, int64_t extent, bool wraps);
Tensor draw_mask(uint64_t seed, int64_t count);

/// The fewest and plainest elements that keep a call failing. Most of the shapes that it offers don't suit one another.
/// `still_fails` ends the search by giving no answer.
Tensors shrink_operands(const Tensors& failing, llvm::function_ref<std::optional<bool>(const Tensors&)> still_fails);

}  // namespace primref
