// Rules that only a target's limits call for. Each has the effect of the call that it is given.
#pragma once

#include <primref/graph/builder.h>

#include "target/fit.h"

namespace primref {

/// For `index` and `index_put_`: `where` if the shapes can stay static, else `nonzero`.
void remove_masks(Call& call);
/// For an op that sums into a half-precision self: the same in float32.
void widen_sum(Call& call);
/// For `scatter_reduce_`: a sum or a mean by `index_put_`.
void scatter_by_index_put(Call& call);
/// For `all`, where the target has `any`.
void all_by_any(Call& call);
/// For `_fft_c2c`, where the target has `_fft_r2c`.
void transform_by_parts(Call& call);
/// For `slice_scatter` and `select_scatter`, where nothing may be written in place: an `index_put` at the view's
/// row-major positions.
void scatter_by_position(Call& call);
/// For `as_strided_scatter`, where nothing may be written in place: an `index_put` at the window's addresses.
void scatter_by_address(Call& call);

// These give no rule if they know none that the target takes.

/// For `index` and `index_put_` without masks, whose ranges have been checked: one linear index along one dim.
Stage along_one_axis(const Call& call, const Target& target, bool in_range, const ValueFacts& facts);
/// For `embedding_bag`: the overload that Core ATen has, unless its results for a backward pass would be shorter.
Stage by_inner_bags(const Call& call, const Target& target);
/// For a call beyond its op's limit: the same op in a wider dtype, with one dim, or without `alpha`.
Stage within_limit(const Call& call, const Target& target);

}  // namespace primref
