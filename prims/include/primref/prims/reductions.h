#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_reductions(Registry& ops);

using Dims = std::optional<Ints>;
using OptionalDType = std::optional<DType>;

/// The dims of a call of `all`. Unlike the other reductions, it takes an empty list to mean none.
Ints all_dims(const Call& call);
/// The wrapped dims; none, or an empty list, means all.
Ints reduced_dims(const Tensor& self, const std::optional<Ints>& dims);
Shape reduced_shape(const Tensor& self, const Ints& dims, bool keepdim);
Tensor sum_meta(const Tensor& self, const std::optional<Ints>& dim, bool keepdim, std::optional<DType> dtype);
Tensor all_meta(Call& call, const Tensor& self);

Tensor sum(Builder& b, const Tensor& self, const Ints& dims, bool keepdim = false,
           std::optional<DType> dtype = std::nullopt);
Tensor amax(Builder& b, const Tensor& self, const Ints& dims, bool keepdim = false);
Tensor all(Builder& b, const Tensor& self);
Tensor cumsum(Builder& b, const Tensor& self, int64_t dim, DType dtype);

}  // namespace primref
