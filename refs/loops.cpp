// The loops over a tensor's first dim, each as a `while_loop`.
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/prims/control_flow.h>

#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

using Binding = Region::Binding;
using Values = llvm::ArrayRef<Value>;

Args joined_values(std::initializer_list<Values> parts) {
  Args all;
  for (const Values part : parts) llvm::append_range(all, part);
  return all;
}

Values list_named(const Call& call, std::string_view parameter) {
  const auto* list = call.named(parameter).get_if<Value::List>();
  return list != nullptr ? Values(*list) : Values();
}

/// The length of the dim that the loop goes along.
Size checked_length(const Call& call, Checker& m) {
  const Values xs = list_named(call, "xs");
  if (xs.empty()) fail(ErrorKind::value, "xs is empty");
  Size length = xs.front().tensor().size(0);
  for (const Value& x : xs)
    m.require(x.tensor().size(0) == length, "{} and {} differ in their first dim", xs.front(), x);
  const Effects effects = effects_of(call.op, call.args);
  for (const Tensor& written : effects.writes) {
    if (llvm::any_of(xs, [&](const Value& x) { return x.tensor().shares_storage(written); }))
      fail(ErrorKind::unsupported, "the loop writes to {}, which it also goes along", written);
  }
  return length;
}

/// Counters stay below four times the length.
DType counter_dtype(const Size& length) { return surely(length < INT32_MAX / 4) ? DType::int32 : DType::int64; }

Tensor call_in_range(GraphBuilder& b, std::string_view op, Args args) {
  Node node = b.node_for(b.ops().at(op), std::move(args));
  node.in_range = true;
  return b.append(std::move(node)).front().tensor();
}

Args rows_at(GraphBuilder& b, Values tensors, const Tensor& position) {
  const Tensors at{view(b, position, Size(1))};
  Args rows;
  for (const Value& x : tensors)
    rows.emplace_back(view(b, call_in_range(b, "index.Tensor", {x, at}), without_dim(x.tensor().shape(), 0)));
  return rows;
}

Args with_rows_at(GraphBuilder& b, Values tensors, const Tensor& position, Values rows) {
  const Tensors at{view(b, position, Size(1))};
  Args updated;
  for (size_t i = 0; i < tensors.size(); ++i)
    updated.emplace_back(call_in_range(b, "index_put", {tensors[i], at, rows[i]}));
  return updated;
}

Results as_results(Values values) { return {values.begin(), values.end()}; }

/// For `scan`, and for `map_impl`, which is a scan that carries nothing.
Results scan_meta(Call& call, Checker& m) {
  const CheckedRegion body(call, call.op.regions.front());
  const Size length = checked_length(call, m);
  const size_t carried = list_named(call, "init").size();
  const std::vector<Output>& outputs = body.graph.outputs;
  if (outputs.size() < carried)
    fail("the region has {} for {}", counted(outputs.size(), "output"), counted(carried, "carried input"));
  Results results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i < carried) {
      body.require_output(i, body.inputs[i]);
      results.push_back(body.inputs[i]);
      continue;
    }
    const auto* row = outputs[i].value.get_if<Tensor>();
    if (row == nullptr) fail(ErrorKind::unsupported, "only tensors can be stacked, not {}", outputs[i].value);
    Shape shape{length};
    for (const Size& size : row->shape()) {
      const auto known = body.outside(size);
      if (!known) fail(ErrorKind::unsupported, "the shape of {} depends on data, so it cannot be stacked", *row);
      shape.push_back(*known);
    }
    results.emplace_back(Tensor::fresh(row->dtype(), shape));
  }
  return results;
}

Results map_meta(Call& call, Checker& m) {
  Results results = scan_meta(call, m);
  m.require(list_named(call, "xs").front().tensor().size(0) > 0, "there is nothing to map over in {}",
            call.named("xs"));
  return results;
}

Results scan(Call& call, Builder& b) {
  const Graph& step = *call.args.front().get<Value::Subgraph>();
  const Values init = list_named(call, "init");
  const Values xs = list_named(call, "xs");
  const Size length = xs.front().tensor().size(0);
  Args stacks;
  for (const Value& planned : llvm::drop_begin(call.results, init.size()))
    stacks.emplace_back(full(b, planned.tensor().shape(), 0, planned.tensor().dtype()));
  if (same(length, 0)) {
    Results results;
    for (const Value& value : init) results.emplace_back(clone(b, value.tensor()));
    llvm::append_range(results, stacks);
    return results;
  }
  const auto goes_on = [&](GraphBuilder& inner, const Args& state) {
    return Results{lt(inner, state[0].tensor(), length)};
  };
  const auto body = [&](GraphBuilder& inner, const Args& state) {
    const Tensor& position = state[0].tensor();
    const Values carry = Values(state).slice(1, init.size());
    const Values stacked = Values(state).slice(1 + init.size(), stacks.size());
    const Values rest = Values(state).drop_front(1 + init.size() + stacks.size());
    const Args rows = rows_at(inner, rest.take_front(xs.size()), position);
    const Results outputs = inner.call_region(step, joined_values({carry, rows, rest.drop_front(xs.size())}));
    const Args updated = with_rows_at(inner, stacked, position, Values(outputs).drop_front(init.size()));
    return as_results(
        joined_values({Value(add(inner, position, 1)), Values(outputs).take_front(init.size()), updated}));
  };
  const Args carried = joined_values({Value(scalar_tensor(b, 0, counter_dtype(length))), init, stacks});
  const Results last = while_loop(b, carried, joined_values({xs, call.args.back().get<Value::List>()}), goes_on, body);
  return as_results(Values(last).drop_front());
}

