// The tensor handle that users hold. The same code computes with an eager builder and traces with a graph builder.
//
//   const Array x = Array::of(DType::int64, {2, 3}, {0, 1, 2, 3, 4, 5});
//   x.index_put_({1}, 9);                                                          // x[1] = 9
//   const std::vector<int64_t> column = x.index({Slice(), 0}).values<int64_t>();   // x[:, 0] is {0, 9}
//
//   const Graph graph = trace({{"x", DType::float32, {2, 3}}}, [](llvm::ArrayRef<Array> in) {
//     return std::vector<Array>{in[0].call("sin")};
//   });
#pragma once

#include <primref/core/elements.h>
#include <primref/graph/graph.h>
#include <primref/refs/subscript.h>
#include <primref/runtime/backend.h>

namespace primref {

/// A value and its builder.
class Array {
 public:
  Array(std::shared_ptr<Builder> builder, Tensor value) : builder_(std::move(builder)), value_(std::move(value)) {}

  /// Values in row-major order, on the CPU backend unless another is given.
  static Array of(DType dtype, const Shape& shape, llvm::ArrayRef<Scalar> values);
  static Array of(Backend& backend, DType dtype, const Shape& shape, llvm::ArrayRef<Scalar> values);

  const Tensor& value() const { return value_; }
  Builder& builder() const { return *builder_; }
  DType dtype() const { return value_.dtype(); }
  const Shape& shape() const { return value_.shape(); }
  /// In row-major order, as bool, int64_t, double or Complex. An error while tracing.
  template <class Wide>
  std::vector<Wide> values() const {
    return values_of<Wide>(on_host());
  }

  // NOLINTBEGIN(google-explicit-constructor)
  operator Value() const { return value_; }
  operator Subscript() const { return value_; }
  // NOLINTEND(google-explicit-constructor)

  /// Any op with this as its first argument: `x.call("index_add_", {0, index, source})`.
  Array call(std::string_view op, Args rest = {}) const;

  /// Python's `x[...]`: `x.index({Slice(1, None, 2), None, Ellipsis, 0, true, mask})`.
  Array index(std::initializer_list<Subscript> key) const;
  /// Python's `x[...] = value`, for an Array or a number.
  const Array& index_put_(std::initializer_list<Subscript> key, const Value& value) const;

  // An explicit list of tensors goes straight to the prim.
  Array index(llvm::ArrayRef<Array> indices) const;
  Array index(llvm::ArrayRef<std::optional<Array>> indices) const;
  const Array& index_put_(llvm::ArrayRef<Array> indices, const Array& values, bool accumulate = false) const;
  const Array& index_put_(llvm::ArrayRef<std::optional<Array>> indices, const Array& values,
                          bool accumulate = false) const;

 private:
  Tensor on_host() const;

  std::shared_ptr<Builder> builder_;
  Tensor value_;
};

struct TracedInput {
  std::string name;
  DType dtype;
  Shape shape;
};

/// Records what `program` does with arrays of the given types, whose sizes may be symbols. Its results are named
/// "output", or "output_0", "output_1" and so on.
Graph trace(llvm::ArrayRef<TracedInput> inputs, llvm::function_ref<std::vector<Array>(llvm::ArrayRef<Array>)> program);

}  // namespace primref
