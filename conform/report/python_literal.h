#pragma once

#include <primref/graph/value.h>

namespace primref {

/// An argument as Python source. `named` gives the variable of a tensor or a region.
std::string python_literal(const Value& value, llvm::function_ref<std::string(const Value&)> named = {});

}  // namespace primref
