#pragma once

#include <primref/graph/registry.h>

namespace primref {

/// Every op that primref knows: the prims and the refs.
const Registry& builtin_ops();

}  // namespace primref
