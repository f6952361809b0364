#include <primref/graph/op.h>
#include <primref/graph/value_range.h>

namespace primref {
namespace {

using End = std::optional<Size>;

/// An end that overflows, or that is too long to write down, is not known.
template <class Function>
End combined(const End& a, const End& b, Function function) {
  if (!a || !b) return std::nullopt;
  try {
    return function(*a, *b);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_non_negative(const ValueRange& range) { return range.low && surely(*range.low >= 0); }

}  // namespace

ValueRange ValueRange::of(Interval interval) {
  return {interval.low == INT64_MIN ? End() : End(interval.low),
          interval.high == INT64_MAX ? End() : End(interval.high)};
}

Interval ValueRange::interval() const {
  return {low ? low->range().low : INT64_MIN, high ? high->range().high : INT64_MAX};
}

bool ValueRange::lies_within(const Size& least, const Size& most) const {
  return (same(least, INT64_MIN) || (low && surely(*low >= least))) &&
         (same(most, INT64_MAX) || (high && surely(*high <= most)));
}

ValueRange hull(const ValueRange& a, const ValueRange& b) {
  return {combined(a.low, b.low, min), combined(a.high, b.high, max)};
}

ValueRange operator+(const ValueRange& a, const ValueRange& b) {
  return {combined(a.low, b.low, std::plus()), combined(a.high, b.high, std::plus())};
}

ValueRange operator-(const ValueRange& a) {
  return {combined(0, a.high, std::minus()), combined(0, a.low, std::minus())};
}

ValueRange operator*(const ValueRange& a, const ValueRange& b) {
  const auto times = [](const End& x, const End& y) { return combined(x, y, std::multiplies()); };
  if (b.low && b.high && same(*b.low, *b.high) && is_non_negative(b))
    return {times(a.low, b.low), times(a.high, b.low)};
  if (is_non_negative(a) && is_non_negative(b)) return {times(a.low, b.low), times(a.high, b.high)};
  // With mixed signs any pair of ends may give an extreme, and only numbers can be compared.
  const ValueRange x = ValueRange::of(a.interval());
  const ValueRange y = ValueRange::of(b.interval());
  const auto point = [&](const End& p, const End& q) { return ValueRange{times(p, q), times(p, q)}; };
  return hull(hull(point(x.low, y.low), point(x.low, y.high)), hull(point(x.high, y.low), point(x.high, y.high)));
}

ValueRange sum_of(const ValueRange& terms, const Size& count) { return terms * ValueRange{0, count}; }

ValueRange among_operands(const RangeQuery& query) {
  std::optional<ValueRange> all;
  for (size_t i = 0; i < query.args.size(); ++i) {
    if (!query.op.holds_values(i) || query.args[i].is_none()) continue;
    all = all ? hull(*all, query.operand(i)) : query.operand(i);
  }
  return all.value_or(ValueRange());
}

}  // namespace primref
