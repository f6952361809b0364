// The operands of the kernels that work on groups of elements.
#pragma once

#include <primref/graph/stage.h>

#include "device/groups.h"
#include "dims.h"

namespace primref::cuda {

/// A number as an element of `dtype`, at the start of a word.
WidestWord element_of(const Scalar& value, DType dtype);

/// Cuts the innermost of some dims into groups, and returns the bytes between the elements of one.
uint64_t cut_into_groups(StridedDims& dims, int width);

/// Numbers the groups of a result in the order of its memory, and walks other tensors in step with it.
class Walk {
 public:
  /// Only those inputs that are tensors count. The result must not be empty.
  Walk(const Tensor& result, llvm::ArrayRef<Value> inputs, int width);

  uint64_t groups() const { return groups_; }
  const Grouping& grouping() const { return grouping_; }
  Operand over(const Tensor& tensor) const;
  /// A number becomes a constant of `dtype`.
  Input over(const Value& input, DType dtype) const;

 private:
  /// In bytes.
  StridedDims dims_of(const Tensor& tensor) const;

  Shape shape_;
  /// The dims that are longer than 1, outermost first.
  Ints order_;
  /// How many of the innermost dims make up a line, along which every tensor has one stride.
  size_t line_rank_;
  Grouping grouping_;
  uint64_t groups_;
};

}  // namespace primref::cuda
