// Reductions, sorting, matrix products and Fourier transforms.
#include <primref/meta/dims.h>

#include "table.h"

namespace primref::hlo {
namespace {

Ssa reduce(const Step& s, std::string_view combine, const Scalar& start) {
  const Ints dims = s.node.args[1].size_if() != nullptr ? Ints{s.arg<int64_t>(1)} : s.arg<Ints>(1);
  return s.f.op("reduce", {s.x(), s.f.constant(start, s.dtype())}, s.dtype(), s.shape(),
                "dimensions = " + array_of(dims), combiner(s.f, combine, s.dtype()));
}

Ssa extreme(const Step& s, bool is_largest) {
  if (is_floating(s.dtype())) return reduce(s, is_largest ? "maximum" : "minimum", is_largest ? -HUGE_VAL : HUGE_VAL);
  const auto [least, most] = integer_range(s.dtype());
  return reduce(s, is_largest ? "maximum" : "minimum", is_largest ? least : most);
}

Ssas sort(const Step& s) {
  Function& f = s.f;
  const auto dim = s.arg<int64_t>(1);
  const Ssas operands{s.x(), f.iota(DType::int64, s.shape(), dim)};
  const Ssa value{"", s.dtype(), {}};
  const Ssa position{"", DType::int64, {}};
  const std::string comes_first = f.region({value, value, position, position}, [&](llvm::ArrayRef<Ssa> pair) {
    const Ssa& smaller = pair[s.arg<bool>(2) ? 1 : 0];
    const Ssa& larger = pair[s.arg<bool>(2) ? 0 : 1];
    if (!is_floating(s.dtype())) return Ssas{f.compare("LT", smaller, larger)};
    // NaN is the largest.
    return Ssas{f.map("and", {f.compare("EQ", smaller, smaller), f.map("not", f.compare("GE", smaller, larger))})};
  });
  return f.op("sort", operands, operands, fmt::format("dimension = {} : i64, is_stable = true", dim), comes_first);
}

Ssa matrix_product(const Step& s) {
  Function& f = s.f;
  const int64_t rank = s.x().rank();
  // IREE miscompiles a product over a dim of 1.
  if (same(s.x().shape.back(), 1))
    return f.map("multiply", {f.broadcast(f.convert(s.x(), s.dtype()), s.shape(), iota(rank)),
                              f.broadcast(f.convert(s.x(1), s.dtype()), s.shape(), iota(rank))});
  return f.op("dot_general", {s.x(), s.x(1)}, s.dtype(), s.shape(),
              fmt::format("dot_dimension_numbers = #stablehlo.dot<{}lhs_contracting_dimensions = [{}], "
                          "rhs_contracting_dimensions = [{}]>, {}",
                          rank == 3 ? "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], " : "", rank - 1,
                          rank - 2, kFullPrecision));
}

/// StableHLO transforms last dims, and its inverse divides by the length.
Ssa transform(const Step& s) {
  Function& f = s.f;
  const bool is_forward = s.arg<bool>(3);
  Ssa x = s.x();
  double points = 1;
  for (const int64_t dim : s.arg<Ints>(1)) {
    const Size length = s.shape()[dim];
    if (!length.is_concrete()) fail(ErrorKind::unsupported, "StableHLO's fft needs a static length, not {}", length);
    points *= static_cast<double>(length.value());
    Ints order = iota(x.rank());
    std::swap(order[dim], order.back());
    x = f.transpose(x, order);
    x = f.op("fft", x, x.dtype, x.shape,
             fmt::format("fft_type = #stablehlo<fft_type {}>, fft_length = {}", is_forward ? "FFT" : "IFFT",
                         array_of({length.value()})));
    x = f.transpose(x, order);
  }
  const double scale = std::pow(points, (is_forward ? 0 : 1) - 0.5 * s.arg<double>(2));
  return scale == 1 ? x : f.map("multiply", {x, f.like(x, scale)});
}

}  // namespace

void add_reductions(Table& table) {
  table.add("sum.dim_IntList", [](const Step& s) { return reduce(s, "add", 0); });
  table.add("prod.dim_int", [](const Step& s) { return reduce(s, "multiply", 1); });
  table.add("all.dims", [](const Step& s) { return reduce(s, "and", true); });
  table.add("amax", [](const Step& s) { return extreme(s, true); });
  table.add("amin", [](const Step& s) { return extreme(s, false); });
  table.add_with_results("sort", sort);
  for (const char* op : {"mm", "bmm", "mm.dtype", "bmm.dtype"}) table.add(op, matrix_product);
  table.add("_fft_c2c", transform);
}

}  // namespace primref::hlo
