// The operations that change a value's shape. Each records its source, so that a later operation can skip or undo it.
#include <primref/meta/dims.h>

#include "function.h"

namespace primref::onnx {
namespace {

/// The dims of size 1 that `longer` has beyond `shorter`, if that is all they differ in.
std::optional<Ints> added_dims(Sizes shorter, Sizes longer) {
  Ints added;
  for (int64_t dim = 0; dim < std::ssize(longer); ++dim) {
    if (!shorter.empty() && same(shorter.front(), longer[dim])) {
      shorter = shorter.drop_front();
    } else if (same(longer[dim], 1)) {
      added.push_back(dim);
    } else {
      return std::nullopt;
    }
  }
  return shorter.empty() ? std::optional(added) : std::nullopt;
}

/// With -1 for the only symbolic size, where Reshape can work that out.
Shape with_inferred_size(Sizes shape) {
  Shape sizes = to_shape(shape);
  const auto is_symbolic = [](const Size& size) { return !size.is_concrete(); };
  if (llvm::count_if(sizes, is_symbolic) == 1 && !same(product(shape), 0)) *llvm::find_if(sizes, is_symbolic) = -1;
  return sizes;
}

}  // namespace

Ssa Function::reshape(const Ssa& x, Sizes shape) {
  if (same(x.shape, shape)) return x;
  if (x.fill) return filled(*x.fill, x.dtype, shape);
  // A runtime's optimizer looks for a bias as the weight itself.
  const bool only_gains_leading_dims = std::ssize(shape) > x.rank() && same(shape.take_back(x.rank()), x.shape) &&
                                       same(product(shape.drop_back(x.rank())), 1);
  if (only_gains_leading_dims && (is_constant(x) || x.id != unexpanded(x).id)) return expand(x, shape);

  const auto earlier = before_reshaping_.find(x.id);
  const Ssa source = earlier != before_reshaping_.end() ? earlier->second : x;
  if (same(source.shape, shape)) return source;
  Ssa result;
  if (const auto gained = added_dims(source.shape, shape)) {
    result = op("Unsqueeze", {source, constant_list(*gained)}, x.dtype, shape);
  } else if (const auto lost = added_dims(shape, source.shape)) {
    result = op("Squeeze", {source, constant_list(*lost)}, x.dtype, shape);
  } else {
    result = op("Reshape", {source, vector_of(with_inferred_size(shape))}, x.dtype, shape, {{"allowzero", int64_t{1}}});
  }
  before_reshaping_[result.id] = source;
  return result;
}

Ssa Function::unexpanded(const Ssa& x) const {
  const auto found = before_expanding_.find(x.id);
  return found != before_expanding_.end() ? found->second : x;
}

Expr Function::expand(const Ssa& x, Sizes shape) {
  if (same(x.shape, shape)) return {*this, x};
  const Ssa source = unexpanded(x);
  // A symbolic size may turn out to be 1, and an elementwise operator could not tell its result's shape then.
  for (const auto& [own, wanted] : llvm::zip(llvm::reverse(x.shape), llvm::reverse(shape))) {
    if (!same(own, 1) && !same(own, wanted)) return op("Expand", {source, vector_of(shape)}, x.dtype, shape);
  }
  Ssa result = fresh(x.dtype, shape);
  result.fill = x.fill;
  before_expanding_[result.id] = source;
  if (is_constant(source) && is_concrete(shape)) constants_.insert(result.id);
  return {*this, result};
}

Ssa Function::materialized(const Ssa& x) {
  if (!x || before_expanding_.count(x.id) == 0) return x;
  if (const auto found = materialized_.find(x.id); found != materialized_.end()) return found->second;
  const Ssa source = unexpanded(x);
  const std::optional<Ints> gained = added_dims(source.shape, x.shape);
  const bool only_gains_dims =
      gained && !gained->empty() && same(Sizes(x.shape).take_back(source.rank()), source.shape);
  const Ssa whole = only_gains_dims ? op("Unsqueeze", {source, constant_list(*gained)}, x.dtype, x.shape)
                                    : op("Expand", {source, vector_of(x.shape)}, x.dtype, x.shape);
  return materialized_[x.id] = whole;
}

Ssa Function::broadcast(const Ssa& x, Sizes shape, const Ints& dims) {
  if (dims.empty()) return expand(x, shape);
  Shape aligned(shape.size(), 1);
  for (int64_t dim = 0; dim < x.rank(); ++dim) aligned[dims[dim]] = x.shape[dim];
  return expand(reshape(x, Sizes(aligned).drop_front(dims.front())), shape);
}

Ssa Function::slice(const Ssa& x, int64_t dim, const Size& start, const Size& count, const Size& step) {
  const Shape shape = with_size(x.shape, dim, count);
  if (x.fill) return filled(*x.fill, x.dtype, shape);
  if (same(start, 0) && same(step, 1) && same(count, x.shape[dim])) return x;
  // A step may be so large that a whole number of them would overflow.
  const Size end = same(step, 1) ? start + count : start + max(count - 1, 0) * step + min(count, 1);
  const bool reaches_the_end = same(end, x.shape[dim]) && !end.is_concrete();
  return op("Slice",
            {x, vector_of(start), vector_of(reaches_the_end ? INT64_MAX : end), constant_list({dim}), vector_of(step)},
            x.dtype, shape);
}

Ssa Function::concatenate(llvm::ArrayRef<Ssa> parts, int64_t dim) {
  Ssas filled_parts;
  Size length = 0;
  for (const Ssa& part : parts) {
    if (!same(part.shape[dim], 0)) filled_parts.push_back(part);
    length += part.shape[dim];
  }
  if (filled_parts.size() <= 1) return filled_parts.empty() ? parts.front() : filled_parts.front();
  return op("Concat", filled_parts, parts.front().dtype, with_size(parts.front().shape, dim, length), {{"axis", dim}});
}

Ssa Function::iota(DType dtype, Sizes shape, int64_t dim) {
  const Ssa end = convert(number(shape[dim]), dtype);
  return broadcast(op("Range", {constant(0, dtype), end, constant(1, dtype)}, dtype, shape[dim]), shape, {dim});
}

Ssa Function::length_of(const Ssa& x, int64_t dim) {
  return reshape(op("Shape", {x}, DType::int64, Size(1), {{"start", dim}, {"end", dim + 1}}), {});
}

Transposition Function::transposition_of(const Ssa& x) const {
  const auto found = transpositions_.find(x.id);
  if (found == transpositions_.end()) return {x, primref::iota(x.rank())};
  Transposition origin = found->second;
  for (int64_t dim = 0; dim < x.rank(); ++dim) origin.source.shape[origin.dims[dim]] = x.shape[dim];
  return origin;
}

Ssa Function::transpose(const Ssa& x, const Ints& dims) {
  const Transposition earlier = transposition_of(x);
  Transposition whole{earlier.source, {}};
  Shape shape;
  Ints moving;
  for (const int64_t dim : dims) {
    whole.dims.push_back(earlier.dims[dim]);
    shape.push_back(x.shape[dim]);
    if (!same(x.shape[dim], 1)) moving.push_back(earlier.dims[dim]);
  }
  if (x.fill) return filled(*x.fill, x.dtype, shape);
  if (llvm::is_sorted(moving)) return reshape(whole.source, shape);
  Ssa result = op("Transpose", {whole.source}, x.dtype, shape, {{"perm", whole.dims}});
  transpositions_[result.id] = std::move(whole);
  return result;
}

}  // namespace primref::onnx
