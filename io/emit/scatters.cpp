// Gathers and scatters. A compiler may make a scatter's writes in any order, and at once.
#include <primref/meta/dims.h>
#include <primref/meta/scatter_checks.h>

#include "table.h"

namespace primref::emit {
namespace {

/// For each row of indices, the last row that is equal to it. `places` has the sizes of the indexed dims.
Ssa last_equal_rows(Function& f, const Ssas& indices, Sizes places) {
  const Size rows = indices.front().shape.front();
  const DType dtype = surely(rows > INT32_MAX) ? DType::int64 : DType::int32;
  // A table with an entry for each place would cost more than comparing each pair of a few rows.
  if (rows.is_concrete() && rows.typical() * rows.typical() <= product(places).typical()) {
    const Shape pairs{rows, rows};
    Expr later(f, f.iota(dtype, pairs, 1));
    for (const Ssa& index : indices)
      later = later.of(f.broadcast(index, pairs, {0})).is(f.broadcast(index, pairs, {1})).pick(later, 0);
    return f.reduce(later, {1}, Combine::maximum);
  }
  return f.gather(f.scatter(f.filled(0, dtype, places), indices, f.iota(dtype, rows, 0), Combine::maximum, false),
                  indices);
}

Ssa scatter(const SharedStep& s, Ssas indices, const Ssa& values, Combine how) {
  Function& f = s.f;
  const Size count = product(indices.front().shape);
  for (Ssa& index : indices) index = f.reshape(index, count);
  Ssa rows = f.reshape(values, with_new_dim(Sizes(s.shape()).drop_front(indices.size()), 0, count));
  // The last write counts. If all writes to one place have its values, their order does not matter.
  if (how == Combine::replace && !s.node.unique_indices && !values.fill)
    rows = f.gather(rows, {last_equal_rows(f, indices, Sizes(s.shape()).take_front(indices.size()))});
  return f.scatter(s.self(), std::move(indices), rows, how, s.node.unique_indices);
}

Ssa index_put(const SharedStep& s) {
  const Combine adding = s.dtype() == DType::boolean ? Combine::either : Combine::add;
  return scatter(s, s.operands("indices"), s.operand("values"), s.arg<bool>("accumulate") ? adding : Combine::replace);
}

Ssa scatter_reduce(const SharedStep& s) {
  const Ssa index = s.operand("index");
  Ssas indices;
  for (int64_t dim = 0; dim < index.rank(); ++dim)
    indices.push_back(dim == s.arg<int64_t>("dim") ? index : s.f.iota(index.dtype, index.shape, dim));
  const Reduction reduction = parse_reduction(s.arg<std::string_view>("reduce"));
  const Combine of_bools = reduction == Reduction::amax ? Combine::either : Combine::both;
  const Combine of_numbers = reduction == Reduction::amax   ? Combine::maximum
                             : reduction == Reduction::amin ? Combine::minimum
                                                            : Combine::multiply;
  return scatter(s, indices, s.operand("src"), s.dtype() == DType::boolean ? of_bools : of_numbers);
}

}  // namespace

void add_scatters(SharedTable& table) {
  table.add("index.Tensor", [](const SharedStep& s) { return s.f.gather(s.self(), s.operands("indices")); });
  table.add("index_put", index_put);
  table.add("scatter_reduce.two", scatter_reduce);
}

}  // namespace primref::emit
