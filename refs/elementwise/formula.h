// Refs that work element by element, written as formulas.
#pragma once

#include <primref/prims/elementwise.h>

#include <limits>

namespace primref {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A tensor together with its builder, so that operators can call ops.
struct Term : Tensor {
  Term(Builder& builder, Tensor tensor) : Tensor(std::move(tensor)), b(&builder) {}

  /// `op(*this, rest...)`.
  template <class... Rest>
  Term operator()(std::string_view op, const Rest&... rest) const {
    return {*b, (*b)(op, {*this, rest...})};
  }
  Term to(DType dtype) const { return {*b, cast(*b, *this, dtype)}; }
  /// A number in this term's dtype.
  Term constant(const Scalar& number) const { return {*b, scalar_tensor(*b, number, dtype())}; }
  /// For a bool term: `x` where it is true, `y` elsewhere.
  Term pick(const Value& x, const Value& y) const { return {*b, where(*b, *this, x, y)}; }

  /// In float32 if it is in half precision.
  Term wide() const { return to(accumulator(dtype())); }
  /// The size of a dim, which may count from the end.
  Size length(int64_t dim) const { return size(wrap_dim(dim, *this)); }
  /// Another tensor of the same builder.
  Term of(Tensor tensor) const { return {*b, std::move(tensor)}; }
  Term reshaped(Sizes shape) const;
  Term expanded(Sizes shape) const;
  Term unsqueezed(int64_t dim) const;
  Term transposed(int64_t dim0 = -2, int64_t dim1 = -1) const;
  Term sliced(int64_t dim, const Size& start, const Size& end) const;
  Term selected(int64_t dim, const Size& index) const;
  /// The elements at `positions` in a dim, which the dims of `positions` replace.
  Term at(int64_t dim, const Tensor& positions) const;
  /// Over no dims, it is the term itself.
  Term summed(const Ints& dims, bool keepdim = false) const;
  /// 0, 1 and so on along a dim, in int32, ready to broadcast.
  Term positions(int64_t dim) const;
  /// Contiguous, and a copy only if that takes one.
  Term dense() const;
  Term copied() const;
  /// For an op with several results.
  llvm::SmallVector<Term, 3> results(std::string_view op, Args rest = {}) const;

  Term operator-() const { return (*this)("neg"); }
  Term operator~() const { return (*this)("bitwise_not"); }
  Term operator+(const Value& y) const { return with("add", y); }
  Term operator-(const Value& y) const { return with("sub", y); }
  Term operator*(const Value& y) const { return with("mul", y); }
  Term operator/(const Value& y) const { return with("div", y); }
  Term operator%(const Value& y) const { return with("remainder", y); }
  Term operator&(const Value& y) const { return with("bitwise_and", y); }
  Term operator|(const Value& y) const { return with("bitwise_or", y); }
  Term operator<(const Value& y) const { return with("lt", y); }
  Term operator<=(const Value& y) const { return with("le", y); }
  Term operator>(const Value& y) const { return with("gt", y); }
  Term operator>=(const Value& y) const { return with("ge", y); }
  Term is(const Value& y) const { return with("eq", y); }
  Term is_not(const Value& y) const { return with("ne", y); }

  Builder* b;

 private:
  Term with(std::string_view op, const Value& y) const { return {*b, binary(*b, op, *this, y)}; }
};

inline Term operator-(double x, const Term& y) { return -y + x; }
inline Term operator/(double x, const Term& y) { return y.constant(x) / y; }

/// Lets a rule take a tensor argument as a term.
template <>
inline Term Call::arg<Term>(size_t position) const {
  return {builder, unpack<Tensor>(args[position])};
}

/// `amax` with the dims kept, which gives `otherwise` where a symbolic dim turns out to be empty. That must be no
/// larger than any element.
Term largest_or(Term x, const Ints& dims, double otherwise);

/// A tensor or a number as an op sees it that computes in `common`: converted to that, and widened if it is a half.
Term operand(Builder& b, const Value& value, DType common);
/// A number as a 0-dim tensor, in the dtype that it and `other` promote to.
Tensor number_beside(Builder& b, const Scalar& number, const Tensor& other);
/// A formula's value as the call's result: rounded to its dtype, and no longer an argument's memory.
Tensor as_result(Call& call, const Tensor& value);

using UnaryFormula = std::function<Tensor(const Term& x)>;
using BinaryFormula = std::function<Tensor(const Term& x, const Term& y)>;

/// How often 1 must be doubled to exceed every value that a dim's size can have.
int doublings_past(const Size& size);

/// `name(Tensor self)`.
Op unary_formula(std::string_view name, std::string doc, Domain domain, UnaryFormula formula);
/// `name(Tensor self, Tensor other)`, or with a `Scalar other` if the overload is named so.
Op binary_formula(std::string_view name, std::string doc, Domain domain, BinaryFormula formula);
/// An op with PyTorch's schema of that name. The formula takes the op's arguments, with each operand as `operand` gives
/// it.
Op formula_op(std::string_view name, std::string doc, Domain domain, Stage formula);
/// The op, for a result in single or double precision only.
Op without_halves(Op op);
/// `name.Scalar_Tensor`: an op with two tensors, given a number first.
void add_number_first(Registry& ops, std::string_view name);

}  // namespace primref
