// Reductions and scans. Floating sums are carried in double and rounded once.
#include <primref/core/elements.h>
#include <primref/core/large_unsigned.h>
#include <primref/prims/prims.h>

#include "pointwise_math.h"

namespace primref {
namespace {

/// Folds the elements of `self` that differ only in `dims`, in row-major order, into one element of `out`.
template <class T, class Fold>
void fold_dims(const Tensor& out, const Tensor& self, const Ints& dims, std::optional<T> identity, Fold fold) {
  const Shape outer = reduced_shape(self, dims, true);
  Shape inner(self.rank(), 1);
  for (const int64_t dim : dims) inner = with_size(inner, dim, self.size(dim));
  const Elements source(self);
  const Elements result(out.view(outer, contiguous_strides(outer), 0));
  for_each_position(outer, [&](Position at) {
    std::optional<T> total = identity;
    Ints position(at.begin(), at.end());
    for_each_position(inner, [&](Position step) {
      for (size_t dim = 0; dim < at.size(); ++dim) position[dim] = at[dim] + step[dim];
      total = total ? fold(*total, source, position) : source.get<T>(position);
    });
    result.set(at, total.value_or(T{}));
  });
}

/// An element after its conversion to the dtype of the sum.
template <class T>
T term(const Elements& source, Position at, DType dtype) {
  const bool needs_magnitude = !is_exact(dtype) && large_unsigned(source, at);
  return (needs_magnitude ? Scalar(source.get<double>(at)) : source.scalar(at)).cast_to(dtype).as<T>();
}

DType sum_dtype(const Tensor& self, std::optional<DType> dtype) {
  const DType result = dtype.value_or(is_exact(self.dtype()) ? DType::int64 : self.dtype());
  require_arithmetic(result);
  return result;
}

void sum_loop(const Result& out, const Tensor& self, const Dims& dim) {
  with_wide_type(out.dtype(), [&]<class T>(T zero) {
    fold_dims<T>(out, self, reduced_dims(self, dim), zero, [&](T total, const Elements& source, Position at) {
      return math::plus(total, term<T>(source, at, out.dtype()));
    });
  });
}

Tensor prod_meta(const Tensor& self, int64_t dim, bool keepdim, std::optional<DType> dtype) {
  return sum_meta(self, Ints{dim}, keepdim, dtype);
}

void prod_loop(const Result& out, const Tensor& self, int64_t dim) {
  with_wide_type(out.dtype(), [&]<class T>(T) {
    fold_dims<T>(out, self, {wrap_dim(dim, self)}, T{1}, [&](T total, const Elements& source, Position at) {
      return math::times(total, term<T>(source, at, out.dtype()));
    });
  });
}

Tensor extreme_meta(Checker& m, const Tensor& self, const Ints& dim, bool keepdim) {
  if (!same(self.numel(), 0)) require_arithmetic(self.dtype(), Category::boolean, Category::floating);
  const Ints dims = reduced_dims(self, dim);
  for (const int64_t reduced : dims) {
    m.require(ErrorKind::index, self.size(reduced) > 0, "dim {} of {} is empty, so it has no extreme", reduced, self);
  }
  return Tensor::fresh(self.dtype(), reduced_shape(self, dims, keepdim));
}

template <bool kLargest>
void extreme_loop(const Result& out, const Tensor& self, const Ints& dim) {
  const auto run = [&]<class T>(T) {
    fold_dims<T>(out, self, reduced_dims(self, dim), std::nullopt, [](T best, const Elements& source, Position at) {
      return kLargest ? math::larger(best, source.get<T>(at)) : math::smaller(best, source.get<T>(at));
    });
  };
  is_exact(self.dtype()) ? run(int64_t{}) : run(double{});
}

void all_loop(Call& call, const Result& out, const Tensor& self) {
  fold_dims<bool>(out, self, all_dims(call), true,
                  [](bool so_far, const Elements& source, Position at) { return so_far && source.get<bool>(at); });
}

Tensor cumsum_meta(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  wrap_dim(dim, self);
  Tensor result = Tensor::fresh(sum_dtype(self, dtype), self.shape());
  if (self.rank() > 0 && !same(self.numel(), 0)) require_arithmetic(result.dtype(), Category::integer);
  return result;
}

void cumsum_loop(const Result& out, const Tensor& self, int64_t dim) {
  if (self.rank() == 0) return copy_elements(out, self);
  dim = wrap_dim(dim, self);
  const Elements source(self);
  const Elements result(out);
  with_wide_type(out.dtype(), [&]<class T>(T zero) {
    for_each_position(with_size(self.shape(), dim, 1), [&](Position line) {
      T total = zero;
      for (Ints at(line.begin(), line.end()); at[dim] < self.size(dim).value(); ++at[dim]) {
        total = math::plus(total, term<T>(source, at, out.dtype()));
        result.set(at, total);
      }
    });
  });
}

ValueRange range_of_sum(const RangeQuery& q) { return sum_of(q.operand(0), q.args[0].tensor().numel()); }

int64_t elements_per_result(const Call& call) {
  return call.args[0].tensor().numel().value() / call.results[0].tensor().numel().value();
}

int64_t length_of_dim(const Call& call) {
  const Tensor& self = call.args[0].tensor();
  return self.size(wrap_dim(call.arg<int64_t>(1), self)).value();
}

}  // namespace

Ints reduced_dims(const Tensor& self, const Dims& dims) {
  return dims && !dims->empty() ? wrap_dims(*dims, self.rank()) : iota(self.rank());
}

Ints all_dims(const Call& call) {
  const int64_t rank = call.args[0].tensor().rank();
  const auto dims = unpack<Dims>(call.named("dim"));
  return dims ? wrap_dims(*dims, rank) : iota(rank);
}

Shape reduced_shape(const Tensor& self, const Ints& dims, bool keepdim) {
  Shape shape;
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    if (!llvm::is_contained(dims, dim)) {
      shape.push_back(self.size(dim));
    } else if (keepdim) {
      shape.push_back(1);
    }
  }
  return shape;
}

