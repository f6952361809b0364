// `cond` and `while_loop`, and what every op with regions needs.
#pragma once

#include <primref/meta/graph_builder.h>

namespace primref {

void define_control_flow(Registry& ops);

/// For a meta rule: a region of the call, checked against the operands that it gets.
class CheckedRegion {
 public:
  CheckedRegion(const Call& call, const Region& region);

  /// A size of the region in the caller's terms, or nothing if it is found only as the region runs.
  std::optional<Size> outside(const Size& size) const;
  /// Refuses unless the output has the dtype and the shape of `expected`.
  void require_output(size_t position, const Value& expected) const;
  /// A copy of the output's layout without gaps.
  Tensor dense_output(size_t position, Sizes shape) const;

  const Graph& graph;
  /// What the region gets. A carried integer is a symbol of its own.
  Args inputs;

 private:
  std::string_view name_;
  /// The symbols that the region binds, with their values where the operands give them.
  llvm::StringMap<std::optional<Size>> symbols_;
};

/// Emits the nodes of a region. `inputs` are the operands as the region sees them.
using RegionBody = llvm::function_ref<Results(GraphBuilder&, const Args& inputs)>;

Results cond(Builder& b, const Value& predicate, const Args& operands, RegionBody if_true, RegionBody if_false);
/// Both regions get the carried values and then the additional ones. `body` returns the next carried values.
Results while_loop(Builder& b, const Args& carried, const Args& additional, RegionBody goes_on, RegionBody body);

}  // namespace primref
