// Whether a graph's values fit a target: their dtypes, their sizes and their layouts.
#pragma once

#include <primref/decomp/check.h>

namespace primref {

std::vector<Misfit> misfit_values(const Graph& graph, const Target& target);

/// Whether ATen gives the op's positions as int64, whatever its arguments.
bool fixes_int64(const Op& op);

}  // namespace primref
