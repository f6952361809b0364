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
  const Reduction reduction = parse_reduction(call.arg<std::string_view>(4));
  return reduction == Reduction::sum || (reduction == Reduction::mean && target.is_explicit);
}

/// A verdict or an assert can speak only for refusals that the meta rule spells out: of sizes, indices and divisors.
bool has_unstated_refusal(const Call& call) {
  const Op& op = call.op;
  if (!op.regions.empty() || op.is_assert()) return !op.is_prim();
  if (!call.checks.refuses_data() || call.checks.divisor() || op.uses_addresses) return false;
  // One mask alone always selects elements that exist.
  const auto is_present = [](const Tensor& entry) { return static_cast<bool>(entry); };
  if (&op == &aten().index) return llvm::count_if(call.arg<Tensors>(1), is_present) > 1;
  return op.rule || &op == &aten().index_put_;
}

/// Whether a ref that is no view hands back its operand, as `dropout` may. It has no twin that copies.
bool gives_alias(const Op& op, const Args& args, const Results& results) {
  if (op.aliasing == Aliasing::as_schema || op.kind == OpKind::view || op.is_prim()) return false;
  bool shares = false;
  Value(args).for_each_tensor([&](const Tensor& operand) {
    Value(results).for_each_tensor([&](const Tensor& result) { shares = shares || result.shares_storage(operand); });
  });
  return shares;
}

/// PyTorch picks one of these ops' kernels by the operands' layouts, and the results that are for a backward pass show
/// which.
bool shows_layout(const Op& op, const Args& args) {
  static const llvm::DenseSet<const Op*> kOps = [] {
    llvm::DenseSet<const Op*> ops;
    for (const char* name : {"_linalg_det", "_linalg_slogdet", "_linalg_solve_ex", "embedding_bag", "_embedding_bag",
                             "_embedding_bag_forward_only"}) {
      for (const Op* overload : builtin_ops().matching(name)) ops.insert(overload);
    }
    return ops;
  }();
  bool is_strided = false;
  if (kOps.contains(&op))
    Value(args).for_each_tensor([&](const Tensor& x) { is_strided = is_strided || !is_contiguous(x); });
  return is_strided;
}

/// The part of legality that needs no meta rule.
std::optional<Obstacle> obstacle_to_op(const Target& target, const Op& op, const Args& args, const Results& results) {
  if (!target.lists(op)) return Obstacle::op;
  if (!target.layouts && (gives_alias(op, args, results) || shows_layout(op, args))) return Obstacle::op;
  if (target.excess(op, args)) return Obstacle::limit;
  const bool is_too_high = target.max_rank < kMaxRank && highest_rank(args, results) > target.max_rank;
  return is_too_high && !can_limit_rank(op) ? std::optional(Obstacle::rank) : std::nullopt;
}

class Planner : public Builder {
 public:
  using Builder::Builder;
  Results call(const Op& op, Args args) override { return Call(*this, op, std::move(args)).results; }
};

}  // namespace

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
  Planner planner(ops_for(graph));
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
  if (target.widen_half_sums && call.checks.sums_duplicates() && is_half(call.args[0].tensor().dtype())) {
    found.push_back({Obstacle::half_sum, call.args[0].tensor()});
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
