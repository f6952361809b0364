// Arithmetic that keeps PyTorch's meaning under XLA's default options.
#pragma once

#include "syntax.h"

namespace primref::hlo {

/// The same floats, rounded to their dtype, in a form that a compiler cannot look through but still fuses.
Expr pinned(const Expr& x);
/// A division that the compiler cannot turn into a multiplication. With `is_decisive`, the quotient is also correctly
/// rounded.
Expr quotient(const Expr& x, const Expr& y, bool is_decisive);
/// The conversion to a float8 dtype, rounded and saturated as by PyTorch.
Expr as_float8(const Expr& x, DType dtype);

}  // namespace primref::hlo
