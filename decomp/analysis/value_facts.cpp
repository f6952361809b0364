#include "value_facts.h"

#include <primref/graph/effects.h>

#include <cmath>

namespace primref {
namespace {

/// The most windows that are remembered for one storage, so that lookups stay quick.
constexpr size_t kMostWindows = 16;

/// Whether an end of a range fits in int64. A size without an upper bound is taken to fit, even when it is multiplied
/// by a modest factor, because no dim is near that long. An integer that comes from data can be anything.
bool fits_int64(const std::optional<Size>& end) {
  if (!end) return false;
  if (end->range().low > INT64_MIN && end->range().high < INT64_MAX) return true;
  bool has_only_dims = true;
  end->for_each_symbol([&](const Size& symbol) { has_only_dims = has_only_dims && symbol.range().low >= 0; });
  return has_only_dims && std::fabs(end->typical()) <= 0x1p27;
}

/// A value outside its dtype wraps around, so a range is valid only if the whole range fits the dtype.
bool fits(const ValueRange& range, DType dtype) {
  if (dtype == DType::int64) return fits_int64(range.low) && fits_int64(range.high);
  const auto [least, most] = integer_range(dtype);
  return range.lies_within(least, most);
}

ValueRange range_of_number(const Scalar& number) {
  if (const Size* size = number.integer()) return {*size, *size};
  if (!number.is_concrete()) return {};
  const double real = number.as<Complex>().real();
  if (!(std::fabs(real) < 0x1p62)) return {};
  return {static_cast<int64_t>(std::floor(real)), static_cast<int64_t>(std::ceil(real))};
}

/// The sizes and strides of the dims along which the tensor really moves.
Shape footprint(const Tensor& tensor) {
  Shape steps;
  for (const auto& [size, stride] : llvm::zip(tensor.shape(), tensor.strides())) {
    if (!same(size, 1) && !same(stride, 0)) steps.append({size, stride});
  }
  return steps;
}

bool contains(const Tensor& outer, const Tensor& inner) {
  if (outer.id() == inner.id()) return true;
  if (outer.dtype() != inner.dtype()) return false;
  const bool is_filled = surely(outer.numel() > 0) || same(outer.numel(), inner.numel()) || !is_expanded(outer);
  if (is_filled && same(outer.offset(), inner.offset()) && same(footprint(outer), footprint(inner))) return true;
  return dense_order(outer) &&
         surely(outer.offset() <= inner.offset() && inner.offset() + inner.span() <= outer.offset() + outer.numel());
}

}  // namespace

bool has_range_rule(const Op& op) {
  const bool only_moves = op.kind == OpKind::copy || op.kind == OpKind::view || op.kind == OpKind::move;
  return op.range != nullptr || (op.is_known() && (op.gives_positions || only_moves));
}

std::optional<ValueRange> declared_range(const Node& node, llvm::function_ref<ValueRange(const Value&)> range_of) {
  const Op& op = *node.op;
  const auto operand = [&](size_t position) { return range_of(node.args[position]); };
  if (!has_range_rule(op)) return std::nullopt;
  if (op.range != nullptr) return op.range({op, node.args, operand});
  if (op.gives_positions) return ValueRange{0, node.self().numel()};
  return op.kind == OpKind::copy ? operand(op.copied_argument()) : among_operands({op, node.args, operand});
}

void ValueFacts::assume(const Tensor& tensor, ValueRange range) {
  Known& known = storages_[tensor.storage().get()];
  if (known.has_hidden_aliases) return;
  if (known.windows.size() == kMostWindows) known.windows.erase(known.windows.begin() + 1);
  known.windows.emplace_back(tensor, std::move(range));
}

void ValueFacts::learn_effects(const Node& node) {
  const Effects effects = effects_of(node);
  effects.for_each_changed([&](const Tensor& target) {
    Known& known = storages_[target.storage().get()];
    ++known.version;
    known.windows.clear();
    if (known.has_hidden_aliases) ++writes_to_hidden_aliases_;
  });
  if (effects.may_alias.empty()) return;
  const auto entangle = [&](const Tensor& tensor) {
    Known& known = storages_[tensor.storage().get()];
    known.has_hidden_aliases = true;
    known.windows.clear();
  };
  llvm::for_each(effects.may_alias, entangle);
  node.for_each_result(entangle);
}

void ValueFacts::learn(const Node& node, llvm::ArrayRef<IndexRange> checked) {
  for (const IndexRange& range : checked) {
    if (surely(range.applies)) assume(range.index, {node.in_range ? 0 : range.low, range.high - 1});
  }
  if (const auto& check = node.range_check) assume(check->index, {check->low, check->high - 1});
  learn_effects(node);

  const Op& op = *node.op;
  const Tensor* result = node.results.empty() ? nullptr : node.results.back().get_if<Tensor>();
  // The facts about a storage already cover its views.
  if (result == nullptr || !is_integer(result->dtype()) || op.mutates() || op.kind == OpKind::view || op.uses_addresses)
    return;
  const DType dtype = result->dtype();
  const auto converted = [&](const Value& operand) {
    ValueRange range = range_of(operand);
    return dtype == DType::int64 || fits(range, dtype) ? range : ValueRange::of(integer_range(dtype));
  };
  const auto range = declared_range(node, converted);
  if (range && fits(*range, dtype)) assume(*result, *range);
}

ValueRange ValueFacts::range_of(const Value& value) const {
  if (const auto* tensor = value.get_if<Tensor>())
    return is_exact(tensor->dtype()) ? range_of_tensor(*tensor) : ValueRange();
  if (const auto* number = value.get_if<Scalar>()) return range_of_number(*number);
  std::optional<ValueRange> all;
  value.for_each_tensor([&](const Tensor& item) { all = all ? hull(*all, range_of(item)) : range_of(item); });
  return all.value_or(ValueRange());
}

ValueRange ValueFacts::range_of_tensor(const Tensor& tensor) const {
  ValueRange range;
  if (const auto found = storages_.find(tensor.storage().get()); found != storages_.end()) {
    for (const auto& [window, known] : found->second.windows) {
      if (!contains(window, tensor)) continue;
      if (known.low) range.low = range.low ? max(*range.low, *known.low) : *known.low;
      if (known.high) range.high = range.high ? min(*range.high, *known.high) : *known.high;
    }
  }
  // A symbolic end stays as it is, so that it can be compared with sizes.
  const ValueRange limits = ValueRange::of(integer_range(tensor.dtype()));
  if (!range.low || (limits.low && surely(*range.low < *limits.low))) range.low = limits.low;
  if (!range.high || (limits.high && surely(*range.high > *limits.high))) range.high = limits.high;
  return range;
}

bool ValueFacts::proves(const Tensor& tensor, const Size& low, const Size& high) const {
  if (same(tensor.numel(), 0)) return true;
  const auto [least, most] = integer_range(tensor.dtype());
  const bool is_open_above = same(high, INT64_MAX) || surely(high > most);
  return range_of_tensor(tensor).lies_within(surely(low <= least) ? INT64_MIN : low,
                                             is_open_above ? INT64_MAX : high - 1);
}

int64_t ValueFacts::version(const Tensor& tensor) const {
  const auto found = storages_.find(tensor.storage().get());
  if (found == storages_.end()) return 0;
  return found->second.version + (found->second.has_hidden_aliases ? writes_to_hidden_aliases_ : 0);
}

Results FactBuilder::record(Node&& node, const Checker* checks) {
  Results results = GraphBuilder::record(std::move(node), checks);
  facts.learn(graph().nodes.back(), checks != nullptr ? checks->ranges() : llvm::ArrayRef<IndexRange>());
  return results;
}

}  // namespace primref
