// Gathers and writes. The explicit form indexes only leading dims, and writes through a view by way of a copy. Here
// they go to the tensor itself, so that a compiler can update a cache in place.
//
//   before   layer = slice(cache, 0, 3);  slice_scatter(cache, permute(index_put(permute(layer), [at], new)), 0, 3)
//   after    scatter(cache, [3, 0, at], new)
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>

#include "function.h"

namespace primref::hlo {
namespace {

/// The dims of the `Rearrangement` that leads back to a source of this rank, after `leading` dims that stay.
Ints undoing(const Ints& dims, int64_t rank, int64_t leading) {
  Ints back = iota(leading);
  back.append(rank, kNewDim);
  for (int64_t dim = 0; dim < std::ssize(dims); ++dim) {
    if (dims[dim] != kNewDim) back[leading + dims[dim]] = leading + dim;
  }
  return back;
}

/// The dims in which a scatter gets an index for each element: either a single dim or the leading dims, since every
/// compiler takes these two forms.
Ints indexed_dims(const Write& write) {
  Ints started;
  for (int64_t dim = 0; dim < write.target.rank(); ++dim) {
    if (write.starts[dim]) started.push_back(dim);
  }
  if (started.size() == 1 && same(write.windows.shape[started.front() + 1], 1)) return started;
  return iota(started.empty() ? 1 : started.back() + 1);
}

/// The same write, with its one window repeated if a scatter would otherwise have only one row.
Write with_several_rows(Function& f, Write write) {
  const Ints indexed = indexed_dims(write);
  if (llvm::any_of(indexed, [&](int64_t dim) { return !same(write.windows.shape[dim + 1], 1); })) return write;
  write.windows = f.concatenate({write.windows, write.windows}, 0);
  write.is_unique = false;
  return write;
}

}  // namespace

void Function::find_cache_writers(const Graph& graph) {
  llvm::DenseSet<const void*> new_values;
  llvm::DenseSet<const void*> factors;
  for (const Mutation& mutation : graph.mutations) new_values.insert(mutation.value.id());
  for (const Node& node : llvm::reverse(graph.nodes)) {
    const Op& op = *node.op;
    if (&op == &aten().mm || &op == &aten().bmm || op.plain_product != nullptr)
      node.for_each_operand([&](const Tensor& factor) { factors.insert(factor.id()); });
    if (node.results.empty() || node.results.front().get_if<Tensor>() == nullptr) continue;
    const void* result = node.results.front().tensor().id();
    if (new_values.contains(result) && factors.contains(result)) cache_writers_.insert(&node);
    if (op.copies_view != &aten().view && op.copies_view != &aten().permute) continue;
    for (auto* values : {&new_values, &factors}) {
      if (values->contains(result)) values->insert(node.args.front().tensor().id());
    }
  }
}

/// The result has the dims of the indices, and then the other dims of x. `dims` is sorted.
Ssa Function::gather_along(const Ssa& x, const Ints& dims, const Ssas& indices) {
  Shape shape = indices.front().shape;
  Shape window = x.shape;
  Ints window_dims;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (llvm::is_contained(dims, dim)) {
      window[dim] = 1;
    } else {
      window_dims.push_back(std::ssize(shape));
      shape.push_back(x.shape[dim]);
    }
  }
  const std::string numbers = fmt::format(
      "dimension_numbers = #stablehlo.gather<offset_dims = [{0}], collapsed_slice_dims = [{1}], "
      "start_index_map = [{1}], index_vector_dim = {2}>",
      joined(window_dims), joined(dims), indices.front().rank());
  if (is_concrete(x.shape) && is_concrete(shape))
    return op("gather", {x, stack(indices)}, x.dtype, shape, numbers + ", slice_sizes = " + array_of(concrete(window)));
  return op("dynamic_gather", {x, stack(indices), vector_of(window)}, x.dtype, shape, numbers);
}

Ssa Function::gather(const Ssa& x, Ssas indices) {
  const int64_t block = indices.front().rank();
  const int64_t count = std::ssize(indices);
  const Rearrangement origin = origin_of(x);
  Ints dims(origin.dims.begin(), origin.dims.begin() + count);
  if (!module.is_for_iree && llvm::is_sorted(dims) && dims.front() != kNewDim) {
    Ints order = primref::iota(block);
    for (const int64_t dim : llvm::drop_begin(origin.dims, count))
      order.push_back(dim == kNewDim ? kNewDim : block + dim - (llvm::lower_bound(dims, dim) - dims.begin()));
    return rearrange(gather_along(origin.source, dims, indices), order);
  }
  // IREE gathers only windows of a static size, so the dims up to the last dynamic one get indices too.
  Shape shape = indices.front().shape;
  for (Sizes rest = Sizes(x.shape).drop_front(count); module.is_for_iree && !is_concrete(rest);
       rest = rest.drop_front())
    shape.push_back(rest.front());
  for (Ssa& index : indices) index = broadcast(index, shape, primref::iota(block));
  for (int64_t dim = block; dim < std::ssize(shape); ++dim) indices.push_back(iota(indices.front().dtype, shape, dim));
  return gather_along(x, primref::iota(std::ssize(indices)), indices);
}

