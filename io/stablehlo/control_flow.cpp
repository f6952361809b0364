// Branches and loops. Their regions read the values around them, so only what a loop carries is passed.
#include <primref/graph/regions.h>

#include "table.h"

namespace primref::hlo {
namespace {

/// An entry for each operand in the list, which is empty for one that is no tensor.
Ssas operands_at(const Step& s, size_t position) {
  Ssas values;
  for (const Value& operand : s.node.args[position].get<Value::List>())
    values.push_back(operand.get_if<Tensor>() != nullptr ? s.f.value_of(operand.tensor()) : Ssa());
  return values;
}

/// Of the node's tensor results, in their types.
Ssas region_results(const Step& s, size_t position, llvm::ArrayRef<Ssa> inputs) {
  const Ssas outputs = s.f.add_graph(*s.node.args[position].get<Value::Subgraph>(), inputs);
  Ssas tensors;
  for (size_t i = 0; i < outputs.size(); ++i)
    s.node.results[i].for_each_tensor(
        [&](const Tensor& result) { tensors.push_back(s.f.reshape(outputs[i], result.shape())); });
  return tensors;
}

Ssas branch(const Step& s) {
  Ssas types;
  const auto region = [&](size_t position) {
    return s.f.region({}, [&](llvm::ArrayRef<Ssa>) { return types = region_results(s, position, operands_at(s, 3)); });
  };
  const std::string if_true = region(1);
  const std::string if_false = region(2);
  return s.f.op("if", s.x(), types, "", if_true + ", " + if_false);
}

Ssas loop(const Step& s) {
  const Ssas carried = operands_at(s, 2);
  const auto inputs = [&](llvm::ArrayRef<Ssa> state) {
    Ssas all(state.begin(), state.end());
    all.append(operands_at(s, 3));
    return all;
  };
  const std::string goes_on = s.f.region(carried, [&](llvm::ArrayRef<Ssa> state) {
    return s.f.add_graph(*s.node.args[0].get<Value::Subgraph>(), inputs(state));
  });
  const std::string body =
      s.f.region(carried, [&](llvm::ArrayRef<Ssa> state) { return region_results(s, 1, inputs(state)); });
  return s.f.op("while", carried, carried, "", goes_on + ", " + body);
}

}  // namespace

void add_control_flow(Table& table) {
  table.add_with_results("higher_order.cond", branch);
  table.add_with_results("higher_order.while_loop", loop);
}

}  // namespace primref::hlo
