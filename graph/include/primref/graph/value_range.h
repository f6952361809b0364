// What an op says about the integers in its results, so that passes can prove indices in range and narrow int64.
#pragma once

#include <primref/graph/value.h>

namespace primref {

struct Op;

/// Bounds on every element of an integer tensor, both included. An end that is not known is empty.
struct ValueRange {
  std::optional<Size> low;
  std::optional<Size> high;

  /// INT64_MIN and INT64_MAX stand for no bound.
  static ValueRange of(Interval interval);
  /// The bounds as plain numbers, for any values of the symbols.
  Interval interval() const;
  /// Whether every value surely lies in [least, most].
  bool lies_within(const Size& least, const Size& most) const;
};

ValueRange hull(const ValueRange& a, const ValueRange& b);
ValueRange operator+(const ValueRange& a, const ValueRange& b);
ValueRange operator-(const ValueRange& a);
ValueRange operator*(const ValueRange& a, const ValueRange& b);
/// Of a sum of at most `count` terms.
ValueRange sum_of(const ValueRange& terms, const Size& count);

/// What a range rule is asked. The rule may ignore overflow: the analysis drops a range that the dtype cannot hold.
struct RangeQuery {
  const Op& op;
  const Args& args;
  /// The range of an argument, after its conversion to the result's dtype.
  llvm::function_ref<ValueRange(size_t position)> operand;
};

using RangeRule = ValueRange (*)(const RangeQuery&);

/// For an op whose results lie among or between the values that it is given.
ValueRange among_operands(const RangeQuery& query);

}  // namespace primref
