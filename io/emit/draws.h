// Random numbers in plain integer ops. The generator is SplitMix64, as in primref's executor. Its state is a counter,
// so all elements of a tensor are drawn at once.
#pragma once

#include "expr.h"

namespace primref::emit {

bool draws(const Graph& graph);
/// The state for a uint32[2]: the first word is its upper half.
Ssa state_for_key(const Expr& key);
/// Takes one draw from the function's generator, as the state of another one for a region or a called function.
Ssa forked_state(Function& f);

}  // namespace primref::emit
