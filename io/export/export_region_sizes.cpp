#include "export_region_sizes.h"

#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>

#include <map>

namespace primref {
namespace {

/// The outer symbols that a region computes with, and that are not the size of any dim of the region's inputs.
std::vector<Size> symbols_to_pass(const Graph& region) {
  llvm::StringMap<Size> outer;
  const auto note = [&](const Size& symbol) { outer.try_emplace(describe(symbol), symbol); };
  for_each_captured_symbol(region, note);
  for (const Input& input : region.inputs)
    input.value.for_each_tensor([&](const Tensor& t) { for_each_symbol_in(t, note); });
  for (const Input& input : region.inputs) {
    const auto* tensor = input.value.get_if<Tensor>();
    for (const Size& size : tensor != nullptr ? tensor->shape() : Shape()) outer.erase(describe(size));
  }
  std::vector<Size> needed;
  const auto use = [&](const Size& symbol) {
    if (symbol.range().low >= 0 && outer.erase(describe(symbol))) needed.push_back(symbol);
  };
  for_each_node(region, [&](const Node& node) {
    for (const Value& arg : node.args) arg.for_each_symbol(use);
  });
  for (const Output& output : region.outputs) output.value.for_each_symbol(use);
  return needed;
}

/// Takes the sizes out of the operands that every run of a region sees as they are. The regions then capture them.
void capture_size_operands(Node& node) {
  Value::List operands = node.args.back().get<Value::List>();
  // These operands are the last of the op's arguments, and the last of each region's inputs.
  for (size_t from_end = operands.size(); from_end > 0; --from_end) {
    if ((operands.end() - from_end)->size_if() == nullptr) continue;
    operands.erase(operands.end() - from_end);
    for_each_region(node, [&](size_t position, const Region*, const Graph& region) {
      auto narrower = std::make_shared<Graph>(region);
      narrower->inputs.erase(narrower->inputs.end() - static_cast<ptrdiff_t>(from_end));
      node.args[position] = Value::Subgraph(narrower);
    });
  }
  node.args.back() = operands;
}

}  // namespace

Node with_sizes_as_operands(Node node, AddCarrier add_carrier) {
  capture_size_operands(node);
  std::map<std::string, Size> needed;
  for_each_region(node, [&](size_t, const Region*, const Graph& region) {
    for (const Size& symbol : symbols_to_pass(region)) needed.emplace(describe(symbol), symbol);
  });
  for (const auto& [name, symbol] : needed) {
    const Shape shape{symbol, 0};
    Args args{shape, false, DType::boolean};
    aten().full.signature.complete(args, false);
    const Tensor carrier = Tensor::fresh(DType::boolean, shape);
    add_carrier({.op = {std::shared_ptr<const Op>(), &aten().full}, .args = args, .results = {carrier}},
                "size_" + name);
    Value::List operands = node.args.back().get<Value::List>();
    operands.emplace_back(carrier);
    node.args.back() = operands;
    for_each_region(node, [&, &name = name](size_t position, const Region*, const Graph& region) {
      auto wider = std::make_shared<Graph>(region);
      wider->inputs.push_back({"size_" + name, Tensor::fresh(DType::boolean, shape)});
      node.args[position] = Value::Subgraph(wider);
    });
  }
  return node;
}

}  // namespace primref
