// Branches and loops. Their regions read the values around them, so only what a loop carries is passed.
#include <llvm/Support/SaveAndRestore.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>

#include "emit/draws.h"
#include "table.h"

namespace primref::hlo {
namespace {

/// An entry for each operand in the list, which is absent for one that is no tensor.
Ssas operands_in(const Step& s, std::string_view list) {
  Ssas values;
  for (const Value& operand : s.given(list).get<Value::List>())
    values.push_back(operand.get_if<Tensor>() != nullptr ? s.f.value_of(operand.tensor()) : Ssa());
  return values;
}

Ssas outputs_of(const Step& s, std::string_view region, llvm::ArrayRef<Ssa> inputs) {
  return s.f.add_graph(*s.given(region).get<Value::Subgraph>(), inputs);
}

/// Those of a region's outputs that are the node's tensor results, in their types.
Ssas as_results(const Step& s, const Ssas& outputs) {
  Ssas tensors;
  for (size_t i = 0; i < outputs.size(); ++i)
    s.node.results[i].for_each_tensor(
        [&](const Tensor& result) { tensors.push_back(s.f.reshape(outputs[i], result.shape())); });
  return tensors;
}

/// The node's regions draw from a generator of their own. Absent if they draw nothing.
Ssa generator_for(const Step& s) { return effects_of(s.node).is_random ? emit::forked_state(s.f) : Ssa(); }

Ssas branch(const Step& s) {
  const Ssa generator = generator_for(s);
  Ssas types;
  const auto region = [&](std::string_view which) {
    const llvm::SaveAndRestore<Ssa> outer(s.f.random_state, generator);
    return s.f.region({}, [&](llvm::ArrayRef<Ssa>) {
      return types = as_results(s, outputs_of(s, which, operands_in(s, "operands")));
    });
  };
  const std::string if_true = region("true_fn");
  const std::string if_false = region("false_fn");
  return s.f.op("if", s.self(), types, "", if_true + ", " + if_false);
}

/// The state of the loop's generator is carried last.
Ssas loop(const Step& s) {
  Function& f = s.f;
  Ssas carried = operands_in(s, "carried_inputs");
  const size_t count = carried.size();
  const Ssa generator = generator_for(s);
  if (generator) carried.push_back(generator);
  const llvm::SaveAndRestore<Ssa> outer(f.random_state);
  const auto run = [&](std::string_view region, llvm::ArrayRef<Ssa> state) {
    Ssas inputs(state.begin(), state.begin() + count);
    inputs.append(operands_in(s, "additional_inputs"));
    return outputs_of(s, region, inputs);
  };
  const std::string goes_on = f.region(carried, [&](llvm::ArrayRef<Ssa> state) {
    // A loop's condition cannot return the generator's state, so the condition forks a state from one draw, which the
    // body skips.
    if (generator) f.random_state = state.back();
    if (generator) f.random_state = emit::forked_state(f);
    return run("cond_fn", state);
  });
  const std::string body = f.region(carried, [&](llvm::ArrayRef<Ssa> state) {
    if (generator) f.random_state = state.back();
    if (generator) emit::forked_state(f);
    Ssas results = as_results(s, run("body_fn", state));
    if (generator) results.push_back(f.random_state);
    return results;
  });
  return f.op("while", carried, carried, "", goes_on + ", " + body);
}

}  // namespace

void add_control_flow(Table& table) {
  table.add_with_results("higher_order.cond", branch);
  table.add_with_results("higher_order.while_loop", loop);
}

}  // namespace primref::hlo
