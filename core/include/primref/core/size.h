// Integers that may be symbolic, and conditions on them.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/IntrusiveRefCntPtr.h>
#include <llvm/ADT/STLExtras.h>
#include <primref/core/dtype.h>
#include <primref/core/text.h>

#include <memory>
#include <optional>
#include <string>

namespace primref {

/// A concrete integer, which costs no allocation, or an expression over symbols in a canonical form: a sum of
/// products of the other kinds. Expressions share their parts, and an operation looks only so far into its operands, so
/// its cost does not grow with their depth. Arithmetic that overflows int64 is an error.
class Size {
 public:
  /// Comparisons are 1 where they hold and 0 elsewhere. A call is any other function: see `python_call`.
  enum class Kind : uint8_t { constant, symbol, sum, product, floor_div, mod, min, max, ge, eq, ne, call };
  struct Expression;

  Size(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  static Size symbol(std::string name, Interval range);
  /// A symbol that never exceeds `most`, which may be symbolic itself.
  static Size symbol(std::string name, Interval range, const Size& most);
  /// Applies any kind from `sum` to `ne` to two operands, and simplifies.
  static Size apply(Kind kind, const Size& a, const Size& b);

  bool is_concrete() const { return !expression_; }
  bool is_symbol() const { return !is_concrete() && kind() == Kind::symbol; }
  /// An error if symbolic.
  int64_t value() const { return is_concrete() ? value_ : refuse_symbolic(); }

  Kind kind() const;
  llvm::ArrayRef<Size> operands() const;
  /// Bounds on the value. INT64_MIN and INT64_MAX stand for no bound.
  Interval range() const { return is_concrete() ? Interval{value_, value_} : symbolic_range(); }
  /// The upper bound that a symbol was made with, if that is symbolic.
  std::optional<Size> symbolic_bound() const;
  /// The value when every symbol is large. It orders strides, and decides nothing that can change a result's values.
  double typical() const { return is_concrete() ? static_cast<double>(value_) : symbolic_typical(); }

  Size substitute(llvm::function_ref<Size(const Size& symbol)> replacement) const;
  /// Visits each once.
  void for_each_symbol(llvm::function_ref<void(const Size& symbol)> visit) const {
    if (!is_concrete()) visit_symbols(visit);
  }

  /// Walks the symbolic parts depth first, without recursion. A part that `enter` accepts is left after its operands.
  /// Parts are shared, so `enter` should turn down those that it has seen.
  void walk(llvm::function_ref<bool(const Size& part)> enter, llvm::function_ref<void(const Size& part)> leave) const;

  /// All of it, as `parse_size` reads it.
  friend std::string describe(const Size& size);
  /// The same with a name, made from its contents, in the place of each long part. Formatting a size gives this.
  friend std::string brief(const Size& size);
  /// Whether `brief` gives just such a name.
  bool is_long() const;
  /// What that name stands for, with the operands in brief.
  std::string definition() const;

  /// Whether both are the same expression.
  friend bool same(const Size& a, const Size& b) {
    return a.is_concrete() && b.is_concrete() ? a.value_ == b.value_ : a.same_expression(b);
  }

  friend Size operator+(const Size& a, const Size& b) {
    int64_t sum = 0;
    const bool plain = a.is_concrete() && b.is_concrete() && !__builtin_add_overflow(a.value_, b.value_, &sum);
    return plain ? sum : apply(Kind::sum, a, b);
  }
  friend Size operator*(const Size& a, const Size& b) {
    int64_t product = 0;
    const bool plain = a.is_concrete() && b.is_concrete() && !__builtin_mul_overflow(a.value_, b.value_, &product);
    return plain ? product : apply(Kind::product, a, b);
  }
  friend Size operator-(const Size& a) { return a * -1; }
  friend Size operator-(const Size& a, const Size& b) { return a + -b; }
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }

 private:
  /// Lets a size be two words wide without showing what an expression is.
  struct Counted : llvm::ThreadSafeRefCountedBase<Counted> {
    virtual ~Counted() = default;
  };

  [[noreturn]] int64_t refuse_symbolic() const;
  const Expression& expression() const;
  Interval symbolic_range() const;
  double symbolic_typical() const;
  void visit_symbols(llvm::function_ref<void(const Size& symbol)> visit) const;
  bool same_expression(const Size& other) const;

