#include "index_facts.h"

#include <primref/meta/overlap.h>
#include <primref/refs/refs.h>

namespace primref {
namespace {

using Bounds = IndexFacts::Bounds;

// Bounds stay clear of int64's ends, so that arithmetic on them cannot overflow.
constexpr int64_t kFar = INT64_C(1) << 61;
/// Keeps a lookup quick where one storage is checked at very many places.
constexpr size_t kMostWindows = 16;

Bounds of_dtype(DType dtype) {
  const auto [low, high] = integer_range(dtype);
  return {std::max(low, -kFar), std::min(high, kFar) + 1};
}

bool is_bounded(const Bounds& bounds) { return possibly(bounds.low > -kFar && bounds.high <= kFar); }

Bounds hull(const Bounds& a, const Bounds& b) { return {min(a.low, b.low), max(a.high, b.high)}; }

/// The sizes and strides of the dims along which the tensor really moves.
Shape footprint(const Tensor& tensor) {
  Ints dims = iota(tensor.rank());
  llvm::erase_if(dims, [&](int64_t dim) { return same(tensor.size(dim), 1) || same(tensor.stride(dim), 0); });
  Shape steps;
  for (const int64_t dim : dims) steps.append({tensor.size(dim), tensor.stride(dim)});
  return steps;
}

bool contains(const Tensor& outer, const Tensor& inner) {
  if (outer.id() == inner.id()) return true;
  const bool is_filled = surely(outer.numel() > 0) || same(outer.numel(), inner.numel()) || !is_expanded(outer);
  if (is_filled && same(outer.offset(), inner.offset()) && same(footprint(outer), footprint(inner))) return true;
  return dense_order(outer) &&
         surely(outer.offset() <= inner.offset() && inner.offset() + inner.span() <= outer.offset() + outer.numel());
}

}  // namespace

void for_each_written(const Node& node, llvm::function_ref<void(const Tensor&)> visit) {
  if (!node.op->is_known() && !node.op->name().starts_with("aten.")) return node.for_each_operand(visit);
  if (node.op->mutates()) node.args[*node.op->signature.written].for_each_tensor(visit);
}

void IndexFacts::assume(const Tensor& tensor, Bounds bounds) {
  auto& windows = storages_[tensor.storage().get()].windows;
  if (windows.size() == kMostWindows) windows.erase(windows.begin() + 1);
  windows.emplace_back(tensor, std::move(bounds));
}

void IndexFacts::learn(const Node& node, llvm::ArrayRef<IndexRange> checked) {
  for (const IndexRange& range : checked) {
    if (surely(range.applies)) assume(range.index, {node.in_range ? 0 : range.low, range.high});
  }
  if (const auto& check = node.range_check) assume(check->index, {check->low, check->high});
  for_each_written(node, [&](const Tensor& target) {
    Known& known = storages_[target.storage().get()];
    known = {.version = known.version + 1};
  });
  const Tensor* result = node.results.size() == 1 ? node.results.front().get_if<Tensor>() : nullptr;
  if (result == nullptr || !is_integer(result->dtype()) || node.op->mutates()) return;
  const auto derived = derive(node);
  const Bounds limits = of_dtype(result->dtype());
  // A value that may leave its dtype wraps around, and then nothing is known. Sizes themselves fit in int64.
  const auto fits = [&] {
    return result->dtype() == DType::int64 || surely(derived->low >= limits.low && derived->high <= limits.high);
  };
  if (derived && is_bounded(*derived) && fits()) assume(*result, *derived);
}

std::optional<Bounds> IndexFacts::derive(const Node& node) const {
  if (!node.op->is_known()) return std::nullopt;
  const std::string_view name = node.op->signature.base;
  const Args& args = node.args;
  if (name == "clone" || name == "_to_copy" || name == "index" || name == "index_select" || name == "gather")
    return bounds(args[0]);
  if (name == "full") return bounds(args[1]);
  if (name == "where" && args.size() == 3) return hull(bounds(args[1]), bounds(args[2]));
  if (name == "nonzero") {
    Size longest = 0;
    for (const Size& size : args[0].tensor().shape()) longest = max(longest, size);
    return Bounds{0, longest};
  }
  if (node.op->name() == "aten.arange.start_step" && args[2].get<Scalar>().equals(1)) {
    return Bounds{bounds(args[0]).low, bounds(args[1]).high - 1};
  }
  if (name == "cat") {
    Bounds all = bounds(args[0].get<Value::List>().front());
    for (const Value& part : args[0].get<Value::List>()) all = hull(all, bounds(part));
    return all;
  }
  if (name != "remainder" && name != "minimum" && name != "maximum" && name != "add" && name != "sub")
    return std::nullopt;
  const Bounds x = bounds(args[0]);
  const Bounds y = bounds(args[1]);
  // An operand that is converted first may wrap on the way.
  const Bounds limits = of_dtype(node.results.front().tensor().dtype());
  if (!same(limits.low, -kFar) && !surely(y.low >= limits.low && y.high <= limits.high)) return std::nullopt;
  if (name == "minimum") return Bounds{min(x.low, y.low), min(x.high, y.high)};
  if (name == "maximum") return Bounds{max(x.low, y.low), max(x.high, y.high)};
  if (name == "remainder") return surely(y.low > 0) ? std::optional(Bounds{0, y.high - 1}) : std::nullopt;
  if (!is_bounded(x) || !is_bounded(y) || !args[2].get<Scalar>().equals(1)) return std::nullopt;
  return name == "add" ? Bounds{x.low + y.low, x.high + y.high - 1} : Bounds{x.low - y.high + 1, x.high - y.low};
}

Bounds IndexFacts::bounds(const Value& operand) const {
  if (const auto* tensor = operand.get_if<Tensor>()) return bounds(*tensor);
  const Size* size = operand.size_if();
  return size != nullptr && possibly(*size > -kFar && *size < kFar) ? Bounds{*size, *size + 1} : of_dtype(DType::int64);
}

Bounds IndexFacts::bounds(const Tensor& tensor) const {
  Bounds result = of_dtype(tensor.dtype());
  const auto found = storages_.find(tensor.storage().get());
  if (found == storages_.end()) return result;
  for (const auto& [window, known] : found->second.windows) {
    if (!contains(window, tensor)) continue;
    // Against the dtype's own limit a symbolic bound is taken as it is, which keeps it comparable with sizes.
    result.low = same(result.low, of_dtype(tensor.dtype()).low) && !known.low.is_concrete()
                     ? known.low
                     : max(result.low, known.low);
    result.high = same(result.high, of_dtype(tensor.dtype()).high) && !known.high.is_concrete()
                      ? known.high
                      : min(result.high, known.high);
  }
  return result;
}

bool IndexFacts::proves(const Tensor& tensor, const Size& low, const Size& high) const {
  if (same(tensor.numel(), 0)) return true;
  const auto [least, most] = integer_range(tensor.dtype());
  const Bounds known = bounds(tensor);
  const bool above = surely(low <= least) || (!same(known.low, -kFar) && surely(known.low >= low));
  const bool below =
      surely(high > most) || same(high, INT64_MAX) || (!same(known.high, kFar + 1) && surely(known.high <= high));
  return above && below;
}

int64_t IndexFacts::version(const Tensor& tensor) const {
  const auto found = storages_.find(tensor.storage().get());
  return found == storages_.end() ? 0 : found->second.version;
}

FactBuilder::FactBuilder() : GraphBuilder(builtin_ops()) {}

Results FactBuilder::record(Node&& node, const Checker* checks) {
  Results results = GraphBuilder::record(std::move(node), checks);
  facts.learn(graph().nodes.back(), checks != nullptr ? checks->ranges() : llvm::ArrayRef<IndexRange>());
  return results;
}

}  // namespace primref
