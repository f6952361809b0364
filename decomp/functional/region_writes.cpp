#include "region_writes.h"

#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/control_flow.h>

namespace primref {
namespace {

using Values = llvm::ArrayRef<Value>;

/// The region with the final values of some inputs after its outputs, in place of its mutations.
Graph returning_inputs(Graph region, llvm::ArrayRef<size_t> positions) {
  for (const size_t position : positions) {
    Tensor value = region.inputs[position].value.tensor();
    const auto is_its = [&](const Mutation& mutation) { return mutation.input.id() == value.id(); };
    if (const auto found = llvm::find_if(region.mutations, is_its); found != region.mutations.end())
      value = found->value;
    region.outputs.push_back({"", value});
  }
  region.mutations.clear();
  return region;
}

Results call_cond(GraphBuilder& b, const Node& node, llvm::ArrayRef<size_t> written) {
  const Op& op = *node.op;
  const auto branch = [&](size_t which) {
    return [region = returning_inputs(graph_of(op, op.regions[which], node.args), written)](
               GraphBuilder& inner, const Args& inputs) { return inner.call_region(region, inputs); };
  };
  return cond(b, node.args.front(), region_operands(op, op.regions[0], node.args), branch(0), branch(1));
}

/// The additional operands that the body writes are carried too, after those that were.
Results call_loop(GraphBuilder& b, const Node& node, llvm::ArrayRef<size_t> promoted) {
  const Op& op = *node.op;
  const Args operands = region_operands(op, op.regions[0], node.args);
  const size_t carried = node.results.size();
  std::vector<size_t> order;
  for (size_t i = 0; i < carried; ++i) order.push_back(i);
  llvm::append_range(order, promoted);
  for (size_t i = carried; i < operands.size(); ++i) {
    if (!llvm::is_contained(promoted, i)) order.push_back(i);
  }
  Args reordered;
  for (const size_t position : order) reordered.push_back(operands[position]);
  const auto calling = [&](Graph region) {
    return [&order, region = std::move(region)](GraphBuilder& inner, const Args& inputs) {
      Args original(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i) original[order[i]] = inputs[i];
      return inner.call_region(region, original);
    };
  };
  const size_t count = carried + promoted.size();
  return while_loop(b, Values(reordered).take_front(count), Values(reordered).drop_front(count),
                    calling(graph_of(op, op.regions[0], node.args)),
                    calling(returning_inputs(graph_of(op, op.regions[1], node.args), promoted)));
}

}  // namespace

RegionOutcome call_with_writes_as_results(GraphBuilder& b, const Node& node, llvm::ArrayRef<size_t> written) {
  const bool is_cond = node.op.get() == &aten().cond;
  const auto returned = written.drop_while([&](size_t position) { return !is_cond && position < node.results.size(); });
  RegionOutcome outcome{is_cond ? call_cond(b, node, returned) : call_loop(b, node, returned)};
  outcome.operands.resize(written.size() - returned.size());
  for (const Value& value : llvm::drop_begin(outcome.results, node.results.size()))
    outcome.operands.push_back(value.tensor());
  outcome.results.resize(node.results.size());
  return outcome;
}

}  // namespace primref
