// How large the integers in a result can be, given how large those in its operands are.
#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// Both ends included. Doubles are exact far beyond int32, and don't overflow.
struct ValueRange {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  static ValueRange of(Interval range) { return {static_cast<double>(range.low), static_cast<double>(range.high)}; }
  bool fits_int32() const { return low >= INT32_MIN && high <= INT32_MAX; }
};

enum class Growth : uint8_t {
  none,     ///< Its results are among its operands' values, or between them.
  bitwise,  ///< They need no more bits than its operands.
  pair,     ///< An element depends on one of each operand.
  sum,      ///< It adds or multiplies many.
  unknown,
};

Growth growth_of(const Node& node);
/// Of the first result.
ValueRange range_of_result(const Node& node, llvm::function_ref<ValueRange(const Value&)> range_of);

/// Whether the argument is data, and not an index, a dim or a size.
bool holds_values(const Node& node, size_t position);

}  // namespace primref
