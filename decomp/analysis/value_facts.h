// The range analysis: what is known, without data, about the values in integer tensors.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <primref/meta/graph_builder.h>

namespace primref {

bool has_range_rule(const Op& op);
/// The range of the node's last result by its op's rule, or nothing if the op has none.
std::optional<ValueRange> declared_range(const Node& node, llvm::function_ref<ValueRange(const Value&)> range_of);

inline bool excludes_zero(const ValueRange& range) {
  return range.lies_within(1, INT64_MAX) || range.lies_within(INT64_MIN, -1);
}

/// Tells the sizes that depend on data from the sizes that a graph's inputs give.
class DataSizes {
 public:
  explicit DataSizes(const Graph& graph) {
    for (const Input& input : graph.inputs)
      for_each_symbol_in(input.value, [&](const Size& symbol) { given_.insert(describe(symbol)); });
  }

  /// In a `Value` or a `Node`.
  template <class Holder>
  bool are_in(const Holder& holder) const {
    bool found = false;
    for_each_symbol_in(holder, [&](const Size& symbol) { found = found || !given_.contains(describe(symbol)); });
    return found;
  }

 private:
  llvm::StringSet<> given_;
};

class ValueFacts {
 public:
  /// Takes in a node that has just run, with the index ranges that it has checked.
  void learn(const Node& node, llvm::ArrayRef<IndexRange> checked);
  void assume(const Tensor& tensor, ValueRange range);

  /// The range of a tensor, a number or a list. A tensor's range is no wider than its dtype, unless an end is symbolic.
  ValueRange range_of(const Value& value) const;
  /// Whether every element lies in [low, high). A `high` of INT64_MAX is no bound.
  bool proves(const Tensor& tensor, const Size& low, const Size& high) const;
  /// Changes whenever the tensor's storage may have been written.
  int64_t version(const Tensor& tensor) const;

 private:
  struct Known {
    int64_t version = 0;
    /// The memory may also be written through another storage, so no range is recorded.
    bool has_hidden_aliases = false;
    std::vector<std::pair<Tensor, ValueRange>> windows;
  };

  void learn_effects(const Node& node);
  ValueRange range_of_tensor(const Tensor& tensor) const;

  llvm::DenseMap<const Storage*, Known> storages_;
  int64_t writes_to_hidden_aliases_ = 0;
};

/// A graph builder that keeps the facts up to date.
class FactBuilder : public GraphBuilder {
 public:
  using GraphBuilder::GraphBuilder;

  ValueFacts facts;

 protected:
  using GraphBuilder::record;
  Results record(Node&& node, const Checker* checks) override;
};

}  // namespace primref