  int64_t value_ = 0;
  llvm::IntrusiveRefCntPtr<const Counted> expression_;
};

// Division and remainder round as Python's do.
inline Size floor_div(const Size& a, const Size& b) { return Size::apply(Size::Kind::floor_div, a, b); }
inline Size mod(const Size& a, const Size& b) { return Size::apply(Size::Kind::mod, a, b); }
inline Size min(const Size& a, const Size& b) { return Size::apply(Size::Kind::min, a, b); }
inline Size max(const Size& a, const Size& b) { return Size::apply(Size::Kind::max, a, b); }

/// A statement about sizes. It does not convert to bool, so code has to say `surely` or `possibly`.
class Condition {
 public:
  template <std::same_as<bool> Bool>
  Condition(Bool holds) : indicator_(holds ? 1 : 0) {}  // NOLINT(google-explicit-constructor)
  explicit Condition(Size indicator) : indicator_(std::move(indicator)) {}

  /// 1 where the condition holds, 0 elsewhere.
  const Size& indicator() const { return indicator_; }

 private:
  Size indicator_;
};

inline bool surely(const Condition& c) { return c.indicator().is_concrete() && c.indicator().value() != 0; }
inline bool possibly(const Condition& c) { return !c.indicator().is_concrete() || c.indicator().value() != 0; }

inline Condition operator>=(const Size& a, const Size& b) {
  if (a.is_concrete() && b.is_concrete()) return a.value() >= b.value();
  return Condition(Size::apply(Size::Kind::ge, a, b));
}
inline Condition operator==(const Size& a, const Size& b) {
  if (a.is_concrete() && b.is_concrete()) return a.value() == b.value();
  return Condition(Size::apply(Size::Kind::eq, a, b));
}
Condition negation(const Size& symbolic_indicator);
inline Condition operator!(const Condition& c) {
  if (c.indicator().is_concrete()) return !surely(c);
  return negation(c.indicator());
}
inline Condition operator!=(const Size& a, const Size& b) { return !(a == b); }
inline Condition operator<=(const Size& a, const Size& b) { return b >= a; }
inline Condition operator<(const Size& a, const Size& b) { return !(a >= b); }
inline Condition operator>(const Size& a, const Size& b) { return b < a; }

inline Condition operator&&(const Condition& a, const Condition& b) {
  if (a.indicator().is_concrete()) return surely(a) ? b : a;
  return Condition(min(a.indicator(), b.indicator()));
}
inline Condition operator||(const Condition& a, const Condition& b) {
  if (a.indicator().is_concrete()) return surely(a) ? a : b;
  return Condition(max(a.indicator(), b.indicator()));
}

/// `a` where the condition holds, `b` elsewhere.
inline Size choose(const Condition& c, const Size& a, const Size& b) {
  if (c.indicator().is_concrete()) return surely(c) ? a : b;
  return b + c.indicator() * (a - b);
}

/// Puts values in the place of symbols, and works out each shared part once. Other symbols stay.
class SizeMap {
 public:
  SizeMap();
  SizeMap(const SizeMap& other);
  SizeMap(SizeMap&& other) noexcept;
  SizeMap& operator=(SizeMap other) noexcept;
  ~SizeMap();

  /// Does nothing if the symbol has a value already.
  void add(const Size& symbol, const Size& value);
  bool contains(const Size& symbol) const;
  size_t size() const;
  Size operator()(const Size& size) const { return size.is_concrete() ? size : replaced(size); }

 private:
  struct Tables;
  Size replaced(const Size& size) const;

  std::unique_ptr<Tables> tables_;
};

/// The size as `slope * symbol + intercept`, if it has that form.
struct LinearSize {
  Size symbol;
  int64_t slope;
  int64_t intercept;
};
std::optional<LinearSize> as_linear(const Size& size);

/// Reads what `describe` writes, and any other expression of `parse_number` that gives an integer or a bool.
Size parse_size(std::string_view text, llvm::function_ref<Size(std::string_view name)> symbol);

}  // namespace primref

template <>
struct fmt::formatter<primref::Size> : fmt::formatter<std::string_view> {
  template <class Context>
  auto format(const primref::Size& size, Context& context) const {
    return fmt::formatter<std::string_view>::format(brief(size), context);
  }
};
