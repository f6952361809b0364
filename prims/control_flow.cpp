#include <primref/graph/regions.h>
#include <primref/prims/control_flow.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

using Binding = Region::Binding;

void require_truth_value(const Value& value, std::string_view what) {
  const auto* tensor = value.get_if<Tensor>();
  const auto* number = value.get_if<Scalar>();
  if (tensor != nullptr ? possibly(tensor->numel() == 1) : number != nullptr) return;
  fail("{} must be a bool or a tensor of one element, not {}", what, value);
}

bool is_true(Builder& b, const Value& value) {
  const auto* tensor = value.get_if<Tensor>();
  return tensor != nullptr ? item(b, cast(b, *tensor, DType::boolean)).value() != 0 : unpack<bool>(value);
}

/// Copies each tensor that aliases an operand or an earlier result, or whose layout is not the planned one.
Results as_planned(const Call& call, Results values) {
  Tensors taken;
  for (const Value& arg : call.args) arg.for_each_tensor([&](const Tensor& operand) { taken.push_back(operand); });
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].get_if<Tensor>() == nullptr) continue;
    const Tensor value = values[i].tensor();
    const Ints order = dense_order(call.results[i].tensor()).value_or(iota(value.rank()));
    const Shape strides = dense_strides(value.shape(), order);
    const bool is_alias = llvm::any_of(taken, [&](const Tensor& other) { return may_overlap(value, other); });
    if (is_alias || !has_strides(value, strides) || !same(value.offset(), 0))
      values[i] = copy_as(call.builder, value, Tensor::fresh(value.dtype(), value.shape(), strides));
    taken.push_back(values[i].tensor());
  }
  return values;
}

Results cond_meta(Call& call, Checker& m, const Value& predicate) {
  require_truth_value(predicate, "pred");
  if (const auto* tensor = predicate.get_if<Tensor>())
    m.require(tensor->numel() == 1, "pred {} must have one element", predicate);
  const CheckedRegion if_true(call, call.op.regions[0]);
  const CheckedRegion if_false(call, call.op.regions[1]);
  const size_t count = if_true.graph.outputs.size();
  if (count != if_false.graph.outputs.size())
    fail("true_fn has {}, and false_fn has {}", counted(count, "output"), if_false.graph.outputs.size());
  const auto either = [&](const Size& a, const Size& b) {
    const auto x = if_true.outside(a);
    const auto y = if_false.outside(b);
    if (x && y && same(*x, *y)) return *x;
    return m.unknown_size({std::min(a.range().low, b.range().low), std::max(a.range().high, b.range().high)});
  };
  Results results;
  for (size_t i = 0; i < count; ++i) {
    const Value& a = if_true.graph.outputs[i].value;
    const Value& b = if_false.graph.outputs[i].value;
    const auto* x = a.get_if<Tensor>();
    const auto* y = b.get_if<Tensor>();
    if (a.size_if() != nullptr && b.size_if() != nullptr) {
      results.emplace_back(either(*a.size_if(), *b.size_if()));
    } else if (x != nullptr && y != nullptr && x->dtype() == y->dtype() && x->rank() == y->rank()) {
      Shape shape;
      for (int64_t dim = 0; dim < x->rank(); ++dim) shape.push_back(either(x->size(dim), y->size(dim)));
      results.emplace_back(if_true.dense_output(i, shape));
    } else {
      m.require(x == nullptr && describe(a) == describe(b), "output {} is {} in true_fn, and {} in false_fn", i, a, b);
      results.push_back(a);
    }
  }
  return results;
}

Results cond_loop(Call& call, Builder& b, const Value& predicate) {
  const Region& taken = call.op.regions[is_true(b, predicate) ? 0 : 1];
  return as_planned(call,
                    b.call_region(graph_of(call.op, taken, call.args), region_operands(call.op, taken, call.args)));
}

Results while_meta(Call& call, Checker& m) {
  const CheckedRegion predicate(call, call.op.regions[0]);
  const CheckedRegion body(call, call.op.regions[1]);
  const size_t count = call.args[2].get<Value::List>().size();
  if (predicate.graph.outputs.size() != 1)
    fail("cond_fn has {}, not 1", counted(predicate.graph.outputs.size(), "output"));
  require_truth_value(predicate.graph.outputs.front().value, "the output of cond_fn");
  if (body.graph.outputs.size() != count)
    fail("body_fn has {} for {}", counted(body.graph.outputs.size(), "output"), counted(count, "carried input"));
  Results results;
  for (size_t i = 0; i < count; ++i) {
    const Value& carried = body.inputs[i];
    if (carried.get_if<Tensor>() == nullptr && carried.size_if() == nullptr)
      fail(ErrorKind::unsupported, "a loop carries tensors and integers, not {}", carried);
    body.require_output(i, carried);
    results.push_back(carried.size_if() != nullptr ? m.unknown_size({}) : carried);
  }
  return results;
}

Results while_loop_loop(Call& call, Builder& b) {
  const Graph& predicate = graph_of(call.op, call.op.regions[0], call.args);
  const Graph& body = graph_of(call.op, call.op.regions[1], call.args);
  Args state = region_operands(call.op, call.op.regions[1], call.args);
  const size_t count = call.results.size();
  // After the first run the carried values are the loop's own, so the body may update them in place.
  size_t owned = 0;
  while (is_true(b, b.call_region(predicate, state).front())) {
    llvm::copy(as_planned(call, b.call_region(body, state, owned)), state.begin());
    owned = count;
  }
  return as_planned(call, {state.begin(), state.begin() + static_cast<int64_t>(count)});
}

