#pragma once

#include <primref/core/size.h>

#include <complex>
#include <concepts>
#include <variant>

namespace primref {

using Complex = std::complex<double>;

/// A number that is an op's argument: a bool, an integer (which may be symbolic), a float or a complex number.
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

  Category category() const { return static_cast<Category>(value_.index()); }
  /// Null unless this is an integer.
  const Size* integer() const { return std::get_if<Size>(&value_); }
  bool is_concrete() const { return integer() == nullptr || integer()->is_concrete(); }

  /// Converts as a C++ cast would. T is bool, int64_t, double or Complex.
  template <class T>
  T as() const;

  /// Whether PyTorch lets this number become an element of `dtype`.
  Condition fits(DType dtype) const;
  /// What an element of `dtype` holds after this number is stored in it.
  Scalar cast_to(DType dtype) const;
  bool equals(int64_t number) const { return is_concrete() && as<Complex>() == static_cast<double>(number); }

  friend std::string describe(const Scalar& scalar);

 private:
  std::variant<bool, Size, double, Complex> value_;
};

}  // namespace primref
