#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>

namespace primref {

Summary::Summary(const Graph& before, const Graph& after) {
  for_each_node(before, [&](const Node& node) { ++rewritten[node.op->name()]; });
  for_each_node(after, [&](const Node& node) {
    ++(node.op->is_known() ? left : unknown)[node.op->name()];
    --rewritten[node.op->name()];
    const auto* result = node.may_overflow ? node.result_if() : nullptr;
    if (result != nullptr && is_half(result->dtype()))
      ++less_precise[node.origin && !node.origin->op.empty() ? node.origin->op : node.op->name()];
  });
  std::erase_if(rewritten, [](const auto& entry) { return entry.second <= 0; });
}

}  // namespace primref
