#include <primref/conform/targets.h>
#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>
#include <primref/io/json.h>

#include <set>

#include "draw.h"

namespace primref {
namespace {

using Words = std::vector<std::string>;

std::string list_of(const Words& words) { return json_list(words, json_string); }

/// The families of the graph's prims, or of its other ops.
Words families_in(const Graph& graph, bool wants_prims) {
  std::set<std::string> names;
  for_each_node(graph, [&](const Node& node) {
    const Op& op = *node.op;
    if (op.is_known() && op.is_prim() == wants_prims && !op.is_assert())
      names.insert(fmt::format("{}.{}", op.signature.name_space, op.family()));
  });
  std::erase_if(names, [&](const std::string& name) { return !is_in_aten(name); });
  return {names.begin(), names.end()};
}

Words some_of(Draw& d, Words words, double share) {
  std::erase_if(words, [&](const std::string&) { return !d.chance(share); });
  return words;
}

std::string limit_on(Draw& d, const std::string& op) {
  JsonObject limit;
  limit.string("op", op);
  if (d.chance(0.3)) return limit.integer("max_rank", d.between(1, 3)).text();
  return limit.raw("dtypes", list_of({"bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"}))
      .text();
}

/// The dtypes of a target. float32 is always included, since no error bound holds without float32.
Words draw_dtypes(Draw& d) {
  Words dtypes{"bool", "uint8", "int8", "int16", "int32", "float16", "bfloat16", "float32"};
  llvm::append_range(dtypes, some_of(d, {"int64", "float64"}, 0.7));
  if (d.chance(0.5)) dtypes.insert(dtypes.end(), {"complex64", "complex128"});
  return dtypes;
}

}  // namespace

std::string draw_target(const Graph& graph, uint64_t seed, uint64_t number) {
  const GeneratorOptions options{.seed = seed};
  Draw d(options, number);
  const Words prims = families_in(lower(graph), true);
  Words kept = some_of(d, families_in(graph, false), 0.4);
  llvm::append_range(kept, some_of(d, {"addmm", "_softmax", "index_select", "gather", "transpose", "reshape"}, 0.2));
  const double share = 0.5 / static_cast<double>(prims.size() + 1);
  Words limited = some_of(d, prims, share);
  llvm::append_range(limited, some_of(d, kept, 0.3));
  kept.emplace_back(d.one_of({"prims", "prims", "explicit", "accelerator", "core-aten"}));

  JsonObject target;
  target.string("format", "primref.target").integer("version", 2).string("name", "drawn").raw("ops", list_of(kept));
  target.raw("without", list_of(some_of(d, prims, share)));
  target.raw("limits", json_list(limited, [&](const std::string& op) { return limit_on(d, op); }));
  if (d.chance(0.4)) target.raw("dtypes", list_of(draw_dtypes(d)));
  if (d.chance(0.2)) target.raw("index_dtypes", list_of({d.one_of({"int32", "int64"})}));
  for (const char* key : {"masks", "negative_indices", "mutation", "layouts"}) {
    if (d.chance(0.25)) target.boolean(key, false);
  }
  for (const char* key : {"static_shapes", "widen_half_sums"}) {
    if (d.chance(0.15)) target.boolean(key, true);
  }
  if (d.chance(0.25)) target.string("asserts", d.one_of({"drop", "output"}));
  if (d.chance(0.25)) target.integer("max_rank", 3);
  return target.text();
}

}  // namespace primref
