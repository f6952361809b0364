#include <llvm/ADT/StringSet.h>
#include <primref/graph/graph.h>
#include <primref/graph/regions.h>

namespace primref {
namespace {

void for_each_definition(const Graph& graph, llvm::function_ref<void(const std::string&, const Value&)> visit) {
  for (const Input& input : graph.inputs) visit(input.name, input.value);
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.results.size(); ++i) visit(node.names[i], node.results[i]);
  }
}

}  // namespace

void Node::for_each_operand(llvm::function_ref<void(const Tensor&)> visit) const {
  for (const Value& arg : args) arg.for_each_tensor(visit);
  if (range_check) visit(range_check->index);
}

bool Node::any_operand(llvm::function_ref<bool(const Tensor&)> holds) const {
  return llvm::any_of(args, [&](const Value& arg) { return arg.any_tensor(holds); }) ||
         (range_check && holds(range_check->index));
}

void Node::for_each_result(llvm::function_ref<void(const Tensor&)> visit) const {
  for (const Value& result : results) result.for_each_tensor(visit);
}

bool Node::any_result(llvm::function_ref<bool(const Tensor&)> holds) const {
  return llvm::any_of(results, [&](const Value& result) { return result.any_tensor(holds); });
}

bool Node::aliases_operand(const Tensor& tensor) const {
  return any_operand([&](const Tensor& operand) { return operand.shares_storage(tensor); });
}

void Node::set(std::string_view parameter, Value value) {
  const auto position = op->signature.position_of(parameter);
  if (!position) fail(ErrorKind::defect, "{} has no parameter '{}'", op->name(), parameter);
  args.at(*position) = std::move(value);
}

void Graph::for_each_input(llvm::function_ref<void(const Tensor&)> visit) const {
  for (const Input& input : inputs) input.value.for_each_tensor(visit);
}

void Graph::for_each_output(llvm::function_ref<void(const Tensor&)> visit) const {
  for (const Output& output : outputs) output.value.for_each_tensor(visit);
}

std::string describe(const Node& node) {
  const std::string unnamed = node.op ? fmt::format("a node of {}", node.op->signature.base) : "a node";
  std::string text =
      node.names.empty() || node.names.front().empty() ? unnamed : fmt::format("node '{}'", node.names.front());
  if (node.origin && !node.origin->source.empty()) text += fmt::format(" ({})", node.origin->source);
  return text;
}

std::string_view describe(Role role) {
  constexpr auto kNames = std::to_array<std::string_view>({"input", "parameter", "buffer", "constant"});
  return kNames[static_cast<size_t>(role)];
}

std::string_view describe(LayoutNeed need) {
  constexpr auto kNames = std::to_array<std::string_view>({"any", "strides", "offset", "memory"});
  return kNames[static_cast<size_t>(need)];
}

LayoutNeed layout_need_named(std::string_view name) {
  for (const LayoutNeed need : {LayoutNeed::any, LayoutNeed::strides, LayoutNeed::offset, LayoutNeed::memory}) {
    if (describe(need) == name) return need;
  }
  fail(ErrorKind::value, "'{}' is not one of any, strides, offset and memory", name);
}

Names::Names(const Graph& graph) {
  for_each_definition(graph, [&](const std::string& name, const Value& value) {
    value.for_each_tensor([&](const Tensor& tensor) {
      by_id_.try_emplace(tensor.id(), name);
      by_storage_.try_emplace(tensor.storage().get(), name);
    });
  });
}

std::string_view Names::of(const Tensor& tensor) const {
  const auto found = by_id_.find(tensor.id());
  if (found == by_id_.end()) fail(ErrorKind::value, "the tensor {} is not a value of this graph", tensor);
  return found->second;
}

void for_each_symbol_in(const Value& value, llvm::function_ref<void(const Size&)> visit) {
  if (const auto* tensor = value.get_if<Tensor>()) {
    if (tensor->is_concrete()) return;
    for (const Size& size : tensor->shape()) size.for_each_symbol(visit);
    for (const Size& stride : tensor->strides()) stride.for_each_symbol(visit);
    tensor->offset().for_each_symbol(visit);
  } else if (const auto* list = value.get_if<Value::List>()) {
    for (const Value& item : *list) for_each_symbol_in(item, visit);
  } else if (const Size* size = value.expression_if()) {
    size->for_each_symbol(visit);
  }
}

void for_each_symbol_in(const Node& node, llvm::function_ref<void(const Size&)> visit) {
  if (node.is_settled) return;
  for (const Value& arg : node.args) for_each_symbol_in(arg, visit);
  for_each_region(node, [&](size_t, const Region*, const Graph& region) { for_each_captured_symbol(region, visit); });
  for (const Value& result : node.results) for_each_symbol_in(result, visit);
}

bool is_static(const Node& node) {
  bool has_symbol = false;
  for_each_symbol_in(node, [&](const Size&) { has_symbol = true; });
  return !has_symbol;
}

std::vector<Size> symbols_of(const Graph& graph) {
  std::vector<Size> symbols;
  llvm::StringSet<> seen;
  for_each_definition(graph, [&](const std::string& /*name*/, const Value& value) {
    for_each_symbol_in(value, [&](const Size& symbol) {
      if (seen.insert(describe(symbol)).second) symbols.push_back(symbol);
    });
  });
  return symbols;
}

}  // namespace primref
