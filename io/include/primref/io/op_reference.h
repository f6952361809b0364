// The registry, printed for people and for tools.
#pragma once

#include <primref/graph/op.h>

namespace primref {

/// A JSON list with one object an overload.
std::string ops_json(llvm::ArrayRef<const Op*> ops);
/// One line an overload.
std::string ops_table(llvm::ArrayRef<const Op*> ops);
/// The signature, the doc, and what the indices may hold.
std::string op_details(const Op& op);
/// The manual's op reference.
std::string ops_markdown(llvm::ArrayRef<const Op*> ops);

}  // namespace primref
