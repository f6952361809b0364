#include "forms.h"

#include <primref/decomp/check.h>
#include <primref/graph/regions.h>

#include "explicit/verifier.h"
#include "functional/aliases.h"
#include "passes.h"
#include "target/fit.h"

namespace primref {

bool has_ops_to_lower(const Graph& graph, const Target& target) {
  return any_node(graph, [&](const Node& node) {
    const Op& op = *node.op;
    if (passes_through(target, op) || goes_with_layouts(target, op)) return false;
    return !target.lists(op) || target.excess(op, node.args);
  });
}

void verify_forms(const Graph& graph, Forms forms, const Target& target) {
  try {
    check(graph);
  } catch (const Error& error) {
    fail(ErrorKind::defect, "{}", error.what());
  }
  const auto require = [&](Forms form, bool holds, std::string_view otherwise) {
    if ((forms & form) != 0 && !holds) fail(ErrorKind::defect, "{}", otherwise);
  };
  const auto makes_view = [](const Node& node) {
    return node.op->is_known() &&
           llvm::any_of(node.results, [&](const Value& result) { return is_view_result(node, result); });
  };
  require(kLowered, !has_ops_to_lower(graph, target), "the graph has an op that the target does not take");
  require(kFunctional, !has_writes(graph), "the graph still writes");
  require(kValueOnly, !any_node(graph, makes_view), "the graph still has a view");
  if ((forms & kValueOnly) == 0 || (forms & kExplicit) == 0) return;
  for (const Misfit& misfit : implicit_nodes(graph, target)) fail(ErrorKind::defect, "{}", misfit.reason);
}

}  // namespace primref
