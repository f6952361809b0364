// The parts of a graph file that are about symbolic sizes: `symbols`, `sizes`, and the version that they need.
#pragma once

#include <primref/io/json.h>
#include <primref/meta/graph_builder.h>

namespace primref {

/// Adds `symbols` and `sizes`, unless they are empty.
void write_size_tables(const Graph& graph, JsonObject& json);
/// Whether the graph, or one within it, has more than short integer expressions, which is all that version 1 holds.
bool has_version_2_sizes(const Graph& graph);
/// The long sizes, each after the sizes that it uses.
std::vector<Size> long_sizes_of(const Graph& graph);
/// The members for a symbolic number, or for any integer.
JsonObject number_members(const Scalar& number);

/// Keeps the names of a graph's symbols from being given to others.
void reserve_symbols(const Json& graph, NamePool& names);

/// Reads the expressions of one graph.
class SizeReader {
 public:
  using Lookup = llvm::function_ref<Size(std::string_view name)>;

  explicit SizeReader(const Json& graph) : ranges_(graph.find("symbols")), definitions_(graph.find("sizes")) {}

  /// A symbol as `symbols` lists it, with `unlisted` for the bounds that it leaves out.
  Size new_symbol(std::string_view name, Interval unlisted) const;
  /// An integer or a string.
  Size size(const Json& json, Lookup symbol) const;
  /// What `number_members` writes.
  Scalar number(const Json& object, Lookup symbol) const;

 private:
  Scalar parse(const Json& text, Lookup symbol) const;
  std::optional<Json> definition(std::string_view name) const;
  void read_definitions_for(const Json& text, Lookup symbol) const;

  std::optional<Json> ranges_;
  std::optional<Json> definitions_;
  /// Each is read when it is first used, since only then are its symbols bound.
  mutable llvm::StringMap<Size> defined_;
};

}  // namespace primref
