#pragma once

#include <primref/graph/op.h>

namespace primref {

/// What an `_assert_async` node checks, so that its failure can be reported as the original op would report it.
struct RangeCheck {
  std::string op;        ///< "index_add_"
  std::string argument;  ///< "index"
  Tensor index;
  Size low;
  Size high;            ///< Not included.
  std::string subject;  ///< "dim 0 of self float32[10, 4]"
  ErrorKind kind = ErrorKind::index;

  static RangeCheck of(const Op& op, const IndexRange& range);

  /// The refusal, without the op's name, for the first element of a host copy of `index` that is out of range.
  std::optional<Error> first_failure(const Tensor& host_index) const;
};

}  // namespace primref
