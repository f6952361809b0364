#pragma once

#include <primref/meta/graph_builder.h>

namespace primref {

/// Turns a condition that an export has assumed of its inputs, "(L['x'].size()[0] % 2) == 0", into an assert. One that
/// needs more of Python than integer arithmetic on sizes and strides is left to PyTorch.
void add_guard(GraphBuilder& builder, std::string_view code);

}  // namespace primref
