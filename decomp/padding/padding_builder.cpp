#include "padding_builder.h"

#include <primref/decomp/explicit_form.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

using End = std::optional<Size>;

End tighter(const End& a, const End& b, Size (*pick)(const Size&, const Size&)) {
  return a && b ? pick(*a, *b) : a ? a : b;
}

/// Drops an upper bound of 2^28 or more, which says only that some arithmetic fits in int32.
End if_useful(const End& most) { return most && surely(*most >= 1 << 28) ? End() : most; }

}  // namespace

PaddingBuilder::PaddingBuilder(const Registry& ops, const Graph& graph, const PaddingBuilder* outer)
    : FactBuilder(ops), data_sizes(outer != nullptr ? outer->data_sizes : DataSizes(graph)) {
  if (outer != nullptr) {
    promised_.build_on(outer->promised_);
    bounds_ = outer->bounds_;
    padded_ = outer->padded_;
  }
  for (const Node& node : graph.nodes) {
    if (node.op->asserts_sizes) promised_.assume(unpack<Size>(node.args[0]) != 0);
  }
}

Results PaddingBuilder::call(const Op& op, Args args) {
  Node node = node_for(op, std::move(args));
  node.in_range = op.is_prim() && !op.indices.name.empty();
  return append(std::move(node));
}

void PaddingBuilder::define(const Size& symbol, const Tensor& value) {
  if (!symbol.is_symbol() || !depends_on_data(symbol)) return;
  values_.try_emplace(brief(symbol), value);
  if (is_floating(value.dtype())) return;
  const ValueRange known = facts.range_of(value);
  const ValueRange stated = bounds(symbol, 0);
  bounds_[brief(symbol)] = {tighter(known.low, stated.low, max), tighter(if_useful(known.high), stated.high, min)};
}

Tensor PaddingBuilder::value_of(const Scalar& number) {
  const auto known = [&](const Size& part) {
    if (depends_on_data(part)) return values_.lookup(brief(part));
    const Scalar given = as_scalar(part);
    return scalar_tensor(*this, given, given.category() == Category::floating ? DType::float64 : DType::int64);
  };
  Tensor value = computed_number(*this, number, known);
  if (!number.is_concrete()) values_.try_emplace(brief(*number.expression()), value);
  return value;
}

ValueRange PaddingBuilder::bounds_of_symbol(const Size& symbol, int depth) {
  // Two symbols may bound each other, so the search has to stop somewhere.
  constexpr int kDeepest = 3;
  ValueRange range = ValueRange::of(symbol.range());
  if (promised_.imply(symbol >= 0)) range.low = tighter(range.low, 0, max);
  const End most = depth < kDeepest ? promised_.upper_bound(symbol) : End();
  range.high = if_useful(tighter(range.high, most ? bounds(*most, depth + 1).high : End(), min));
  return range;
}

ValueRange PaddingBuilder::bounds(const Size& size, int depth) {
  using Kind = Size::Kind;
  if (!depends_on_data(size)) return {size, size};
  const std::string text = brief(size);
  if (const auto found = bounds_.find(text); found != bounds_.end()) return found->second;
  if (size.is_symbol()) return bounds_of_symbol(size, depth);
  const Kind kind = size.kind();
  const ValueRange own{ValueRange::of(size.range()).low, std::nullopt};
  if (kind >= Kind::ge) return kind == Kind::call ? own : ValueRange{0, 1};
  ValueRange range = bounds(size.operands().front(), depth);
  for (const Size& operand : size.operands().drop_front()) {
    const ValueRange other = bounds(operand, depth);
    const bool divides = other.lies_within(1, INT64_MAX);
    if (kind == Kind::sum) range = range + other;
    if (kind == Kind::product) range = range * other;
    if (kind == Kind::min) range = {hull(range, other).low, tighter(range.high, other.high, min)};
    if (kind == Kind::max) range = {tighter(range.low, other.low, max), hull(range, other).high};
    if (kind == Kind::mod) range = divides ? ValueRange{0, (other + ValueRange{-1, -1}).high} : own;
    if (kind == Kind::floor_div) {
      range = divides && range.high
                  ? ValueRange{hull(range, {0, 0}).low, floor_div(max(*range.high, 0), other.low.value_or(1))}
                  : own;
    }
  }
  return bounds_[text] = range;
}

