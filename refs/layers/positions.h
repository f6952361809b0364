// Positions that a rule works out from sizes alone.
#pragma once

#include <primref/prims/prims.h>

namespace primref {

/// int32, unless integers up to `largest` surely need more. Where sizes leave that open, it is checked at run time.
inline DType position_dtype(Builder& b, const Size& largest) {
  if (surely(largest > INT32_MAX)) return DType::int64;
  if (possibly(largest > INT32_MAX)) {
    require(b, largest <= INT32_MAX, fmt::format("positions up to {} must fit in int32", largest));
  }
  return DType::int32;
}

}  // namespace primref
