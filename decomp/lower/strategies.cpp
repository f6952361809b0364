#include "strategies.h"

#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>
#include <primref/prims/reinterpret.h>
#include <primref/prims/rewrite.h>
#include <primref/refs/attention_rule.h>

#include "equivalents.h"
#include "passes.h"
#include "workarounds.h"

namespace primref {
namespace {

using Action = Strategy::Action;
using Choice = std::optional<Strategy>;

/// A call that doesn't fit the target.
struct Problem {
  const Target& target;
  const Call& call;
  const Op& op;
  bool in_range;
  const ValueFacts& facts;
  const Violations& all;
  /// The one to remove first.
  Obstacle obstacle;

  /// Made forms go by their rules to the op that they were made from, so only that op needs workarounds.
  bool is(const Op& definition) const { return &op == &definition; }
  bool op_is_refused() const { return obstacle <= Obstacle::rank; }
  bool has(Obstacle wanted) const {
    return llvm::any_of(all, [&](const Violation& violation) { return violation.obstacle == wanted; });
  }
};

Choice expand_by(Stage rule, bool keeps_indices_in_range = false) {
  return rule ? Choice(Strategy{Action::expand, std::move(rule), keeps_indices_in_range}) : std::nullopt;
}

Choice leave_to_later_pass(const Problem& p) {
  const bool is_functionalized = p.obstacle == Obstacle::mutation && has_functional_form(p.op);
  return is_functionalized || goes_with_layouts(p.target, p.op) ? Choice(Strategy{Action::keep}) : std::nullopt;
}

Choice by_positions_of_masks(const Problem& p) {
  const bool applies = (p.is(aten().index) || p.is(aten().index_put_)) && has_mask(p.call.arg<Tensors>(1));
  return applies && p.obstacle != Obstacle::half_sum ? expand_by(remove_masks) : std::nullopt;
}

Choice by_one_axis(const Problem& p) {
  if (!p.op_is_refused() || !(p.is(aten().index) || p.is(aten().index_put_))) return std::nullopt;
  return expand_by(along_one_axis(p.call, p.target, p.in_range, p.facts), true);
}

Choice by_restating(const Problem& p) {
  const bool applies = p.obstacle == Obstacle::limit && p.op.form == Op::Form::defined;
  return applies ? expand_by(within_limit(p.call, p.target)) : std::nullopt;
}

/// Wrapping needs each index's range, which a call with a mask or a composite op doesn't state.
Choice by_adapting_indices(const Problem& p) {
  if ((p.obstacle != Obstacle::index_dtype && p.obstacle != Obstacle::negatives) || p.op.form == Op::Form::composite ||
      p.has(Obstacle::unstated_refusal))
    return std::nullopt;
  const bool can_wrap = p.op.indices.negatives == Negatives::wrapped && !p.call.checks.refuses_data();
  return can_wrap || !p.has(Obstacle::negatives) ? Choice(Strategy{Action::adapt_indices}) : std::nullopt;
}

Choice by_widening(const Problem& p) {
  const bool applies = p.obstacle == Obstacle::half_sum && p.op.form == Op::Form::defined && p.op.mutates();
  return applies ? expand_by(widen_sum) : std::nullopt;
}

Choice by_any(const Problem& p) {
  const bool applies =
      p.op_is_refused() && (p.is(aten().all) || p.is(aten().all_dims)) && p.target.lists(aten().any_dims);
  return applies ? expand_by(all_by_any, true) : std::nullopt;
}

Choice by_arithmetic_sign(const Problem& p) {
  const bool applies = p.op_is_refused() && p.is(aten().signbit) && !p.target.lists(aten().view_dtype);
  const auto rule = [](Builder& b, const Tensor& self) {
    if (!is_exact(self.dtype()))
      require(b, eq(b, self, self), "signbit: without aten.view.dtype, the sign of a NaN cannot be read");
    return has_minus_sign(b, self);
  };
  return applies ? expand_by(rule) : std::nullopt;
}

Choice by_real_transforms(const Problem& p) {
  const bool applies = p.op_is_refused() && p.is(aten().fft) && p.target.lists(aten().fft_of_real) &&
                       p.target.limits.count(aten().fft_of_real.family()) == 0;
  return applies ? expand_by(transform_by_parts) : std::nullopt;
}

/// The op's own rule would write through the view, and functionalization would bring the op back.
Choice by_indexed_write(const Problem& p) {
  if (!p.op_is_refused() || p.op.writes_through_view == nullptr || p.target.mutation) return std::nullopt;
  if (p.op.uses_addresses) return expand_by(scatter_by_address, true);
  return stands_for_write(p.op) ? expand_by(scatter_by_position, true) : std::nullopt;
}

Choice by_index_put(const Problem& p) {
  if (!p.op_is_refused() || !p.is(aten().scatter_reduce_)) return std::nullopt;
  const Reduction reduction = parse_reduction(p.call.arg<std::string_view>(4));
  return reduction == Reduction::sum || reduction == Reduction::mean ? expand_by(scatter_by_index_put, true)
                                                                     : std::nullopt;
}

Choice by_equivalent(const Problem& p) {
  const bool applies = p.op_is_refused() && p.op.is_prim() && !p.op.rule && !p.op.mutates();
  return applies ? expand_by(by_other_prims(p.call, p.target, p.facts), true) : std::nullopt;
}

Choice by_listed_parts_of_attention(const Problem& p) {
  if (!p.is(aten().attention)) return std::nullopt;
  const auto lists = [&](std::string_view op) { return p.target.lists(builtin_ops().at(op)); };
  const bool has_softmax = llvm::any_of(std::array{"_safe_softmax", "softmax.int", "_softmax"}, lists);
  return expand_by(attention_rule({p.target.lists(aten().bmm_dtype), has_softmax}), true);
}

Choice by_listed_bags(const Problem& p) {
  return p.obstacle == Obstacle::op && !p.op.indices.offsets.empty() ? expand_by(by_inner_bags(p.call, p.target))
                                                                     : std::nullopt;
}

Choice by_own_rule(const Problem& p) {
  return p.op.rule ? Choice(Strategy{Action::expand, {}, rule_keeps_indices_in_range(p.op)}) : std::nullopt;
}

/// The first that applies is taken. A workaround emits only what is closer to the target, so none can lead back to
/// its op.
constexpr std::array kStrategies{leave_to_later_pass,
                                 by_adapting_indices,
                                 by_positions_of_masks,
                                 by_one_axis,
                                 by_restating,
                                 by_widening,
                                 by_any,
                                 by_arithmetic_sign,
                                 by_real_transforms,
                                 by_indexed_write,
                                 by_index_put,
                                 by_equivalent,
                                 by_listed_parts_of_attention,
                                 by_listed_bags,
                                 by_own_rule};

}  // namespace

Strategy choose_strategy(const Target& target, const Call& call, bool in_range, const ValueFacts& facts,
                         bool must_expand) {
  Violations all = violations(target, call, in_range, facts);
  if (must_expand) all.insert(all.begin(), {Obstacle::op});
  if (all.empty()) return {Action::keep};
  const Problem problem{target, call, call.op, in_range, facts, all, all.front().obstacle};
  for (const auto& strategy : kStrategies) {
    if (Choice choice = strategy(problem)) return std::move(*choice);
  }
  if (problem.obstacle == Obstacle::unstated_refusal)
    fail(ErrorKind::unsupported, "{} can refuse its data in a way that no assert states", call.op.name());
  return {Action::keep};
}

}  // namespace primref
