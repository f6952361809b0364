// Arguments as case files and graph files spell them.
#pragma once

#include <primref/graph/value.h>
#include <primref/io/json.h>

namespace primref {

/// `other` reads an object that is none of the common tagged values: a tensor, a reference or a size.
Value read_value(const Json& json, llvm::function_ref<Value(const Json&)> other);
/// `other` writes tensors and subgraphs.
std::string value_json(const Value& value, llvm::function_ref<std::string(const Value&)> other);

/// An element of a tensor's data: a number or a bool, "nan", "inf", "-inf", or `[re, im]`.
Scalar read_element(const Json& json);
std::string element_json(const Scalar& element);
/// A contiguous tensor from an object's `dtype`, `shape` and `data`.
Tensor read_tensor_data(const Json& json);
/// The elements in row-major order, as a flat list.
std::string data_json(const Tensor& tensor);

DType read_dtype(const Json& json);
/// An integer, or an expression in a string.
std::string size_json(const Size& size);

}  // namespace primref