Results associative_scan_meta(Call& call, Checker& m) {
  const CheckedRegion combine(call, call.op.regions.front());
  checked_length(call, m);
  const Values xs = list_named(call, "xs");
  if (combine.graph.outputs.size() != xs.size())
    fail("combine_fn has {} for {}", counted(combine.graph.outputs.size(), "output"), counted(xs.size(), "tensor"));
  Results results;
  for (size_t i = 0; i < xs.size(); ++i) {
    combine.require_output(i, combine.inputs[i]);
    results.emplace_back(contiguous_result(xs[i].tensor()));
  }
  return results;
}

/// One pass over the rows, each step of which does `rows[target] = combine(rows[source], rows[target])`.
struct Sweep {
  struct Step {
    Tensor source;
    Args next;
  };
  /// The first counter is the target.
  Ints start;
  Step (*step)(Builder&, Values counters, const Size& length);
};

/// Combines blocks of 1, 2, 4 and so on rows in pairs. Each row then covers the largest aligned block that ends at it.
Sweep::Step upward_step(Builder& b, Values counters, const Size& length) {
  const Term target(b, counters[0].tensor());
  const Term width(b, counters[1].tensor());
  const Term doubled = width * 2;
  const Term next = target + doubled;
  const Term is_past = next >= length;
  return {target - width, {is_past.pick(doubled * 2 - 1, next), is_past.pick(doubled, width)}};
}

/// Combines each row with the finished row before its block. A row whose block starts at 0 is finished already.
Sweep::Step downward_step(Builder& b, Values counters, const Size& /*length*/) {
  const Term target(b, counters[0].tensor());
  const Term count = target + 1;
  const Term after = count + 1;
  return {(target & count) - 1, {(count & after).is(0).pick(after, count)}};
}

/// The rows are grouped just as eager PyTorch groups them, so they round alike, and errors grow with the logarithm of
/// the length.
Results associative_scan(Call& call, Builder& b) {
  const Graph& combine = *call.args.front().get<Value::Subgraph>();
  const Size length = list_named(call, "xs").front().tensor().size(0);
  Args rows;
  for (const Value& x : list_named(call, "xs"))
    rows.emplace_back(clone(b, x.tensor(), MemoryFormat::contiguous_format));
  for (const Sweep& sweep : {Sweep{{1, 1}, upward_step}, Sweep{{2}, downward_step}}) {
    if (surely(length <= sweep.start.front())) continue;
    Args counters;
    for (const int64_t value : sweep.start) counters.emplace_back(scalar_tensor(b, value, counter_dtype(length)));
    const auto goes_on = [&](GraphBuilder& inner, const Args& state) {
      return Results{lt(inner, state[0].tensor(), length)};
    };
    const auto body = [&](GraphBuilder& inner, const Args& state) {
      const Tensor& target = state[0].tensor();
      const Values current = Values(state).slice(counters.size(), rows.size());
      const auto [source, next] = sweep.step(inner, Values(state).take_front(counters.size()), length);
      const Args left = rows_at(inner, current, source);
      const Args right = rows_at(inner, current, target);
      const Results combined = inner.call_region(
          combine, joined_values({left, right, Values(state).drop_front(counters.size() + rows.size())}));
      return as_results(joined_values({next, with_rows_at(inner, current, target, combined)}));
    };
    const Results last =
        while_loop(b, joined_values({counters, rows}), call.args.back().get<Value::List>(), goes_on, body);
    rows = Values(last).drop_front(counters.size()).vec();
  }
  return as_results(rows);
}

}  // namespace

void define_loops(Registry& ops) {
  ops.add({
      .signature = "higher_order::scan(Graph combine_fn, Tensor[] init, Tensor[] xs, Any[] additional_inputs) -> Any[]",
      .doc = "Runs a region on a carry and each row of `xs`. Gives the last carry, then its other outputs, stacked.",
      .meta = scan_meta,
      .rule = scan,
      .regions = {{"combine_fn", {{"init", Binding::carried}, {"xs", Binding::sliced}, {"additional_inputs"}}}},
  });
  ops.add({
      .signature = "higher_order::map_impl(Graph f, Tensor[] xs, Any[] pos_args) -> Any[]",
      .doc = "Runs a region on each row of `xs`, and stacks its outputs.",
      .meta = map_meta,
      .rule = scan,
      .regions = {{"f", {{"xs", Binding::sliced}, {"pos_args"}}}},
  });
  ops.add({
      .signature = "higher_order::associative_scan(Graph combine_fn, Tensor[] xs, Any[] additional_inputs) -> Any[]",
      .doc = "Each row of `xs` combined with all rows before it, by a region that is associative.",
      .meta = associative_scan_meta,
      .rule = associative_scan,
      .regions = {{"combine_fn", {{"xs", Binding::sliced}, {"xs", Binding::sliced}, {"additional_inputs"}}}},
  });
}

}  // namespace primref
