// The geometry of advanced indexing, which `index` and `index_put_` share.
#pragma once

#include <primref/graph/checker.h>

namespace primref {

/// The indices broadcast to one *block* of dims. In the result the block stands where the indexed dims stood if they
/// are adjacent, and first if they are not. The other dims of self are *kept*, in their order.
struct IndexPlan {
  /// One indexed dim of self.
  struct Axis {
    int64_t dim;
    /// Absent for a dim that a mask covers.
    Tensor index;
    /// The place of the index or mask in the list.
    size_t entry;
  };

  /// Checks the list of indices against self.
  IndexPlan(Checker& m, const Tensor& self, const Tensors& indices);
  /// For a loop or a kernel, whose arguments have been checked.
  static IndexPlan of(const Tensor& self, const Tensors& indices);

  llvm::SmallVector<Axis, 4> axes;
  Ints kept;
  Shape block;
  /// How many kept dims come before the block.
  int64_t block_start = 0;
  /// Of `self[indices]`.
  Shape shape;
  bool has_mask = false;

  /// The strides of self, and of an index, along each dim of `shape`.
  Shape strides_of_self(const Tensor& self) const;
  Shape strides_of_index(const Tensor& index) const;
  /// The strides that PyTorch gives to `self[indices]`.
  Shape result_strides(const Tensor& self) const;
  void require_in_range(Checker& m, const Tensor& self) const;
};

bool has_mask(const Tensors& indices);

}  // namespace primref