Tensor sum_meta(const Tensor& self, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return Tensor::fresh(sum_dtype(self, dtype), reduced_shape(self, reduced_dims(self, dim), keepdim));
}

Tensor all_meta(Call& call, const Tensor& self) {
  const DType dtype = self.dtype() == DType::uint8 ? DType::uint8 : DType::boolean;
  const bool keepdim = unpack<std::optional<bool>>(call.named("keepdim")).value_or(false);
  return Tensor::fresh(dtype, reduced_shape(self, all_dims(call), keepdim));
}

void define_reductions(Registry& ops) {
  ops.add({
      .signature = "sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      .doc = "The sum over dims.",
      .meta = sum_meta,
      .loop = sum_loop,
      .kind = OpKind::reduction,
      .range = range_of_sum,
      .error = {.terms = elements_per_result},
      .is_additive = true,
  });
  ops.add({
      .signature = "prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      .doc = "The product over a dim.",
      .meta = prod_meta,
      .loop = prod_loop,
      .kind = OpKind::reduction,
      .range = [](const RangeQuery&) { return ValueRange(); },
      .error = {.ulps = 1, .roundings = elements_per_result},
  });
  ops.add({
      .signature = "amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor",
      .doc = "The largest element over dims; NaN wins.",
      .meta = extreme_meta,
      .loop = extreme_loop<true>,
      .kind = OpKind::reduction,
      .range = among_operands,
      .error = {.ulps = 0},
  });
  ops.add({
      .signature = "amin(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor",
      .doc = "The smallest element over dims; NaN wins.",
      .meta = extreme_meta,
      .loop = extreme_loop<false>,
      .kind = OpKind::reduction,
      .range = among_operands,
      .error = {.ulps = 0},
  });
  ops.add({
      .signature = "all(Tensor self) -> Tensor",
      .doc = "Whether no element is zero.",
      .meta = all_meta,
      .loop = all_loop,
      .kind = OpKind::reduction,
  });
  ops.add({
      .signature = "all.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor",
      .doc = "Whether no element is zero, over dims.",
      .meta = all_meta,
      .loop = all_loop,
      .kind = OpKind::reduction,
  });
  ops.add({
      .signature = "cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
      .doc = "The running sum along a dim.",
      .meta = cumsum_meta,
      .loop = cumsum_loop,
      .range = range_of_sum,
      .error = {.terms = length_of_dim},
      .is_additive = true,
      .works_along_dim = true,
  });
}

}  // namespace primref
