// PyTorch's regions capture nothing, and an archive cannot list a size among tensors. So a size that a region needs
// goes in as the first dim of an empty tensor, its *carrier*.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// Is given the node that makes a carrier, and a name for it.
using AddCarrier = llvm::function_ref<void(const Node&, const std::string&)>;

Node with_sizes_as_operands(Node node, AddCarrier add_carrier);

}  // namespace primref
