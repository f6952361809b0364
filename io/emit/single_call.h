// For an op that an emitter writes by way of its rule.
#pragma once

#include "function.h"

namespace primref::emit {

/// The node alone. Its inputs are its tensors, and then the symbols that their shapes don't give. `operands` gets what
/// each stands for.
Graph call_as_graph(const Node& node, const Registry& ops, Args& operands);

/// The values of those operands.
Ssas values_for(Function& f, const Args& operands);

}  // namespace primref::emit
