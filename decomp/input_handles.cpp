// Turns in-place shape ops into views, since a pass may merge two equal tensors. Only an op that reshapes the caller's
// own input must stay, and it moves to the end of the graph.
//
//   before   t_(x);  y = sin(x)                     (x is an input)
//   after    y = sin(permute(x, [1, 0]));  t_(x)
#include <llvm/ADT/DenseSet.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>

#include "analysis/value_facts.h"
#include "passes.h"

namespace primref {
namespace {

/// Clean-up may have replaced an output view by the result of an in-place op. In PyTorch that result is the input
/// itself, so reshaping the input would reshape the output too.
void give_outputs_own_handles(Graph& graph, const Tensor& input, GraphBuilder& planner) {
  llvm::DenseSet<const void*> written;
  for (const Node& node : graph.nodes) {
    if (node.op->mutates() && !node.results.empty()) written.insert(node.result().id());
  }
  for (Output& output : graph.outputs) {
    const auto* tensor = output.value.get_if<Tensor>();
    if (tensor == nullptr || !tensor->shares_storage(input) || !written.contains(tensor->id())) continue;
    Node view{.op = unowned(aten().permute),
              .args = {*tensor, iota(tensor->rank())},
              .results = {tensor->alias()},
              .names = {planner.names.take(output.name)}};
    output.value = view.results.front();
    graph.nodes.push_back(std::move(view));
  }
}

}  // namespace

Outcome without_in_place_shapes(const Graph& graph) {
  for_each_node(graph, [](const Node& node) {
    if (node.op->reshapes_handle && !node.op->is_known())
      fail(ErrorKind::unsupported, "{}: primref cannot tell what layout {} gives its operand", node, node.op->name());
    for_each_region(node, [](size_t, const Region*, const Graph& region) { refuse_input_reshapes(region); });
  });
  return expand_ops(graph, [](const Op& op) { return op.reshapes_handle; });
}

void reshape_inputs_last(Graph& result, const Graph& source) {
  const std::vector<InputReshape> reshapes = input_reshapes(source);
  if (reshapes.empty()) return;
  GraphBuilder planner(ops_for(source));
  const DataSizes data_sizes(source);
  planner.names.reserve_all_of(result);
  for (const auto& [input, nodes] : reshapes) {
    Value handle = result.inputs[input - source.inputs.data()].value;
    give_outputs_own_handles(result, handle.tensor(), planner);
    for (const Node* old : nodes) {
      Args args = old->args;
      const auto is_computed = [&](const Value& arg) {
        return arg.any_tensor([](const Tensor&) { return true; }) || data_sizes.are_in(arg);
      };
      if (llvm::any_of(llvm::drop_begin(args), is_computed) || !old->result().shares_storage(input->value.tensor()))
        fail(ErrorKind::unsupported,
             "{}: {} gives the input '{}' other memory, or a layout that depends on other values", *old,
             old->op->name(), input->name);
      args.front() = handle;
      handle = Call(planner, *old->op, args).results.front().tensor().alias();
      const std::string name = planner.names.take(old->names.front());
      result.nodes.push_back(
          {.op = old->op, .args = args, .results = {handle}, .names = {name}, .origin = old->origin});
    }
  }
}

void refuse_input_reshapes(const Graph& graph) {
  for (const auto& [input, nodes] : input_reshapes(graph)) {
    fail(
        ErrorKind::unsupported,
        "{}: {} changes the shape of the caller's own '{}', which only PyTorch can do; use the op that is not in place",
        *nodes.front(), nodes.front()->op->name(), input->name);
  }
}

}  // namespace primref
