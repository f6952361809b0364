#include <primref/graph/checker.h>

namespace primref {

std::string_view describe(Negatives negatives) {
  if (negatives == Negatives::refused) return "refused";
  return negatives == Negatives::wrapped ? "wrapped" : "ignored";
}

void Checker::require_index_dtype(const Tensor& index, ErrorKind kind) const {
  if (!indices_.dtypes.contains(index.dtype()))
    fail(kind, "{} must be {}, not {}", indices_.name, indices_.dtypes, index);
}

void Checker::require_in_range(const Tensor& index, const Tensor& indexed, std::optional<int64_t> dim,
                               const Condition& applies, std::optional<size_t> entry) {
  if (same(index.numel(), 0) || !possibly(applies)) return;
  const Size size = dim ? indexed.size(*dim) : indexed.numel();
  if (same(size, 0) && surely(applies && index.numel() > 0)) {
    fail(indices_.range_error, "{} {} points into {}, which has no elements there", indices_.name, index, indexed);
  }
  ranges_.push_back({index, indices_.negatives == Negatives::wrapped ? -size : 0, size, applies, indexed, dim, entry});
}

Size Checker::unknown_size(Interval range) {
  if (range.low == range.high) return range.low;
  if (new_symbol_) return unknown_sizes_.emplace_back(new_symbol_(range));
  const std::string name = unknown_sizes_.empty() ? "count" : fmt::format("count_{}", unknown_sizes_.size());
  return unknown_sizes_.emplace_back(Size::symbol(name, range));
}

Size Checker::unknown_count(const Size& most) {
  Size count = unknown_size({0, most.range().high});
  if (count.is_concrete() || most.is_concrete()) return count;
  return unknown_sizes_.back() = Size::symbol(describe(count), count.range(), most);
}

void Checker::refuse_or_defer(ErrorKind kind, const Condition& holds, fmt::string_view otherwise,
                              fmt::format_args parts) {
  std::string message = fmt::vformat(otherwise, parts);
  if (!possibly(holds)) throw Error(kind, message);
  // A size that this very call finds doesn't exist before it, so no earlier node can check it.
  bool needs_data = false;
  holds.indicator().for_each_symbol([&](const Size& symbol) {
    needs_data = needs_data || llvm::any_of(unknown_sizes_, [&](const Size& own) { return same(own, symbol); });
  });
  if (needs_data) {
    may_refuse_data();
  } else {
    deferred_.push_back({holds, std::move(message)});
  }
}

}  // namespace primref
