// Picks the innermost loop for a batch by its layout, width and element size.
#pragma once

#include "simd/rows.h"

namespace primref::cpu {

void copy_batch(const Batch& batch, int64_t element_size, Stores stores = Stores::cached);

/// Whether the cache is better left alone by so large a result.
Stores stores_for(int64_t result_bytes);

/// For a sum, a product or an extreme. A sum goes into rows of the dtype's accumulator. Null if there is no loop.
Mover combiner(Combine combine, DType dtype, bool has_long_contiguous_rows);

}  // namespace primref::cpu
