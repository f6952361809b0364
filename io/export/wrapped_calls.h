// PyTorch's higher-order ops that take another op as an argument. In a graph, that is text such as
// "torch.ops.mylib.swirl.default".
#pragma once

#include <primref/graph/builder.h>
#include <primref/io/json.h>
#include <primref/io/read_options.h>

namespace primref {

/// Whether PyTorch takes each item of this list as an argument of its own, as `out_dtype` takes its op's operands.
bool spreads_list(const Op& op, const Parameter& parameter);

bool names_an_op(const Value& value);
/// Null unless the value names an op that is defined.
const Op* wrapped_op(const Registry& ops, const Value& value);

/// What `auto_functionalized` does, in either version: it copies what the op writes, and returns the copies after the
/// op's own results.
Results call_on_copies(Builder& b, const Op& op, Kwargs keywords);
/// For such a call of an op that is not defined: a schema that says that it writes and aliases nothing.
std::string schema_without_effects(std::string_view name, llvm::ArrayRef<Parameter> parameters);

/// A node of `with_effects` as a plain node of the op that it wraps.
std::string call_without_token(const Json& node, const Registry& ops, const ReadOptions& options);

}  // namespace primref
