// What the fuzzers run, and the tests replay. Any input must give a result or a `primref::Error` that is no defect.
#pragma once

#include <primref/conform/case.h>

namespace primref::fuzz {

struct FuzzTarget {
  std::string_view name;
  void (*run)(std::string_view input);
  /// Its input is usually JSON, which is better changed as a tree than as bytes.
  bool takes_json = false;
};

llvm::ArrayRef<FuzzTarget> targets();

}  // namespace primref::fuzz
