// What the rules for padded tensors are written against. A tensor is as large as its sizes can be. Its elements lie in
// its first corner, and the rest may hold anything.
#pragma once

#include <primref/decomp/target.h>

#include "analysis/value_facts.h"

namespace primref {

class PaddingBuilder : public FactBuilder {
 public:
  /// `graph` is the one being padded. `outer` is null unless that is a region.
  PaddingBuilder(const Registry& ops, const Graph& graph, const PaddingBuilder* outer);

  /// Its indices are in range.
  Results call(const Op& op, Args args) override;

  /// Whether the size has a symbol that the graph's inputs do not give.
  bool depends_on_data(const Size& size) const;
  /// Gives such a symbol its 0-dim tensor.
  void define(const Size& symbol, const Tensor& value);
  /// A number as a 0-dim tensor.
  Tensor value_of(const Scalar& number);

  /// What a size is padded to. An error if it has no bound.
  Size padded(const Size& size);
  Shape padded(Sizes shape);
  /// Says that a size does not exceed `most`. It counts only before the size has been padded.
  void limit(const Size& size, const Size& most);

  /// Cut or grown to a shape.
  Tensor fitted(Tensor tensor, Sizes shape);
  /// Whether each position of `dims` is within the true shape. It broadcasts, and is absent if they all are.
  Tensor inside(const Tensor& tensor, Sizes true_shape, const Ints& dims);
  /// With `filler` in the padding of `dims`.
  Tensor masked(const Tensor& tensor, Sizes true_shape, const Ints& dims, const Value& filler);
  /// The elements at these positions of a dim. A position outside it gives any element.
  Tensor taken(const Tensor& tensor, int64_t dim, const Tensor& positions);
  Tensor positions(const Size& count);

 private:
  ValueRange bounds(const Size& size, int depth);
  ValueRange bounds_of_symbol(const Size& symbol, int depth);

  /// All that the graph asserts. An assert that comes later counts too, since the results mean nothing if it fails.
  SizeFacts promised_;
  llvm::StringSet<> given_symbols_;
  /// These go by the text of a size.
  llvm::StringMap<Tensor> values_;
  llvm::StringMap<ValueRange> bounds_;
  llvm::StringMap<Size> padded_;
};

/// The results of an explicit node in which a size depends on data, in any shapes that hold the true ones. `operands`
/// are its arguments with each tensor padded.
Results pad_node(PaddingBuilder& b, const Node& node, Args operands);

}  // namespace primref
