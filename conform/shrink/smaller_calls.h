// The steps by which a call gets smaller.
#pragma once

#include <primref/conform/case.h>

namespace primref {

/// Takes a smaller call, and returns true to hear of no more.
using Offer = llvm::function_ref<bool(const Invocation&)>;

// Each offers its boldest steps first, and returns whether one was taken. Most of what they offer is invalid.
bool simplify_arguments(const Invocation& call, Offer offer);
bool simplify_layouts(const Invocation& call, Offer offer);
bool fill_empty_dims(const Invocation& call, Offer offer);
bool cut_dims(const Invocation& call, Offer offer);
bool drop_dims(const Invocation& call, Offer offer);
bool simplify_dtypes(const Invocation& call, Offer offer);
bool simplify_values(const Invocation& call, Offer offer);

}  // namespace primref
