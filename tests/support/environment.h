// Random tests take their counts and seeds from the environment, so that a longer run needs no other build.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace primref {

inline uint64_t number_from(const char* variable, uint64_t otherwise) {
  const char* given = std::getenv(variable);
  return given != nullptr ? std::stoull(given) : otherwise;
}

}  // namespace primref
