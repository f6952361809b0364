// Ops that move elements: views, joins, padding and sorting.
#include <primref/meta/dims.h>

#include "table.h"

namespace primref::hlo {
namespace {

Ssa expand(const Step& s) {
  Function& f = s.f;
  Ssa x = s.self();
  // A dim that may be 1 or the result's is read at positions that suit both.
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    const Size& wanted = s.shape()[dim];
    if (same(x.shape[dim], 1) || same(x.shape[dim], wanted)) continue;
    const Ssa positions =
        Expr(f, f.iota(DType::int64, wanted, 0))(Basic::minimum, f.broadcast(f.number(x.shape[dim] - 1), wanted, {}));
    Ints order = iota(x.rank());
    std::swap(order[0], order[dim]);
    x = f.rearrange(f.gather(f.rearrange(x, order), {positions}), order);
  }
  return f.broadcast(x, s.shape(), iota(x.rank()));
}

Ssa parts_of(Function& f, const Ssa& z) {
  const DType dtype = real_dtype(z.dtype);
  return f.stack({f.basic(Basic::real, z, dtype), f.basic(Basic::imaginary, z, dtype)});
}

Ssa from_parts(Function& f, const Ssa& parts, DType dtype) {
  const auto part = [&](int64_t which) {
    return f.reshape(f.slice(parts, parts.rank() - 1, which, 1, 1), Sizes(parts.shape).drop_back());
  };
  return f.basic(Basic::complex, {part(0), part(1)}, dtype);
}

/// `bitcast_convert` takes no bools and no complex numbers, and gives a difference in size a dim of its own.
Ssa reinterpret(const Step& s) {
  Function& f = s.f;
  Ssa x = s.self();
  x = is_complex(x.dtype) ? parts_of(f, x) : x.dtype == DType::boolean ? f.convert(x, DType::uint8) : x;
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
  const auto amounts = s.arg<Ints>("pad");
  const int64_t rank = s.self().rank();
  Ints before(rank, 0);
  Ints after(rank, 0);
  for (int64_t pair = 0; 2 * pair < std::ssize(amounts); ++pair) {
    before[rank - 1 - pair] = amounts[2 * pair];
    after[rank - 1 - pair] = amounts[2 * pair + 1];
  }
  return s.f.op("pad", {s.self(), s.f.constant(s.arg<Scalar>("value"), s.dtype())}, s.dtype(), s.shape(),
                fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}", array_of(before),
                            array_of(after), array_of(Ints(rank, 0))));
}

Ssa flip(const Step& s) {
  if (s.self().rank() == 0) return s.self();
  return s.f.op("reverse", s.self(), s.dtype(), s.shape(),
                "dimensions = " + array_of(wrap_dims(s.arg<Ints>("dims"), s.self().rank())));
}

Ssas sort(const Step& s) {
  Function& f = s.f;
  const auto dim = s.arg<int64_t>("dim");
  const auto descends = s.arg<bool>("descending");
  const Ssas operands{s.self(), f.iota(DType::int64, s.shape(), dim)};
  const Ssa value{.dtype = s.dtype()};
  const Ssa position{.dtype = DType::int64};
  const std::string comes_first = f.region({value, value, position, position}, [&](llvm::ArrayRef<Ssa> pair) {
    const Expr smaller(f, pair[descends ? 1 : 0]);
    const Expr larger(f, pair[descends ? 0 : 1]);
    // NaN is the largest.
    return Ssas{is_floating(s.dtype()) ? smaller.is(smaller) & ~(smaller >= larger) : smaller < larger};
  });
  return f.op("sort", operands, operands, fmt::format("dimension = {} : i64, is_stable = true", dim), comes_first);
}

}  // namespace

void add_movements(Table& table) {
  table.add("view_copy", [](const Step& s) { return s.f.reshape(s.self(), s.shape()); });
  table.add("permute_copy", [](const Step& s) { return s.f.rearrange(s.self(), s.arg<Ints>("dims")); });
  table.add("expand_copy", expand);
  table.add("slice_copy.Tensor", [](const Step& s) {
    const auto dim = s.arg<int64_t>("dim");
    return s.f.slice(s.self(), dim, s.arg<Size>("start"), s.shape()[dim], s.arg<Size>("step"));
  });
  table.add("slice_scatter", [](const Step& s) {
    return s.f.update_slice(s.self(), s.operand("src"), s.arg<int64_t>("dim"), s.arg<Size>("start"));
  });
  table.add("cat", [](const Step& s) { return s.f.concatenate(s.operands(), s.arg<int64_t>("dim")); });
  table.add("view_copy.dtype", reinterpret);
  table.add("view_as_real_copy", [](const Step& s) { return parts_of(s.f, s.self()); });
  table.add("view_as_complex_copy", [](const Step& s) { return from_parts(s.f, s.self(), s.dtype()); });
  table.add_with_results("sort", sort);
  table.add_own("constant_pad_nd", pad, {.first_static_dim = 0});
  table.add_own("flip", flip);
}

}  // namespace primref::hlo
