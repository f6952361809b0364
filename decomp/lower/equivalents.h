// Ways to say one prim with others, for a target that has dropped it.
#pragma once

#include <primref/decomp/target.h>

#include "analysis/value_facts.h"

namespace primref {

/// A rule that leads by the fewest such steps to ops that the target lists. Empty if there is none.
Stage by_other_prims(const Call& call, const Target& target, const ValueFacts& facts);

}  // namespace primref
