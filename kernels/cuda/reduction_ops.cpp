// Reductions and running sums, in passes whose order of operations depends on shapes and strides alone.
#include <primref/meta/dims.h>

#include "families.h"
#include "operands.h"

namespace primref::cuda {
namespace {

int64_t divided_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

/// Strides are in bytes.
struct ReducedDim {
  int64_t size;
  int64_t in_source;
  int64_t in_result;
};
/// Outermost in the source first, and never empty.
using DimList = llvm::SmallVector<ReducedDim, 4>;

StridedDims seen_in(const DimList& dims, int64_t ReducedDim::*stride) {
  StridedDims seen;
  for (const ReducedDim& dim : dims) seen.push_back({dim.size, dim.*stride});
  return seen;
}

/// A stride of 0 counts as the largest, since nothing is gained by walking it first.
uint64_t distance(const ReducedDim& dim) { return static_cast<uint64_t>(dim.in_source) - 1; }

DimList sorted_and_merged(DimList dims) {
  llvm::stable_sort(dims, [](const ReducedDim& a, const ReducedDim& b) { return distance(a) > distance(b); });
  DimList merged;
  for (const ReducedDim& dim : dims) {
    if (dim.size == 1) continue;
    ReducedDim* last = merged.empty() ? nullptr : &merged.back();
    if (last != nullptr && last->in_source == dim.size * dim.in_source && last->in_result == dim.size * dim.in_result) {
      *last = {last->size * dim.size, dim.in_source, dim.in_result};
    } else {
      merged.push_back(dim);
    }
  }
  return merged.empty() ? DimList{{1, 0, 0}} : merged;
}

struct Buffer {
  std::byte* data;
  DType dtype;
};

/// Among how many threads the groups of one result are shared.
int64_t shares_for(int64_t kept, int64_t folded, bool folds_lines) {
  constexpr int64_t kMostGroups = 32;
  // On a large tensor a second pass pays if it lets neighbouring threads read whole cache lines.
  constexpr int64_t kGroupsInCacheLine = 8;
  constexpr int64_t kManyGroups = 1 << 18;
  const bool spreads = folds_lines && kept * folded >= kManyGroups;
  return std::max(divided_up(folded, kMostGroups), spreads ? std::min(kGroupsInCacheLine, folded / kBatchItems) : 1);
}

void reduce_in_passes(Machine& machine, Reducer reducer, Buffer source, Buffer result, DimList kept, DimList folded) {
  kept = sorted_and_merged(std::move(kept));
  folded = sorted_and_merged(std::move(folded));
  const bool folds_lines = distance(folded.back()) < distance(kept.back());
  const int width = reduced_width(size_of(source.dtype));
  StridedDims kept_in_source = seen_in(kept, &ReducedDim::in_source);
  StridedDims folded_in_source = seen_in(folded, &ReducedDim::in_source);
  const uint64_t step = cut_into_groups(folds_lines ? folded_in_source : kept_in_source, width);
  const int64_t shares = shares_for(count_of(kept_in_source), count_of(folded_in_source), folds_lines);

  const auto run_pass = [&](Buffer target, const DimList& dims, int64_t share_stride) {
    StridedDims in_target = seen_in(dims, &ReducedDim::in_result);
    const uint64_t target_step = folds_lines ? 0 : cut_into_groups(in_target, width);
    machine.run(Reduce{.reducer = reducer,
                       .folds_lines = folds_lines,
                       .grouping = {(folds_lines ? folded : kept).back().size, width},
                       .kept = Divisor<uint64_t>(count_of(kept_in_source)),
                       .folded = static_cast<uint64_t>(count_of(folded_in_source)),
                       .shares = Divisor<uint64_t>(shares),
                       .source = {source.data, source.dtype, step, offset_map<uint64_t>(kept_in_source)},
                       .result = {target.data, target.dtype, target_step, offset_map<uint64_t>(in_target)},
                       .folded_in_source = offset_map<uint64_t>(folded_in_source),
                       .share_stride = static_cast<uint64_t>(share_stride)});
  };
  if (shares == 1) return run_pass(result, kept, 0);

  // The totals lie in the order of the threads that write them.
  const DType dtype = is_exact(source.dtype) ? DType::int64 : accumulator(source.dtype);
  DimList into_totals = kept;
  int64_t stride = size_of(dtype) * (folds_lines ? shares : 1);
  for (size_t d = kept.size(); d-- > 0; stride *= kept[d].size) into_totals[d].in_result = stride;
  const int64_t share_stride = folds_lines ? size_of(dtype) : stride;
  const Storage totals = machine.allocate(folds_lines ? stride : stride * shares);
  run_pass({totals.data.get(), dtype}, into_totals, share_stride);
  for (size_t d = 0; d < kept.size(); ++d) kept[d].in_source = into_totals[d].in_result;
  reduce_in_passes(machine, reducer, {totals.data.get(), dtype}, result, kept, {{shares, share_stride, 0}});
}

void reduce(Builder& b, Reducer reducer, const Tensor& out, const Tensor& terms, const Ints& dims) {
  if (same(terms.numel(), 0)) return fill(machine_of(b), out, reducer != Reducer::sum);
  const Shape in_result = contiguous_strides(reduced_shape(terms, dims, true));
  DimList kept;
  DimList folded;
  for (int64_t d = 0; d < terms.rank(); ++d) {
    const bool is_folded = llvm::is_contained(dims, d);
    (is_folded ? folded : kept)
        .push_back({terms.size(d).value(), terms.stride(d).value() * size_of(terms.dtype()),
                    is_folded ? 0 : in_result[d].value() * size_of(out.dtype())});
  }
  reduce_in_passes(machine_of(b), reducer, {terms.data(), terms.dtype()}, {out.data(), out.dtype()}, kept, folded);
}

/// Each term is converted to the sum's dtype first, but that needs no pass where it would not change the sum.
Tensor terms_of(Builder& b, const Tensor& self, DType dtype) {
  const bool wraps_alike = ExactTypes::has(self.dtype()) && is_integer(dtype);
  return wraps_alike || accumulator(self.dtype()) == dtype ? self : cast(b, self, dtype);
}

void sum_kernel(Builder& b, const Result& out, const Tensor& self, const Dims& dim) {
  reduce(b, Reducer::sum, out, terms_of(b, self, out.dtype()), reduced_dims(self, dim));
}

/// In the widest dtype, because a part of a product can overflow where the whole does not.
void prod_kernel(Builder& b, const Result& out, const Tensor& self, int64_t dim) {
  const DType wide = is_exact(out.dtype())     ? DType::int64
                     : is_complex(out.dtype()) ? DType::complex128
                                               : DType::float64;
  const Tensor products = wide == out.dtype() ? Tensor(out) : empty(b, out.shape(), wide);
  reduce(b, Reducer::prod, products, cast(b, cast(b, self, out.dtype()), wide), {wrap_dim(dim, self)});
  if (wide != out.dtype()) copy_(b, out, products);
}

Stage extreme(Reducer reducer) {
  return [reducer](Builder& b, const Result& out, const Tensor& self, const Ints& dim) {
    reduce(b, reducer, out, self, reduced_dims(self, dim));
  };
}

void all_kernel(Call& call, Builder& b, const Result& out, const Tensor& self) {
  reduce(b, Reducer::amin, out, cast(b, self, DType::boolean), all_dims(call));
}

template <class Total>
void scan(Machine& machine, Buffer source, Buffer result, int64_t outer, int64_t length, int64_t inner) {
  const auto lines = [](Buffer buffer) {
    return typename Scan<Total>::Lines{buffer.data, buffer.dtype, static_cast<uint64_t>(size_of(buffer.dtype))};
  };
  const int64_t chunks = divided_up(length, kScanChunk);
  Scan<Total> pass{.threads = static_cast<uint64_t>(outer * chunks * inner),
                   .length = static_cast<uint64_t>(length),
                   .chunks = Divisor<uint64_t>(chunks),
                   .inner = Divisor<uint64_t>(inner),
                   .source = lines(source)};
  std::optional<Scratch<Total>> totals;
  if (chunks > 1) {
    pass.totals = totals.emplace(machine, pass.threads).data();
    machine.run(pass);
    const Buffer in_place{reinterpret_cast<std::byte*>(pass.totals), kDTypeOf<Total>};
    scan<Total>(machine, in_place, in_place, outer, chunks, inner);
  }
  pass.result = lines(result);
  machine.run(pass);
}

void cumsum_kernel(Builder& b, const Result& out, const Tensor& self, int64_t dim) {
  if (same(out.numel(), 0)) return;
  if (self.rank() == 0) {
    copy_(b, out, self);
    return;
  }
  dim = wrap_dim(dim, self);
  const Tensor terms = contiguous(b, terms_of(b, self, out.dtype()));
  const Sizes shape = self.shape();
  const auto in = [&]<class Total>(Total) {
    scan<Total>(machine_of(b), {terms.data(), terms.dtype()}, {out.data(), out.dtype()},
                product(shape.take_front(dim)).value(), shape[dim].value(), product(shape.drop_front(dim + 1)).value());
  };
  is_exact(out.dtype()) ? in(int64_t{}) : is_complex(out.dtype()) ? in(ComplexOf<double>{}) : in(double{});
}

}  // namespace

void add_reduction_kernels(AddKernel add) {
  add("sum.dim_IntList", {sum_kernel});
  add("prod.dim_int", {prod_kernel});
  add("amax", {extreme(Reducer::amax)});
  add("amin", {extreme(Reducer::amin)});
  add("all", {all_kernel});
  add("all.dims", {all_kernel});
  add("cumsum", {cumsum_kernel});
}

}  // namespace primref::cuda
