// Reads Python's expressions on numbers.
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringRef.h>
#include <primref/core/scalar.h>

#include <cmath>

#include "polynomial.h"

namespace primref {
namespace {

constexpr int kDeepestNesting = 200;

/// From the loosest to the tightest.
enum Level : int { kOr, kAnd, kNot, kComparison, kBitOr, kBitXor, kBitAnd, kShift, kSum, kProduct, kSign, kPower };

struct Operator {
  std::string_view sign;
  Level level;
};

/// A sign comes before those that it starts with.
constexpr auto kOperators = std::to_array<Operator>({
    {"**", kPower},      {"//", kProduct},    {"<<", kShift},      {">>", kShift},     {"==", kComparison},
    {"!=", kComparison}, {">=", kComparison}, {"<=", kComparison}, {">", kComparison}, {"<", kComparison},
    {"*", kProduct},     {"/", kProduct},     {"%", kProduct},     {"+", kSum},        {"-", kSum},
    {"&", kBitAnd},      {"^", kBitXor},      {"|", kBitOr},       {"and", kAnd},      {"or", kOr},
});

bool is_in_name(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || !llvm::isASCII(c); }

/// "sqrt" for "math.sqrt" and "torch._sym_sqrt".
llvm::StringRef without_module(llvm::StringRef name) {
  for (const char* prefix : {"math.", "torch.", "_sym_", "sym_"}) name.consume_front(prefix);
  return name == "ite" ? "where" : name;
}

/// Precedence climbing.
class Parser {
 public:
  Parser(std::string_view text, llvm::function_ref<Size(std::string_view)> symbol)
      : text_(text), rest_(text), symbol_(symbol) {}

  /// An expression, after any definitions of the form `name = expression;`.
  Scalar whole() {
    while (rest_.contains(';')) {
      const llvm::StringRef name = take_name();
      expect("=");
      const Scalar value = expression();
      defined_.insert_or_assign(name, value);
      expect(";");
    }
    Scalar number = expression();
    if (!rest_.trim().empty()) refuse("an operator");
    return number;
  }

 private:
  Scalar expression() {
    Scalar value = operation(kOr);
    if (!take("if")) return value;
    const Scalar holds = operation(kOr);
    expect("else");
    return call("where", {holds, value, nested([&] { return expression(); })});
  }

  Scalar nested(llvm::function_ref<Scalar()> read) {
    if (++depth_ > kDeepestNesting) fail(ErrorKind::value, "a size is nested over {} deep", kDeepestNesting);
    Scalar number = read();
    --depth_;
    return number;
  }

  Scalar operand(int loosest) {
    return nested([&] { return operation(loosest); });
  }

  Scalar operation(int loosest) {
    Scalar left = prefixed(loosest);
    for (const Operator* next = peek(); next != nullptr && next->level >= loosest; next = peek()) {
      if (next->level == kComparison) {
        left = comparisons(left);
      } else if (next->level == kSum) {
        left = sum(left);
      } else {
        take(next->sign);
        left = call(next->sign, {left, operand(next->level == kPower ? kSign : next->level + 1)});
      }
    }
    return left;
  }

  /// `a < b < c` is `a < b and b < c`.
  Scalar comparisons(Scalar left) {
    Scalar all = true;
    for (const Operator* next = peek(); next != nullptr && next->level == kComparison; next = peek()) {
      take(next->sign);
      const Scalar right = operand(kComparison + 1);
      all = call("and", {all, call(next->sign, {left, right})});
      left = right;
    }
    return all;
  }

  /// Integers are added all at once, so that a long sum reads back as the same expression.
  Scalar sum(const Scalar& first) {
    const auto is_float = [](const Scalar& number) { return number.category() == Category::floating; };
    Polynomial total = is_float(first) ? Size(0) : first.encoded();
    for (const Operator* next = peek(); next != nullptr && next->level == kSum; next = peek()) {
      take(next->sign);
      const Scalar term = operand(kProduct);
      if (is_float(first) || is_float(term)) return call(next->sign, {is_float(first) ? first : total.to_size(), term});
      total.add(term.encoded(), next->sign == "+" ? 1 : -1);
    }
    return total.to_size();
  }

