// Control flow whose regions have effects. A region's writes become further outputs. A loop's condition cannot have
// further outputs, so a condition with effects is first rotated: it is evaluated before the loop and after each run.
//
//   before   while_loop(cond_fn, body_fn, [x])
//   after    while_loop(lambda go, x: go, lambda go, x: (cond_fn(y := body_fn(x)), y), [cond_fn(x), x])
#include <primref/graph/regions.h>
#include <primref/prims/control_flow.h>

#include "aliases.h"
#include "lower/operands.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

const Graph& region_named(const Node& node, std::string_view parameter) {
  return *node.named(parameter).get<Value::Subgraph>();
}

/// The region with the final values of some inputs after its outputs, in place of its mutations.
Graph returning_inputs(Graph region, llvm::ArrayRef<size_t> positions) {
  for (const size_t position : positions) {
    const Tensor input = region.inputs[position].value.tensor();
    const auto found =
        llvm::find_if(region.mutations, [&](const Mutation& write) { return write.input.id() == input.id(); });
    region.outputs.push_back({"", found != region.mutations.end() ? found->value : input});
  }
  region.mutations.clear();
  return region;
}

Results rotated(Replacer& r, const Node& old) {
  const Node loop = r.mapped(old);
  const auto goes_on = [&](GraphBuilder& b, const Args& state) {
    return truth_of(b, b.call_region(region_named(loop, "cond_fn"), state).front());
  };
  const auto reads_flag = [](GraphBuilder&, const Args& state) { return Results{state.front()}; };
  const auto body = [&](GraphBuilder& b, const Args& flagged) {
    Args state(flagged.begin() + 1, flagged.end());
    Results next = b.call_region(region_named(loop, "body_fn"), state);
    llvm::copy(next, state.begin());
    next.insert(next.begin(), goes_on(b, state));
    return next;
  };
  Args first = loop.named("carried_inputs").get<Value::List>();
  first.insert(first.begin(), goes_on(r, region_operands(*loop.op, loop.op->regions.front(), loop.args)));
  Results results = while_loop(r, first, loop.named("additional_inputs").get<Value::List>(), reads_flag, body);
  results.erase(results.begin());
  return results;
}

}  // namespace

Results call_returning_operands(GraphBuilder& b, const Node& node, llvm::ArrayRef<size_t> written) {
  const Args operands = region_operands(*node.op, node.op->regions.front(), node.args);
  // A loop must carry the written operands too, so they move to just after the operands that are carried already.
  const size_t carried = node.op->is_loop() ? node.results.size() : operands.size();
  Ints order = iota(std::ssize(operands));
  std::stable_partition(order.begin() + carried, order.end(), [&](size_t i) { return llvm::is_contained(written, i); });
  Args reordered;
  for (const int64_t position : order) reordered.push_back(operands[position]);
  const auto calling = [&](std::string_view parameter, llvm::ArrayRef<size_t> returned) {
    return [&order, region = returning_inputs(region_named(node, parameter), returned)](GraphBuilder& inner,
                                                                                        const Args& inputs) {
      Args original(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i) original[order[i]] = inputs[i];
      return inner.call_region(region, original);
    };
  };
  if (!node.op->is_loop())
    return cond(b, node.named("pred"), operands, calling("true_fn", written), calling("false_fn", written));
  const llvm::ArrayRef<Value> all = reordered;
  const size_t count = carried + written.size();
  return while_loop(b, all.take_front(count), all.drop_front(count), calling("cond_fn", {}),
                    calling("body_fn", written));
}

Outcome rotate_loops(const Graph& graph, bool (*selects)(const Node&)) {
  const auto needs_rotation = [&](const Node& node) {
    return node.op->is_loop() && node.op->is_prim() && any_node(region_named(node, "cond_fn"), selects);
  };
  return replace_nodes(graph, needs_rotation, rotated);
}

}  // namespace primref