Size PaddingBuilder::padded(const Size& size) {
  if (!depends_on_data(size)) return size;
  if (const auto found = padded_.find(brief(size)); found != padded_.end()) return found->second;
  const End most = bounds(size, 0).high;
  if (!most) {
    fail(ErrorKind::unsupported,
         "the size {} depends on data and has no bound, so it cannot be padded; give it one with torch._check, or "
         "leave its nodes to the host with --partial",
         size);
  }
  return padded_[brief(size)] = max(*most, 0);
}

Shape PaddingBuilder::padded(Sizes shape) {
  Shape sizes;
  for (const Size& size : shape) sizes.push_back(padded(size));
  return sizes;
}

void PaddingBuilder::limit(const Size& size, const Size& most) {
  if (!depends_on_data(size) || padded_.count(brief(size)) != 0) return;
  const ValueRange known = bounds(size, 0);
  bounds_[brief(size)] = {tighter(known.low, 0, max), tighter(known.high, most, min)};
}

Tensor PaddingBuilder::fitted(Tensor tensor, Sizes shape) {
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    const Size missing = shape[dim] - tensor.size(dim);
    if (possibly(missing > 0)) {
      const Tensor filler = full(*this, with_size(tensor.shape(), dim, max(missing, 0)), 0, tensor.dtype());
      tensor = cat(*this, {tensor, filler}, dim);
    }
    tensor = slice(*this, tensor, dim, 0, shape[dim]);
  }
  return reshape(*this, tensor, shape);
}

Tensor PaddingBuilder::positions(const Size& count) { return arange(*this, count, DType::int64); }

Tensor PaddingBuilder::inside(const Tensor& tensor, Sizes true_shape, const Ints& dims) {
  Tensor is_inside;
  for (const int64_t dim : dims) {
    if (!depends_on_data(true_shape[dim])) continue;
    const Tensor along =
        along_dim(*this, lt(*this, positions(tensor.size(dim)), value_of(true_shape[dim])), dim, tensor.rank());
    is_inside = is_inside ? logical_and(*this, is_inside, along) : along;
  }
  return is_inside;
}

Tensor PaddingBuilder::masked(const Tensor& tensor, Sizes true_shape, const Ints& dims, const Value& filler) {
  const Tensor is_inside = inside(tensor, true_shape, dims);
  return is_inside ? where(*this, is_inside, tensor, filler) : tensor;
}

Tensor PaddingBuilder::taken(const Tensor& tensor, int64_t dim, const Tensor& positions) {
  // An empty dim cannot be indexed, so give it one element. Every position is then in the padding anyway.
  const Tensor source = fitted(tensor, with_size(tensor.shape(), dim, max(tensor.size(dim), 1)));
  return index(*this, source, only_at(dim, minimum(*this, maximum(*this, positions, 0), source.size(dim) - 1)));
}

Tensors PaddingBuilder::coordinates(Tensor positions, int64_t rank, llvm::function_ref<Value(int64_t dim)> size_of) {
  Tensors all(rank);
  for (int64_t dim = rank - 1; dim > 0; --dim) {
    const Value size = size_of(dim);
    all[dim] = remainder(*this, positions, size);
    positions = floor_divide(*this, positions, size);
  }
  all.front() = positions;
  return all;
}

void Padded::require_true_size(size_t position, int64_t dim) const {
  if (!b.depends_on_data(true_shape(position)[dim])) return;
  fail(ErrorKind::unsupported, "dim {} of {} depends on data, and {} cannot be padded there", dim, node.args[position],
       node.op->name());
}

Tensor Padded::with_spare_row(int64_t dim, llvm::function_ref<Tensor(const Tensor&, const Size&)> write) const {
  const Tensor self = operand();
  const Size spare = self.size(dim);
  return slice(b, write(b.fitted(self, with_size(self.shape(), dim, spare + 1)), spare), dim, 0, spare);
}

}  // namespace primref
