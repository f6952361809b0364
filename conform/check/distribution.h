#pragma once

#include <primref/conform/case.h>

namespace primref {

bool draws_random_numbers(const Invocation& call);

struct DistributionVerdict {
  /// How the result differs from the reference's draws in range, location or spread. A right backend fails the last two
  /// once in a billion calls.
  std::optional<std::string> problem;
  /// The result is all zeros, which is unlikely, but it has too few elements to fail.
  bool is_inconclusive = false;
};

/// For one result of a random call.
DistributionVerdict judge_distribution(const Invocation& call, size_t result, const Tensor& actual);

}  // namespace primref
