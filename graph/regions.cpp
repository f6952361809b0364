#include <llvm/ADT/StringSet.h>
#include <primref/graph/regions.h>

namespace primref {
namespace {

using Binding = Region::Binding;

void for_each_operand(const Op& op, const Region& region, const Args& args,
                      llvm::function_ref<void(const Value&, Binding)> visit) {
  for (const auto& [parameter, binding] : region.inputs) {
    for (const Value& item : args[*op.signature.position_of(parameter)].get<Value::List>()) visit(item, binding);
  }
}

}  // namespace

const Graph& graph_of(const Op& op, const Region& region, const Args& args) {
  return *args[*op.signature.position_of(region.parameter)].get<Value::Subgraph>();
}

std::string region_name(const Op& op, size_t position) {
  const std::string& name = op.signature.parameters[position].name;
  return name.empty() ? fmt::format("graph {}", position) : name;
}

Args region_operands(const Op& op, const Region& region, const Args& args) {
  Args operands;
  for_each_operand(op, region, args, [&](const Value& operand, Binding) { operands.push_back(operand); });
  return operands;
}

Args region_inputs(const Op& op, const Region& region, const Args& args, llvm::function_ref<Size()> new_symbol) {
  Args inputs;
  llvm::SmallDenseMap<const Storage*, std::shared_ptr<Storage>> storages;
  for_each_operand(op, region, args, [&](const Value& operand, Binding binding) {
    const auto* tensor = operand.get_if<Tensor>();
    if (binding == Binding::sliced && (tensor == nullptr || tensor->rank() == 0))
      fail(ErrorKind::value, "{} has no first dim to go along", operand);
    if (tensor == nullptr) {
      inputs.push_back(binding == Binding::carried && operand.size_if() != nullptr ? new_symbol() : operand);
    } else if (binding == Binding::sliced) {
      inputs.emplace_back(Tensor::fresh(tensor->dtype(), Sizes(tensor->shape()).drop_front()));
    } else if (binding == Binding::carried) {
      const Ints order = dense_order(*tensor).value_or(iota(tensor->rank()));
      inputs.emplace_back(Tensor::fresh(tensor->dtype(), tensor->shape(), dense_strides(tensor->shape(), order)));
    } else {
      auto& storage = storages[tensor->storage().get()];
      if (!storage) storage = std::make_shared<Storage>();
      inputs.emplace_back(Tensor(tensor->dtype(), tensor->shape(), tensor->strides(), tensor->offset(), storage));
    }
  });
  return inputs;
}

void for_each_region(const Node& node, llvm::function_ref<void(size_t, const Region*, const Graph&)> visit) {
  const Op& op = *node.op;
  for (const Region& region : op.regions)
    visit(*op.signature.position_of(region.parameter), &region, graph_of(op, region, node.args));
  for (size_t i = 0; !op.is_known() && i < node.args.size(); ++i) {
    if (const auto* graph = node.args[i].get_if<Value::Subgraph>()) visit(i, nullptr, **graph);
  }
}

void for_each_node(const Graph& graph, llvm::function_ref<void(const Node&)> visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for_each_region(node, [&](size_t, const Region*, const Graph& inner) { for_each_node(inner, visit); });
  }
}

bool any_node(const Graph& graph, llvm::function_ref<bool(const Node&)> holds) {
  bool found = false;
  for_each_node(graph, [&](const Node& node) { found = found || holds(node); });
  return found;
}

void for_each_captured_symbol(const Graph& graph, llvm::function_ref<void(const Size&)> visit) {
  llvm::StringSet<> seen;
  const auto bind = [&](const Size& symbol) { seen.insert(describe(symbol)); };
  const auto use = [&](const Size& symbol) {
    if (seen.insert(describe(symbol)).second) visit(symbol);
  };
  for (const Input& input : graph.inputs) for_each_symbol_in(input.value, bind);
  for (const Node& node : graph.nodes) {
    for (const Value& arg : node.args) arg.for_each_symbol(use);
    for_each_region(node, [&](size_t, const Region*, const Graph& inner) { for_each_captured_symbol(inner, use); });
    for (const Value& result : node.results) for_each_symbol_in(result, bind);
  }
  for (const Output& output : graph.outputs) output.value.for_each_symbol(use);
}

}  // namespace primref
