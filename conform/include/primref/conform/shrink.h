#pragma once

#include <primref/conform/case.h>

namespace primref {

/// The smallest and plainest case that can be reached from `failing` by steps that keep the case failing. The reference
/// answers each candidate, and an invalid call must stay invalid for the same reason. At most `budget` candidates are
/// tried, and fewer if they are large.
Case shrink(const Case& failing, llvm::function_ref<bool(const Case&)> still_fails, int64_t budget = 2000);

/// The same for a model, which loses only nodes and outputs. Each case keeps the failing one's tolerance.
Case smallest_subgraph(const Case& failing, llvm::function_ref<bool(const Case&)> still_fails);

/// What sets the call apart from the plainest one of its op: "int32 index", "strided", "alpha" and so on. A
/// program also has its ops. Sorted.
std::vector<std::string> traits_of(const Invocation& call);

/// A message without its numbers, shapes and dtypes.
std::string pattern_of(std::string_view message);

}  // namespace primref
