// Hands a planned chain to the backend, with the tensors of one run.
#pragma once

#include "chain_plan.h"

namespace primref {

/// Binds the root's result, and fills in the cost's memory. False if the nodes have to run one by one: then nothing
/// has been written. A refusal may not be in the words of the node that it is due to.
bool run_chain(const Graph& graph, const Schedule& schedule, const PlannedChain& nodes, bool donates, Frame& frame,
               EagerBuilder& builder, Cost& cost);

}  // namespace primref
