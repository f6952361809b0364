// Ops that move elements: views, gathers and scatters.
#include <primref/meta/dims.h>
#include <primref/meta/scatter_checks.h>

#include "table.h"

namespace primref::hlo {
namespace {

Ints range_of(int64_t first, int64_t count) {
  Ints dims = iota(count);
  for (int64_t& dim : dims) dim += first;
  return dims;
}

/// The indices side by side along a new last dim.
Ssa stacked(Function& f, Ssas indices, Sizes shape) {
  for (Ssa& index : indices) index = f.reshape(f.reshape(index, shape), with_new_dim(shape, std::ssize(shape), 1));
  return f.concatenate(indices, std::ssize(shape));
}

/// Along the leading dims.
Ssa gather(Function& f, const Ssa& x, Ssas indices) {
  Shape shape = indices.front().shape;
  // IREE gathers only windows of a static size, so the dims up to the last dynamic one get indices too.
  const int64_t own_dims = std::ssize(shape);
  for (Sizes rest = Sizes(x.shape).drop_front(indices.size()); !is_concrete(rest); rest = rest.drop_front())
    shape.push_back(rest.front());
  for (Ssa& index : indices) index = f.broadcast(index, shape, iota(own_dims));
  for (int64_t dim = own_dims; dim < std::ssize(shape); ++dim)
    indices.push_back(f.iota(indices.front().dtype, shape, dim));
  const int64_t count = std::ssize(indices);
  const int64_t block = std::ssize(shape);
  const Ssa positions = stacked(f, indices, shape);
  shape.append(x.shape.begin() + count, x.shape.end());
  Shape window = x.shape;
  std::fill_n(window.begin(), count, 1);
  const std::string dims = fmt::format(
      "dimension_numbers = #stablehlo.gather<offset_dims = [{0}], collapsed_slice_dims = [{1}], start_index_map = "
      "[{1}], "
      "index_vector_dim = {2}>",
      joined(range_of(block, x.rank() - count)), joined(iota(count)), block);
  if (is_concrete(x.shape) && is_concrete(shape))
    return f.op("gather", {x, positions}, x.dtype, shape, dims + ", slice_sizes = " + array_of(concrete(window)));
  return f.op("dynamic_gather", {x, positions, f.vector_of(window)}, x.dtype, shape, dims);
}

/// Along the leading dims, with one row of int32 indices for each update, which is the form that every compiler takes.
Ssa scatter(const Step& s, Ssas indices, const Ssa& values, std::string_view combine) {
  Function& f = s.f;
  Ssa x = s.x();
  // IREE lets scatters into one dynamic constant share its memory, so each after the first gets a longer one.
  const auto fill = f.dynamic_fills.find(x.name);
  const int64_t spare = fill != f.dynamic_fills.end() ? fill->second.second++ : 0;
  if (spare > 0) x = f.filled(Scalar(fill->second.first), x.dtype, with_size(x.shape, 0, x.shape.front() + spare));
  const int64_t count = std::ssize(indices);
  const Sizes indexed = Sizes(x.shape).take_front(count);
  const bool is_huge = llvm::any_of(indexed, [](const Size& size) { return surely(size > INT32_MAX); });
  const Size rows = product(indices.front().shape);
  for (Ssa& index : indices) index = f.convert(index, is_huge ? DType::int64 : DType::int32);
  const Ssa positions = stacked(f, indices, rows);
  const Ssa updates = f.reshape(values, with_new_dim(Sizes(x.shape).drop_front(count), 0, rows));
  const Ssa written = f.op(
      "scatter", {x, positions, updates}, x.dtype, x.shape,
      fmt::format("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{0}], inserted_window_dims = "
                  "[{1}], scatter_dims_to_operand_dims = [{1}], index_vector_dim = 1>, unique_indices = {2}",
                  joined(range_of(1, x.rank() - count)), joined(iota(count)), s.node.unique_indices),
      combiner(f, combine, x.dtype));
  return spare > 0 ? f.slice(written, 0, 0, s.shape().front()) : written;
}

/// `starts` are those of the leading dims.
Ssa update_slice(Function& f, const Ssa& x, const Ssa& update, const Ssas& starts) {
  Ssas operands{x, update};
  operands.append(starts);
  operands.resize(x.rank() + 2, f.constant(0, starts.front().dtype));
  return f.op("dynamic_update_slice", operands, x.dtype, x.shape);
}

Ssa index_put(const Step& s) {
  Ssas indices = s.list(1);
  const bool adds = s.arg<bool>(3);
  if (adds || !same(product(indices.front().shape), 1) || !is_concrete(s.x(2).shape))
    return scatter(s, indices, s.x(2), !adds ? "" : s.dtype() == DType::boolean ? "or" : "add");
  Shape window = s.shape();
  std::fill_n(window.begin(), indices.size(), 1);
  for (Ssa& index : indices) index = s.f.reshape(index, {});
  return update_slice(s.f, s.x(), s.f.reshape(s.x(2), window), indices);
}

Ssa scatter_reduce(const Step& s) {
  const Ssa& index = s.x(2);
  Ssas indices;
  for (int64_t dim = 0; dim < index.rank(); ++dim)
    indices.push_back(dim == s.arg<int64_t>(1) ? index : s.f.iota(index.dtype, index.shape, dim));
  const Reduction reduction = parse_reduction(s.arg<std::string_view>(4));
  if (s.dtype() == DType::boolean) return scatter(s, indices, s.x(3), reduction == Reduction::amax ? "or" : "and");
  return scatter(s, indices, s.x(3),
                 reduction == Reduction::amax   ? "maximum"
                 : reduction == Reduction::amin ? "minimum"
                                                : "multiply");
}

Ssa slice_scatter(const Step& s) {
  const auto dim = s.arg<int64_t>(2);
  // IREE takes only an update of a static size.
  if (!is_concrete(s.x(1).shape)) {
    Ssas parts;
    const auto add_part = [&](const Size& start, const Size& end) {
      if (!same(start, end)) parts.push_back(s.f.slice(s.x(), dim, start, end - start));
    };
    add_part(0, s.arg<Size>(3));
    parts.push_back(s.x(1));
    add_part(s.arg<Size>(4), s.shape()[dim]);
    return s.f.concatenate(parts, dim);
  }
  Ssas starts(dim, s.f.number(0));
  starts.push_back(s.f.number(s.arg<Size>(3)));
  return update_slice(s.f, s.x(), s.x(1), starts);
}

Ssa expand(const Step& s) {
  Function& f = s.f;
  Ssa x = s.x();
  // A dim that may be 1 or the result's is read at positions that suit both.
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    const Size& wanted = s.shape()[dim];
    if (same(x.shape[dim], 1) || same(x.shape[dim], wanted)) continue;
    const Ssa positions =
        f.map("minimum", {f.iota(DType::int64, wanted, 0), f.broadcast(f.number(x.shape[dim] - 1), wanted, {})});
    Ints order = iota(x.rank());
    std::swap(order[0], order[dim]);
    x = f.transpose(gather(f, f.transpose(x, order), {positions}), order);
  }
  return f.broadcast(x, s.shape(), iota(x.rank()));
}

Ssa parts_of(Function& f, const Ssa& z) {
  const DType dtype = real_dtype(z.dtype);
  return stacked(f, {f.op("real", z, dtype, z.shape), f.op("imag", z, dtype, z.shape)}, z.shape);
}

Ssa from_parts(Function& f, const Ssa& parts, DType dtype) {
  const Sizes shape = Sizes(parts.shape).drop_back();
  const auto part = [&](int64_t which) { return f.reshape(f.slice(parts, parts.rank() - 1, which, 1), shape); };
  return f.op("complex", {part(0), part(1)}, dtype, shape);
}

/// `bitcast_convert` takes no bools and no complex numbers, and gives a difference in size a dim of its own.
Ssa reinterpret(const Step& s) {
  Function& f = s.f;
  Ssa x = is_complex(s.x().dtype)         ? parts_of(f, s.x())
          : s.x().dtype == DType::boolean ? f.convert(s.x(), DType::uint8)
                                          : s.x();
  const DType dtype = s.dtype() == DType::boolean ? DType::uint8 : real_dtype(s.dtype());
  const Shape shape = is_complex(s.dtype()) ? with_new_dim(s.shape(), std::ssize(s.shape()), 2) : s.shape();
  const int64_t from = size_of(x.dtype);
  const int64_t to = size_of(dtype);
  if (from < to) x = f.reshape(x, with_new_dim(shape, std::ssize(shape), to / from));
  const Shape cast = from < to ? shape : from > to ? with_new_dim(x.shape, x.rank(), from / to) : x.shape;
  x = f.reshape(f.op("bitcast_convert", x, dtype, cast), shape);
  return is_complex(s.dtype()) ? from_parts(f, x, s.dtype()) : f.convert(x, s.dtype());
}

Ssa pad(const Step& s) {
  const auto amounts = s.arg<Ints>(1);
  const int64_t rank = s.x().rank();
  Ints before(rank, 0);
  Ints after(rank, 0);
  for (int64_t pair = 0; 2 * pair < std::ssize(amounts); ++pair) {
    before[rank - 1 - pair] = amounts[2 * pair];
    after[rank - 1 - pair] = amounts[2 * pair + 1];
  }
  return s.f.op("pad", {s.x(), s.f.constant(s.arg<Scalar>(2), s.dtype())}, s.dtype(), s.shape(),
                fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}", array_of(before),
                            array_of(after), array_of(Ints(rank, 0))));
}

