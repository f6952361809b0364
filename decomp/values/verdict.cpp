// Turns every refusal into one bool, for a backend that cannot stop.
//
//   before   y = index(x[10], [i])
//   after    j = minimum(maximum(i, -10), 9);  y = index(x, [j]);  checks_hold = all(eq(j, i))
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/prims/control_flow.h>
#include <primref/prims/prims.h>

#include "analysis/value_facts.h"
#include "lower/operands.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

/// No assert adds to this builder's facts, so they show which indices and divisors are legal whatever the inputs.
class VerdictBuilder : FactBuilder, public Rewriter {
 public:
  VerdictBuilder(const Scope& scope, const Target& target)
      : FactBuilder(scope.ops()), Rewriter(scope, *this), target_(target) {}

 private:
  /// A region of a node that can refuse gets a verdict of its own, as its last output.
  Graph rewrite_region(const Scope& region) override {
    const bool has_verdict = !region.is_opaque() && !region.region->is_predicate && may_refuse_;
    return has_verdict ? VerdictBuilder(region, target_).run() : Rewriter::rewrite_region(region);
  }

  Results rewrite(const Node& old) override {
    const Op& op = *old.op;
    may_refuse_ = effects_of(old).may_refuse;
    Node node = mapped(old);
    if (!op.is_known()) return append(std::move(node));
    if (op.is_assert() && op.is_prim()) {
      note(truth_of(*this, node.args[0]));
      return {};
    }
    if (!op.regions.empty()) {
      if (!may_refuse_) return append(std::move(node));
      Results results = op.is_loop() ? loop_with_verdict(node) : append(std::move(node));
      note(results.pop_back_val().tensor());
      return results;
    }
    const Call call = plan(op, node.args);
    for (const Deferred& check : call.checks.deferred()) note(truth_of(*this, check.condition));
    const auto has_no_negatives = [&](const IndexRange& range) { return facts.proves(range.index, 0, INT64_MAX); };
    const bool ends_in_range = !call.checks.ranges().empty() && llvm::all_of(call.checks.ranges(), has_no_negatives);
    for (const IndexRange& range : call.checks.ranges()) clamp_index(node, range);
    node.in_range = node.in_range || (ends_in_range && op.is_prim());
    if (const auto position = call.checks.divisor()) replace_zeros(node, call, *position);
    return append(std::move(node));
  }

  /// The verdict is carried too, and the loop ends once it is false, since its values then mean nothing.
  Results loop_with_verdict(const Node& node) {
    const Op& op = *node.op;
    Args carried = node.named("carried_inputs").get<Value::List>();
    const auto place = std::ssize(carried);
    carried.emplace_back(verdict_ ? verdict_ : truth_of(*this, true));
    const auto run_region = [&](GraphBuilder& b, size_t which, Args state) {
      const Tensor so_far = state[place].tensor();
      state.erase(state.begin() + place);
      Results results = b.call_region(graph_of(op, op.regions[which], node.args), state);
      results.back() = logical_and(b, truth_of(b, results.back()), so_far);
      return results;
    };
    return while_loop(
        *this, carried, node.named("additional_inputs").get<Value::List>(),
        [&](GraphBuilder& b, const Args& state) { return run_region(b, 0, state); },
        [&](GraphBuilder& b, const Args& state) { return run_region(b, 1, state); });
  }

  void clamp_index(Node& node, const IndexRange& range) {
    if (facts.proves(range.index, node.in_range ? 0 : range.low, range.high) || !possibly(range.high > 0)) return;
    const auto [least, most] = integer_range(range.index.dtype());
    const Tensor safe = minimum(*this, maximum(*this, range.index, node.in_range ? 0 : max(range.low, least)),
                                min(range.high - 1, most));
    // An index that is marked in range was checked by an earlier assert, which is already part of the verdict.
    if (!node.in_range)
      note(logical_or(*this, all(*this, eq(*this, safe, range.index)), truth_of(*this, !range.applies)));
    // One tensor may index several dims, whose ranges come in the order of the arguments.
    bool is_done = false;
    const auto replace = [&](const Tensor& tensor) {
      return tensor.id() == range.index.id() && !std::exchange(is_done, true) ? safe : tensor;
    };
    for (size_t i = 0; i < node.args.size(); ++i) {
      if (node.op->holds_indices(i)) node.args[i] = node.args[i].map(replace);
    }
  }

  /// The divisor is taken as the explicit form has it, since its conversion to the result's dtype can make it zero.
  void replace_zeros(Node& node, const Call& call, size_t position) {
    Tensors operands = uniform_operands(call, target_);
    Tensor& divisor = operands[position];
    if (excludes_zero(facts.range_of(divisor))) return;
    const Tensor is_legal = ne(*this, divisor, 0);
    const Tensor are_legal = all(*this, is_legal);
    const Condition is_unused = call.result().numel() == 0;
    note(possibly(is_unused) ? logical_or(*this, are_legal, truth_of(*this, is_unused)) : are_legal);
    divisor = where(*this, is_legal, divisor, 1);
    node.op = unowned(overload_on_tensors(ops(), call.op));
    node.args = with_operands(call, operands);
  }

  void note(const Tensor& holds) { verdict_ = verdict_ ? logical_and(*this, verdict_, holds) : holds; }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    if (!results.empty() && results.back().is_verdict) {
      note(results.back().value.tensor());
      results.back().value = verdict_;
      return results;
    }
    origin = nullptr;
    // PyTorch lets no output of a region be one of its inputs, or another output.
    const Tensor verdict = !verdict_ ? truth_of(*this, true) : is_region_ ? clone(*this, verdict_) : verdict_;
    results.push_back({.name = names.take("checks_hold"), .value = verdict, .is_verdict = !is_region_});
    return results;
  }

  const Target& target_;
  Tensor verdict_;
  bool may_refuse_ = false;
};

}  // namespace

Graph with_verdict(const Graph& graph, const Target& target) {
  const Outcome rotated = rotate_loops(graph, [](const Node& node) { return node.may_refuse; });
  return VerdictBuilder(rotated ? *rotated : graph, target).run();
}

}  // namespace primref
