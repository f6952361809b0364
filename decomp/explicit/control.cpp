// Numbers from data, asserts and control flow. The passes themselves enter regions.
#include <primref/core/elements.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "lower/operands.h"
#include "records.h"

namespace primref {
namespace {

Results restate_item(ExplicitBuilder& b, const Call& call) { return b.emit(call.op, {view(b, call.self(), {})}); }

Results pad_item(Padded& p) {
  const Tensor self = p.operand();
  if (const Size* symbol = p.node.results.front().expression_if())
    p.b.define(*symbol, cast(p.b, self, is_exact(self.dtype()) ? DType::int64 : DType::float64));
  return p.node.results;
}

Results restate_assert(ExplicitBuilder& b, const Call& call) {
  return b.emit(call.op, {truth_of(b, call.args[0]), call.named("assert_msg")});
}

Results pad_assert(Padded& p) {
  if (p.node.op->asserts_sizes) p.args[0] = cast(p.b, p.b.value_of(p.args[0].get<Scalar>()), DType::boolean);
  return p.b.call(aten().assert_async, p.args);
}

Flaw flaw_in_truth(const Value& value) {
  const bool is_plain =
      value.get_if<Tensor>() != nullptr && is_alike(value.tensor(), Tensor::fresh(DType::boolean, {}));
  return is_plain ? "" : "its condition is no 0-dim bool";
}

Flaw flaw_in_condition(const Node& node, const Target& /*target*/) { return flaw_in_truth(node.args[0]); }

Flaw flaw_in_loop(const Node& node, const Target& /*target*/) {
  return flaw_in_truth(graph_of(*node.op, node.op->regions[0], node.args).outputs.front().value);
}

// clang-format off
constexpr auto kRecords = std::to_array<PrimRecord>({
    {{"_local_scalar_dense", "Binds its result's symbol to the value of a 0-dim tensor. A bool gives 0 or 1.",
      [] { return Args{make_tensor(DType::int32, {}, {3})}; }}, {restate_item, nullptr, pad_item}},
    {{"_assert_async.msg", "Refuses, with the message, unless a 0-dim bool tensor is true.",
      [] { return Args{make_tensor(DType::boolean, {}, {false}), "it does not hold"}; }},
     {restate_assert, flaw_in_condition, pad_assert}},
    {{"_assert_scalar", "Refuses, with the message, if an expression of sizes is 0.", [] { return Args{0, "it does not hold"}; }},
     {nullptr, nullptr, pad_assert}},
    {{"higher_order.cond",
      "Runs the graph `true_fn` on `operands` if the 0-dim bool `pred` is true, and else `false_fn`, and gives its outputs. "
      "Both see the symbols of the graph around them.", nullptr}, {nullptr, flaw_in_condition}},
    {{"higher_order.while_loop",
      "While the graph `cond_fn` gives a true 0-dim bool, replaces the carried inputs by the outputs of `body_fn`, and then "
      "gives them. Both take the carried inputs and then the additional ones. An integer among a graph's inputs, or among "
      "the results, binds its symbol.", nullptr}, {nullptr, flaw_in_loop}},
});
// clang-format on

}  // namespace

llvm::ArrayRef<PrimRecord> control_records() { return kRecords; }

}  // namespace primref
