// Polynomials that stand for smooth functions, to the precision of a term's dtype.
#pragma once

#include "elementwise/formula.h"

namespace primref {

/// The first for float32, and the second for float64.
inline int by_precision(const Term& x, int single, int twice) { return x.dtype() == DType::float64 ? twice : single; }

/// The polynomial with so many terms that meets `function` at the Chebyshev nodes, at `t` in [-1, 1].
Term interpolated(const Term& t, int terms, llvm::function_ref<long double(long double)> function);

/// `sum(coefficient(k) * x ** k)` over so many terms.
Term power_series(const Term& x, int terms, llvm::function_ref<double(int)> coefficient);

}  // namespace primref
