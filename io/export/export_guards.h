#pragma once

#include <primref/io/json.h>
#include <primref/meta/graph_builder.h>

namespace primref {

/// Turns what an export has assumed of its inputs into asserts: its guards, such as "(L['x'].size()[0] % 2) == 0", and
/// the ranges of its derived dims. Returns the guards that it cannot check.
std::vector<std::string> add_guards(GraphBuilder& builder, const Json& program);

}  // namespace primref
