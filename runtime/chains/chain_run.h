// Hands a planned chain to the backend, with the tensors of one run.
#pragma once

#include "chain_plan.h"

namespace primref {

/// Runs the chain, binds the root's result, and records the memory in `cost`. Returns false, with nothing written, if
/// the nodes have to run one by one. A refusal thrown here may not have the message of the node at fault.
bool run_chain(const Graph& graph, const Schedule& schedule, const PlannedChain& nodes, bool donates, Frame& frame,
               EagerBuilder& builder, Cost& cost);

}  // namespace primref
