#include <primref/decomp/check.h>
#include <primref/decomp/decompose.h>

#include "steps.h"
#include "target/value_fit.h"

namespace primref {
namespace {

void count_ops(const Graph& graph, llvm::function_ref<void(const Op&)> count) {
  for (const Node& node : graph.nodes) {
    count(*node.op);
    for (const Value& arg : node.args) {
      if (const auto* subgraph = arg.get_if<Value::Subgraph>()) count_ops(**subgraph, count);
    }
  }
}

/// Whether the target lacks the node's op, or limits it.
bool is_lacking(const Target& target, const Node& node) {
  return node.op->is_known() && (!target.lists(*node.op) || target.excess(*node.op, node.args));
}

/// Functionalization writes through views with ops that the target may lack, and their rules write in turn.
Graph fit_ops(const Graph& graph, const DecomposeOptions& options) {
  constexpr int kMostRounds = 4;
  const Target& target = options.target;
  Graph result = lower(graph, options);
  if (target.mutation) return result;
  const DType index_dtype = target.index_dtypes.contains(DType::int64) ? DType::int64 : DType::int32;
  for (int round = 0; round < kMostRounds && llvm::any_of(result.nodes, writes_in_place); ++round) {
    result = functionalize(result, index_dtype);
    if (llvm::any_of(result.nodes, std::bind_front(is_lacking, std::cref(target))))
      result = lower(result, {.target = target, .partial = options.partial});
  }
  return result;
}

/// Marks the nodes that don't fit, or refuses the graph for them.
void settle_misfits(Graph& graph, const Target& target, bool partial) {
  constexpr size_t kMostTold = 8;
  std::vector<Misfit> misfits = check(graph, target);
  if (partial) {
    for (const Misfit& misfit : misfits) graph.nodes[misfit.node].on_host = true;
    for (Node& node : graph.nodes) node.on_host = node.on_host || (target.static_shapes && !is_static(node));
    return;
  }
  std::erase_if(misfits, [&](const Misfit& misfit) { return !graph.nodes[misfit.node].op->is_known(); });
  if (misfits.empty()) return;
  const auto tell = [&](const Misfit& misfit) {
    return fmt::format("\n  {}: {}\n    fix: {}", graph.nodes[misfit.node], misfit.reason, misfit.remedy);
  };
  fail(ErrorKind::unsupported, "the graph cannot be made to fit the target '{}':{}{}", target.name,
       joined(llvm::ArrayRef<Misfit>(misfits).take_front(kMostTold), "", tell),
       misfits.size() > kMostTold ? fmt::format("\n  and {} more", misfits.size() - kMostTold) : "");
}

}  // namespace

Graph decompose(const Graph& graph, const DecomposeOptions& options) {
  if (!options.sizes.symbols.empty() || !options.sizes.shapes.empty()) {
    DecomposeOptions rest = options;
    return decompose(bind_sizes(graph, std::exchange(rest.sizes, {})), rest);
  }
  DecomposeOptions wanted = options;
  Target& target = wanted.target;
  const bool narrows = !target.holds(DType::int64);
  const bool checks = options.checks && target.asserts != Asserts::drop;
  target.mutation =
      target.mutation && !options.functional && target.layouts && !narrows && target.asserts != Asserts::output;
  if (narrows) target.index_dtypes = {DType::int32};
  for (const std::string& op : std::exchange(wanted.keep, {})) target.add(op);

  Graph result = clean_up(fit_ops(graph, wanted), checks);
  // The caller's rules have had their turn.
  wanted.rules.clear();
  const auto refit = [&](const Graph& changed) { result = clean_up(fit_ops(changed, wanted), checks); };
  if (!target.layouts && has_addresses(result)) refit(without_addresses(result));
  if (narrows) refit(narrow(result));
  if (checks && target.asserts == Asserts::output) refit(with_verdict(result));
  if (!target.layouts) result = without_layouts(result);
  // Lowering has refused all other misfits as it met them.
  const auto is_left_over = [&](const Node& node) { return writes_in_place(node) || is_lacking(target, node); };
  const bool limits_values = target.static_shapes || !target.dtypes.empty() || !target.layouts;
  if (options.partial || limits_values || (!target.mutation && llvm::any_of(result.nodes, is_left_over)))
    settle_misfits(result, target, options.partial);
  return result;
}

Summary::Summary(const Graph& before, const Graph& after) {
  count_ops(before, [&](const Op& op) { ++rewritten[op.name()]; });
  count_ops(after, [&](const Op& op) {
    ++(op.is_known() ? left : unknown)[op.name()];
    --rewritten[op.name()];
  });
  std::erase_if(rewritten, [](const auto& entry) { return entry.second <= 0; });
}

}  // namespace primref
