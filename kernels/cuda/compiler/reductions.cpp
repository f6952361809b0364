#include "reductions.h"

#include <bit>

namespace primref::cuda::compiler {
namespace {

/// About how many threads keep a large GPU busy.
constexpr int64_t kManyThreads = 1 << 18;
/// Terms that one thread takes in a row. More would also let rounding errors pile up.
constexpr int64_t kLongestSerial = 1024;
constexpr int64_t kShortestSerial = 16;
constexpr int64_t kRowPart = 8192;

/// How many terms the first of two stages should take, or all of them if one stage will do.
int64_t part_length(int64_t results, int64_t length, bool is_along_rows) {
  if (is_along_rows) {
    const bool is_too_long = length > kLongestSerial * 1024 || (results < 256 && length > 4 * kRowPart);
    return is_too_long ? kRowPart : length;
  }
  const auto even = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(results * length / (4 * kManyThreads))));
  const int64_t part = std::clamp(even, kShortestSerial, kLongestSerial);
  return length > 4 * part || length > kLongestSerial ? part : length;
}

Expr* reduce_last(ExprGraph& graph, std::string_view functor, Expr* terms, Expr* start, bool is_along_rows) {
  Ints shape = terms->shape;
  const int64_t length = shape.pop_back_val();
  const int64_t part = part_length(count_of(shape), length, is_along_rows);
  if (part == length) {
    return graph.add({.kind = Expr::Kind::reduce,
                      .dtype = terms->dtype,
                      .shape = shape,
                      .operands = {terms, start},
                      .functor = functor,
                      .is_along_rows = is_along_rows});
  }
  const int64_t parts = (length + part - 1) / part;
  shape.push_back(parts * part - length);
  Expr* padded = graph.cat({terms, graph.constant_like(*start, shape)}, terms->rank() - 1);
  shape.back() = parts;
  shape.push_back(part);
  Expr* totals = graph.stored(reduce_last(graph, functor, graph.reshape(padded, shape), start, is_along_rows));
  return reduce(graph, functor, totals, {totals->rank() - 1});
}

}  // namespace

Expr* neutral_element(ExprGraph& graph, std::string_view functor, DType dtype) {
  const bool is_largest = functor == "maximum";
  if (!is_largest && functor != "minimum") {
    // Adding -0 keeps the sign of a zero.
    const Scalar zero = is_exact(dtype) ? Scalar(0) : Scalar(Complex(-0.0, -0.0));
    return graph.constant(functor == "mul" || functor == "bitwise_and" ? Scalar(1) : zero, dtype, {});
  }
  if (!is_exact(dtype)) return graph.constant(is_largest ? -HUGE_VAL : HUGE_VAL, dtype, {});
  return graph.constant(is_largest ? integer_range(dtype).low : integer_range(dtype).high, dtype, {});
}

Expr* reduce(ExprGraph& graph, std::string_view functor, Expr* x, const Ints& dims) {
  const Ints strides = strides_without_gaps(x->shape, x->natural_strides);
  Ints order;
  Ints shape;
  for (const int64_t dim : iota(x->rank())) {
    if (llvm::is_contained(dims, dim)) continue;
    order.push_back(dim);
    shape.push_back(x->shape[dim]);
  }
  Ints reduced = dims;
  llvm::stable_sort(reduced, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  llvm::append_range(order, reduced);
  int64_t length = 1;
  bool has_innermost = false;
  for (const int64_t dim : dims) {
    length *= x->shape[dim];
    has_innermost = has_innermost || (strides[dim] == 1 && x->shape[dim] > 1);
  }

  Expr* start = functor == "add" ? graph.constant(0, x->dtype, {}) : neutral_element(graph, functor, x->dtype);
  if (x->count() == 0) return graph.constant_like(*start, shape);
  if (length == 1) return graph.map(functor, {graph.constant_like(*start, shape), graph.reshape(x, shape)});
  shape.push_back(length);
  constexpr int64_t kTooShortToShare = 4;
  return reduce_last(graph, functor, graph.reshape(graph.permute(x, order), shape), start,
                     has_innermost && length > kTooShortToShare);
}

}  // namespace primref::cuda::compiler
