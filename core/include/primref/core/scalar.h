#pragma once

#include <primref/core/size.h>

#include <complex>
#include <concepts>
#include <variant>
#include <vector>

namespace primref {

using Complex = std::complex<double>;

/// A number that is an op's argument: a bool, an integer, a float or a complex number. All but the last may be
/// symbolic.
class Scalar {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::same_as<bool> Bool>
  Scalar(Bool value) : value_(value) {}
  Scalar(int value) : value_(Size(value)) {}
  Scalar(int64_t value) : value_(Size(value)) {}
  Scalar(Size value) : value_(std::move(value)) {}
  Scalar(double value) : value_(value) {}
  Scalar(Complex value) : value_(value) {}
  // NOLINTEND(google-explicit-constructor)

  /// A bool that holds where the condition does.
  static Scalar boolean(const Condition& holds);
  static Scalar float_symbol(std::string name);
  /// The bool, integer or float that `encoded` gives this for.
  static Scalar decode(Category category, Size encoded);

  Category category() const {
    const auto* symbolic = std::get_if<Symbolic>(&value_);
    return symbolic != nullptr ? symbolic->category : static_cast<Category>(value_.index());
  }
  /// Null unless this is an integer.
  const Size* integer() const { return std::get_if<Size>(&value_); }
  bool is_concrete() const { return expression() == nullptr; }
  /// The number in the form in which symbols have values: a bool as 0 or 1, and a float as its 64 bits.
  Size encoded() const;
  /// The same without a copy. Null if the number is concrete.
  const Size* expression() const {
    if (const Size* size = integer()) return size->is_concrete() ? nullptr : size;
    const auto* symbolic = std::get_if<Symbolic>(&value_);
    return symbolic != nullptr ? &symbolic->encoded : nullptr;
  }

  /// Converts as a C++ cast would. T is bool, int64_t, double or Complex. An error if symbolic.
  template <class T>
  T as() const;

  /// Whether PyTorch lets this number become an element of `dtype`.
  Condition fits(DType dtype) const;
  /// What an element of `dtype` holds after this number is stored in it.
  Scalar cast_to(DType dtype) const;
  bool equals(int64_t number) const { return is_concrete() && as<Complex>() == static_cast<double>(number); }

  friend std::string describe(const Scalar& scalar);

 private:
  struct Symbolic {
    Size encoded;
    Category category;
  };

  std::variant<bool, Size, double, Complex, Symbolic> value_;
};

/// Python's operator or function on bools, integers and floats, by its sign or its name without a module: "//", "<=",
/// "not", "ceil", "sqrt". "where" is `b if a else c`. Nothing if there is none that takes so many arguments.
std::optional<Scalar> python_call(std::string_view function, llvm::ArrayRef<Scalar> arguments);

/// The function and the arguments of a size of the kind `call`.
std::pair<std::string_view, std::vector<Scalar>> call_in(const Size& call);

/// Reads a Python expression over numbers and symbols.
Scalar parse_number(std::string_view text, llvm::function_ref<Size(std::string_view name)> symbol);
/// A size as a number: a float if it is the `expression` of one, else an integer.
Scalar as_scalar(const Size& size);

}  // namespace primref
