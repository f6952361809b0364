#include <primref/graph/schemas.h>
#include <primref/io/op_reference.h>
#include <primref/io/value_json.h>
#include <primref/refs/refs.h>

#include <map>

namespace primref {
namespace {

std::string_view kind_of(const Op& op) { return op.is_prim() ? "prim" : "ref"; }

bool takes_indices(const Op& op) { return !op.indices.name.empty(); }

/// A mask has no negative values to treat.
std::string_view negatives_of(const Op& op) {
  return op.indices.dtypes.contains(DType::int64) ? describe(op.indices.negatives) : "";
}

bool is_core(const Op& op) { return has_tag(pytorch_schema(op.name()), "core"); }

std::string argument_json(const Parameter& parameter) {
  JsonObject json;
  json.string("name", parameter.name)
      .string("type", parameter.spelling)
      .boolean("keyword_only", parameter.is_keyword_only);
  if (parameter.default_value) json.raw("default", value_json(*parameter.default_value, {}));
  return json.text();
}

void add_semantics(JsonObject& json, const Op& op) {
  std::vector<std::string_view> writes = op.also_writes;
  for (const size_t position : op.signature.writes) writes.push_back(op.signature.parameters[position].name);
  json.string("op_kind", describe(op.kind)).raw("writes", json_list(writes, json_string));
  json.boolean("may_alias", op.aliasing != Aliasing::as_schema).boolean("random", op.is_random != nullptr);
  json.boolean("reshapes_handle", op.reshapes_handle);
  json.raw("regions", json_list(op.regions, [](const Region& region) { return json_string(region.parameter); }));
}

std::string op_json(const Op* op) {
  JsonObject json;
  json.string("name", op->name())
      .string("kind", kind_of(*op))
      .string("family", op->family())
      .string("signature", describe(op->signature));
  json.raw("arguments", json_list(op->signature.parameters, argument_json)).string("returns", op->signature.returns);
  json.boolean("mutates", op->mutates()).boolean("core_aten", is_core(*op)).string("doc", op->doc);
  add_semantics(json, *op);
  if (!takes_indices(*op)) return json.text();
  std::vector<std::string_view> dtypes;
  for (const DType dtype : all_dtypes()) {
    if (op->indices.dtypes.contains(dtype)) dtypes.push_back(describe(dtype));
  }
  json.string("index_argument", op->indices.name).raw("index_dtypes", json_list(dtypes, json_string));
  return json.unless_empty("negative_indices", negatives_of(*op)).text();
}

using Family = std::vector<const Op*>;

std::string family_row(std::string_view name, const Family& family, bool with_indices) {
  const Op& first = *family.front();
  std::string doc;
  for (const char c : first.doc) doc += c == '|' ? std::string("\\|") : std::string(1, c);
  const std::string overloads = joined(family, ", ", [](const Op* op) {
    return "`" + describe(op->signature).substr(0, describe(op->signature).find('(')) + "`";
  });
  const std::string indices = with_indices ? fmt::format(" {} | {} |", first.indices.dtypes, negatives_of(first)) : "";
  return fmt::format("| `{}` | {} | {} |{} {} |\n", name, kind_of(first), doc, indices, overloads);
}

}  // namespace

std::string ops_json(llvm::ArrayRef<const Op*> ops) { return json_lines(ops, op_json) + "\n"; }

std::string ops_table(llvm::ArrayRef<const Op*> ops) {
  return joined(ops, "", [](const Op* op) { return fmt::format("{:4}  {}\n", kind_of(*op), op->name()); });
}

std::string op_details(const Op& op) {
  std::string text = fmt::format("{} ({})\n  {}\n  {}\n", op.name(), kind_of(op), op.signature, op.doc);
  if (!takes_indices(op)) return text;
  const std::string_view negatives = negatives_of(op);
  return text + fmt::format("  {}: {}{}{}\n", op.indices.name, op.indices.dtypes,
                            negatives.empty() ? "" : "; negative ones are ", negatives);
}

std::string ops_markdown(llvm::ArrayRef<const Op*> ops) {
  std::map<std::string_view, Family> families;
  for (const Op* op : ops) families[op->family()].push_back(op);
  std::string indexing;
  std::string others;
  std::vector<std::string> prims;
  for (const auto& [name, family] : families) {
    const bool with_indices = takes_indices(*family.front());
    (with_indices ? indexing : others) += family_row(name, family, with_indices);
    if (family.front()->is_prim() && !family.front()->is_assert() && family.front()->regions.empty())
      prims.push_back(fmt::format("`{}`", name));
  }
  return fmt::format(
      "# Op reference\n\n`primref ops --markdown` prints this page from the registry. `primref ops OP` shows one op's "
      "signatures and\n"
      "its decomposition. Each row describes the op's first overload.\n\n"
      "## Prims\n\nThere are {}, asserts and control flow aside: {}.\n\n"
      "## Ops with indices\n\n| Op | Kind | Meaning | Index dtypes | Negative indices | Overloads "
      "|\n|---|---|---|---|---|---|\n{}\n"
      "## Other ops\n\n| Op | Kind | Meaning | Overloads |\n|---|---|---|---|\n{}",
      prims.size(), joined(prims), indexing, others);
}

}  // namespace primref
