#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_views(Registry& ops);

/// `size` with its -1 worked out so that it holds self's elements.
Shape resolve_shape(Checker& m, const Tensor& self, const Shape& size);
Ints inverse_permutation(const Ints& dims);

Tensor view(Builder& b, const Tensor& self, Sizes shape);
/// A view if the layout allows one, else a copy.
Tensor reshape(Builder& b, const Tensor& self, Sizes shape);
Tensor permute(Builder& b, const Tensor& self, const Ints& dims);
Tensor transpose(Builder& b, const Tensor& self, int64_t dim0, int64_t dim1);
Tensor expand(Builder& b, const Tensor& self, Sizes shape);
Tensor slice(Builder& b, const Tensor& self, int64_t dim, const Size& start, const Size& end);
Tensor select(Builder& b, const Tensor& self, int64_t dim, const Size& index);
Tensor unsqueeze(Builder& b, const Tensor& self, int64_t dim);
Tensor flatten(Builder& b, const Tensor& self);
Tensor at_least_1d(Builder& b, const Tensor& self);
/// A 1-D tensor as dim `dim` of `rank` dims, ready to broadcast.
Tensor along_dim(Builder& b, const Tensor& vector, int64_t dim, int64_t rank);
/// The corner of `self` that has the given shape.
Tensor corner(Builder& b, Tensor self, Sizes shape);
/// Whether all positions along `dim` are one element, and there is at least one.
bool is_repeated(const Tensor& tensor, int64_t dim);
/// The shape with at most one position in each dim that has stride 0.
Shape unrepeated_shape(const Tensor& tensor);
/// The same elements without the dims that `expand` added or stretched.
Tensor without_repeats(Builder& b, Tensor self);

}  // namespace primref
