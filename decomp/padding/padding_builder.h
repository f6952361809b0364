// The builder for the padding rules. Each dim of a padded tensor has the size's upper bound. The true elements come
// first in each dim, and the padding may hold anything.
#pragma once

#include <primref/decomp/target.h>

#include "analysis/value_facts.h"

namespace primref {

class PaddingBuilder : public FactBuilder {
 public:
  /// `graph` is the graph being padded. `outer` is null unless `graph` is a region.
  PaddingBuilder(const Registry& ops, const Graph& graph, const PaddingBuilder* outer);

  /// The caller must keep the call's indices in range.
  Results call(const Op& op, Args args) override;

  bool depends_on_data(const Size& size) const {
    return !size.is_concrete() && data_sizes.are_in(Value(as_scalar(size)));
  }
  /// Gives a symbol that depends on data its 0-dim tensor.
  void define(const Size& symbol, const Tensor& value);
  /// A number as a 0-dim tensor.
  Tensor value_of(const Scalar& number);

  /// What a size is padded to. An error if it has no bound.
  Size padded(const Size& size);
  Shape padded(Sizes shape);
  /// Records that a size does not exceed `most`. This has no effect once the size has been padded.
  void limit(const Size& size, const Size& most);

  /// Cut or grown to a shape.
  Tensor fitted(Tensor tensor, Sizes shape);
  /// A mask of the positions in `dims` that lie within the true shape, which broadcasts to the tensor. Absent if no dim
  /// in `dims` is padded.
  Tensor inside(const Tensor& tensor, Sizes true_shape, const Ints& dims);
  /// With `filler` in the padding of `dims`.
  Tensor masked(const Tensor& tensor, Sizes true_shape, const Ints& dims, const Value& filler);
  /// The elements at these positions of a dim. A position outside it gives any element.
  Tensor taken(const Tensor& tensor, int64_t dim, const Tensor& positions);
  Tensor positions(const Size& count);
  /// The coordinates of row-major positions in a shape whose sizes are `size_of(dim)`.
  Tensors coordinates(Tensor positions, int64_t rank, llvm::function_ref<Value(int64_t dim)> size_of);

  const DataSizes data_sizes;

 private:
  ValueRange bounds(const Size& size, int depth);
  ValueRange bounds_of_symbol(const Size& symbol, int depth);

  /// Every condition that the graph asserts. Later asserts count too, since the results mean nothing if an assert
  /// fails.
  SizeFacts promised_;
  /// The keys are the texts of sizes.
  llvm::StringMap<Tensor> values_;
  llvm::StringMap<ValueRange> bounds_;
  llvm::StringMap<Size> padded_;
};

/// An explicit node in which a size depends on data. A rule masks the padding first if the op would mix it with true
/// elements.
struct Padded {
  PaddingBuilder& b;
  const Node& node;
  /// With each tensor padded.
  Args args;

  Tensor operand(size_t position = 0) const { return args[position].tensor(); }
  const Shape& true_shape(size_t position = 0) const { return node.args[position].tensor().shape(); }
  const Value& padded(std::string_view parameter) const { return node.op->signature.argument(args, parameter); }
  const Tensor& result() const { return node.result(); }
  Size size(std::string_view parameter) const { return node.arg<Size>(parameter); }
  int64_t dim() const { return node.arg<int64_t>("dim"); }

  void mask(size_t position, const Ints& dims, const Value& filler) {
    args[position] = b.masked(operand(position), true_shape(position), dims, filler);
  }
  void require_true_size(size_t position, int64_t dim) const;
  /// Runs `write` on self with a spare position at the end of `dim`, and then cuts the spare off. `write` sends the
  /// padding's writes there.
  Tensor with_spare_row(int64_t dim, llvm::function_ref<Tensor(const Tensor& self, const Size& spare)> write) const;
  Results run() const { return b.call(*node.op, args); }
};

}  // namespace primref
