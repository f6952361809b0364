#include <primref/decomp/check.h>
#include <primref/graph/regions.h>

#include "fit.h"
#include "passes.h"
#include "value_fit.h"

namespace primref {
namespace {

constexpr size_t kMostTold = 8;

/// Lowering refuses an op that it cannot make fit as it meets it, so only other passes and other limits can leave one.
bool may_have_misfits(const Graph& graph, const Target& target) {
  if (target.static_shapes || !target.dtypes.empty() || !target.layouts) return true;
  return !target.mutation && any_node(graph, [&](const Node& node) {
    const Op& op = *node.op;
    return !passes_through(target, op) && (op.mutates() || !target.lists(op) || target.excess(op, node.args));
  });
}

}  // namespace

void place_nodes(Graph& graph, const Target& target, bool partial) {
  if (!partial && !may_have_misfits(graph, target)) return;
  if (partial) {
    for (const Misfit& misfit : check(graph, target)) graph.nodes[misfit.node].on_host = true;
    for (Node& node : graph.nodes) node.on_host = node.on_host || (target.static_shapes && !is_static(node));
    return;
  }
  const std::vector<Misfit> misfits = blocking_misfits(graph, target);
  if (misfits.empty()) return;
  const auto tell = [&](const Misfit& misfit) {
    return fmt::format("\n  {}: {}\n    fix: {}", graph.nodes[misfit.node], misfit.reason, misfit.remedy);
  };
  fail(ErrorKind::unsupported, "the graph cannot be made to fit the target '{}':{}{}", target.name,
       joined(llvm::ArrayRef<Misfit>(misfits).take_front(kMostTold), "", tell),
       misfits.size() > kMostTold ? fmt::format("\n  and {} more", misfits.size() - kMostTold) : "");
}

}  // namespace primref
