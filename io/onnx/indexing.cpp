// Gathers and scatters. Several indices become one, into the leading dims taken as one.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include <cmath>

#include "emit/arithmetic.h"
#include "table.h"

namespace primref::onnx {
namespace {

/// From this many rows on, a Loop over the columns is faster than one scatter with an index for each element.
constexpr int64_t kManyRows = 2048;
/// A shorter run of adjacent elements costs ScatterND more than two transpositions do.
constexpr int64_t kLongRun = 8;

/// Row-major positions in `places`.
Ssa flat_index(Function& f, const Ssas& indices, Sizes places) {
  Expr flat = Expr(f, indices.front()).to(DType::int64);
  for (size_t dim = 1; dim < indices.size(); ++dim)
    flat = flat * f.expand(f.number(places[dim]), flat.shape) + f.convert(indices[dim], DType::int64);
  return f.guarded(flat);
}

Expr gather_along(Function& f, const Ssa& x, int64_t dim, const Ssa& index) {
  Shape shape = without_dim(x.shape, dim);
  shape.insert(shape.begin() + dim, index.shape.begin(), index.shape.end());
  return f.op("Gather", {x, index}, x.dtype, shape, {{"axis", dim}});
}

Attributes reduction_for(Combine how) {
  if (how == Combine::replace) return {};
  const std::string_view name = how == Combine::add        ? "add"
                                : how == Combine::multiply ? "mul"
                                : how == Combine::maximum  ? "max"
                                                           : "min";
  return {{"reduction", name}};
}

Expr scatter_nd(Function& f, const Ssa& x, const Ssa& index, const Ssa& rows, Combine how = Combine::replace) {
  return f.map("ScatterND", {x, f.reshape(index, {index.shape.front(), 1}), rows}, reduction_for(how));
}

/// As in a cache, the indexed dim need not be the first of `origin.source`. Each run of elements after it is one row.
Ssa write_along(Function& f, const Transposition& origin, const Ssa& index, const Ssa& rows) {
  const Shape& shape = origin.source.shape;
  const int64_t dim = origin.dims.front();
  const Size outer = product(Sizes(shape).take_front(dim));
  const Size inner = product(Sizes(shape).drop_front(dim + 1));
  const Shape pairs{outer, index.shape.front()};
  const Expr positions =
      Expr(f, f.iota(DType::int64, pairs, 0)) * f.expand(f.number(shape[dim]), pairs) + f.expand(index, pairs);
  const Ssa written =
      scatter_nd(f, f.reshape(origin.source, {outer * shape[dim], inner}), f.reshape(positions, product(pairs)),
                 f.reshape(f.transpose(rows, inverse_permutation(origin.dims)), {product(pairs), inner}));
  return f.transpose(f.reshape(written, shape), origin.dims);
}

/// On 1-D tensors ScatterElements is fast, and combines the values in their order, as PyTorch does.
Expr scatter_elements(Function& f, const Ssa& x, const Ssa& index, const Ssa& values, Combine how) {
  return f.map("ScatterElements", {x, index, values}, reduction_for(how));
}

Ssa by_elements(Function& f, const Ssa& matrix, const Ssa& index, const Ssa& rows, Combine how) {
  const Size width = matrix.shape.back();
  Expr positions(f, f.broadcast(index, rows.shape, {0}));
  if (!same(width, 1))
    positions = positions * f.expand(f.number(width), rows.shape) + f.iota(DType::int64, rows.shape, 1);
  const Size count = product(rows.shape);
  return f.reshape(scatter_elements(f, f.reshape(matrix, product(matrix.shape)), f.reshape(positions, count),
                                    f.reshape(rows, count), how),
                   matrix.shape);
}

/// Each column has the same index, which stays in the cache together with the column that is written.
Ssa by_columns(Function& f, const Ssa& matrix, const Ssa& index, const Ssa& rows, Combine how) {
  const Ssa targets = f.transpose(matrix, {1, 0});
  const Ssa values = f.transpose(rows, {1, 0});
  const Ssas counters{f.number(matrix.shape.back()), f.constant(true, DType::boolean)};
  const auto column = f.body(counters, [&](llvm::ArrayRef<Ssa> given) {
    const Ssa& which = given.front();
    return Ssas{given.back(),
                scatter_elements(f, gather_along(f, targets, 0, which), index, gather_along(f, values, 0, which), how)};
  });
  return f.transpose(f.op("Loop", counters, targets.dtype, targets.shape, {{"body", column}}), {1, 0});
}

/// Combines rows into a matrix, at positions that may repeat.
Ssa combine_rows(Function& f, const Ssa& matrix, const Ssa& index, const Ssa& rows, Combine how) {
  if (!f.has(OnnxDefect::scatter_nd_reduction)) return scatter_nd(f, matrix, index, rows, how);
  const Condition is_tall = rows.shape.front() >= kManyRows && rows.shape.back() > 1;
  const auto tall = [&] { return Ssas{by_columns(f, matrix, index, rows, how)}; };
  const auto low = [&] { return Ssas{by_elements(f, matrix, index, rows, how)}; };
  if (!possibly(is_tall)) return low().front();
  return (surely(is_tall) ? tall() : f.branch(f.convert(f.number(is_tall.indicator()), DType::boolean), tall, low))
      .front();
}

Ssa combine_rows_keeping_nans(Function& f, const Expr& matrix, const Ssa& index, const Expr& rows, Combine how) {
  Ssa result = combine_rows(f, matrix, index, rows, how);
  const bool takes_extremes = how == Combine::maximum || how == Combine::minimum;
  if (!takes_extremes || !is_floating(matrix.dtype) || !f.has(OnnxDefect::dropped_nans)) return result;
  const Ssa has_nan =
      combine_rows(f, matrix.is_nan().to(DType::uint8), index, rows.is_nan().to(DType::uint8), Combine::maximum);
  return matrix.of(has_nan).to(DType::boolean).pick(NAN, result);
}

Ssa index_select(const Step& s) {
  if (s.self().rank() == 0 || same(product(s.shape()), 0)) return {};
  const Ssa index = s.f.guarded(s.operand("index"));
  return s.f.reshape(gather_along(s.f, s.self(), wrap_dim(s.arg<int64_t>("dim"), s.self().rank()), index), s.shape());
}

Ssa gather_elements(const Step& s) {
  const Expr index = s.operand("index");
  if (index.rank() == 0 || index.rank() != s.self().rank() || same(product(s.shape()), 0)) return {};
  return s.f.op("GatherElements", {s.self(), s.f.guarded(index)}, s.dtype(), s.shape(),
                {{"axis", wrap_dim(s.arg<int64_t>("dim"), index.rank())}});
}

}  // namespace

Ssa Function::gather(const Ssa& x, Ssas indices) {
  if (indices.size() > 1) {
    const Sizes places = Sizes(x.shape).take_front(indices.size());
    const Shape rows = with_new_dim(Sizes(x.shape).drop_front(indices.size()), 0, product(places));
    return gather_along(*this, reshape(x, rows), 0, flat_index(*this, indices, places));
  }
  // The explicit form has moved the indexed dim to the front, and Gather can do without that.
  const auto [source, dims] = transposition_of(x);
  const int64_t axis = dims.front();
  const int64_t block = indices.front().rank();
  Ints order;
  for (int64_t dim = 0; dim < block; ++dim) order.push_back(axis + dim);
  for (const int64_t dim : llvm::drop_begin(dims)) order.push_back(dim < axis ? dim : dim + block - 1);
  return transpose(gather_along(*this, source, axis, guarded(indices.front())), order);
}

Ssa Function::scatter(const Ssa& x, Ssas indices, const Ssa& rows, Combine how, bool is_unique) {
  if (same(product(rows.shape), 0)) return x;
  if (how == Combine::both || how == Combine::either) {
    const DType dtype = working_dtype("Max", DType::boolean).value_or(DType::int32);
    const Combine extreme = how == Combine::both ? Combine::minimum : Combine::maximum;
    return convert(scatter(convert(x, dtype), indices, convert(rows, dtype), extreme, is_unique), DType::boolean);
  }
  const Sizes places = Sizes(x.shape).take_front(indices.size());
  const Ssa index = flat_index(*this, indices, places);
  if (const Transposition origin = transposition_of(x); how == Combine::replace && indices.size() == 1) {
    const int64_t dim = origin.dims.front();
    if (dim > 0 && product(Sizes(origin.source.shape).drop_front(dim + 1)).typical() >= kLongRun)
      return write_along(*this, origin, index, rows);
  }
  const Size width = product(Sizes(x.shape).drop_front(indices.size()));
  const Expr matrix(*this, reshape(x, {product(places), width}));
  const Expr values(*this, reshape(rows, {rows.shape.front(), width}));
  if (how == Combine::replace) return reshape(scatter_nd(*this, matrix, index, values), x.shape);
  if (is_unique)
    return reshape(scatter_nd(*this, matrix, index, emit::combined(how, gather_along(*this, matrix, 0, index), values)),
                   x.shape);
  // Runtimes that move half precision need not combine it. Sums come here in float32 anyway.
  const DType dtype = accumulator(x.dtype);
  return reshape(convert(combine_rows_keeping_nans(*this, matrix.to(dtype), index, values.to(dtype), how), x.dtype),
                 x.shape);
}

void add_indexing(Table& table) {
  table.add("index_select", index_select);
  table.add("gather", gather_elements);
}

}  // namespace primref::onnx
