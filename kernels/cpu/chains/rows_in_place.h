// A gather whose rows are only added up or scattered needs no block. Its reader takes over its indices, and reads the
// rows where they lie in the table.
#pragma once

#include <primref/runtime/chain.h>

namespace primref::cpu {

/// For each step, how many operands it gives.
using Readers = llvm::ArrayRef<int>;

/// If the step can do so, its first operand becomes the indices, and the table is returned. A scatter that adds also
/// takes over a multiplication of the rows, and then has the factors as its second operand. Steps that have been taken
/// over are left without operands.
Tensor take_over_gather(Chain& chain, Readers readers, size_t step);

/// Where the rows that a block of indices picks lie in the table, in elements.
void find_rows(int64_t* offsets, const Tensor& table, const Tensor& indices);

/// `out[i] = sum(table[indices[i]])`, where the rows of `out` are contiguous.
void sum_bags(const Tensor& out, const Tensor& table, const Tensor& indices);

}  // namespace primref::cpu