  Scalar prefixed(int loosest) {
    if (loosest <= kNot && take("not")) return call("not", operand(kNot));
    if (take("-9223372036854775808")) return INT64_MIN;
    for (const std::string_view sign : {"-", "+", "~"}) {
      if (take(sign)) return call(sign, operand(kSign));
    }
    if (!take("(")) return !rest_.empty() && llvm::isDigit(rest_.front()) ? literal() : named();
    Scalar inside = nested([&] { return expression(); });
    expect(")");
    return inside;
  }

  Scalar literal() {
    size_t length = rest_.take_while(is_in_name).size();
    const bool has_signed_exponent = rest_[length - 1] == 'e' && rest_.substr(length).find_first_of("+-") == 0;
    if (has_signed_exponent) length += 1 + rest_.drop_front(length + 1).take_while(llvm::isDigit).size();
    const llvm::StringRef digits = rest_.take_front(length);
    const bool is_integer = llvm::all_of(digits, llvm::isDigit);
    int64_t integer = 0;
    double real = 0;
    if (is_integer ? digits.getAsInteger(10, integer) : digits.getAsDouble(real)) refuse("a 64-bit number");
    rest_ = rest_.drop_front(length);
    return is_integer ? Scalar(integer) : real;
  }

  Scalar named() {
    const llvm::StringRef name = take_name();
    if (take("(")) return function(without_module(name));
    if (name == "True" || name == "False") return name == "True";
    if (name == "math.inf" || name == "math.nan") return name == "math.inf" ? HUGE_VAL : std::nan("");
    if (name.contains('.')) refuse("'('");
    const auto found = defined_.find(name);
    return found != defined_.end() ? found->second : as_scalar(symbol_(name));
  }

  Scalar function(std::string_view name) {
    llvm::SmallVector<Scalar, 3> arguments;
    do {
      arguments.push_back(nested([&] { return expression(); }));
      if (arguments.size() == 2 && (name == "min" || name == "max")) arguments = {call(name, arguments)};
    } while (take(","));
    expect(")");
    return name == "min" || name == "max" ? arguments.front() : call(name, arguments);
  }

  Scalar call(std::string_view name, llvm::ArrayRef<Scalar> arguments) const {
    const std::optional<Scalar> result = python_call(name, arguments);
    if (!result) fail(ErrorKind::value, "in the size '{}', there is no '{}' of {}", text_, name, joined(arguments));
    return *result;
  }

  const Operator* peek() {
    const auto* found = llvm::find_if(kOperators, [&](const Operator& known) { return is_next(known.sign); });
    return found == kOperators.end() ? nullptr : found;
  }

  /// A word must not be just the start of a name.
  bool is_next(llvm::StringRef token) {
    rest_ = rest_.ltrim();
    if (rest_.take_front(token.size()) != token) return false;
    return !is_in_name(token.back()) || rest_.size() == token.size() || !is_in_name(rest_[token.size()]);
  }

  bool take(llvm::StringRef token) { return is_next(token) && rest_.consume_front(token); }

  void expect(std::string_view token) {
    if (!take(token)) refuse(fmt::format("'{}'", token));
  }

  llvm::StringRef take_name() {
    rest_ = rest_.ltrim();
    const llvm::StringRef name = rest_.take_while(is_in_name);
    if (name.empty() || llvm::isDigit(name.front())) refuse("a number, a symbol or '('");
    rest_ = rest_.drop_front(name.size());
    return name;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorKind::value, "the size '{}' needs {} at column {}", text_, expected, text_.size() - rest_.size() + 1);
  }

  std::string_view text_;
  llvm::StringRef rest_;
  llvm::function_ref<Size(std::string_view)> symbol_;
  llvm::StringMap<Scalar> defined_;
  int depth_ = 0;
};

}  // namespace

Scalar parse_number(std::string_view text, llvm::function_ref<Size(std::string_view)> symbol) {
  return Parser(text, symbol).whole();
}

Size parse_size(std::string_view text, llvm::function_ref<Size(std::string_view)> symbol) {
  const Scalar number = parse_number(text, symbol);
  if (number.category() == Category::floating) fail(ErrorKind::value, "the size '{}' is a float", text);
  return number.encoded();
}

}  // namespace primref
