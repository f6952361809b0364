// What an expression knows about itself: its text, its bounds and its symbols.
#include <primref/core/error.h>
#include <primref/core/size.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace primref {

struct Size::Expression : Counted {
  Expression(Kind kind, std::vector<Size> operands, std::string text, Interval range)
      : kind(kind), operands(std::move(operands)), text(std::move(text)), range(range) {}

  Kind kind;
  std::vector<Size> operands;
  std::string text;
  Interval range;
};

namespace {

using Kind = Size::Kind;

constexpr size_t kLongestText = 16384;

bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t bound_sum(int64_t a, int64_t b, int64_t unbounded) {
  int64_t sum = 0;
  return is_unbounded(a) || is_unbounded(b) || __builtin_add_overflow(a, b, &sum) ? unbounded : sum;
}

int64_t bound_product(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

Interval combined_range(Kind kind, Interval a, Interval b) {
  switch (kind) {
    case Kind::sum:
      return {bound_sum(a.low, b.low, INT64_MIN), bound_sum(a.high, b.high, INT64_MAX)};
    case Kind::product: {
      const auto [low, high] = std::minmax({bound_product(a.low, b.low), bound_product(a.low, b.high),
                                            bound_product(a.high, b.low), bound_product(a.high, b.high)});
      return {low, high};
    }
    case Kind::floor_div: {
      if (b.low < 0) return {};
      const int64_t least = std::max<int64_t>(b.low, 1);
      const int64_t most = std::max<int64_t>(b.high, 1);
      return {a.low == INT64_MIN ? a.low : floor_div(a.low, a.low < 0 ? least : most).value(),
              a.high == INT64_MAX ? a.high : floor_div(a.high, a.high < 0 ? most : least).value()};
    }
    case Kind::mod:
      return b.low < 0 ? Interval{} : Interval{0, bound_sum(b.high, -1, INT64_MAX)};
    case Kind::min:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kind::max:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default:
      return {0, 1};
  }
}

/// How tightly an expression binds, as in Python, except that a quotient is always bracketed inside a product.
int precedence(Kind kind) {
  constexpr std::array kLevels{4, 4, 1, 3, 2, 2, 4, 4, 0, 0, 0};
  return kLevels[static_cast<size_t>(kind)];
}

std::string bracketed(const Size& size, int needed) {
  return precedence(size.kind()) < needed ? "(" + describe(size) + ")" : describe(size);
}

std::string sum_text(llvm::ArrayRef<Size> terms) {
  std::string text = bracketed(terms.front(), 2);
  for (const Size& term : terms.drop_front()) {
    const std::string next = bracketed(term, 2);
    const bool is_negated = next.front() == '-' && precedence(term.kind()) > precedence(Kind::mod);
    text += is_negated ? " - " + next.substr(1) : " + " + next;
  }
  return text;
}

std::string text_of(Kind kind, llvm::ArrayRef<Size> operands) {
  const auto infix = [&](llvm::ArrayRef<Size> parts, std::string_view sign, int needed) {
    return joined(parts, sign, [&](const Size& part) { return bracketed(part, needed); });
  };
  switch (kind) {
    case Kind::sum:
      return sum_text(operands);
    case Kind::product:
      return same(operands.front(), -1) ? "-" + infix(operands.drop_front(), "*", 4) : infix(operands, "*", 4);
    case Kind::floor_div:
      return infix(operands, "//", 4);
    case Kind::mod:
      return infix(operands, "%", 4);
    case Kind::min:
      return "min(" + joined(operands) + ")";
    case Kind::max:
      return "max(" + joined(operands) + ")";
    case Kind::ge:
      return infix(operands, " >= ", 1);
    default:
      return infix(operands, kind == Kind::eq ? " == " : " != ", 1);
  }
}

}  // namespace

Size::Size(Kind kind, llvm::ArrayRef<Size> operands) {
  Interval bounds = operands.front().range();
  for (const Size& operand : operands.drop_front()) bounds = combined_range(kind, bounds, operand.range());
  if (bounds.low == bounds.high && !is_unbounded(bounds.low)) {
    value_ = bounds.low;
    return;
  }
  std::string text = text_of(kind, operands);
  if (text.size() > kLongestText) fail(ErrorKind::value, "a size expression grew past {} characters", kLongestText);
  expression_ = llvm::makeIntrusiveRefCnt<Expression>(kind, operands.vec(), std::move(text), bounds);
}

Size Size::symbol(std::string name, Interval range) {
  if (range.low > range.high)
    fail(ErrorKind::value, "symbol {} has the empty range [{}, {}]", name, range.low, range.high);
  Size size;
  size.expression_ = llvm::makeIntrusiveRefCnt<Expression>(Kind::symbol, std::vector<Size>(), std::move(name), range);
  return size;
}

const Size::Expression& Size::expression() const { return static_cast<const Expression&>(*expression_); }
Size::Kind Size::kind() const { return is_concrete() ? Kind::constant : expression().kind; }
llvm::ArrayRef<Size> Size::operands() const {
  return is_concrete() ? llvm::ArrayRef<Size>() : llvm::ArrayRef<Size>(expression().operands);
}
Interval Size::symbolic_range() const { return expression().range; }

int64_t Size::refuse_symbolic() const {
  fail(ErrorKind::unsupported, "a concrete integer is needed here, but {} is known only at run time", *this);
}

bool Size::same_expression(const Size& other) const {
  if (is_concrete() || other.is_concrete()) return false;
  return expression_ == other.expression_ || expression().text == other.expression().text;
}

double Size::symbolic_typical() const {
  if (is_symbol()) return static_cast<double>(std::clamp<int64_t>(4096, range().low, range().high));
  double result = operands().front().typical();
  for (const Size& operand : operands().drop_front()) {
    const double next = operand.typical();
    const double quotient = next == 0 ? 0 : std::floor(result / next);
    const std::array outcomes{result + next,
                              result * next,
                              quotient,
                              result - quotient * next,
                              std::min(result, next),
                              std::max(result, next),
                              result >= next ? 1.0 : 0.0,
                              result == next ? 1.0 : 0.0,
                              result != next ? 1.0 : 0.0};
    result = outcomes[static_cast<size_t>(kind()) - static_cast<size_t>(Kind::sum)];
  }
  return result;
}

Size Size::substitute(llvm::function_ref<Size(const Size&)> replacement) const {
  if (is_concrete()) return *this;
  if (is_symbol()) return replacement(*this);
  Size result = operands().front().substitute(replacement);
  for (const Size& operand : operands().drop_front()) result = apply(kind(), result, operand.substitute(replacement));
  return result;
}

void Size::visit_symbols(llvm::function_ref<void(const Size&)> visit) const {
  if (is_symbol()) visit(*this);
  for (const Size& operand : operands()) operand.for_each_symbol(visit);
}

std::string describe(const Size& size) {
  return size.is_concrete() ? std::to_string(size.value_) : size.expression().text;
}

}  // namespace primref
