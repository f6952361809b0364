#include "input_handles.h"

#include <llvm/ADT/DenseSet.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>

#include "passes.h"

namespace primref {
namespace {

/// Clean-up may have put the result of a write in the place of an equal view. In PyTorch that result is the written
/// handle itself, and would be reshaped with it.
void give_outputs_own_handles(Graph& graph, const Tensor& input, GraphBuilder& planner) {
  llvm::DenseSet<const void*> written;
  for (const Node& node : graph.nodes) {
    if (node.op->mutates() && !node.results.empty()) written.insert(node.results.front().tensor().id());
  }
  for (Output& output : graph.outputs) {
    const auto* tensor = output.value.get_if<Tensor>();
    if (tensor == nullptr || !tensor->shares_storage(input) || !written.contains(tensor->id())) continue;
    Node view{.op = {std::shared_ptr<const Op>(), &aten().permute},
              .args = {*tensor, iota(tensor->rank())},
              .results = {tensor->alias()},
              .names = {planner.names.take(output.name)}};
    output.value = view.results.front();
    graph.nodes.push_back(std::move(view));
  }
}

}  // namespace

std::optional<Graph> without_in_place_shapes(const Graph& graph) {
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
  llvm::StringSet<> symbols;
  for (const Input& input : source.inputs)
    for_each_symbol_in(input.value, [&](const Size& symbol) { symbols.insert(describe(symbol)); });
  planner.names.reserve_all_of(result);
  for (const auto& [input, nodes] : reshapes) {
    Value handle = result.inputs[input - source.inputs.data()].value;
    give_outputs_own_handles(result, handle.tensor(), planner);
    for (const Node* old : nodes) {
      Args args = old->args;
      bool needs_more = false;
      for (const Value& arg : llvm::drop_begin(args)) {
        arg.for_each_tensor([&](const Tensor&) { needs_more = true; });
        arg.for_each_symbol(
            [&](const Size& symbol) { needs_more = needs_more || !symbols.contains(describe(symbol)); });
      }
      if (needs_more || !old->results.front().tensor().shares_storage(input->value.tensor()))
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
