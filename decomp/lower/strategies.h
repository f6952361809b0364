// Picks what the lowering does with one call.
#pragma once

#include "target/fit.h"

namespace primref {

struct Strategy {
  enum class Action : uint8_t {
    keep,
    adapt_indices,  ///< Convert and wrap the indices, and keep the op.
    expand,         ///< Replace the call by what `rule` emits.
  };

  Action action;
  /// Empty for the op's own rule.
  Stage rule;
  /// Once the call's own range checks have passed, every index that the rule uses lies in [0, size).
  bool keeps_indices_in_range = false;
};

/// A call that no strategy helps is kept.
Strategy choose_strategy(const Target& target, const Call& call, bool in_range, const ValueFacts& facts,
                         bool must_expand);

/// A call that doesn't fit the target.
struct Problem {
  const Target& target;
  const Call& call;
  const Op& op;
  bool in_range;
  const ValueFacts& facts;
  const Violations& all;
  /// The obstacle to remove first.
  Obstacle obstacle;

  /// An in-place, functional or `out=` form lowers to the op that it was made from, so only that op needs a workaround.
  bool is(const Op& definition) const { return &op == &definition; }
  bool is_general_indexing() const;
  bool op_is_refused() const { return obstacle <= Obstacle::rank; }
  bool has(Obstacle wanted) const {
    return llvm::any_of(all, [&](const Violation& violation) { return violation.obstacle == wanted; });
  }
};

// A workaround is a rule that only a target's limits call for. Each is empty if it does not apply to the problem.

/// For `index` and `index_put_` with masks: `where` if the shapes can stay static, else `nonzero`.
Stage without_masks(const Problem& p);
/// For `index` and `index_put_`: one linear index along one dim.
Stage along_one_axis(const Problem& p);
/// For a call beyond its op's limit: the same op in a wider dtype, with one dim, or without `alpha`.
Stage within_limit(const Problem& p);
/// For an op that sums into a half-precision self: the same in float32.
Stage widened_sum(const Problem& p);
/// For `slice_scatter` and its kin, where nothing may be written in place: an `index_put`.
Stage by_indexed_write(const Problem& p);
/// For `scatter_reduce_`: a sum or a mean by `index_put_`.
Stage by_index_put(const Problem& p);
/// For a prim: other prims, in the fewest steps that end at ops which the target lists.
Stage by_other_prims(const Problem& p);
/// For `embedding_bag`: the overload that Core ATen has, unless its results for a backward pass would be shorter.
Stage by_inner_bags(const Problem& p);

/// A call of `convolution` as one `bmm`, with a gather of the windows before it, or if transposed a scatter after it.
/// That takes memory for every tap of every window.
Tensor convolution_by_products(const Call& call);

}  // namespace primref
