// What each `Combine` means.
#pragma once

#include "expr.h"

namespace primref::emit {

/// Two elements, joined as a reduction or a scatter does.
Expr combined(Combine how, const Expr& x, const Expr& y);
/// The element that `combined` ignores.
Scalar identity_of(Combine how, DType dtype);

}  // namespace primref::emit
