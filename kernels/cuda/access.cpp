#include "access.h"

#include <primref/meta/dims.h>

namespace primref::cuda {
namespace {

template <class StrideOf>
StridedDims seen_by(const Access::Dims& dims, StrideOf stride_of) {
  StridedDims seen;
  for (const Access::Dim& dim : dims) seen.push_back({dim.size, stride_of(dim)});
  return seen;
}

StridedDims in_index(const Access::Dims& dims, size_t axis) {
  return seen_by(dims, [&](const Access::Dim& dim) { return dim.in_indices[axis]; });
}

/// A stride that is never taken must not spoil an alignment.
int64_t taken(int64_t size, int64_t stride) { return size > 1 ? stride : 0; }

StridedDims whole_of_indexed(const Access& access) {
  StridedDims dims = in_indexed(access.dims);
  for (const Access::Axis& axis : access.axes) dims.push_back({axis.high, axis.stride});
  return dims;
}

}  // namespace

StridedDims in_indexed(const Access::Dims& dims) { return seen_by(dims, std::mem_fn(&Access::Dim::indexed)); }
StridedDims in_plain(const Access::Dims& dims) { return seen_by(dims, std::mem_fn(&Access::Dim::plain)); }

Access::Access(Sizes shape, const Tensor& indexed, Sizes indexed_strides, const Tensor& plain)
    : dtype(indexed.dtype()), indexed(indexed.data()), plain(plain.data()) {
  const int64_t bytes = size_of(dtype);
  const Shape plain_strides = broadcast_strides(plain, shape);
  for (size_t d = 0; d < shape.size(); ++d) {
    const int64_t size = shape[d].value();
    dims.push_back(
        {size, taken(size, indexed_strides[d].value()) * bytes, taken(size, plain_strides[d].value()) * bytes});
  }
}

Access Access::of_index(const Tensor& index, int64_t low, int64_t high) {
  Access access(index.shape(), index, Shape(index.rank(), 0), index);
  access.add_axis(index, index.strides(), low, high, 0);
  return access;
}

void Access::add_axis(const Tensor& index, Sizes strides, int64_t low, int64_t size, int64_t stride) {
  if (axes.size() == kMaxAxes) fail(ErrorKind::unsupported, "the cuda backend indexes at most {} dims", kMaxAxes);
  for (size_t d = 0; d < dims.size(); ++d) dims[d].in_indices[axes.size()] = taken(dims[d].size, strides[d].value());
  axes.push_back({{index.data(), index.dtype() == DType::int32}, low, size, taken(size, stride) * size_of(dtype)});
}

bool Access::indexed_overlaps() const {
  StridedDims whole = whole_of_indexed(*this);
  llvm::sort(whole, [](const StridedDim& a, const StridedDim& b) { return a.stride < b.stride; });
  int64_t reach = 0;
  for (const auto& [size, stride] : whole) {
    if (stride != 0 && stride <= reach) return true;
    reach += (size - 1) * stride;
  }
  return false;
}

int64_t Access::take_contiguous_bytes() {
  int64_t bytes = size_of(dtype);
  const auto continues = [&](const Dim& dim) {
    return dim.indexed == bytes && dim.plain == bytes && !dim.moves_an_index();
  };
  for (auto* next = llvm::find_if(dims, continues); next != dims.end(); next = llvm::find_if(dims, continues)) {
    bytes *= next->size;
    dims.erase(next);
  }
  return bytes;
}

int64_t Access::widest_word(int64_t piece_bytes) const {
  uint64_t bits = kWidestWord | piece_bytes | reinterpret_cast<uintptr_t>(indexed) | reinterpret_cast<uintptr_t>(plain);
  for (const Dim& dim : dims) bits |= dim.indexed | dim.plain;
  for (const Axis& axis : axes) bits |= axis.stride;
  return int64_t{1} << std::countr_zero(bits);
}

int64_t Access::largest_number(int64_t word_bytes) const {
  int64_t largest = std::max(last_offset(whole_of_indexed(*this)), last_offset(in_plain(dims))) / word_bytes;
  for (size_t a = 0; a < axes.size(); ++a) largest = std::max(largest, last_offset(in_index(dims, a)));
  return std::max(largest + 1, count_of(in_plain(dims)));
}

template <class Offset>
Lookup<Offset> Access::lookup(const Dims& walked, int64_t unit, Alarm alarm) const {
  Lookup<Offset> lookup{alarm, static_cast<int>(axes.size()), offset_map<Offset>(in_indexed(walked), unit)};
  for (size_t a = 0; a < axes.size(); ++a) {
    const auto& [indices, low, high, stride] = axes[a];
    lookup.axes[a] = {indices, low, high, static_cast<Offset>(stride / unit), offset_map<Offset>(in_index(walked, a))};
  }
  return lookup;
}

template Lookup<uint32_t> Access::lookup(const Dims&, int64_t, Alarm) const;
template Lookup<uint64_t> Access::lookup(const Dims&, int64_t, Alarm) const;

}  // namespace primref::cuda