Ssa Function::write_by_scatter(const Write& wanted) {
  Ssa x = wanted.target;
  // IREE lets scatters into one dynamic constant share its memory, so each after the first gets a longer one.
  const bool may_be_shared = module.is_for_iree && x.fill && !is_concrete(x.shape);
  const int64_t spare = may_be_shared ? scatters_into_[literal_of(*x.fill, x.dtype) + type_of(x)]++ : 0;
  if (spare > 0) x = filled(*x.fill, x.dtype, with_size(x.shape, 0, x.shape.front() + spare));

  const Ints indexed = indexed_dims(wanted);
  Shape block{wanted.windows.shape.front()};
  Shape window;
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    (llvm::is_contained(indexed, dim) ? block : window).push_back(wanted.windows.shape[dim + 1]);
  const Size rows = product(block);
  const bool is_huge = llvm::any_of(x.shape, [](const Size& size) { return surely(size > INT32_MAX); });
  const DType dtype = is_huge ? DType::int64 : DType::int32;
  Ssas indices;
  for (const int64_t dim : indexed) {
    const Ssa start = wanted.starts[dim] ? convert(wanted.starts[dim], dtype) : constant(0, dtype);
    const bool has_one_a_row = same(product(Sizes(block).drop_front()), 1);
    Expr index(*this, broadcast(start, Sizes(block).take_front(has_one_a_row ? 1 : block.size()),
                                primref::iota(start.rank())));
    if (const int64_t along = std::ssize(indices) + 1; !same(block[along], 1))
      index = index + iota(dtype, block, along);
    indices.push_back(reshape(index, rows));
  }
  Ints window_dims = primref::iota(std::ssize(window) + 1);
  window_dims.erase(window_dims.begin());
  const Ssa written = op(
      "scatter", {x, stack(indices), reshape(wanted.windows, with_new_dim(window, 0, rows))}, x.dtype, x.shape,
      fmt::format("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{0}], inserted_window_dims = "
                  "[{1}], scatter_dims_to_operand_dims = [{1}], index_vector_dim = 1>, unique_indices = {2}",
                  joined(window_dims), joined(indexed), wanted.is_unique),
      combiner(wanted.how, x.dtype));
  return spare > 0 ? slice(written, 0, 0, wanted.target.shape.front(), 1) : written;
}

Ssa Function::write(const Write& wanted) {
  const Ssa& x = wanted.target;
  // IREE takes an update only if its size is static, and a scatter only along the leading dims.
  const bool is_one_update = wanted.how == Combine::replace && same(wanted.windows.shape.front(), 1) &&
                             (!module.is_for_iree || is_concrete(wanted.windows.shape));
  const Rearrangement origin = origin_of(x);
  const int64_t rank = origin.source.rank();
  if (origin.source.id != x.id && rank > 0 && (is_one_update || !module.is_for_iree)) {
    Ssas starts;
    for (const int64_t dim : undoing(origin.dims, rank, 0))
      starts.push_back(dim == kNewDim ? Ssa() : wanted.starts[dim]);
    const Ssa windows = rearrange(wanted.windows, undoing(origin.dims, rank, 1));
    return rearrange(write({origin.source, starts, windows, wanted.how, wanted.is_unique}), origin.dims);
  }
  Ssa written;
  if (is_one_update && writes_cache_ && !module.is_for_iree && x.rank() > 0 && !is_half(x.dtype)) {
    // XLA on a CPU would make a `dynamic_update_slice` once for the result and once for the product, on copies of the
    // cache. A scatter stays in place, unless it has only one row, or has to convert half precision.
    written = write_by_scatter(with_several_rows(*this, wanted));
  } else if (is_one_update) {
    Ssas operands{x, reshape(wanted.windows, Sizes(wanted.windows.shape).drop_front())};
    for (const Ssa& start : wanted.starts)
      operands.push_back(start ? convert(reshape(start, {}), DType::int64) : number(0));
    written = op("dynamic_update_slice", operands, x.dtype, x.shape);
  } else {
    written = write_by_scatter(wanted);
  }
  if (is_one_update || !module.is_for_iree) writes_[written.id] = wanted;
  return written;
}

Ssa Function::scatter(const Ssa& x, Ssas indices, const Ssa& rows, Combine how, bool is_unique) {
  Ints dims = primref::iota(rows.rank());
  dims.insert(dims.begin() + 1, indices.size(), kNewDim);
  indices.resize(x.rank());
  return write({x, indices, rearrange(rows, dims), how, is_unique});
}

Ssa Function::update_slice(const Ssa& x, const Ssa& update, int64_t dim, const Size& start) {
  // If the update is that very slice after a write, only the write itself has to be made.
  const auto inner = writes_.find(update.id);
  const auto part = inner != writes_.end() ? slices_.find(inner->second.target.id) : slices_.end();
  if (part != slices_.end() && part->second.source == x.id && part->second.dim == dim &&
      same(part->second.start, start)) {
    Write outer = inner->second;
    outer.target = x;
    Ssa& offset = outer.starts[dim];
    offset = offset ? Expr(*this, offset).to(DType::int64) + broadcast(number(start), offset.shape, {}) : number(start);
    return write(outer);
  }
  if (module.is_for_iree && !is_concrete(update.shape)) {
    const Size end = start + update.shape[dim];
    Ssas parts{update};
    if (!same(start, 0)) parts.insert(parts.begin(), slice(x, dim, 0, start, 1));
    if (!same(end, x.shape[dim])) parts.push_back(slice(x, dim, end, x.shape[dim] - end, 1));
    return concatenate(parts, dim);
  }
  Ssas starts(x.rank());
  starts[dim] = number(start);
  return write({x, starts, reshape(update, with_new_dim(update.shape, 0, 1))});
}

}  // namespace primref::hlo
