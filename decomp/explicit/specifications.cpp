// The one list of the explicit prims. The verifier and the op reference both read it.
#include <primref/core/elements.h>
#include <primref/decomp/explicit_form.h>

namespace primref {
namespace {

using Numbers = std::vector<Scalar>;

Tensor of(DType dtype, const Numbers& values, Shape shape) {
  if (shape.empty()) shape.push_back(std::ssize(values));
  return make_tensor(dtype, shape, values);
}
Tensor floats(const Numbers& values, Shape shape = {}) { return of(DType::float32, values, std::move(shape)); }
Tensor halves(const Numbers& values, Shape shape) { return of(DType::float16, values, std::move(shape)); }
Tensor ints(const Numbers& values, Shape shape = {}) { return of(DType::int32, values, std::move(shape)); }
Tensor bools(const Numbers& values, Shape shape = {}) { return of(DType::boolean, values, std::move(shape)); }
Tensor complexes(const Numbers& values) { return of(DType::complex64, values, {}); }
Tensor matrix() { return ints({1, 2, 3, 4, 5, 6}, {2, 3}); }

Args two_floats() { return {floats({1, -3, NAN}), floats({2, -3, 0})}; }
Args two_ints() { return {ints({7, -7, 7}), ints({2, 2, -2})}; }
Args some_floats() { return {floats({0, 1, -0.5})}; }
Args positive_floats() { return {floats({0, 1, 4})}; }
Args over_rows() { return {matrix(), Ints{1}}; }
Args two_draws() { return {Ints{2}, DType::float32}; }

// clang-format off
constexpr auto kPrims = std::to_array<ExplicitPrim>({
    {"add.Tensor", "`self + other`. No bools.", two_ints},
    {"sub.Tensor", "`self - other`. No bools.", two_ints},
    {"mul.Tensor", "`self * other`. No bools.", two_ints},
    {"div.Tensor", "`self / other`, for floats and complex numbers.", two_floats},
    {"div.Tensor_mode",
     "The quotient of integers, cut towards zero as in C. `rounding_mode` is always `\"trunc\"`, and no divisor is 0. "
     "The least integer divided by -1 is itself.",
     [] { return Args{ints({7, -7, 7}), ints({2, 2, -2}), "trunc"}; }},
    {"remainder.Tensor",
     "C's `fmod` or `%`, plus `other` if that result is not 0 and has the other sign than `other`. For integers, whose "
     "divisor is never 0, and for floats.", two_ints},
    {"pow.Tensor_Tensor",
     "C's `pow` for floats, and `exp(exponent * log(self))` for complex numbers, but 1 for an exponent of 0. For "
     "integers, repeated multiplication; a negative exponent gives 0, unless self is 1 or -1.",
     [] { return Args{ints({2, 2, -1}), ints({3, -1, -3})}; }},
    {"maximum", "The larger one, or NaN if either is. For integers and floats.", two_floats},
    {"minimum", "The smaller one, or NaN if either is. For integers and floats.", two_floats},
    {"atan2", "C's `atan2(self, other)`, for floats.", two_floats},
    {"eq.Tensor", "`self == other` as bools. NaN equals nothing, and -0 equals 0.", two_floats},
    {"ne.Tensor", "The opposite of `eq`.", two_floats},
    {"lt.Tensor", "`self < other` as bools, and false for NaN. No complex numbers. False is less than true.", two_floats},
    {"le.Tensor", "`self <= other`, as `lt`.", two_floats},
    {"gt.Tensor", "`self > other`, as `lt`.", two_floats},
    {"ge.Tensor", "`self >= other`, as `lt`.", two_floats},
    {"bitwise_and.Tensor", "`self & other`, for bools and integers.", two_ints},
    {"bitwise_or.Tensor", "`self | other`, for bools and integers.", two_ints},
    {"bitwise_xor.Tensor", "`self ^ other`, for bools and integers.", two_ints},
    {"bitwise_not", "Flips each bit of an integer, or a bool.", [] { return Args{ints({0, 5})}; }},
    {"neg", "`-self`. No bools.", some_floats},
    {"abs", "The absolute value. That of a complex number has the dtype of its parts. No bools.", some_floats},
    {"floor", "Rounds a float down.", some_floats},
    {"exp", "The exponential, for floats and complex numbers.", some_floats},
    {"expm1", "`exp(self) - 1`, accurate near 0, for floats and complex numbers.", some_floats},
    {"log", "The natural logarithm, for floats and complex numbers.", positive_floats},
    {"log1p", "`log(1 + self)`, accurate near 0, for floats and complex numbers.", some_floats},
    {"sqrt", "The square root, for floats and complex numbers.", positive_floats},
    {"sin", "The sine, for floats and complex numbers.", some_floats},
    {"cos", "The cosine, for floats and complex numbers.", some_floats},
    {"tanh", "The hyperbolic tangent, for floats and complex numbers.", some_floats},
    {"erf", "The error function, for floats.", some_floats},
    {"where.self", "`self` where the bool `condition` is true, and `other` elsewhere.",
     [] { return Args{bools({true, false}), ints({1, 2}), ints({3, 4})}; }},
    {"_to_copy",
     "Converts to `dtype`. To a bool: whether it is not 0. To an integer: an integer wraps, and a float is cut towards "
     "zero, with any result if that does not fit. To a float: the nearest, ties to even. A complex number first loses "
     "its imaginary part, unless it becomes a bool or stays complex.",
     [] { return Args{floats({1.9, -1.9}), DType::int32}; }},
    {"full",
     "A tensor of the shape `size`, with `fill_value` in each element. A symbolic value comes only with no dims, and is "
     "converted as by `_to_copy`.", [] { return Args{Ints{2}, 7, DType::int32}; }},
    {"arange.start_step", "0, 1 and so on below `end`, in int32 or int64. `start` is always 0, and `step` 1.",
     [] { return Args{0, 3, 1, DType::int32}; }},
    {"rand", "Independent uniform draws from [0, 1). Each part of a complex number is one.", two_draws},
    {"randn", "Independent normal draws with mean 0 and variance 1. Each part of a complex number has half of that.", two_draws},
    {"view_copy", "The same elements, in row-major order, under the shape `size`.", [] { return Args{matrix(), Ints{3, 2}}; }},
    {"permute_copy", "Dim `i` of the result is dim `dims[i]` of self.", [] { return Args{matrix(), Ints{1, 0}}; }},
    {"expand_copy",
     "Repeats dims of size 1 up to `size`, which has self's rank. A symbolic dim that differs from its entry of `size` "
     "may turn out to be 1 or equal to it.", [] { return Args{ints({1, 2}, {2, 1}), Ints{2, 3}}; }},
    {"slice_copy.Tensor", "The positions `start`, `start + step` and so on below `end` in `dim`, with `0 <= start <= end <= size`.",
     [] { return Args{matrix(), 1, 0, 3, 2}; }},
    {"slice_scatter", "Self with `src` in the place of positions `start` to `end - 1` of `dim`. `step` is always 1.",
     [] { return Args{matrix(), ints({0, 0}, {2, 1}), 1, 1, 2}; }},
    {"diagonal_copy",
     "The elements whose position in `dim2` is that in `dim1` plus `offset`, with `dim1 < dim2`. Those two dims go, and "
     "a new last dim runs along the diagonal.", [] { return Args{matrix(), 1, 0, 1}; }},
    {"cat", "Joins two or more tensors of one dtype along `dim`.", [] { return Args{Tensors{ints({1, 2}), ints({3})}, 0}; }},
    {"view_copy.dtype",
     "The same little-endian bytes as another dtype. The last dim takes up a difference in size.",
     [] { return Args{floats({1}), DType::int32}; }},
    {"view_as_real_copy", "The real and the imaginary parts, along a new last dim.", [] { return Args{complexes({Complex(1, 2)})}; }},
    {"view_as_complex_copy", "Each pair along the last dim, which has size 2, as one complex number.",
     [] { return Args{floats({1, 2}, {1, 2})}; }},
    {"index.Tensor",
     "With k indices, all int32 or all int64 and of one shape: `result[p, q] = self[indices[0][p], ..., indices[k-1][p], "
     "q]`, where `p` is a position in that shape, and `q` one in self's other dims. Unless the result is empty, each index "
     "lies in `[0, size)`.", [] { return Args{matrix(), Tensors{ints({1, 1, 0})}}; }},
    {"index_put",
     "Self with `values[p, q]` written to the element that `index` would read for `p` and `q`. Of several writes to one "
     "element the last in row-major order counts. With `accumulate` they are all added to it, in any order; bools add "
     "by `|`, and half precision does not occur.",
     [] { return Args{ints({0, 0}), Tensors{ints({1, 1})}, ints({3, 4}), true}; }},
    {"scatter_reduce.two",
     "Self with each `src[p]` combined into the element at `p`, but at `index[p]` in `dim`. `index` has the shape of `src` "
     "and the rank of self, and is in range. `reduce` is `\"prod\"`, `\"amax\"` or `\"amin\"`, as `mul`, `maximum` and "
     "`minimum`, and `include_self` is always true.",
     [] { return Args{ints({5, 0}), 0, ints({0, 1, 1}), ints({1, 2, 3}), "amax"}; }},
    {"nonzero",
     "The position of each true element of a bool tensor, one a row, in row-major order, as int64. It binds the symbol "
     "that is the result's first size.", [] { return Args{bools({false, true, true})}; }},
    {"sum.dim_IntList", "The sum over the dims in `dim`, in any order and in self's dtype. No bools and no half precision.",
     [] { return Args{matrix(), Ints{1}, false, DType::int32}; }},
    {"prod.dim_int", "The product over one dim, as `sum`.", [] { return Args{matrix(), 1, false, DType::int32}; }},
    {"amax", "The `maximum` over the dims in `dim`, none of which is empty.", over_rows},
    {"amin", "The `minimum` over the dims in `dim`, none of which is empty.", over_rows},
    {"all.dims", "Whether every bool is true, over the dims in `dim`.",
     [] { return Args{bools({true, false, true, true}, {2, 2}), Ints{1}}; }},
    {"cumsum", "Each element plus all before it in `dim`, as `sum`.", [] { return Args{matrix(), 1, DType::int32}; }},
    {"sort",
     "The elements of `dim` in rising order, or falling if `descending`, and the position of each as int64. Equal ones "
     "keep their order. NaN is the largest, and -0 equals 0.", [] { return Args{floats({2, NAN, 1, 2}), 0, false}; }},
    {"mm", "The product of two matrices. No bools and no half precision.", [] { return Args{matrix(), ints({1, 0, 1}, {3, 1})}; }},
    {"bmm", "`mm` for each position of the first dim.", [] { return Args{ints({1, 2}, {1, 1, 2}), ints({3, 4}, {1, 2, 1})}; }},
    {"mm.dtype", "`mm` of half-precision matrices, whose products are added in float32. `out_dtype` is always float32.",
     [] { return Args{halves({2048, 1}, {1, 2}), halves({1, 1}, {2, 1}), DType::float32}; }},
    {"bmm.dtype", "`mm.dtype` for each position of the first dim.",
     [] { return Args{halves({1, 2}, {1, 1, 2}), halves({3, 4}, {1, 2, 1}), DType::float32}; }},
    {"convolution",
     "Over 1 to 3 dims, each with an entry in the lists, and without a bias. Half precision is added in float32, and "
     "rounded once. `result[n, o, y]` is the "
     "sum over `c` and `k` of `input[n, g * C + c, y * stride + k * dilation - padding] * weight[o, c, k]`, where `g` is "
     "the group of `o`, a group has `C` inputs, and the input is 0 outside. If `transposed`, each `input[n, i, x] * "
     "weight[i, c, k]` is added to `result[n, g * C + c, x * stride + k * dilation - padding]` if that exists, where `g` "
     "is the group of `i`, and a group has `C` outputs. `output_padding` only lengthens that result.",
     [] { return Args{floats({1, 2, 3}, {1, 1, 3}), floats({1, 10}, {1, 1, 2}), {}, Ints{1}, Ints{1}, Ints{1}, false, Ints{0}, 1}; }},
    {"_fft_c2c",
     "For each of the dims in `dim`, of length `n`: `result[k]` is the sum over `j` of `self[j] * exp(-2 pi i j k / n)`, "
     "without the minus unless `forward`, divided by `n ** (normalization / 2)`.",
     [] { return Args{complexes({1, 2}), Ints{0}, 0, true}; }},
    {"_local_scalar_dense", "Binds its result's symbol to the value of a 0-dim tensor. A bool gives 0 or 1.",
     [] { return Args{make_tensor(DType::int32, {}, {3})}; }},
    {"_assert_async.msg", "Refuses, with the message, unless a 0-dim bool tensor is true.",
     [] { return Args{make_tensor(DType::boolean, {}, {false}), "it does not hold"}; }},
    {"_assert_scalar", "Refuses, with the message, if an expression of sizes is 0.", [] { return Args{0, "it does not hold"}; }},
    {"higher_order.cond",
     "Runs the graph `true_fn` on `operands` if the 0-dim bool `pred` is true, and else `false_fn`, and gives its outputs. "
     "Both see the symbols of the graph around them.", nullptr},
    {"higher_order.while_loop",
     "While the graph `cond_fn` gives a true 0-dim bool, replaces the carried inputs by the outputs of `body_fn`, and then "
     "gives them. Both take the carried inputs and then the additional ones. An integer among a graph's inputs, or among "
     "the results, binds its symbol.", nullptr},
});
// clang-format on

}  // namespace

llvm::ArrayRef<ExplicitPrim> explicit_prims() { return kPrims; }

}  // namespace primref
