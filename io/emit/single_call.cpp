#include "single_call.h"

#include <primref/meta/graph_builder.h>

namespace primref::emit {

Graph call_as_graph(const Node& node, const Registry& ops, Args& operands) {
  GraphBuilder b(ops);
  llvm::StringSet<> symbols;
  const auto add_input = [&](const Value& operand, const Value& declared) {
    operands.push_back(operand);
    return b.add_input({.name = fmt::format("operand_{}", operands.size()), .value = declared});
  };
  const auto as_input = [&](const Tensor& tensor) {
    for (const Size& size : tensor.shape()) symbols.insert(brief(size));
    return add_input(tensor, Tensor::fresh(tensor.dtype(), tensor.shape())).tensor();
  };
  Node call{.op = node.op, .in_range = node.in_range};
  for (const Value& arg : node.args) call.args.push_back(arg.map(as_input, std::identity()));
  for_each_symbol_in(call, [&](const Size& symbol) {
    if (symbols.insert(brief(symbol)).second) add_input(as_scalar(symbol), as_scalar(symbol));
  });
  const Results results = b.append(std::move(call));
  return b.finish(b.numbered_outputs(results));
}

Ssas values_for(Function& f, const Args& operands) {
  Ssas values;
  for (const Value& operand : operands) {
    const auto* tensor = operand.get_if<Tensor>();
    values.push_back(tensor != nullptr ? f.value_of(*tensor) : f.number(operand.get<Scalar>()));
  }
  return values;
}

}  // namespace primref::emit
