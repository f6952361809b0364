#include "fit.h"

#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/scatter_checks.h>

namespace primref {
namespace {

bool is_barred_sum(const Target& target, const Call& call) {
  if (target.scatter_reduce_sums || !call.op.is_form_of(aten().scatter_reduce_)) return false;
  const Reduction reduction = parse_reduction(call.arg<std::string_view>(4));
  return reduction == Reduction::sum || (reduction == Reduction::mean && target.is_explicit);
}

}  // namespace

bool passes_through(const Target& target, const Op& op) {
  const bool is_control_flow = op.is_prim() && !op.regions.empty();
  // PyTorch's own decompositions leave these views too, since no rule can stand for most of them.
  const bool is_bit_view = op.is_prim() && aten().reinterprets(op);
  return !op.is_known() || op.reshapes_handle || ((is_control_flow || is_bit_view) && !target.excluded.contains(&op));
}

bool goes_with_layouts(const Target& target, const Op& op) {
  if (op.is_prim() && aten().reinterprets(op)) return !target.mutation && !target.lists(op);
  if (!target.layouts && &op == &aten().diagonal && !target.lists(op)) return true;
  return !target.layouts && (&op == &aten().as_strided || &op == &aten().empty_strided);
}

Violations violations(const Target& target, const Call& call, bool in_range, const ValueFacts& facts) {
  const Op& op = call.op;
  Violations found;
  if (!target.lists(op) || is_barred_sum(target, call)) found.push_back({Obstacle::op});
  if (found.empty() && target.excess(op, call.args)) found.push_back({Obstacle::limit});
  if (target.widen_half_sums && call.checks.sums_duplicates() && is_half(call.args[0].tensor().dtype())) {
    found.push_back({Obstacle::half_sum, call.args[0].tensor()});
  }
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
