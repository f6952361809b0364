#include "strategies.h"

#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>
#include <primref/prims/reinterpret.h>
#include <primref/prims/rewrite.h>
#include <primref/refs/attention_rule.h>

#include "operands.h"
#include "passes.h"

namespace primref {
namespace {

/// Wrapping needs each index's range, which a call with a mask or a composite op doesn't state.
bool can_adapt_indices(const Problem& p) {
  const bool is_about_indices = p.obstacle == Obstacle::index_dtype || p.obstacle == Obstacle::negatives;
  const bool can_wrap = p.op.indices.negatives == Negatives::wrapped && !p.call.checks.refuses_data();
  return is_about_indices && p.op.form != Op::Form::composite && !p.has(Obstacle::unstated_refusal) &&
         (can_wrap || !p.has(Obstacle::negatives));
}

/// Narrowing and the workarounds for limits take an elementwise prim only with the operands of the explicit form.
Stage by_explicit_operands(const Problem& p) {
  const bool applies = (p.obstacle == Obstacle::limit || p.obstacle == Obstacle::int64) && p.op.is_prim() &&
                       p.op.kind == OpKind::elementwise && implies_conversion(p.op, p.call.args, p.call.results);
  return applies ? on_explicit_operands(p.target) : Stage();
}

Stage by_arithmetic_sign(const Problem& p) {
  if (!p.op_is_refused() || !p.is(aten().signbit) || p.target.lists(aten().view_dtype)) return {};
  return [](Builder& b, const Tensor& self) {
    if (!is_exact(self.dtype()))
      require(b, eq(b, self, self), "signbit: without aten.view.dtype, the sign of a NaN cannot be read");
    return has_minus_sign(b, self);
  };
}

Stage by_listed_parts_of_attention(const Problem& p) {
  if (!p.is(aten().attention)) return {};
  const auto lists = [&](std::string_view op) { return p.target.lists(builtin_ops().at(op)); };
  const bool has_softmax = llvm::any_of(std::array{"_safe_softmax", "softmax.int", "_softmax"}, lists);
  return attention_rule({p.target.lists(aten().bmm_dtype), has_softmax});
}

struct Workaround {
  Stage (*rule_for)(const Problem&);
  bool keeps_indices_in_range;
};

/// The first workaround that applies is taken. Each emits only calls that are closer to the target, so lowering ends.
constexpr auto kWorkarounds = std::to_array<Workaround>({
    {without_masks, false},
    {along_one_axis, true},
    {within_limit, false},
    {by_explicit_operands, false},
    {widened_sum, false},
    {by_arithmetic_sign, false},
    {by_indexed_write, true},
    {by_index_put, true},
    {by_other_prims, true},
    {by_listed_parts_of_attention, true},
    {by_inner_bags, false},
});

}  // namespace

bool Problem::is_general_indexing() const { return op.takes_index_list() && !op.rule; }

Strategy choose_strategy(const Target& target, const Call& call, bool in_range, const ValueFacts& facts,
                         bool must_expand) {
  using Action = Strategy::Action;
  Violations all = violations(target, call, in_range, facts);
  if (must_expand) all.insert(all.begin(), {Obstacle::op});
  if (all.empty()) return {Action::keep};
  const Op& op = call.op;
  const Problem problem{target, call, op, in_range, facts, all, all.front().obstacle};
  const bool is_functionalized = problem.obstacle == Obstacle::mutation && has_functional_form(op);
  if (is_functionalized || goes_with_layouts(target, op)) return {Action::keep};
  if (can_adapt_indices(problem)) return {Action::adapt_indices};
  for (const auto& [rule_for, keeps_indices_in_range] : kWorkarounds) {
    if (Stage rule = rule_for(problem)) return {Action::expand, std::move(rule), keeps_indices_in_range};
  }
  if (op.rule) return {Action::expand, {}, rule_keeps_indices_in_range(op)};
  if (problem.obstacle == Obstacle::unstated_refusal)
    fail(ErrorKind::unsupported, "{} can refuse its data in a way that no assert states", op.name());
  return {Action::keep};
}

}  // namespace primref
