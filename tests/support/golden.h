#pragma once

#include <primref/conform/case.h>

namespace primref {

/// Read once, from the repository's root. With PRIMREF_GOLDEN_STEP set to N, only every Nth is kept.
inline const std::vector<Case>& golden_cases() {
  static const std::vector<Case> cases = [] {
    std::vector<Case> all;
    for (const Path& file : case_files("golden")) llvm::append_range(all, load_cases(file));
    if (const char* step = std::getenv("PRIMREF_GOLDEN_STEP")) {
      std::vector<Case> sample;
      for (size_t i = 0; i < all.size(); i += std::stoul(step)) sample.push_back(std::move(all[i]));
      return sample;
    }
    return all;
  }();
  return cases;
}

}  // namespace primref