/// Calls an op whose regions are to be emitted by `bodies`.
Results call_with_regions(Builder& b, std::string_view name, Args args, std::array<RegionBody, 2> bodies) {
  const Op& op = b.ops().at(name);
  GraphBuilder alone(b.ops());
  auto* outer = dynamic_cast<GraphBuilder*>(&b);
  for (size_t i = 0; i < bodies.size(); ++i) {
    const Args inputs = region_inputs(outer != nullptr ? *outer : alone, op, op.regions[i], args);
    args[*op.signature.position_of(op.regions[i].parameter)] = build_region(b, inputs, bodies[i]);
  }
  return b.call(op, std::move(args));
}

}  // namespace

CheckedRegion::CheckedRegion(const Call& call, const Region& region)
    : graph(graph_of(call.op, region, call.args)),
      inputs(region_inputs(call.op, region, call.args, [] { return Size::symbol("carried", {}); })),
      name_(region.parameter) {
  if (inputs.size() != graph.inputs.size())
    fail("{} has {}, but gets {}", name_, counted(graph.inputs.size(), "input"), inputs.size());
  llvm::StringSet<> outer;
  const auto note_outer = [&](const Size& symbol) { outer.insert(describe(symbol)); };
  for_each_captured_symbol(graph, note_outer);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& declared = graph.inputs[i].value;
    if (const auto difference = type_difference(declared, inputs[i]))
      fail("the input '{}' of {} gets {}", graph.inputs[i].name, name_, *difference);
    if (declared.get_if<Tensor>() != nullptr || describe(declared) == describe(inputs[i]))
      for_each_symbol_in(declared, note_outer);
    const auto* tensor = declared.get_if<Tensor>();
    for (int64_t dim = 0; tensor != nullptr && dim < tensor->rank(); ++dim) {
      if (tensor->size(dim).is_symbol())
        symbols_.try_emplace(describe(tensor->size(dim)), inputs[i].tensor().size(dim));
    }
  }
  for (const Size& symbol : symbols_of(graph)) {
    if (!outer.contains(describe(symbol))) symbols_.try_emplace(describe(symbol), std::nullopt);
  }
}

std::optional<Size> CheckedRegion::outside(const Size& size) const {
  bool is_known = true;
  Size result = size.substitute([&](const Size& symbol) {
    const auto found = symbols_.find(describe(symbol));
    if (found == symbols_.end()) return symbol;
    is_known = is_known && found->second.has_value();
    return found->second.value_or(symbol);
  });
  return is_known ? std::optional(std::move(result)) : std::nullopt;
}

void CheckedRegion::require_output(size_t position, const Value& expected) const {
  if (const auto difference = type_difference(expected, graph.outputs[position].value))
    fail("output {} of {} is {}", position, name_, *difference);
}

Tensor CheckedRegion::dense_output(size_t position, Sizes shape) const {
  const Tensor& output = graph.outputs[position].value.tensor();
  return Tensor::fresh(output.dtype(), shape, dense_strides(shape, dense_order(output).value_or(iota(output.rank()))));
}

Results cond(Builder& b, const Value& predicate, const Args& operands, RegionBody if_true, RegionBody if_false) {
  return call_with_regions(b, "higher_order.cond", {predicate, {}, {}, operands}, {if_true, if_false});
}

Results while_loop(Builder& b, const Args& carried, const Args& additional, RegionBody goes_on, RegionBody body) {
  // PyTorch wants a carried tensor back in the layout in which it came.
  const auto next = [&](GraphBuilder& inner, const Args& inputs) {
    Results results = body(inner, inputs);
    for (size_t i = 0; i < std::min(results.size(), carried.size()); ++i) {
      const auto* before = inputs[i].get_if<Tensor>();
      if (before == nullptr || type_difference(*before, results[i])) continue;
      if (!has_strides(results[i].tensor(), before->strides()))
        results[i] = copy_as(inner, results[i].tensor(), *before);
    }
    return results;
  };
  return call_with_regions(b, "higher_order.while_loop", {Value(), Value(), carried, additional}, {goes_on, next});
}

void define_control_flow(Registry& ops) {
  ops.add({
      .signature = "higher_order::cond(Any pred, Graph true_fn, Graph false_fn, Any[] operands) -> Any[]",
      .doc = "Runs one of two regions on the operands, as `pred` says.",
      .meta = cond_meta,
      .loop = cond_loop,
      .regions = {{"true_fn", {{"operands"}}}, {"false_fn", {{"operands"}}}},
  });
  const std::vector<Region::Operands> state{{"carried_inputs", Binding::carried}, {"additional_inputs"}};
  ops.add({
      .signature = "higher_order::while_loop(Graph cond_fn, Graph body_fn, Any[] carried_inputs, "
                   "Any[] additional_inputs) -> Any[]",
      .doc = "Replaces the carried values by what `body_fn` makes of them, for as long as `cond_fn` holds.",
      .meta = while_meta,
      .loop = while_loop_loop,
      .regions = {{"cond_fn", state, true}, {"body_fn", state}},
  });
}

}  // namespace primref
