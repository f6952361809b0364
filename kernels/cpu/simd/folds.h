// Vector loops that fold floats. Their results are the same on every processor.
#pragma once

#include <cstdint>

namespace primref::cpu {

double sum_of(const float* values, int64_t count);
/// A NaN wins. Of no values, it is minus infinity.
float largest_of(const float* values, int64_t count);

// These fold each column of some rows into its total, in order. They return how many columns they have done.
int64_t add_columns(double* totals, const float* rows, int64_t pitch, int64_t count, int64_t columns);
int64_t keep_largest(float* totals, const float* rows, int64_t pitch, int64_t count, int64_t columns);

}  // namespace primref::cpu
