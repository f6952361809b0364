#pragma once

#include <primref/meta/graph_builder.h>

namespace primref {

/// On a symbolic dim, only the file knows how many results `split`, `chunk` or `unbind` has. This asserts that the node
/// has as many as it has names, and turns it into one whose arguments say so. Other nodes stay as they are.
void fix_part_count(GraphBuilder& builder, Node& node);

bool is_chunk(const Op& op);

}  // namespace primref
