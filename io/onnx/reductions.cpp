// Reductions and running sums.
#include <primref/meta/dims.h>

#include <cmath>

#include "emit/arithmetic.h"
#include "table.h"

namespace primref::onnx {
namespace {

Shape without_dims(Shape shape, const Ints& dims) {
  for (const int64_t dim : llvm::reverse(dims)) shape = without_dim(shape, dim);
  return shape;
}

Expr reduced(Function& f, std::string_view type, const Ssa& x, const Ints& dims) {
  return f.op(type, {x, f.constant_list(dims)}, x.dtype, without_dims(x.shape, dims), {{"keepdims", int64_t{0}}});
}

/// Integer sums and products that wrap around, which MatMul and ScatterElements do.
Ssa wrapping_reduction(Function& f, const Ssa& x, const Ints& dims, Combine how) {
  const Shape shape = without_dims(x.shape, dims);
  Ints order = iota(x.rank());
  std::stable_partition(order.begin(), order.end(), [&](int64_t dim) { return !llvm::is_contained(dims, dim); });
  const Ssa moved = f.transpose(x, order);
  const Size rows = product(shape);
  const Size terms = product(Sizes(moved.shape).take_back(dims.size()));
  const Ssa matrix = f.reshape(moved, {rows, terms});
  const Ssa column =
      how == Combine::add
          ? f.op("MatMul", {matrix, f.filled(1, x.dtype, {terms, 1})}, x.dtype, {rows, 1})
          : f.map("ScatterElements", {f.filled(1, x.dtype, {rows, 1}), f.filled(0, DType::int64, matrix.shape), matrix},
                  {{"axis", int64_t{1}}, {"reduction", std::string_view("mul")}});
  return f.reshape(column, shape);
}

/// Whether any of the bools is true. Their sum is right for no elements too, and cannot round to 0.
Expr any(Function& f, const Expr& x, const Ints& dims) {
  return reduced(f, "ReduceSum", x.to(DType::float32), dims) > 0;
}

Ssas mean(const Step& s) {
  const Expr x = s.self();
  Ints dims = s.given("dim").is_none() ? Ints() : s.arg<Ints>("dim");
  if (x.rank() == 0) return declined();
  dims = dims.empty() ? iota(x.rank()) : wrap_dims(dims, x.rank());
  llvm::sort(dims);
  Function& f = s.f;
  Size count = 1;
  Shape kept = x.shape;
  for (const int64_t dim : dims) count *= std::exchange(kept[dim], 1);
  const bool pools = x.rank() == 4 && dims == Ints{2, 3} && f.takes("GlobalAveragePool", x.dtype) && surely(count > 0);
  Expr means = pools ? f.op("GlobalAveragePool", {x}, x.dtype, kept)
                     : f.op("ReduceMean", {x, f.constant_list(dims)}, x.dtype, kept);
  // ONNX leaves the mean of no elements open.
  if (possibly(count == 0)) {
    const Expr is_empty(f, f.convert(f.number((count == 0).indicator()), DType::boolean));
    means = means - f.expand(is_empty.pick(NAN, Expr(f, f.constant(0, x.dtype))), kept);
  }
  return {f.reshape(means, s.shape())};
}

Ssa running_sum(const Step& s) {
  if (!s.f.takes("CumSum", s.dtype())) return {};
  return s.f.map("CumSum", {s.self(), s.f.constant(s.arg<int64_t>("dim"), DType::int64)});
}

}  // namespace

Ssa Function::reduce(const Ssa& x, const Ints& dims, Combine how) {
  if (dims.empty()) return x;
  if (same(product(x.shape), 0)) return filled(emit::identity_of(how, x.dtype), x.dtype, without_dims(x.shape, dims));
  const Expr terms(*this, x);
  if (x.dtype == DType::boolean) {
    const bool needs_all = how == Combine::both || how == Combine::minimum;
    return needs_all ? ~any(*this, ~terms, dims) : any(*this, terms, dims);
  }
  if (how == Combine::add || how == Combine::multiply) {
    if (is_integer(x.dtype) && has(OnnxDefect::integer_reductions)) return wrapping_reduction(*this, x, dims, how);
    return reduced(*this, how == Combine::add ? "ReduceSum" : "ReduceProd", x, dims);
  }
  Expr extreme = reduced(*this, how == Combine::minimum ? "ReduceMin" : "ReduceMax", x, dims);
  if (how == Combine::maximum_of_numbers || !is_floating(x.dtype) || !has(OnnxDefect::dropped_nans)) return extreme;
  return any(*this, terms.is_nan(), dims).pick(NAN, extreme);
}

void add_reductions(Table& table) {
  add_layer(table, "mean.dim", "ReduceMean", mean);
  table.add("cumsum", running_sum);
}

}  // namespace primref::onnx
