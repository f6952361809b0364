#pragma once

#include <primref/conform/case.h>

namespace primref {

bool draws_random_numbers(const Invocation& call);

/// How one result of a random call differs from the reference's draws in range, location or spread, or nothing. A right
/// backend fails the last two once in a billion calls.
std::optional<std::string> distribution_problem(const Invocation& call, size_t result, const Tensor& actual);

}  // namespace primref
