// The operations that the algebra does not look into: those on floats and on bits, and powers.
#pragma once

#include <primref/core/scalar.h>

#include "expression.h"

namespace primref {

struct SizeFunction {
  /// A sign or a name.
  std::string_view name;
  /// A letter for each operand: `i` for an integer and `f` for a float.
  std::string_view takes;
  Category gives;
  /// On concrete numbers. It refuses what Python does.
  Scalar (*evaluate)(llvm::ArrayRef<Scalar> x);
};

/// Null if there is none.
const SizeFunction* find_function(std::string_view name, std::string_view takes);
/// The operands and the result are encoded.
Size call_of(const SizeFunction& function, llvm::ArrayRef<Size> operands);
Scalar argument_of(const Expression& call, size_t position);
/// Fills in a call's type, bounds and samples.
void estimate_call(Expression& call);

}  // namespace primref
