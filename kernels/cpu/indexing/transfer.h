// Carries out a plan, in either direction.
#pragma once

#include "batches.h"

namespace primref::cpu {

/// Throws the op's own error if one of its indices is out of range.
using IndexCheck = llvm::function_ref<void()>;

/// From the table to the dense tensor, which is new, so that the indices can be checked as they are used.
void gather(const Plan& plan, IndexCheck check);

bool can_scatter(const Tensor& table, Combine combine);
/// From the dense tensor to the table. Without `include_self`, an element that receives values forgets its own.
void scatter(const Plan& plan, Combine combine, bool include_self, IndexCheck check);

/// Sets each element that the plan writes to the value that leaves any other as it is.
void reset_destinations(Plan plan, Combine combine);
/// Adds float32 sums, which started as -0 and lie as the table does, to a table of 16-bit floats.
void add_wide_sums(const Plan& plan, float* totals);

/// What an `index_put_` or a `scatter_reduce_` with these arguments does with its values.
Combine combine_of(const Op& op, const Args& args);

/// Sorts the owned rows by their destination, and writes each destination's sum or mean once.
void sum_by_destination(const Plan& plan, const Destination& table, Combine combine, bool include_self);

}  // namespace primref::cpu
