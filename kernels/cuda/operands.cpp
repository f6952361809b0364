#include "operands.h"

#include <primref/core/element.h>
#include <primref/meta/dims.h>

namespace primref::cuda {
namespace {

/// How many of the innermost dims can be walked with one stride.
size_t even_rank(const StridedDims& dims) {
  size_t first = dims.size() - 1;
  while (first > 0 && dims[first - 1].stride == dims[first].size * dims[first].stride) --first;
  return dims.size() - first;
}

void merge_innermost(StridedDims& dims, size_t rank) {
  for (; rank > 1; --rank) {
    const StridedDim inner = dims.pop_back_val();
    dims.back() = {dims.back().size * inner.size, inner.stride};
  }
}

}  // namespace

WidestWord element_of(const Scalar& value, DType dtype) {
  WidestWord word{};
  store_scalar(reinterpret_cast<std::byte*>(&word), dtype, value);
  return word;
}

uint64_t cut_into_groups(StridedDims& dims, int width) {
  const auto [length, step] = dims.back();
  dims.back() = {(length + width - 1) / width, step * width};
  return step;
}

Walk::Walk(const Tensor& result, llvm::ArrayRef<Value> inputs, int width) : shape_(result.shape()) {
  for (int64_t d = 0; d < result.rank(); ++d) {
    if (shape_[d].value() > 1) order_.push_back(d);
  }
  llvm::stable_sort(order_, [&](int64_t a, int64_t b) { return result.stride(a).value() > result.stride(b).value(); });
  StridedDims dims = dims_of(result);
  line_rank_ = even_rank(dims);
  for (const Value& input : inputs)
    input.for_each_tensor([&](const Tensor& tensor) { line_rank_ = std::min(line_rank_, even_rank(dims_of(tensor))); });
  merge_innermost(dims, line_rank_);
  grouping_ = {dims.back().size, width};
  cut_into_groups(dims, width);
  groups_ = count_of(dims);
}

StridedDims Walk::dims_of(const Tensor& tensor) const {
  if (order_.empty()) return {{1, 0}};
  const Shape strides = broadcast_strides(tensor, shape_);
  StridedDims dims;
  for (const int64_t d : order_) dims.push_back({shape_[d].value(), strides[d].value() * size_of(tensor.dtype())});
  return dims;
}

Operand Walk::over(const Tensor& tensor) const {
  StridedDims dims = dims_of(tensor);
  merge_innermost(dims, line_rank_);
  const uint64_t step = cut_into_groups(dims, grouping_.width);
  return {tensor.data(), tensor.dtype(), step, offset_map<uint64_t>(dims)};
}

Input Walk::over(const Value& input, DType dtype) const {
  const auto* number = input.get_if<Scalar>();
  return number != nullptr ? Input{{.dtype = dtype}, element_of(*number, dtype)} : Input{over(input.tensor())};
}

}  // namespace primref::cuda
