// The operands of the kernels that work element by element.
#pragma once

#include <primref/core/element.h>
#include <primref/graph/stage.h>
#include <primref/meta/dims.h>

#include "device/pointwise.h"
#include "dims.h"

namespace primref::cuda {

inline Operand constant(const Scalar& value, DType dtype) {
  Operand operand{.dtype = dtype};
  store_scalar(reinterpret_cast<std::byte*>(&operand.constant), dtype, value);
  return operand;
}

/// Numbers the elements of a tensor in the order of its memory, and walks other tensors in step with it.
class Walk {
 public:
  explicit Walk(const Tensor& leader) : shape_(leader.shape()), order_(iota(leader.rank())) {
    llvm::stable_sort(order_,
                      [&](int64_t a, int64_t b) { return leader.stride(a).value() > leader.stride(b).value(); });
  }

  uint64_t count() const { return product(shape_).value(); }

  Operand over(const Tensor& tensor) const {
    const Shape strides = broadcast_strides(tensor, shape_);
    StridedDims dims;
    for (const int64_t d : order_) dims.push_back({shape_[d].value(), strides[d].value() * size_of(tensor.dtype())});
    return {.data = tensor.data(), .dtype = tensor.dtype(), .in_bytes = offset_map<uint64_t>(dims)};
  }

 private:
  Shape shape_;
  Ints order_;
};

/// Whether the kernels can read and write every tensor of the call as numbers.
inline bool has_convertible_dtypes(const Call& call) {
  bool all_are = true;
  const auto visit = [&](const Tensor& tensor) { all_are = all_are && is_convertible(tensor.dtype()); };
  for (const Value& arg : call.args) arg.for_each_tensor(visit);
  for (const Value& result : call.results) result.for_each_tensor(visit);
  return all_are;
}

}  // namespace primref::cuda
