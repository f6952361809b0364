#include "fit.h"

#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/scatter_checks.h>
#include <primref/refs/refs.h>

#include "passes.h"

namespace primref {
namespace {

bool is_barred_sum(const Target& target, const Call& call) {
  if (target.scatter_reduce_sums || !call.op.is_form_of(aten().scatter_reduce_)) return false;
  const Reduction reduction = parse_reduction(call.arg<std::string_view>("reduce"));
  return reduction == Reduction::sum || (reduction == Reduction::mean && target.is_explicit);
}

/// Only the refusals that a meta rule spells out can become asserts or a verdict: those of sizes, indices and divisors.
bool has_unstated_refusal(const Call& call) {
  const Op& op = call.op;
  if (!op.regions.empty() || op.is_assert()) return !op.is_prim();
  if (!call.checks.refuses_data() || call.checks.divisor() || op.uses_addresses) return false;
  // One mask alone always selects elements that exist.
  const auto is_present = [](const Tensor& entry) { return static_cast<bool>(entry); };
  if (&op == &aten().index) return llvm::count_if(call.arg<Tensors>("indices"), is_present) > 1;
  return op.rule || &op == &aten().index_put_;
}

/// Whether a ref that is no view hands back its operand, as `dropout` may, or gives results that show its operands'
/// strides. Neither means the same in a graph without layouts.
bool depends_on_layouts(const Op& op, const Args& args, const Results& results) {
  const auto is_returned = [&](const Tensor& operand) {
    return Value(results).any_tensor([&](const Tensor& result) { return result.shares_storage(operand); });
  };
  if (op.depends_on_strides) return Value(args).any_tensor([](const Tensor& x) { return !is_contiguous(x); });
  return op.aliasing != Aliasing::as_schema && op.kind != OpKind::view && !op.is_prim() &&
         Value(args).any_tensor(is_returned);
}

/// The part of legality that needs no meta rule.
std::optional<Obstacle> obstacle_to_op(const Target& target, const Op& op, const Args& args, const Results& results) {
  if (!target.lists(op) || (!target.layouts && depends_on_layouts(op, args, results))) return Obstacle::op;
  if (target.excess(op, args)) return Obstacle::limit;
  if (target.max_rank < kMaxRank && highest_rank(args, results) > target.max_rank && !can_limit_rank(op))
    return Obstacle::rank;
  if (target.holds(DType::int64) || !(has_int64(args) || has_int64(results))) return std::nullopt;
  return can_narrow(target, op, args, results) ? std::nullopt : std::optional(Obstacle::int64);
}

}  // namespace

bool has_int64(llvm::ArrayRef<Value> values) {
  const auto is_int64 = [](const Tensor& tensor) { return tensor.dtype() == DType::int64; };
  return llvm::any_of(values, [&](const Value& value) { return value.any_tensor(is_int64); });
}

bool gives_view(const Node& node) {
  return node.any_result([&](const Tensor& result) { return node.aliases_operand(result); });
}

int64_t highest_rank(const Args& args, const Results& results) {
  int64_t highest = 0;
  for (const Value& value : llvm::concat<const Value>(args, results))
    value.for_each_tensor([&](const Tensor& tensor) { highest = std::max(highest, tensor.rank()); });
  return highest;
}

bool has_illegal_nodes(const Graph& graph, const Target& target) {
  const bool takes_any_index = target.index_dtypes.contains(DType::int32) &&
                               target.index_dtypes.contains(DType::int64) && target.masks && target.negative_indices &&
                               !target.widen_half_sums;
  MetaBuilder planner(ops_for(graph));
  const auto is_for_lowering = [](const Violation& violation) {
    return violation.obstacle < Obstacle::unstated_refusal;
  };
  return any_node(graph, [&](const Node& node) {
    const Op& op = *node.op;
    if (passes_through(target, op) || goes_with_layouts(target, op)) return false;
    if (takes_any_index || op.indices.name.empty())
      return obstacle_to_op(target, op, node.args, node.results).has_value();
    return llvm::any_of(violations(target, Call(planner, op, node.args), node.in_range, {}), is_for_lowering);
  });
}

bool passes_through(const Target& target, const Op& op) {
  const bool is_control_flow = op.is_prim() && !op.regions.empty();
  // PyTorch's own decompositions leave these views too, since no rule can stand for most of them.
  const bool is_bit_view = op.is_prim() && op.reinterprets;
  return !op.is_known() || op.reshapes_handle || ((is_control_flow || is_bit_view) && !target.excluded.contains(&op));
}

bool goes_with_layouts(const Target& target, const Op& op) {
  if (op.is_prim() && op.reinterprets) return !target.mutation && !target.lists(op);
  if (!target.layouts && &op == &aten().diagonal && !target.lists(op)) return true;
  return !target.layouts && (&op == &aten().as_strided || &op == &aten().empty_strided);
}

Violations violations(const Target& target, const Call& call, bool in_range, const ValueFacts& facts) {
  const Op& op = call.op;
  Violations found;
  const auto obstacle =
      is_barred_sum(target, call) ? Obstacle::op : obstacle_to_op(target, op, call.args, call.results);
  if (obstacle) found.push_back({*obstacle});
  if (target.widen_half_sums && call.checks.sums_duplicates() && is_half(call.self().dtype())) {
    found.push_back({Obstacle::half_sum, call.self()});
  }
  const bool states_refusals =
      target.asserts == Asserts::output || (target.is_explicit && target.asserts == Asserts::keep);
  if (states_refusals && has_unstated_refusal(call)) found.push_back({Obstacle::unstated_refusal});
  if (!target.mutation && !effects_of(op, call.args).writes.empty()) found.push_back({Obstacle::mutation});
  if (op.indices.name.empty()) return found;

  const auto inspect = [&](const Tensor& index) {
    if (is_mask(index.dtype()) && op.indices.dtypes.contains(index.dtype())) {
      if (!target.masks) found.push_back({Obstacle::mask, index});
      return;
    }
    if ((op.indices.dtypes & target.index_dtypes).empty()) {
      found.push_back({Obstacle::no_common_index_dtype, index});
    } else if (!target.index_dtypes.contains(index.dtype())) {
      found.push_back({Obstacle::index_dtype, index});
    }
    const bool may_wrap = op.indices.negatives != Negatives::refused && !in_range && !facts.proves(index, 0, INT64_MAX);
    if (may_wrap && !target.negative_indices) found.push_back({Obstacle::negatives, index});
  };
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (op.holds_indices(i)) call.args[i].for_each_tensor(inspect);
  }
  llvm::stable_sort(found, [](const Violation& a, const Violation& b) { return a.obstacle < b.obstacle; });
  return found;
}

}  // namespace primref
