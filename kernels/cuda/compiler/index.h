// Positions in tensors, as integer expressions of a kernel's loop variables.
//
// A reshape divides a position and a load multiplies it out again, so most divisions cancel:
//
//     64 * ((4 * t + k) / 64) + (4 * t + k) % 64   is   4 * t + k
//
// What is left tells whether the lanes `k` of a thread read neighbouring elements, which one wide load can fetch.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <primref/core/shape.h>

#include <map>
#include <optional>

namespace primref::cuda::compiler {

/// A sum of atoms with positive factors, and an offset that is not negative.
struct Index {
  struct Term {
    size_t atom;
    int64_t factor;
    friend auto operator<=>(const Term&, const Term&) = default;
  };

  Index(int64_t offset = 0) : offset(offset) {}  // NOLINT(google-explicit-constructor)

  /// Sorted by atom.
  std::vector<Term> terms;
  int64_t offset;

  int64_t factor_of(size_t atom) const;
  friend auto operator<=>(const Index&, const Index&) = default;
};

Index operator+(const Index& a, const Index& b);
Index operator*(Index a, int64_t factor);

/// An index for each dim of a tensor.
using Position = std::vector<Index>;

/// Makes and owns the atoms, so that equal ones have equal numbers.
class IndexAlgebra {
 public:
  /// Bits whose meaning the caller chooses. An expression has those of all its variables.
  using Tags = uint64_t;

  struct Atom {
    enum class Kind : uint8_t { variable, quotient, remainder };
    Kind kind;
    Index dividend;
    int64_t divisor;
    int64_t largest;
    Tags tags;
  };

  /// A new variable in [0, extent). With an extent of 1 that is the number 0.
  Index variable(int64_t extent, Tags tags);
  Index quotient(const Index& x, int64_t divisor);
  Index remainder(const Index& x, int64_t divisor);

  /// The sum of each index times its stride.
  Index offset_of(const Position& position, llvm::ArrayRef<int64_t> strides);
  /// The position at an offset of a tensor whose strides leave no gaps.
  Position position_at(const Index& offset, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> strides);

  const Atom& atom(size_t number) const { return atoms_[number]; }
  int64_t largest(const Index& x) const;
  Tags tags(const Index& x) const;
  Tags tags(const Position& position) const;

 private:
  /// `x` is `unit * high + low`, and `low` is less than `unit`.
  struct Digits {
    int64_t unit;
    Index high;
    Index low;
  };
  /// For the largest unit above 1 that divides `divisor`.
  std::optional<Digits> digits_of(const Index& x, int64_t divisor) const;
  const Atom* only_atom(const Index& x, Atom::Kind kind) const;
  Index interned(Atom::Kind kind, const Index& dividend, int64_t divisor);
  /// Joins one remainder with the quotient that belongs to it.
  std::optional<Index> rejoined(const Index& x);

  std::vector<Atom> atoms_;
  std::map<std::tuple<Atom::Kind, Index, int64_t>, size_t> numbers_;
};

}  // namespace primref::cuda::compiler
