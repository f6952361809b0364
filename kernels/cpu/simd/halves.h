// Conversions of contiguous float16 elements, by the processor's own instructions where it has them.
#pragma once

#include <primref/core/half.h>

namespace primref::cpu {

void convert_halves(float* to, const Float16* from, int64_t count);
void convert_halves(Float16* to, const float* from, int64_t count);

}  // namespace primref::cpu
