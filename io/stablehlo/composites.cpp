// An op that is kept becomes a `stablehlo.composite`, and its decomposition a private function.
#include <primref/io/graph_io.h>
#include <primref/io/stablehlo.h>
#include <primref/meta/graph_builder.h>

#include "table.h"

namespace primref::hlo {
namespace {

/// The node alone. Its inputs are its tensors, and then the symbols that their shapes don't give.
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

/// The verdict has made the call's checks already.
std::string define_decomposition(Module& module, const Graph& call, std::string_view op) {
  const std::string name = fmt::format("@{}", hlo::quoted(fmt::format("{}.{}", op, module.decompositions.size())));
  const Graph lowered = decompose(call, {.target = stablehlo_target(), .checks = false});
  Module without_composites;
  Function f(without_composites);
  Ssas arguments;
  std::vector<std::pair<Value, Ssa>> declared;
  for (const Input& input : lowered.inputs)
    declared.emplace_back(input.value, arguments.emplace_back(f.argument_for(input.value)));
  f.bind_symbols(declared, false);
  const Ssas results = f.add_graph(lowered, arguments);
  f.op("func.return", results, Ssas());
  const auto typed = [](const Ssa& value) { return value.name + ": " + type_of(value); };
  module.private_functions += fmt::format("  func.func private {}({}) -> ({}) {{\n{}  }}\n", name,
                                          joined(arguments, ", ", typed), types_of(results), f.text);
  return name;
}

}  // namespace

Ssas emit_composite(const Step& s) {
  const Op& op = *s.node.op;
  Args operands;
  const Graph call = call_as_graph(s.node, *s.f.module.ops, operands);
  std::string& function = s.f.module.decompositions[to_json(call)];
  if (function.empty()) function = define_decomposition(s.f.module, call, op.name());
  Ssas values;
  for (const Value& operand : operands)
    values.push_back(operand.get_if<Tensor>() != nullptr ? s.f.value_of(operand.tensor())
                                                         : s.f.number(operand.get<Scalar>()));
  std::vector<std::string> attributes;
  for (size_t i = 0; i < s.node.args.size(); ++i) {
    const Parameter& parameter = op.signature.parameters[i];
    bool has_tensors = false;
    s.node.args[i].for_each_tensor([&](const Tensor&) { has_tensors = true; });
    if (!has_tensors && !s.node.args[i].is_none())
      attributes.push_back(fmt::format("{} = {}", hlo::quoted(parameter.name), attribute_of(s.node.args[i])));
  }
  Ssas results;
  for (const Value& result : s.node.results) {
    if (result.get_if<Tensor>() == nullptr)
      fail(ErrorKind::unsupported, "{} gives a number, so it cannot be a composite", op.name());
    results.push_back({"", result.tensor().dtype(), result.tensor().shape()});
  }
  return s.f.op("composite", values, results,
                fmt::format("name = {}, composite_attributes = {{{}}}, decomposition = {}", hlo::quoted(op.name()),
                            joined(attributes), function));
}

}  // namespace primref::hlo
