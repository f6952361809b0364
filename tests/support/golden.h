#pragma once

#include <primref/conform/case.h>

namespace primref {

/// Read once, from the repository's root.
inline const std::vector<Case>& golden_cases() {
  static const std::vector<Case> cases = [] {
    std::vector<Case> all;
    for (const Path& file : case_files("golden")) llvm::append_range(all, load_cases(file));
    return all;
  }();
  return cases;
}

}  // namespace primref
