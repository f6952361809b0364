// The small structures of an exported program's JSON, which can be read without knowing the graph around them.
#pragma once

#include <primref/graph/graph.h>
#include <primref/io/json.h>

namespace primref {

/// The schema's unions are objects with one key.
std::pair<std::string_view, Json> choice_in(const Json& json);
/// The object, with this value under one key, whether it had that key or not.
std::string with_member(const Json& object, std::string_view key, std::string_view json);
double read_float(const Json& json);
/// PyTorch's integers have no limit, and the bound that it derives for a product of sizes is often beyond int64.
bool is_beyond_int64(const Json& json);
/// An entry of `range_constraints`. An end that is missing or beyond int64 is taken from `otherwise`.
Interval recorded_range(const Json& constraint, Interval otherwise);
std::string device_name(const Json& device);
/// The device of the graph's last input that is not on the CPU, or else "cpu".
std::string usual_device(const Json& graph);
/// The name of the symbol that a SymInt is, or nothing.
std::string bare_symbol(const Json& size);

/// The name of the value that an argument refers to. It is empty for None and for a fixed value.
std::string name_of(const Json& argument);
/// The same for each item, if the argument is a list of tensors.
std::vector<std::string> names_in(const Json& argument);

/// PyTorch's `nn_module_stack` for a node that a pass has added. `unflatten` leaves it in the module of the node
/// before.
inline constexpr std::string_view kNoModuleStack =
    "_empty_nn_module_stack_from_metadata_hook,_empty_nn_module_stack_from_metadata_hook,"
    "_empty_nn_module_stack_from_metadata_hook";
/// From a node's metadata. Empty if it has none of its own.
std::string module_stack_in(const Json& metadata);

std::shared_ptr<const Origin> read_origin(const Json& node);
/// What only PyTorch needs, kept for writing the program back.
std::string calling_convention(const Json& program, llvm::ArrayRef<std::string> unchecked_guards, JsonObject json);
/// The graph's calling convention, which must not be empty. With a verdict, the outputs have become one flat tuple.
std::string current_convention(const Graph& graph);
/// For a graph that didn't come from PyTorch: positional inputs, and one output or a tuple of them.
std::string plain_signature(const Graph& graph);
/// Whether an output of this kind is one of the graph's, and neither a mutation nor a token.
bool is_result_kind(std::string_view kind);

}  // namespace primref
