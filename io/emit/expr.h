#pragma once

#include "function.h"

namespace primref::emit {

/// A value together with its function, so that operators can add ops. A number beside it takes its dtype and shape.
struct Expr : Ssa {
  Expr(Function& function, Ssa value) : Ssa(std::move(value)), f(&function) {}

  Expr of(Ssa value) const { return {*f, std::move(value)}; }
  Expr of(const Scalar& number) const { return of(f->filled(number, dtype, shape)); }
  Expr to(DType other) const { return of(f->convert(*this, other)); }
  Expr bits_as(DType other) const { return of(f->basic(Basic::bitcast, *this, other)); }

  Expr operator()(Basic op) const { return of(f->basic(op, *this, dtype)); }
  Expr operator()(Basic op, const auto& y) const {
    return of(f->basic(op, {*this, of(y)}, op >= Basic::eq ? DType::boolean : dtype));
  }
  /// For bools: `x` where they are true, and `y` elsewhere. One of the two may be a number.
  Expr pick(const Ssa& x, const auto& y) const { return of(f->basic(Basic::select, {*this, x, of(x).of(y)}, x.dtype)); }
  Expr pick(const Scalar& x, const Ssa& y) const { return pick(of(y).of(x), y); }
  Expr is_nan() const { return is_not(*this); }

  Expr operator+(const auto& y) const { return (*this)(Basic::add, y); }
  Expr operator-(const auto& y) const { return (*this)(Basic::subtract, y); }
  Expr operator*(const auto& y) const { return (*this)(Basic::multiply, y); }
  Expr operator&(const auto& y) const { return (*this)(Basic::bit_and, y); }
  Expr operator|(const auto& y) const { return (*this)(Basic::bit_or, y); }
  Expr operator^(const auto& y) const { return (*this)(Basic::bit_xor, y); }
  Expr operator~() const { return (*this)(Basic::bit_not); }
  Expr operator<<(const auto& y) const { return (*this)(Basic::shift_left, y); }
  /// Zeros come in from the left.
  Expr operator>>(const auto& y) const { return (*this)(Basic::shift_right_logical, y); }
  Expr operator<(const auto& y) const { return (*this)(Basic::lt, y); }
  Expr operator<=(const auto& y) const { return (*this)(Basic::le, y); }
  Expr operator>(const auto& y) const { return (*this)(Basic::gt, y); }
  Expr operator>=(const auto& y) const { return (*this)(Basic::ge, y); }
  Expr is(const auto& y) const { return (*this)(Basic::eq, y); }
  Expr is_not(const auto& y) const { return (*this)(Basic::ne, y); }

  Function* f;
};

}  // namespace primref::emit
