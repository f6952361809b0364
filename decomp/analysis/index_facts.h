// What is known, without data, about the values in integer tensors.
#pragma once

#include <primref/meta/graph_builder.h>

namespace primref {

class IndexFacts {
 public:
  /// Every element lies in [low, high).
  struct Bounds {
    Size low;
    Size high;
  };

  /// Takes in a node that has just run, with the ranges that it has checked.
  void learn(const Node& node, llvm::ArrayRef<IndexRange> checked);
  void assume(const Tensor& tensor, Bounds bounds);

  Bounds bounds(const Tensor& tensor) const;
  bool proves(const Tensor& tensor, const Size& low, const Size& high) const;
  /// How often the tensor's storage has been written so far.
  int64_t version(const Tensor& tensor) const;

 private:
  struct Known {
    int64_t version = 0;
    std::vector<std::pair<Tensor, Bounds>> windows;
  };

  std::optional<Bounds> derive(const Node& node) const;
  Bounds bounds(const Value& operand) const;

  llvm::DenseMap<const Storage*, Known> storages_;
};

/// The operands that a node may write. Nothing is known of an op from outside ATen, so it may write all of them.
void for_each_written(const Node& node, llvm::function_ref<void(const Tensor&)> visit);

/// A graph builder that keeps the facts up to date.
class FactBuilder : public GraphBuilder {
 public:
  FactBuilder();

  IndexFacts facts;

 protected:
  using GraphBuilder::record;
  Results record(Node&& node, const Checker* checks) override;
};

}  // namespace primref
