#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_pointwise(Registry& ops);

/// Plans a result of `dtype` for tensors and numbers that broadcast, and that are computed in `common`.
Tensor pointwise_result(Checker& m, DType dtype, DType common, llvm::ArrayRef<Value> operands);

/// Calls `name.Tensor` or `name.Scalar`, whichever `other` needs.
Tensor binary(Builder& b, std::string_view name, const Tensor& self, const Value& other);

inline Tensor add(Builder& b, const Tensor& x, const Value& y) { return binary(b, "add", x, y); }
inline Tensor sub(Builder& b, const Tensor& x, const Value& y) { return binary(b, "sub", x, y); }
inline Tensor mul(Builder& b, const Tensor& x, const Value& y) { return binary(b, "mul", x, y); }
inline Tensor div(Builder& b, const Tensor& x, const Value& y) { return binary(b, "div", x, y); }
inline Tensor remainder(Builder& b, const Tensor& x, const Value& y) { return binary(b, "remainder", x, y); }
inline Tensor eq(Builder& b, const Tensor& x, const Value& y) { return binary(b, "eq", x, y); }
inline Tensor ne(Builder& b, const Tensor& x, const Value& y) { return binary(b, "ne", x, y); }
inline Tensor lt(Builder& b, const Tensor& x, const Value& y) { return binary(b, "lt", x, y); }
inline Tensor le(Builder& b, const Tensor& x, const Value& y) { return binary(b, "le", x, y); }
inline Tensor gt(Builder& b, const Tensor& x, const Value& y) { return binary(b, "gt", x, y); }
inline Tensor ge(Builder& b, const Tensor& x, const Value& y) { return binary(b, "ge", x, y); }
Tensor logical_and(Builder& b, const Tensor& x, const Tensor& y);
Tensor logical_or(Builder& b, const Tensor& x, const Tensor& y);
Tensor logical_not(Builder& b, const Tensor& x);
Tensor floor_divide(Builder& b, const Tensor& x, const Value& y);

// A number among these operands takes the dtype of the tensor beside it.
Tensor maximum(Builder& b, const Tensor& x, const Value& y);
Tensor minimum(Builder& b, const Tensor& x, const Value& y);
Tensor where(Builder& b, const Tensor& condition, const Value& x, const Value& y);

}  // namespace primref
