// Finds the values of symbols from the actual sizes of a graph's inputs and results.
//
//   given   x: [2*n + 1] is [7],  y: [n + m] is [5]
//   found   n = 3, m = 2
#pragma once

#include <primref/core/size.h>

namespace primref {

/// Gives a symbol its value. An error if the value is outside the symbol's range.
void assign_symbol(const Size& symbol, int64_t value, SizeMap& values);

/// If `declared` has exactly one symbol without a value, solves for that symbol as if the size were linear. The answer
/// can be wrong, or there may be none, so the caller has to compare `values(declared)` with `actual` afterwards.
void solve_size(const Size& declared, int64_t actual, SizeMap& values);

/// A size, a stride or an offset of an input.
struct SizeEquation {
  /// The input's name, for error messages.
  std::string_view input;
  Size declared;
  int64_t actual;
};

/// Repeats `solve_size` until no more symbols get values. Linear sizes go first, since their answers are no guesses.
/// If two equations disagree, the earlier equation wins.
void solve_sizes(llvm::ArrayRef<SizeEquation> equations, SizeMap& values);

}  // namespace primref
