#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_indexing(Registry& ops);

inline constexpr IndexArgument kAdvancedIndices{
    "indices", {DType::int32, DType::int64, DType::boolean, DType::uint8}, Negatives::wrapped};

enum class Accumulate : bool { no, yes };

/// Elements, named as `index` and `index_put_` take them.
struct Selection {
  /// A view of the original tensor.
  Tensor self;
  Tensors indices;
};

void check_index_put(Checker& m, const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate);
/// What `nonzero` gives. Each column is contiguous, as it is in PyTorch.
Tensor positions_result(const Size& count, int64_t rank);
/// PyTorch treats `self[mask] = one_value` as `masked_fill_`, which takes a value of any dtype and any rank.
bool is_masked_fill(const Tensors& indices, const Tensor& values, bool accumulate);

Tensor index(Builder& b, const Tensor& self, const Tensors& indices);
void index_put_(Builder& b, const Tensor& self, const Tensors& indices, const Tensor& values,
                Accumulate accumulate = Accumulate::no);
Tensor nonzero(Builder& b, const Tensor& self);

/// The list that indexes one dim and leaves those before it alone.
Tensors only_at(int64_t dim, const Tensor& index);

/// The dtype for indices below `size` that a rule makes: that of the caller's index, if it is wide enough.
DType index_dtype_like(const Tensor& index, const Size& size);

// What a mask means: the positions of its true elements. Loops, kernels and targets without masks start here.
Tensor index_by_positions(Builder& b, const Tensor& self, const Tensors& indices);
void index_put_by_positions(Builder& b, const Tensor& self, const Tensors& indices, const Tensor& values,
                            bool accumulate);

}  // namespace primref
