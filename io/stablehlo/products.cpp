// Matrix products and Fourier transforms.
#include <primref/meta/dims.h>

#include "table.h"

namespace primref::hlo {
namespace {

/// A factor as it is stored, and the dim that the product sums over.
std::pair<Ssa, int64_t> untransposed(Function& f, const Ssa& factor, int64_t summed) {
  if (!f.has_transposed_matrices(factor)) return {factor, summed};
  const int64_t last = factor.rank() - 1;
  return {f.transpose_matrices(factor), summed == last ? last - 1 : last};
}

Ssa matrix_product(const Step& s) {
  Function& f = s.f;
  const int64_t rank = s.self().rank();
  // With one term there is nothing to add, and an elementwise product fuses with its neighbours.
  if (same(s.self().shape.back(), 1)) {
    const auto stretched = [&](const Expr& factor) {
      return factor.of(f.broadcast(factor.to(s.dtype()), s.shape(), iota(rank)));
    };
    return stretched(s.self()) * stretched(s.operand("mat2"));
  }
  const auto [left, left_dim] = untransposed(f, s.self(), rank - 1);
  const auto [right, right_dim] = untransposed(f, s.operand("mat2"), rank - 2);
  return f.op("dot_general", {left, right}, s.dtype(), s.shape(),
              fmt::format("dot_dimension_numbers = #stablehlo.dot<{}lhs_contracting_dimensions = [{}], "
                          "rhs_contracting_dimensions = [{}]>, {}",
                          rank == 3 ? "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], " : "", left_dim,
                          right_dim, precision_config(f, left.dtype)));
}

/// StableHLO transforms last dims, and its inverse divides by the length.
Ssa transform(const Step& s) {
  Function& f = s.f;
  const bool is_forward = s.arg<bool>("forward");
  Ssa x = s.self();
  double points = 1;
  for (const int64_t dim : s.arg<Ints>("dim")) {
    const Size length = s.shape()[dim];
    if (!length.is_concrete()) fail(ErrorKind::unsupported, "StableHLO's fft needs a static length, not {}", length);
    points *= static_cast<double>(length.value());
    Ints order = iota(x.rank());
    std::swap(order[dim], order.back());
    x = f.rearrange(x, order);
    x = f.op("fft", x, x.dtype, x.shape,
             fmt::format("fft_type = #stablehlo<fft_type {}>, fft_length = {}", is_forward ? "FFT" : "IFFT",
                         array_of({length.value()})));
    x = f.rearrange(x, order);
  }
  const double scale = std::pow(points, (is_forward ? 0 : 1) - 0.5 * s.arg<double>("normalization"));
  return scale == 1 ? x : Expr(f, x) * scale;
}

}  // namespace

/// Half precision has no bits to lose, and a higher setting would keep XLA from fusing the product.
std::string precision_config(const Function& f, DType operands) {
  return fmt::format("precision_config = [#stablehlo<precision {0}>, #stablehlo<precision {0}>]",
                     is_half(operands) ? "DEFAULT" : f.module.precision);
}

void add_products(Table& table) {
  for (const char* op : {"mm", "bmm", "mm.dtype", "bmm.dtype"}) table.add(op, matrix_product);
  table.add("_fft_c2c", transform);
}

}  // namespace primref::hlo
