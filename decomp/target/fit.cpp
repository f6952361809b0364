#include "fit.h"

namespace primref {

bool holds_indices(const Op& op, size_t position) {
  const std::string& name = op.signature.parameters[position].name;
  return !op.indices.name.empty() && (name == op.indices.name || name == "offsets");
}

Hindrances obstacles(const Target& target, const Call& call, bool in_range, const IndexFacts& facts) {
  const Op& op = call.op;
  Hindrances found;
  const bool is_barred_sum =
      !target.scatter_reduce_sums && op.family() == "scatter_reduce" && call.arg<std::string_view>(4) == "sum";
  if (!target.lists(op) || is_barred_sum) found.push_back({Obstacle::op});
  if (found.empty() && target.excess(op, call.args)) found.push_back({Obstacle::limit});
  if (target.widen_half_sums && call.checks.sums_duplicates() && is_half(call.args[0].tensor().dtype())) {
    found.push_back({Obstacle::half_sum, call.args[0].tensor()});
  }
  if (!target.mutation && op.mutates()) found.push_back({Obstacle::mutation});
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
    if (holds_indices(op, i)) call.args[i].for_each_tensor(inspect);
  }
  llvm::stable_sort(found, [](const Hindrance& a, const Hindrance& b) { return a.obstacle < b.obstacle; });
  return found;
}

}  // namespace primref
