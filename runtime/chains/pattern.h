// A chain as it has been grown for some sizes, without the memory of any run.
#pragma once

#include "frame.h"
#include "growth.h"

namespace primref {

class ChainPattern {
 public:
  /// The frame must have a value for each member. The values in `planned` are layouts without data.
  ChainPattern(const Graph& graph, const Schedule& schedule, const ChainNodes& nodes, const Frame& frame,
               const llvm::DenseSet<const void*>& planned);

  /// Whether the members' operands and symbols have the same layouts and values in this frame as in the pattern.
  bool suits(const Frame& frame) const;
  /// With the frame's tensors, and without a result. Nothing if the members make no chain at these sizes.
  std::optional<Chain> chain_on(const Frame& frame) const;
  /// A new tensor without data, laid out as the root's result.
  Tensor planned_result() const;

 private:
  /// A value from outside the chain. Each stand-in has its own storage, so a view's storage identifies its source.
  struct Source {
    Tensor declared;
    Tensor stand_in;
  };

  llvm::DenseMap<const Storage*, Source> sources_;
  /// The symbols in the members' arguments, with their values.
  std::vector<std::pair<Size, Size>> symbols_;
  std::optional<Chain> chain_;
  Tensor result_;
};

}  // namespace primref
