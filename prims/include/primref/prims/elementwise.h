// What the prims and the refs that work element by element share.
#pragma once

#include <primref/prims/prims.h>

namespace primref {

/// The dtypes that an op computes in, and what it returns.
struct Domain {
  Category lowest = Category::boolean;
  Category highest = Category::complex;
  bool is_inexact = false;
  bool gives_bool = false;
  /// A number beside a half-precision tensor keeps float32's precision.
  bool widens_numbers = false;

  DType common(llvm::ArrayRef<Value> operands) const {
    return is_inexact ? inexact(result_type(operands)) : result_type(operands);
  }
  Tensor plan(Checker& m, llvm::ArrayRef<Value> operands) const {
    const DType dtype = common(operands);
    require_arithmetic(dtype, lowest, highest);
    return pointwise_result(m, gives_bool ? DType::boolean : dtype, dtype, operands);
  }
};

inline constexpr Domain kAny{};
inline constexpr Domain kNumbers{.lowest = Category::integer};
inline constexpr Domain kOrdered{.highest = Category::floating};
inline constexpr Domain kRealNumbers{.lowest = Category::integer, .highest = Category::floating};
inline constexpr Domain kFloats{.lowest = Category::floating, .highest = Category::floating};
inline constexpr Domain kBits{.highest = Category::integer};
inline constexpr Domain kInexact{.is_inexact = true, .widens_numbers = true};
inline constexpr Domain kInexactReal{.highest = Category::floating, .is_inexact = true};
inline constexpr Domain kEquality{.gives_bool = true};
inline constexpr Domain kOrdering{.highest = Category::floating, .gives_bool = true};

/// For an op that keeps its operand's dtype, and so wants that of `out` too.
inline constexpr OutPolicy kOutMayBeOperand{Overlap::identical, Overlap::identical};

/// As `add_out_form`, but `out` may be an operand, and may have any dtype that the result can be cast to.
const Op& add_elementwise_out_form(Registry& ops, const Op& functional, std::string_view overload = "out");

/// Whether `out` may have another dtype than the result.
enum class OutCasts : bool { no, yes };
/// Adds the op, its in-place form and its `out=` form.
void add_with_forms(Registry& ops, Op op, std::string_view out_overload = "out", OutCasts casts = OutCasts::yes);

}  // namespace primref
