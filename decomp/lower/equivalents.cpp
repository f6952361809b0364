#include "equivalents.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/control_flow.h>
#include <primref/prims/prims.h>
#include <primref/refs/error_function.h>

#include <bit>

#include "convolution_by_products.h"
#include "operands.h"

namespace primref {
namespace {

/// What an equivalent is given. An elementwise op's operands are tensors of one dtype.
struct Given {
  Builder& b;
  const Call& call;
  Tensor x;
  Tensor y;
  /// Of the second argument.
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
  const DType dtype = g.call.results.front().tensor().dtype();
  const int64_t dim = wrap_dim(g.call.arg<int64_t>(1), g.x);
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
    return Results{lt(inner, state[1].tensor(), length)};
  };
  const auto step = [&](GraphBuilder& inner, const Args& state) {
    const Tensor& so_far = state[0].tensor();
    const Tensor back = sub(inner, arange(inner, length, DType::int64), state[1]);
    const Tensor earlier = index(inner, so_far, only_at(dim, minimum(inner, maximum(inner, back, 0), length - 1)));
    const Tensor exists = along_dim(inner, ge(inner, back, 0), dim, so_far.rank());
    return Results{where(inner, exists, add(inner, so_far, earlier), so_far), mul(inner, state[1].tensor(), 2)};
  };
  return while_loop(b, {sums, scalar_tensor(b, 1, DType::int64)}, {}, goes_on, step).front().tensor();
}

Tensor by_opposite_extreme(G g, std::string_view opposite) {
  const std::string_view reversal = is_exact(g.x.dtype()) ? "bitwise_not" : "neg";
  return g.b(reversal, {g.b(opposite, {g.b(reversal, {g.x}), g.call.args[1], g.call.args[2]})});
}

Tensor all_by_sum(G g) {
  const Ints dims = all_dims(g.call);
  const Tensor is_zero = eq(g.b, g.x, g.number(0));
  const bool keepdim = unpack<std::optional<bool>>(g.call.named("keepdim")).value_or(false);
  const Tensor zeros = dims.empty() ? is_zero : sum(g.b, is_zero, dims, keepdim, DType::float32);
  return eq(g.b, zeros, scalar_tensor(g.b, 0, zeros.dtype()));
}

Tensor by_layout(G g) {
  const Tensor& window = g.call.results.front().tensor();
  return g.b("as_strided", {g.x, window.shape(), window.strides(), window.offset()});
}

Tensor select_by_slice(G g) {
  const int64_t dim = wrap_dim(g.call.arg<int64_t>(1), g.x);
  const auto at = g.call.arg<Size>(2);
  const Size start = choose(at < 0, at + g.x.size(dim), at);
  return view(g.b, slice(g.b, g.x, dim, start, start + 1), without_dim(g.x.shape(), dim));
}

struct Equivalent {
  std::string_view op;
  /// The ops that it calls, besides `full`, `_to_copy` and `view`, with spaces between them.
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
    {"all", "all.dims", [](G g) { return g.b("all.dims", {g.x}); }},
    {"all.dims", "eq.Tensor sum.dim_IntList", all_by_sum},
    {"mm", "bmm",
     [](G g) {
       const Tensor batch = g.b("bmm", {unsqueeze(g.b, g.x, 0), unsqueeze(g.b, g.call.args[1].tensor(), 0)});
       return view(g.b, batch, Sizes(batch.shape()).drop_front());
     }},
    {"convolution", "bmm index.Tensor index_put permute cat", [](G g) { return convolution_by_products(g.call); }},
    {"select.int", "slice.Tensor", select_by_slice},
    {"diagonal", "as_strided", by_layout},
});
// clang-format on

class Search {
 public:
  Search(const Registry& ops, const Target& target, Category category)
      : ops_(ops), target_(target), category_(category) {}

  /// One whose own ops take fewer steps, so that no rule can lead back to its op.
  const Equivalent* within(const Op& op, int steps) const {
    const auto is_reached = [&](llvm::StringRef name) {
      const Op& needed = ops_.at(name);
      return target_.lists(needed) || (steps > 1 && within(needed, steps - 1) != nullptr);
    };
    const auto* found = llvm::find_if(kEquivalents, [&](const Equivalent& known) {
      return &ops_.at(known.op) == &op && category_ >= known.lowest && category_ <= known.highest &&
             llvm::all_of(llvm::split(known.needs, ' '), is_reached);
    });
    return found == kEquivalents.end() ? nullptr : found;
  }

  const Equivalent* shortest(const Op& op) const {
    constexpr int kMostSteps = 4;
    for (int steps = 1; steps <= kMostSteps; ++steps) {
      if (const Equivalent* found = within(op, steps)) return found;
    }
    return nullptr;
  }

 private:
  const Registry& ops_;
  const Target& target_;
  Category category_;
};

}  // namespace

Stage by_other_prims(const Call& call, const Target& target, const ValueFacts& facts) {
  const Registry& ops = call.builder.ops();
  const bool is_elementwise = call.op.kind == OpKind::elementwise;
  const Op& on_tensors = is_elementwise ? overload_on_tensors(ops, call.op) : call.op;
  const auto as_planned = [](const Call& made, const Tensor& result) {
    return cast(made.builder, result, made.results.front().tensor().dtype());
  };
  const Category kind = is_elementwise ? category(computing_dtype(call)) : kBool;
  const Equivalent* found = Search(ops, target, kind).shortest(on_tensors);
  // Half precision is widened by a strategy of its own, where that helps.
  const auto is_promoted = [&](const Value& arg) {
    const auto* tensor = arg.get_if<Tensor>();
    return tensor != nullptr && tensor->dtype() != computing_dtype(call) && !is_half(tensor->dtype());
  };
  const bool is_uniform = &on_tensors == &call.op &&
                          (!is_elementwise || !call.op.condition.empty() || llvm::none_of(call.args, is_promoted));
  if (!is_uniform && (found != nullptr || target.lists(on_tensors))) {
    return [&, as_planned](Call& made) { return as_planned(made, called_on_tensors(made, target)); };
  }
  if (found == nullptr) return {};
  const Interval range = is_elementwise && call.args.size() > 1 ? facts.range_of(call.args[1]).interval() : Interval();
  return [=, &target](Call& made) {
    Tensors operands = is_elementwise ? uniform_operands(made, target) : Tensors{made.args[0].tensor()};
    operands.resize(2);
    return as_planned(made, found->formula({made.builder, made, operands[0], operands[1], range}));
  };
}

}  // namespace primref
