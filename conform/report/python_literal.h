#pragma once

#include <primref/graph/value.h>

namespace primref {

/// An argument as Python source. `named` gives the variable of a tensor or a region.
std::string python_literal(const Value& value, llvm::function_ref<std::string(const Value&)> named = {});

/// Whether the text can name a variable.
bool is_python_name(std::string_view text);

/// `name=source` in a call. A case's keyword may be any text, and ATen has one named `from`.
std::string keyword_argument(const std::string& name, const std::string& source);

}  // namespace primref
