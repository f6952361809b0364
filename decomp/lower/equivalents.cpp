// Restates a prim in terms of other prims, for a target that has dropped the prim.
//
//   before   y = gt(a, b);  z = sub(a, b)           (the target has neither gt nor sub)
//   after    y = lt(b, a);  z = add(a, neg(b))
#include <llvm/ADT/StringExtras.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/control_flow.h>
#include <primref/prims/prims.h>
#include <primref/refs/error_function.h>

#include <bit>

#include "operands.h"
#include "strategies.h"

namespace primref {
namespace {

/// The operands of a formula, with helpers to write it. An elementwise op's operands are tensors of one dtype.
struct Given {
  Builder& b;
  const Call& call;
  Tensor x;
  Tensor y;
  /// The range of the second argument's values.
  Interval range;

  Tensor number(const Scalar& value) const { return scalar_tensor(b, value.cast_to(x.dtype()), x.dtype()); }
  Tensor negated(const Tensor& tensor) const { return b("neg", {tensor}); }
  Given widened() const { return {b, call, cast(b, x, accumulator(x.dtype()))}; }
};
using G = const Given&;

/// The rounding error of `exp` cancels in the quotient, as Kahan showed.
Tensor expm1_by_exp(G narrow) {
  const Given g = narrow.widened();
  const Tensor one = g.number(1);
  const Tensor power = g.b("exp", {g.x});
  const Tensor plain = sub(g.b, power, one);
  const Tensor near_zero = mul(g.b, plain, div(g.b, g.x, g.b("log", {power})));
  return where(g.b, eq(g.b, power, one), g.x, where(g.b, lt(g.b, mul(g.b, g.x, g.x), one), near_zero, plain));
}

Tensor log1p_by_log(G narrow) {
  const Given g = narrow.widened();
  const Tensor one = g.number(1);
  const Tensor sum = add(g.b, g.x, one);
  const Tensor rounded = sub(g.b, sum, one);
  const Tensor correction = where(g.b, eq(g.b, rounded, g.x), one, div(g.b, g.x, rounded));
  return where(g.b, eq(g.b, sum, one), g.x, mul(g.b, g.b("log", {sum}), correction));
}

Tensor tanh_by_expm1(G narrow) {
  const Given g = narrow.widened();
  const Tensor grown = g.b("expm1", {mul(g.b, minimum(g.b, g.x, g.number(20)), g.number(2))});
  return div(g.b, grown, add(g.b, grown, g.number(2)));
}

/// One squaring for each bit that the exponent can have.
Tensor integer_power(G g) {
  Builder& b = g.b;
  const auto [least, most] = integer_range(g.x.dtype());
  const bool is_known = g.range.low >= least && g.range.high <= most;
  const auto bits = std::bit_width(static_cast<uint64_t>(is_known ? std::max<int64_t>(g.range.high, 1) : most));
  Tensor result = g.number(1);
  Tensor square = g.x;
  for (int bit = 0; bit < static_cast<int>(bits); ++bit) {
    if (bit > 0) square = mul(b, square, square);
    const Tensor is_set = ne(b, logical_and(b, g.y, g.number(INT64_C(1) << bit)), g.number(0));
    result = where(b, is_set, mul(b, result, square), result);
  }
  if (least == 0 || (is_known && g.range.low >= 0)) return result;
  const Tensor is_fraction = logical_and(b, ne(b, g.x, g.number(1)), ne(b, g.x, g.number(-1)));
  return where(b, logical_and(b, lt(b, g.y, g.number(0)), is_fraction), g.number(0), result);
}

/// Each step adds the sums that end twice as far back as in the step before.
Tensor cumsum_by_doubling(G g) {
  Builder& b = g.b;
  const DType dtype = g.call.result().dtype();
  const int64_t dim = wrap_dim(g.call.arg<int64_t>("dim"), g.x);
  const Size length = g.x.size(dim);
  Tensor sums = cast(b, b("_to_copy", {g.x, dtype}), accumulator(dtype));
  if (length.is_concrete()) {
    for (int64_t reach = 1; reach < length.value(); reach *= 2) {
      const Tensor longer = add(b, slice(b, sums, dim, reach, length), slice(b, sums, dim, 0, length - reach));
      sums = cat(b, {slice(b, sums, dim, 0, reach), longer}, dim);
    }
    return sums;
  }
  const auto goes_on = [&](GraphBuilder& inner, const Args& state) {
    return Results{lt(inner, state.back().tensor(), length)};
  };
  const auto step = [&](GraphBuilder& inner, const Args& state) {
    const Tensor& so_far = state.front().tensor();
    const Tensor& reach = state.back().tensor();
    const Tensor back = sub(inner, arange(inner, length, DType::int64), reach);
    const Tensor earlier = index(inner, so_far, only_at(dim, minimum(inner, maximum(inner, back, 0), length - 1)));
    const Tensor exists = along_dim(inner, ge(inner, back, 0), dim, so_far.rank());
    return Results{where(inner, exists, add(inner, so_far, earlier), so_far), mul(inner, reach, 2)};
  };
  return while_loop(b, {sums, scalar_tensor(b, 1, DType::int64)}, {}, goes_on, step).front().tensor();
}

Tensor by_opposite_extreme(G g, std::string_view opposite) {
  const std::string_view reversal = is_exact(g.x.dtype()) ? "bitwise_not" : "neg";
  return g.b(reversal, {g.b(opposite, {g.b(reversal, {g.x}), g.call.named("dim"), g.call.named("keepdim")})});
}

Tensor all_by_sum(G g) {
  const Ints dims = all_dims(g.call);
  const Tensor is_zero = eq(g.b, g.x, g.number(0));
  const bool keepdim = g.call.arg<std::optional<bool>>("keepdim").value_or(false);
  const Tensor zeros = dims.empty() ? is_zero : sum(g.b, is_zero, dims, keepdim, DType::float32);
  return eq(g.b, zeros, scalar_tensor(g.b, 0, zeros.dtype()));
}

Tensor all_by_any(G g) {
  Args args = g.call.args;
  args.front() = g.b("logical_not", {g.x});
  return g.b("logical_not", {g.b(args.size() == 1 ? "any" : "any.dims", args)});
}

Tensor transform_by_parts(G g) {
  Builder& b = g.b;
  const auto dims = g.call.arg<Ints>("dim");
  if (dims.empty()) return clone(b, g.x);
  const auto part = [&](const Tensor& z) {
    return b("_fft_r2c", {cast(b, z, real_dtype(z.dtype())), dims, g.call.named("normalization"), false});
  };
  const Tensor of_real = part(g.x);
  const Tensor spectrum = add(b, of_real, mul(b, part(mul(b, g.x, Complex(0, -1))), Complex(0, 1)));
  // The inverse transform is the forward transform, read backwards from the first element.
  return g.call.arg<bool>("forward") ? spectrum : b("roll", {b("flip", {spectrum, dims}), Ints(dims.size(), 1), dims});
}

Tensor by_layout(G g) {
  const Tensor& window = g.call.result();
  return g.b("as_strided", {g.x, window.shape(), window.strides(), window.offset()});
}

Tensor select_by_slice(G g) {
  const int64_t dim = wrap_dim(g.call.arg<int64_t>("dim"), g.x);
  const auto at = g.call.arg<Size>("index");
  const Size start = choose(at < 0, at + g.x.size(dim), at);
  return view(g.b, slice(g.b, g.x, dim, start, start + 1), without_dim(g.x.shape(), dim));
}

struct Equivalent {
  std::string_view op;
  /// The ops that the formula calls, besides `full`, `_to_copy` and `view`, separated by spaces.
  llvm::StringRef needs;
  Tensor (*formula)(G);
  Category lowest = Category::boolean;
  Category highest = Category::complex;
};

constexpr Category kBool = Category::boolean;
constexpr Category kInteger = Category::integer;
constexpr Category kFloat = Category::floating;

// clang-format off
constexpr auto kEquivalents = std::to_array<Equivalent>({
    {"gt.Tensor", "lt.Tensor", [](G g) { return lt(g.b, g.y, g.x); }},
    {"lt.Tensor", "gt.Tensor", [](G g) { return gt(g.b, g.y, g.x); }},
    {"ge.Tensor", "le.Tensor", [](G g) { return le(g.b, g.y, g.x); }},
    {"le.Tensor", "ge.Tensor", [](G g) { return ge(g.b, g.y, g.x); }},
    {"lt.Tensor", "le.Tensor ne.Tensor bitwise_and.Tensor",
     [](G g) { return logical_and(g.b, le(g.b, g.x, g.y), ne(g.b, g.x, g.y)); }},
    {"le.Tensor", "lt.Tensor eq.Tensor bitwise_or.Tensor",
     [](G g) { return logical_or(g.b, lt(g.b, g.x, g.y), eq(g.b, g.x, g.y)); }},
    {"ne.Tensor", "eq.Tensor bitwise_not", [](G g) { return logical_not(g.b, eq(g.b, g.x, g.y)); }},
    {"eq.Tensor", "ne.Tensor bitwise_not", [](G g) { return logical_not(g.b, ne(g.b, g.x, g.y)); }},
    {"sub.Tensor", "add.Tensor neg", [](G g) { return add(g.b, g.x, g.negated(g.y)); }},
    {"neg", "mul.Tensor", [](G g) { return mul(g.b, g.x, g.number(-1)); }},
    {"abs", "where.self le.Tensor sub.Tensor",
     [](G g) { return where(g.b, le(g.b, g.x, g.number(0)), sub(g.b, g.number(0), g.x), g.x); }, kInteger, kFloat},
    {"maximum", "where.self gt.Tensor ne.Tensor bitwise_or.Tensor",
     [](G g) { return where(g.b, logical_or(g.b, gt(g.b, g.x, g.y), ne(g.b, g.x, g.x)), g.x, g.y); }},
    {"minimum", "where.self lt.Tensor ne.Tensor bitwise_or.Tensor",
     [](G g) { return where(g.b, logical_or(g.b, lt(g.b, g.x, g.y), ne(g.b, g.x, g.x)), g.x, g.y); }},
    {"bitwise_xor.Tensor", "bitwise_or.Tensor bitwise_and.Tensor bitwise_not",
     [](G g) { return logical_and(g.b, logical_or(g.b, g.x, g.y), logical_not(g.b, logical_and(g.b, g.x, g.y))); }},
    {"bitwise_or.Tensor", "bitwise_and.Tensor bitwise_not",
     [](G g) { return logical_not(g.b, logical_and(g.b, logical_not(g.b, g.x), logical_not(g.b, g.y))); }},
    {"bitwise_not", "bitwise_xor.Tensor", [](G g) { return binary(g.b, "bitwise_xor", g.x, g.number(-1)); }},
    {"remainder.Tensor", "div.Tensor_mode mul.Tensor sub.Tensor",
     [](G g) { return sub(g.b, g.x, mul(g.b, floor_divide(g.b, g.x, g.y), g.y)); }, kInteger, kInteger},
    {"expm1", "exp log sub.Tensor mul.Tensor div.Tensor eq.Tensor lt.Tensor where.self", expm1_by_exp, kFloat, kFloat},
    {"log1p", "log add.Tensor sub.Tensor mul.Tensor div.Tensor eq.Tensor where.self", log1p_by_log, kFloat, kFloat},
    {"tanh", "expm1 minimum add.Tensor mul.Tensor div.Tensor", tanh_by_expm1, kFloat, kFloat},
    {"erf", "exp abs neg add.Tensor sub.Tensor mul.Tensor div.Tensor lt.Tensor where.self",
     [](G g) { return approximated_erf(g.b, g.widened().x); }, kFloat, kFloat},
    {"pow.Tensor_Tensor", "mul.Tensor bitwise_and.Tensor ne.Tensor lt.Tensor where.self", integer_power, kBool, kInteger},
    {"cumsum", "add.Tensor slice.Tensor cat", cumsum_by_doubling},
    {"amin", "amax neg bitwise_not", [](G g) { return by_opposite_extreme(g, "amax"); }},
    {"amax", "amin neg bitwise_not", [](G g) { return by_opposite_extreme(g, "amin"); }},
    {"all", "any.dims", all_by_any},
    {"all.dims", "any.dims", all_by_any},
    {"all", "all.dims", [](G g) { return g.b("all.dims", {g.x}); }},
    {"all.dims", "eq.Tensor sum.dim_IntList", all_by_sum},
    {"mm", "bmm",
     [](G g) {
       const Tensor batch = g.b("bmm", {unsqueeze(g.b, g.x, 0), unsqueeze(g.b, g.call.arg<Tensor>("mat2"), 0)});
       return view(g.b, batch, Sizes(batch.shape()).drop_front());
     }},
    {"convolution", "bmm index.Tensor index_put permute cat", [](G g) { return convolution_by_products(g.call); }},
    {"_fft_c2c", "_fft_r2c", transform_by_parts},
    {"select.int", "slice.Tensor", select_by_slice},
    {"diagonal", "as_strided", by_layout},
});
// clang-format on

/// Finds an equivalent whose ops the target lists, or can reach in fewer steps. The limit on steps rules out cycles.
const Equivalent* equivalent_within(const Target& target, const Op& op, Category category, int steps) {
  const auto is_reached = [&](llvm::StringRef name) {
    const Op& needed = builtin_ops().at(name);
    // A listed ref with limits does not count, since a call beyond those limits would be lowered to this prim again.
    if (target.lists(needed)) return needed.is_prim() || target.limits.count(needed.family()) == 0;
    return steps > 1 && equivalent_within(target, needed, category, steps - 1) != nullptr;
  };
  const auto* found = llvm::find_if(kEquivalents, [&](const Equivalent& known) {
    return &builtin_ops().at(known.op) == &op && category >= known.lowest && category <= known.highest &&
           llvm::all_of(llvm::split(known.needs, ' '), is_reached);
  });
  return found == kEquivalents.end() ? nullptr : found;
}

}  // namespace

Stage by_other_prims(const Problem& p) {
  constexpr int kMostSteps = 4;
  if (!p.op_is_refused() || p.op.rule || p.op.mutates()) return {};
  const Args& args = p.call.args;
  const bool is_elementwise = p.op.kind == OpKind::elementwise;
  const Op& on_tensors = is_elementwise ? overload_on_tensors(p.call.builder.ops(), p.op) : p.op;
  const Category kind = is_elementwise ? category(computing_dtype(p.call)) : kBool;
  const Equivalent* found = nullptr;
  for (int steps = 1; found == nullptr && steps <= kMostSteps; ++steps)
    found = equivalent_within(p.target, on_tensors, kind, steps);
  if (&on_tensors != &p.op && (found != nullptr || p.target.lists(on_tensors))) return on_explicit_operands(p.target);
  if (found == nullptr) return {};
  const Interval range = is_elementwise && args.size() > 1 ? p.facts.range_of(args[1]).interval() : Interval();
  return [=, &target = p.target](Call& call) {
    Tensors operands = is_elementwise ? uniform_operands(call, target) : Tensors{call.self()};
    operands.resize(2);
    return cast(call.builder, found->formula({call.builder, call, operands[0], operands[1], range}),
                call.result().dtype());
  };
}

}  // namespace primref
