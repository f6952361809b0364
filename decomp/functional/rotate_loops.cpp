// A loop's condition has no way to hand anything on, so one with effects moves to where it has.
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/control_flow.h>
#include <primref/prims/prims.h>

#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

using Selector = bool (*)(const Node&);

bool needs_rotation(const Node& node, Selector selects) {
  const Op& op = *node.op;
  return &op == &aten().while_loop && any_node(graph_of(op, op.regions[0], node.args), selects);
}

class LoopRotator : GraphBuilder, public Rewriter {
 public:
  LoopRotator(const Scope& scope, Selector selects)
      : GraphBuilder(scope.ops()), Rewriter(scope, *this), selects_(selects) {}

 private:
  Graph rewrite_region(const Scope& region) override { return LoopRotator(region, selects_).run(); }

  Results rewrite(const Node& old) override {
    if (!needs_rotation(old, selects_)) return append(carried(old));
    const Node node = mapped(old);
    const Op& op = *node.op;
    const auto goes_on = [&](GraphBuilder& b, const Args& state) {
      return truth_of(b, b.call_region(graph_of(op, op.regions[0], node.args), state).front());
    };
    const auto reads_flag = [](GraphBuilder&, const Args& state) { return Results{state.front()}; };
    const auto body = [&](GraphBuilder& b, const Args& flagged) {
      Args state(flagged.begin() + 1, flagged.end());
      Results next = b.call_region(graph_of(op, op.regions[1], node.args), state);
      llvm::copy(next, state.begin());
      next.insert(next.begin(), goes_on(b, state));
      return next;
    };
    Args first = node.args[2].get<Value::List>();
    first.insert(first.begin(), goes_on(*this, region_operands(op, op.regions[0], node.args)));
    Results results = while_loop(*this, first, node.args[3].get<Value::List>(), reads_flag, body);
    results.erase(results.begin());
    return results;
  }

  Selector selects_;
};

}  // namespace

Tensor truth_of(Builder& b, const Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) return view(b, cast(b, *tensor, DType::boolean), {});
  const auto& number = value.get<Scalar>();
  const bool is_plain = number.is_concrete() && value.size_if() == nullptr;
  return scalar_tensor(b, is_plain ? number.as<bool>() : Scalar((number.encoded() != 0).indicator()), DType::boolean);
}

std::optional<Graph> rotate_loops(const Graph& graph, Selector selects) {
  if (!any_node(graph, [&](const Node& node) { return needs_rotation(node, selects); })) return std::nullopt;
  return LoopRotator(graph, selects).run();
}

}  // namespace primref
