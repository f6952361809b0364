#include "index_adapter.h"

#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>
#include <primref/refs/coordinates.h>

namespace primref {
namespace {

constexpr int64_t kPastInt32 = INT64_C(1) << 31;
/// The most views through which an index is traced back to its source.
constexpr int kMostViews = 16;

}  // namespace

void emit_size_checks(Builder& b, const Call& call, const std::string& op_name) {
  for (const Deferred& check : call.checks.deferred()) require(b, check.condition, op_name + ": " + check.message);
}

void emit_range_check(FactBuilder& b, RangeCheck check, const Condition& applies) {
  if (b.facts.proves(check.index, check.low, check.high)) return;
  Tensor& index = check.index;
  index = without_repeats(b, index);
  if (!surely(applies)) index = slice(b, at_least_1d(b, index), 0, 0, index.size(0) * applies.indicator());
  // A bound beyond the index's dtype would wrap in the comparison.
  const auto [least, most] = integer_range(index.dtype());
  const Tensor is_above = ge(b, index, index.dtype() == DType::int64 ? check.low : max(check.low, least));
  const Tensor is_below =
      surely(check.high <= most) ? lt(b, index, check.high) : le(b, index, min(check.high - 1, most));
  const std::string message =
      fmt::format("{}: {} must lie in [{}, {}) for {}", check.op, check.argument, check.low, check.high, check.subject);
  Node node = b.node_for(aten().assert_async, {all(b, logical_and(b, is_above, is_below)), message});
  node.range_check = std::make_shared<RangeCheck>(std::move(check));
  b.append(std::move(node));
}

bool IndexAdapter::adapt(Call& call, bool in_range, std::string_view op_name) {
  const bool wraps = !target_.negative_indices && call.op.indices.negatives == Negatives::wrapped && !in_range;
  const DType wanted = target_.index_dtypes.contains(DType::int64) ? DType::int64 : DType::int32;
  // One tensor may index several dims, so ranges are taken in the order of the arguments.
  llvm::ArrayRef<IndexRange> ranges = call.checks.ranges();

  const auto adapt_one = [&](Tensor index) {
    if (is_mask(index.dtype()) && call.op.indices.dtypes.contains(index.dtype())) return index;
    const bool converts = !target_.index_dtypes.contains(index.dtype());
    const bool narrows = converts && wanted == DType::int32 && !b_.facts.proves(index, -kPastInt32, kPastInt32);
    if (ranges.empty() || ranges.front().index.id() != index.id()) {
      // The op states no range to assert. So clamp the index to int32, where an index that was too large is still out
      // of range.
      if (narrows && !in_range) index = minimum(b_, maximum(b_, index, -kPastInt32), kPastInt32 - 1);
      for (const Size& size : narrows ? call.self().shape() : Shape()) {
        require(b_, size < kPastInt32 - 1, "{}: {} is too large for int32 indices", op_name, call.args[0]);
      }
      return converts ? converted(index, wanted) : index;
    }
    const IndexRange& range = ranges.front();
    ranges = ranges.drop_front();
    RangeCheck check = RangeCheck::of(call.op, range);
    check.op = op_name;
    if (!in_range && (narrows || wraps)) emit_range_check(b_, check, range.applies);
    if (narrows && !surely(range.high <= kPastInt32)) {
      emit_range_check(b_, {check.op, check.argument, index, -kPastInt32, kPastInt32, "a target with int32 indices"},
                       range.applies);
    }
    const bool may_be_negative = wraps && !b_.facts.proves(index, 0, INT64_MAX);
    if (converts) index = converted(index, wanted);
    if (!may_be_negative) return index;
    if (wanted == DType::int64) index = with_room_for(b_, index, range.high);
    require(b_, range.high <= integer_range(index.dtype()).high, "{}: {} is too large for int32 indices", op_name,
            range.indexed);
    return where(b_, lt(b_, index, 0), add(b_, index, range.high), index);
  };
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.op.holds_indices(i)) call.args[i] = call.args[i].map(adapt_one);
  }
  return in_range || wraps;
}

Tensor IndexAdapter::converted(const Tensor& index, DType dtype, int views) {
  const std::pair key{index.id(), b_.facts.version(index)};
  if (const auto found = conversions_.find(key); found != conversions_.end()) return found->second.second;
  Tensor result = views < kMostViews ? convert_at_source(index, dtype, views) : cast(b_, index, dtype);
  conversions_[key] = {index, result};
  return result;
}

/// Converts where the values enter the graph, so that all views of one index share one cast.
Tensor IndexAdapter::convert_at_source(const Tensor& index, DType dtype, int views) {
  const Node* producer = b_.producer(index);
  if (producer == nullptr || !producer->op->is_prim()) return cast(b_, index, dtype);
  const Op& op = *producer->op;
  Args args = producer->args;
  if (op.kind == OpKind::view && !op.uses_addresses) {
    // A small part of a long tensor is better converted alone.
    if (args[0].tensor().numel().typical() > 8 * index.numel().typical()) return cast(b_, index, dtype);
    args[0] = converted(args[0].tensor(), dtype, views + 1);
    return &op == &aten().view ? reshape(b_, args[0].tensor(), index.shape()) : b_.call(op, args).front().tensor();
  }
  const auto [least, most] = integer_range(dtype);
  const bool is_unchanged = b_.facts.version(index) == 0;
  if (is_unchanged && (&op == &aten().arange || &op == &aten().full) && b_.facts.proves(index, least, most)) {
    args[*op.signature.dtype_position()] = dtype;
    return b_.call(op, args).front().tensor();
  }
  return cast(b_, index, dtype);
}

}  // namespace primref
