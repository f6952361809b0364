// The strides that PyTorch gives to a new tensor.
#pragma once

#include <primref/graph/checker.h>

namespace primref {

/// Dense strides that follow the order of the operands' strides, which are given already stretched to `shape`.
/// Earlier operands decide first, and a stride of 0 says nothing.
Shape strides_following(Sizes shape, llvm::ArrayRef<Shape> operands);
/// The result of an op that works element by element on operands that broadcast to `shape`.
Tensor elementwise_result(DType dtype, Sizes shape, llvm::ArrayRef<Tensor> operands);

/// For a copy of `tensor` in a memory format. Preserving keeps a dense layout, and closes the gaps in any other.
Shape strides_like(const Tensor& tensor, MemoryFormat format = MemoryFormat::preserve_format);
/// An error if the format needs another rank.
Shape strides_in(MemoryFormat format, Sizes shape);
/// A channels-last format if the tensor's strides are in that order, else the contiguous one.
MemoryFormat suggested_format(const Tensor& tensor);

/// The strides with which `tensor` can be seen as `shape` without a copy, if any.
std::optional<Shape> view_strides(const Tensor& tensor, Sizes shape);
/// The same, for the sizes that earlier asserts let through.
std::optional<Shape> view_strides(const Tensor& tensor, Sizes shape, const SizeFacts* asserted);
/// The strides that the view has wherever it exists, for symbolic sizes that leave that open.
Shape strides_if_viewable(const Tensor& tensor, Sizes shape);

/// Whether the tensor can be seen as `shape`, which has as many elements. It is exact at sizes of 1 too.
Condition is_viewable(const Tensor& tensor, Sizes shape);
/// Whether the tensor has these strides on each dim that is longer than 1.
Condition is_laid_out(const Tensor& tensor, Sizes strides);

}  // namespace primref
