// The ops that give elements another shape or order.
#include <primref/meta/dims.h>

#include "function.h"

namespace primref::hlo {
namespace {

/// For a reshape that only adds and drops dims of size 1, the dims of its `Rearrangement`.
std::optional<Ints> matching_dims(Sizes from, Sizes to) {
  Ints dims;
  int64_t next = 0;
  for (const Size& size : to) {
    while (!same(size, 1) && next < std::ssize(from) && same(from[next], 1)) ++next;
    const bool matches = next < std::ssize(from) && same(from[next], size);
    if (!matches && !same(size, 1)) return std::nullopt;
    dims.push_back(matches ? next++ : kNewDim);
  }
  return same(product(from.drop_front(next)), 1) ? std::optional(dims) : std::nullopt;
}

Shape sizes_at(Sizes shape, const Ints& dims) {
  Shape sizes;
  for (const int64_t dim : dims) sizes.push_back(dim == kNewDim ? 1 : shape[dim]);
  return sizes;
}

}  // namespace

Ssa Function::plain_reshape(const Ssa& x, Sizes shape) {
  if (same(x.shape, shape)) return x;
  if (is_concrete(x.shape) && is_concrete(shape)) return op("reshape", x, x.dtype, shape);
  // New dims of size 1 need no reshape, and compilers fuse a broadcast better.
  Ints dims;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (std::ssize(dims) < x.rank() && same(shape[dim], x.shape[dims.size()])) dims.push_back(dim);
  }
  if (std::ssize(dims) == x.rank() && same(product(x.shape), product(shape))) return broadcast(x, shape, dims);
  return op(module.is_for_iree ? "tensor.reshape" : "dynamic_reshape", {x, vector_of(shape)}, x.dtype, shape);
}

Ssa Function::reshape(const Ssa& x, Sizes shape) {
  if (same(x.shape, shape)) return x;
  const std::optional<Ints> dims = matching_dims(x.shape, shape);
  if (dims) return rearrange(x, *dims);
  // Where only the batch changes its shape, the matrices are transposed last, so that a product can absorb that.
  if (!has_transposed_matrices(x) || !same(Sizes(x.shape).take_back(2), shape.take_back(2)))
    return plain_reshape(x, shape);
  Shape stored = to_shape(shape);
  std::swap(stored.end()[-1], stored.end()[-2]);
  return transpose_matrices(plain_reshape(transpose_matrices(x), stored));
}

bool Function::has_transposed_matrices(const Ssa& x) const {
  const Ints dims = origin_of(x).dims;
  return x.rank() >= 2 && dims.back() != kNewDim && dims.back() < dims.end()[-2];
}

Ssa Function::transpose_matrices(const Ssa& x) {
  Ints order = primref::iota(x.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return rearrange(x, order);
}

Rearrangement Function::origin_of(const Ssa& x) const {
  const auto found = rearrangements_.find(x.id);
  Rearrangement origin = found != rearrangements_.end() ? found->second : Rearrangement{x, primref::iota(x.rank())};
  // The node's own spelling of each symbolic size holds.
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (origin.dims[dim] != kNewDim) origin.source.shape[origin.dims[dim]] = x.shape[dim];
  }
  return origin;
}

Ssa Function::rearrange(const Ssa& x, const Ints& dims) {
  Rearrangement whole = origin_of(x);
  const Ints inner = std::exchange(whole.dims, {});
  for (const int64_t dim : dims) whole.dims.push_back(dim == kNewDim ? kNewDim : inner[dim]);
  const Ssa& source = whole.source;
  Ints order = whole.dims;
  llvm::erase_value(order, kNewDim);
  Ints moving = order;
  llvm::erase_if(moving, [&](int64_t dim) { return same(source.shape[dim], 1); });
  for (int64_t dim = 0; dim < source.rank(); ++dim) {
    if (!llvm::is_contained(order, dim)) order.push_back(dim);
  }
  const bool needs_no_transpose = llvm::is_sorted(is_concrete(source.shape) ? moving : order);
  Ssa result = needs_no_transpose ? source
                                  : op("transpose", source, x.dtype, sizes_at(source.shape, order),
                                       "permutation = " + array_of(order));
  result = plain_reshape(result, sizes_at(x.shape, dims));
  if (result.id != source.id) rearrangements_.try_emplace(result.id, std::move(whole));
  return result;
}

Ssa Function::broadcast(const Ssa& x, Sizes shape, const Ints& dims) {
  if (same(x.shape, shape)) return x;
  const std::string mapping = "broadcast_dimensions = " + array_of(dims);
  if (is_concrete(shape)) return op("broadcast_in_dim", x, x.dtype, shape, mapping);
  Ints growing;
  Ints staying;
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    (same(x.shape[dim], shape[dims[dim]]) ? staying : growing).push_back(dim);
  return op("dynamic_broadcast_in_dim", {x, vector_of(shape)}, x.dtype, shape,
            fmt::format("{}, known_expanding_dimensions = {}, known_nonexpanding_dimensions = {}", mapping,
                        array_of(growing), array_of(staying)));
}

Ssa Function::slice(const Ssa& x, int64_t dim, const Size& start, const Size& count, const Size& step) {
  const Shape shape = with_size(x.shape, dim, count);
  const Shape starts = with_size(Shape(x.rank(), 0), dim, start);
  const Shape ends = with_size(x.shape, dim, start + (same(step, 1) ? count : max((count - 1) * step + 1, 0)));
  const Shape steps = with_size(Shape(x.rank(), 1), dim, step);
  Ssa part;
  if (is_concrete(starts) && is_concrete(ends) && step.is_concrete()) {
    part = op("slice", x, x.dtype, shape,
              fmt::format("start_indices = {}, limit_indices = {}, strides = {}", array_of(concrete(starts)),
                          array_of(concrete(ends)), array_of(concrete(steps))));
  } else if (!module.is_for_iree && is_concrete(shape) && same(step, 1)) {
    Ssas operands{x};
    for (const Size& position : starts) operands.push_back(number(position));
    part = op("dynamic_slice", operands, x.dtype, shape, "slice_sizes = " + array_of(concrete(shape)));
  } else {
    part = op("real_dynamic_slice", {x, vector_of(starts), vector_of(ends), vector_of(steps)}, x.dtype, shape);
  }
  if (same(step, 1)) slices_[part.id] = {x.id, dim, start};
  return part;
}

Ssa Function::concatenate(llvm::ArrayRef<Ssa> parts, int64_t dim) {
  if (parts.size() == 1) return parts.front();
  Size length = 0;
  for (const Ssa& part : parts) length += part.shape[dim];
  return op("concatenate", parts, parts.front().dtype, with_size(parts.front().shape, dim, length),
            fmt::format("dimension = {} : i64", dim));
}

Ssa Function::stack(Ssas values) {
  const int64_t rank = values.front().rank();
  for (Ssa& value : values) value = reshape(value, with_new_dim(value.shape, rank, 1));
  return concatenate(values, rank);
}

Ssa Function::iota(DType dtype, Sizes shape, int64_t dim) {
  const std::string along = fmt::format("iota_dimension = {} : i64", dim);
  return is_concrete(shape) ? op("iota", {}, dtype, shape, along)
                            : op("dynamic_iota", vector_of(shape), dtype, shape, along);
}

Ssa Function::length_of(const Ssa& x, int64_t dim) {
  return op("get_dimension_size", x, DType::int32, {}, fmt::format("dimension = {} : i64", dim));
}

}  // namespace primref::hlo
