#include <primref/decomp/check.h>
#include <primref/decomp/decompose.h>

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

}  // namespace

Graph decompose(const Graph& graph, const DecomposeOptions& options) {
  DecomposeOptions wanted = options;
  Target& target = wanted.target;
  target.mutation = target.mutation && !options.functional;
  for (const std::string& op : std::exchange(wanted.keep, {})) target.add(op);

  Graph lowered = lower(graph, wanted);
  if (target.mutation) return clean_up(lowered, options.checks);
  const DType index_dtype = target.index_dtypes.contains(DType::int64) ? DType::int64 : DType::int32;
  Graph result = functionalize(lowered, index_dtype);
  // Writes through views need ops of their own, which the target may lack.
  const auto is_lacking = [&](const Node& node) { return node.op->is_known() && !target.lists(*node.op); };
  if (llvm::any_of(result.nodes, is_lacking)) result = lower(result, {.target = target});
  result = clean_up(result, options.checks);
  for (const Misfit& misfit : check(result, target)) {
    const Node& node = result.nodes[misfit.node];
    if (node.op->is_known()) {
      fail(ErrorKind::unsupported, "{}: the graph's functional form does not fit: {}", node, misfit.reason);
    }
  }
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
