// If and Loop, and numbers that are read from data. A body reads the values around it, so only what a loop carries is
// passed. The zero that stands for the checks is one more result of a node whose regions can refuse.
#include <llvm/Support/SaveAndRestore.h>
#include <primref/graph/effects.h>

#include <cmath>

#include "table.h"

namespace primref::onnx {
namespace {

/// The operands in a list, with each number as a 0-dim tensor. An entry is absent for what is neither.
Ssas operands_in(const Step& s, std::string_view list) {
  Ssas values;
  for (const Value& operand : s.given(list).get<Value::List>()) {
    const auto* number = operand.get_if<Scalar>();
    values.push_back(operand.get_if<Tensor>() != nullptr ? s.f.value_of(operand.tensor())
                     : number != nullptr                 ? s.f.number(*number)
                                                         : Ssa());
  }
  return values;
}

Ssas outputs_of(const Step& s, std::string_view region, Ssas inputs) {
  const Graph& graph = *s.given(region).get<Value::Subgraph>();
  return s.f.with_own_sizes([&] {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value& declared = graph.inputs[i].value;
      const Size* number = declared.expression_if();
      if (number != nullptr && number->is_symbol()) s.f.rebind(*number, inputs[i]);
      if (declared.get_if<Tensor>() == nullptr || same(inputs[i].shape, declared.tensor().shape())) continue;
      inputs[i] = s.f.op("Identity", {inputs[i]}, inputs[i].dtype, declared.tensor().shape());
      s.f.bind_symbols(emit::Declared{declared, inputs[i]});
    }
    Ssas outputs = s.f.add_graph(graph, inputs);
    // An expansion needs its node while the region's sizes are known.
    for (Ssa& output : outputs) output = s.f.map("Identity", {output});
    return outputs;
  });
}

/// Takes the values for the node's results, and then the checked zero if there is one more. Returns the tensors.
Ssas as_results(const Step& s, Ssas values) {
  if (values.size() > s.node.results.size()) s.f.checked_zero = values.pop_back_val();
  Ssas tensors;
  for (auto [result, value] : llvm::zip(s.node.results, values)) {
    if (const auto* tensor = result.get_if<Tensor>()) {
      value.shape = tensor->shape();
      tensors.push_back(value);
    }
    s.f.bind_symbols(emit::Declared{result, value});
  }
  return tensors;
}

bool has_checks(const Step& s) { return s.f.options.checks && effects_of(s.node).may_refuse; }

Ssas conditional(const Step& s) {
  const Ssas operands = operands_in(s, "operands");
  const auto run = [&](std::string_view region) {
    Ssas outputs = outputs_of(s, region, operands);
    if (has_checks(s)) outputs.push_back(s.f.checked_zero);
    return outputs;
  };
  if (s.node.results.empty() && !has_checks(s)) return {};
  return as_results(s, s.f.branch(
                           s.self(), [&] { return run("true_fn"); }, [&] { return run("false_fn"); }));
}

/// ONNX's Loop takes the condition once before it starts, and again from each run of its body.
Ssas loop(const Step& s) {
  Function& f = s.f;
  const Ssas additional = operands_in(s, "additional_inputs");
  const auto run = [&](std::string_view region, llvm::ArrayRef<Ssa> state) {
    Ssas inputs(state.begin(), state.end());
    inputs.append(additional);
    return outputs_of(s, region, inputs);
  };
  Ssas carried = operands_in(s, "carried_inputs");
  const size_t count = carried.size();
  const Ssa starts = run("cond_fn", carried).front();
  if (has_checks(s)) carried.push_back(f.checked_zero);

  Ssas arguments{Ssa{.dtype = DType::int64}, starts};
  arguments.append(carried);
  const auto step = f.body(arguments, [&](llvm::ArrayRef<Ssa> given) {
    if (has_checks(s)) f.checked_zero = given.back();
    Ssas next = run("body_fn", given.slice(2, count));
    for (size_t i = 0; i < count; ++i) next[i] = f.convert(next[i], carried[i].dtype);
    next.insert(next.begin(), run("cond_fn", next).front());
    if (has_checks(s)) next.push_back(f.checked_zero);
    return next;
  });
  arguments.front() = f.constant(INT64_MAX, DType::int64);
  return as_results(s, f.op("Loop", arguments, carried, {{"body", step}}));
}

}  // namespace

Ssas Function::with_own_sizes(llvm::function_ref<Ssas()> work) {
  const llvm::SaveAndRestore<llvm::StringMap<Ssa>> outer(sizes_);
  return work();
}

std::shared_ptr<Body> Function::body(llvm::ArrayRef<Ssa> inputs, BodyBuilder build) {
  const llvm::SaveAndRestore<llvm::DenseMap<int64_t, Ssa>> outer_expansions(materialized_);
  const llvm::SaveAndRestore<Ssa> outer_checks(checked_zero);
  Body outer = std::exchange(current, {});
  Ssas own;
  for (const Ssa& input : inputs) own.push_back(fresh(input.dtype, input.shape));
  const Ssas outputs = with_own_sizes([&] {
    Ssas values = build(own);
    // ONNX wants each output of a body to come from a separate node within the body.
    for (Ssa& value : values) value = map("Identity", {value});
    return values;
  });
  return std::make_shared<Body>(Body{own, outputs, std::exchange(current, std::move(outer)).operations});
}

Ssas Function::branch(const Ssa& condition, llvm::function_ref<Ssas()> if_true, llvm::function_ref<Ssas()> if_false) {
  const auto first = body({}, [&](llvm::ArrayRef<Ssa>) { return if_true(); });
  const auto second = body({}, [&](llvm::ArrayRef<Ssa>) { return if_false(); });
  return op("If", {condition}, first->outputs, {{"then_branch", first}, {"else_branch", second}});
}

Ssas Function::repaired_unless_finite(const Ssas& results, const Ssas& operands, llvm::function_ref<Ssas()> repair) {
  if (!has(OnnxDefect::dropped_nans)) return results;
  const DType dtype = accumulator(operands.front().dtype);
  // The constants come first, so that the runtime can fold their part of the sum when it loads the model.
  Ssas terms = operands;
  std::stable_partition(terms.begin(), terms.end(), [&](const Ssa& term) { return is_constant(term); });
  std::optional<Expr> total;
  for (const Ssa& term : terms) {
    const Expr sum = op("ReduceSum", {convert(term, dtype)}, dtype, {}, {{"keepdims", int64_t{0}}});
    total = total ? *total + sum : sum;
  }
  return branch((*total)(Basic::abs) < HUGE_VAL, [&] { return results; }, repair);
}

void add_control_flow(Table& table) {
  table.add_with_results("higher_order.cond", conditional);
  table.add_with_results("higher_order.while_loop", loop);
  table.add_with_results("_local_scalar_dense", [](const Step& s) { return as_results(s, {s.self()}); });
}

}  // namespace primref::onnx
