// Arithmetic that keeps PyTorch's meaning under a compiler's default options.
#pragma once

#include "expr.h"

namespace primref::emit {

/// The same floats, rounded to their dtype, in a form that a compiler cannot look through but still fuses.
Expr pinned(const Expr& x);
/// A division that stays one. If it `is_decisive`, it is also correctly rounded.
Expr quotient(const Expr& x, const Expr& y, bool is_decisive);
/// Two elements, joined as a reduction or a scatter does.
Expr combined(Combine how, const Expr& x, const Expr& y);
/// The element that `combined` ignores.
Scalar identity_of(Combine how, DType dtype);

}  // namespace primref::emit
