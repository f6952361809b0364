// A node of a symbolic size.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <primref/core/error.h>
#include <primref/core/size.h>

#include <array>

namespace primref {

struct SizeFunction;

/// A 128-bit hash of an expression's structure and its symbols' names, which stands for its identity.
using Fingerprint = std::pair<uint64_t, uint64_t>;
Fingerprint mixed(Fingerprint so_far, uint64_t word);
inline Fingerprint mixed(Fingerprint so_far, Fingerprint part) { return mixed(mixed(so_far, part.first), part.second); }

/// Values when every symbol is large, and when every symbol is as near to 0 as it can be.
using Samples = std::array<double, 2>;

/// All is worked out from the operands when the node is made, so no question about it needs a walk.
struct Size::Expression : Counted {
  ~Expression() override;

  /// Takes the operands as they are.
  static Size make(Kind kind, llvm::ArrayRef<Size> operands, const SizeFunction* function = nullptr);
  static Size make_symbol(std::string name, Interval range, const Size& most, bool is_float);
  static const Expression& of(const Size& symbolic) { return symbolic.expression(); }
  Size handle() const;

  Kind kind = Kind::symbol;
  /// The node's value is the bits of a float.
  bool is_float = false;
  /// Of a float: it is never below 0.
  bool is_nonnegative = false;
  bool is_long = false;
  bool has_long_part = false;
  int64_t depth = 0;
  const SizeFunction* function = nullptr;
  llvm::SmallVector<Size, 2> operands;
  /// Of a symbol, its upper bound. It counts only if it is symbolic.
  Size most;
  Interval range;
  Samples samples{};
  /// The first sample, but with no quotient so small that it would hide the order of strides.
  double typical = 0;
  Fingerprint fingerprint;
  /// In brief.
  std::string text;
  /// Each once, in the order in which they appear. The operands keep them alive.
  llvm::SmallVector<const Expression*, 2> symbols;
};

using Expression = Size::Expression;

inline int64_t depth_of(const Size& size) { return size.is_concrete() ? 0 : Expression::of(size).depth; }
Samples samples_of(const Size& size);

/// Bounds on the result of a kind from `sum` to `ne`.
Interval combined_range(Size::Kind kind, Interval a, Interval b);
/// Its exact value.
int64_t fold(Size::Kind kind, int64_t a, int64_t b);

/// The node's operation on other operands, simplified.
Size with_operands(const Size& size, llvm::ArrayRef<Size> operands);
/// The node's text, with the operands in brief.
std::string text_of(const Expression& node);

}  // namespace primref
