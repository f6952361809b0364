#pragma once

#include <primref/core/error.h>
#include <primref/core/size.h>

namespace primref {

/// How many parts an op is to cut a tensor into. Each is a node, so one argument must not ask for billions.
inline int64_t part_count(const Size& count) {
  constexpr int64_t kMostParts = 100'000;
  if (count.value() > kMostParts)
    fail(ErrorKind::unsupported, "an op gives at most {} results, not {}", kMostParts, count);
  return count.value();
}

}  // namespace primref
