// PyTorch's default dtype as explicit arguments and casts. primref's own ops take it to be float32. With float64:
//
//     ones([3]); div(counts, 7)   become   ones([3], dtype=float64); div(_to_copy(counts, dtype=float64), 7)
#pragma once

#include <primref/graph/builder.h>

namespace primref {

/// Changes the arguments so that, under any default dtype, the call means what it does under `floats`. If the call
/// needs another op for that, this makes the calls and returns their results.
std::optional<Results> spell_out_default_dtype(Builder& b, const Op& op, Args& args, DType floats);

/// Whether an export records float32 where the op's kernel gives the default dtype.
bool hides_default_dtype_from_export(const Op& op);

}  // namespace primref