Ssa flip(const Step& s) {
  if (s.x().rank() == 0) return s.x();
  return s.f.op("reverse", s.x(), s.dtype(), s.shape(),
                "dimensions = " + array_of(wrap_dims(s.arg<Ints>(1), s.x().rank())));
}

}  // namespace

void add_movements(Table& table) {
  table.add("view_copy", [](const Step& s) { return s.f.reshape(s.x(), s.shape()); });
  table.add("permute_copy", [](const Step& s) { return s.f.transpose(s.x(), s.arg<Ints>(1)); });
  table.add("expand_copy", expand);
  table.add("slice_copy.Tensor", [](const Step& s) {
    const auto dim = s.arg<int64_t>(1);
    return s.f.slice(s.x(), dim, s.arg<Size>(2), s.shape()[dim], s.arg<Size>(4));
  });
  table.add("slice_scatter", slice_scatter);
  table.add("cat", [](const Step& s) { return s.f.concatenate(s.list(0), s.arg<int64_t>(1)); });
  table.add("view_copy.dtype", reinterpret);
  table.add("view_as_real_copy", [](const Step& s) { return parts_of(s.f, s.x()); });
  table.add("view_as_complex_copy", [](const Step& s) { return from_parts(s.f, s.x(), s.dtype()); });
  table.add("index.Tensor", [](const Step& s) { return gather(s.f, s.x(), s.list(1)); });
  table.add("index_put", index_put);
  table.add("scatter_reduce.two", scatter_reduce);
  table.add_own("constant_pad_nd", pad, {.first_static_dim = 0});
  table.add_own("flip", flip);
}

}  // namespace primref::hlo
