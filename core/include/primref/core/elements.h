// Element-by-element access to host tensors: slow, obvious, and right for any layout.
#pragma once

#include <primref/core/element.h>
#include <primref/core/tensor.h>

#include <vector>

namespace primref {

using Position = llvm::ArrayRef<int64_t>;

/// Visits every position of a concrete shape in row-major order.
void for_each_position(Sizes shape, llvm::function_ref<void(Position)> visit);

class Elements {
 public:
  explicit Elements(const Tensor& tensor);

  /// The position may belong to any shape that the tensor broadcasts to.
  std::byte* at(Position position) const {
    int64_t offset = 0;
    position = position.take_back(steps_.size());
    for (size_t dim = 0; dim < steps_.size(); ++dim) offset += position[dim] * steps_[dim];
    return first_ + offset;
  }

  template <class Wide>
  Wide get(Position position) const {
    return load<Wide>(at(position), dtype_);
  }
  template <class Wide>
  void set(Position position, Wide value) const {
    store(at(position), dtype_, value);
  }
  Scalar scalar(Position position) const { return load_scalar(at(position), dtype_); }
  /// Moves the bits if the dtypes are equal, and converts otherwise.
  void assign(Position position, const Elements& source, Position from) const;

 private:
  std::byte* first_;
  Ints steps_;  // in bytes
  DType dtype_;
};

/// Broadcasts and converts `source` into `target`.
void copy_elements(const Tensor& target, const Tensor& source);

/// A contiguous host tensor with the given values in row-major order.
Tensor make_tensor(DType dtype, Sizes shape, llvm::ArrayRef<Scalar> values);

/// A host tensor's values in row-major order.
template <class Wide>
std::vector<Wide> values_of(const Tensor& tensor) {
  std::vector<Wide> values;
  const Elements elements(tensor);
  for_each_position(tensor.shape(), [&](Position position) { values.push_back(elements.get<Wide>(position)); });
  return values;
}

}  // namespace primref
