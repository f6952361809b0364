// A gather whose rows are only added up, a few at a time, needs no block: the sums are taken straight from the table.
#pragma once

#include <primref/runtime/chain.h>

namespace primref::cpu {

/// If the step is such a sum, makes it read the indices, and leaves the gather without operands. Returns the table, or
/// else an absent tensor.
Tensor join_bag_sum(Chain& chain, size_t step);

/// `out[i] = sum(table[indices[i]])`, where the rows of `out` are contiguous.
void sum_bags(const Tensor& out, const Tensor& table, const Tensor& indices);

}  // namespace primref::cpu
