// The one checker, for every backend.
#pragma once

#include <primref/conform/subject.h>

namespace primref {

struct Verdict {
  enum class Status : uint8_t { passed, failed, skipped };

  Status status = Status::passed;
  /// Why it failed or was skipped.
  std::string reason;
};

/// Runs the case on a copy of its arguments, and compares the outcome with what it expects.
Verdict check_case(const Case& test, const Subject& subject);

}  // namespace primref
