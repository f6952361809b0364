// Range checks as nodes, and indices in the form that a target takes.
//
//   before   y = index(x[10], [i: int64])           (the target takes int32 indices, and no negative ones)
//   after    _assert_async(all(ge(i, -10) & lt(i, 10)));  j = int32(i);  y = index(x, [where(lt(j, 0), add(j, 10), j)])
#pragma once

#include <primref/decomp/target.h>

#include <map>

#include "analysis/value_facts.h"

namespace primref {

/// Asserts the conditions on sizes that the call's meta rule has left to run time.
void emit_size_checks(Builder& b, const Call& call, const std::string& op_name);
/// Adds the nodes that refuse an index outside the check's range where `applies` holds, unless the facts rule that out.
void emit_range_check(FactBuilder& b, RangeCheck check, const Condition& applies);

class IndexAdapter {
 public:
  IndexAdapter(FactBuilder& builder, const Target& target) : b_(builder), target_(target) {}

  /// Converts and wraps the call's indices, behind the checks that this needs. `op_name` is for their messages.
  /// Returns whether the indices then lie in [0, size).
  bool adapt(Call& call, bool in_range, std::string_view op_name);

 private:
  Tensor converted(const Tensor& index, DType dtype, int views = 0);
  Tensor convert_at_source(const Tensor& index, DType dtype, int views);

  FactBuilder& b_;
  const Target& target_;
  /// By the index and the version of its storage.
  std::map<std::pair<const void*, int64_t>, std::pair<Tensor, Tensor>> conversions_;
};

}  // namespace primref
