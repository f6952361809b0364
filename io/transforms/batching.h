// `vmap`. Its ops see one example of each batched tensor, and the builder around gets the same ops on whole batches:
//
//     y: [3] = mv(w: [3, 4], x: [4])   becomes   y: [B, 3] = matmul(w: [3, 4], x: [B, 4, 1]) and a view
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <primref/meta/dims.h>

#include "transform.h"

namespace primref {

class Batching : public Transform {
 public:
  /// Whether each example gets draws of its own.
  enum class Draws : bool { same, different };

  Batching(Builder& outer, Size count, Draws draws) : Transform(outer), count_(std::move(count)), draws_(draws) {}

  /// One example of a batch that runs along `dim`.
  Tensor enter(const Tensor& batch, int64_t dim);
  /// The whole batch, along `dim`.
  Tensor leave(const Tensor& example, int64_t dim);

  bool reaches(const Op& op, const Args& args) const override;
  Tensor stop_gradient(const Tensor& example) override;

 private:
  bool tracks(const Tensor& tensor) const override { return batches_.count(tensor.id()) != 0; }
  Results transform(const Op& op, Args args) override;
  Results transform_prim(const Op& op, Args args) override;

  /// The batch runs along dim 0.
  Tensor example_of(const Tensor& batch);
  /// A tensor that is the same for all examples is expanded.
  Tensor batch_of(const Tensor& example);
  /// The batch with new dims behind its first, so that it broadcasts as an example does among `rank` dims. A tensor
  /// that is not batched does that already.
  Tensor aligned(const Tensor& example, int64_t rank);
  /// A new batch, each of whose examples has the shape and the strides of `layout`.
  Tensor copied_into(const Tensor& layout, const Tensor& source);
  Shape batched(Sizes shape) const { return with_new_dim(shape, 0, count_); }

  // The rules take the call on examples, and give batches.
  Tensors elementwise(const Call& call);
  Tensors along_dims(const Call& call);
  Tensors moved(const Call& call);
  Tensors by_address(const Call& call);
  Tensors copied(const Call& call);
  Tensors indexed(const Call& call);
  Tensors product(const Call& call);
  Tensors convolved(const Call& call);
  Tensors drawn(const Call& call);
  Tensors checked(const Call& call);

  Size count_;
  Draws draws_;
  /// By an example's id: the example, which is held so that the id is not reused, and the example's batch.
  llvm::DenseMap<const void*, std::pair<Tensor, Tensor>> batches_;
};

}  // namespace primref
