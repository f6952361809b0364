// The prims that work element by element, with broadcasting and type promotion.
#include <primref/core/elements.h>
#include <primref/prims/elementwise.h>

#include <bit>

#include "pointwise_math.h"

namespace primref {
namespace {

using math::Inexact;
using math::Real;

Tensor converted(const Value& operand, DType dtype) {
  if (const auto* number = operand.get_if<Scalar>()) return make_tensor(dtype, {}, *number);
  if (operand.tensor().dtype() == dtype) return operand.tensor();
  Tensor result = Tensor::on_host(dtype, operand.tensor().shape());
  copy_elements(result, operand.tensor());
  return result;
}

bool is_number(const Value& operand) {
  return operand.get_if<Scalar>() != nullptr || same(operand.tensor().numel(), 1);
}

template <class Function>
void binary_loop(const Tensor& out, Domain domain, const Value& self, const Value& other, Function function) {
  const DType common = domain.common({self, other});
  const Tensor left = converted(self, common);
  const Tensor right = converted(other, domain.widens_numbers && is_number(other) ? accumulator(common) : common);
  const Elements x(left);
  const Elements y(right);
  const Elements result(out);
  with_wide_type(common, [&]<class T>(T) {
    if constexpr (std::is_invocable_v<Function, T, T>) {
      for_each_position(out.shape(), [&](Position at) { result.set(at, function(x.get<T>(at), y.get<T>(at))); });
    }
  });
}

/// What a prim declares about its results' values.
struct Bounds {
  ErrorBound error;
  RangeRule range = nullptr;
};

/// Bitwise results need no more bits than the operands have.
ValueRange within_operands_bits(const RangeQuery& q) {
  const auto [low, high] = among_operands(q).interval();
  const auto bits = std::bit_width(static_cast<uint64_t>(std::max(low < 0 ? ~low : low, high < 0 ? ~high : high)));
  const auto most = static_cast<int64_t>((UINT64_C(1) << bits) - 1);
  return ValueRange::of({low >= 0 && q.args.size() > 1 ? 0 : ~most, most});
}

ValueRange range_of_quotient(const RangeQuery& q) {
  const ValueRange x = q.operand(0);
  return hull(x, q.operand(1).lies_within(0, INT64_MAX) ? ValueRange{0, 0} : -x);
}

ValueRange range_of_remainder(const RangeQuery& q) {
  const ValueRange divisor = q.operand(1);
  return divisor.lies_within(1, INT64_MAX) ? ValueRange{0, (divisor + ValueRange{-1, -1}).high} : hull(divisor, {0, 0});
}

ValueRange range_of_maximum(const RangeQuery& q) {
  const ValueRange x = q.operand(0);
  const ValueRange y = q.operand(1);
  return {x.low && y.low ? max(*x.low, *y.low) : x.low ? x.low : y.low, hull(x, y).high};
}

ValueRange range_of_minimum(const RangeQuery& q) {
  const ValueRange x = q.operand(0);
  const ValueRange y = q.operand(1);
  return {hull(x, y).low, x.high && y.high ? min(*x.high, *y.high) : x.high ? x.high : y.high};
}

template <class Function>
Op binary_op(const std::string& signature, std::string_view doc, Domain domain, Function function, Bounds bounds = {}) {
  return {
      .signature = signature,
      .doc = std::string(doc),
      .takes_numbers = true,
      .meta =
          [=](Checker& m, const Value& self, const Value& other) {
            return domain.plan(m, {self, other});
          },
      .loop = [=](const Result& out, const Value& self,
                  const Value& other) { binary_loop(out, domain, self, other, function); },
      .kind = OpKind::elementwise,
      .range = bounds.range,
      .error = bounds.error,
      .widens_numbers = domain.widens_numbers,
  };
}

/// Adds `name.Tensor` and `name.Scalar`, each with its forms, from one definition.
void add_overloads(Registry& ops, Op op, std::string_view name, std::string_view suffix = "",
                   std::string_view tensor_extras = "", std::string_view scalar_extras = "") {
  for (const std::string_view type : {"Tensor", "Scalar"}) {
    op.signature = fmt::format("{0}.{1}{2}(Tensor self, {1} other{3}) -> Tensor", name, type, suffix,
                               type == "Tensor" ? tensor_extras : scalar_extras);
    const Op& functional = ops.add(op);
    add_in_place_form(ops, functional);
    // ATen names the `out=` overloads of basic arithmetic differently.
    if (name != "add" && name != "sub" && name != "div") {
      add_elementwise_out_form(ops, functional, fmt::format("{}_out", type));
    } else if (type == "Tensor") {
      add_elementwise_out_form(ops, functional, fmt::format("out{}", suffix));
    }
  }
}

template <class Function>
void add_binary(Registry& ops, std::string_view name, std::string_view doc, Domain domain, Function function,
                Bounds bounds = {}) {
  add_overloads(ops, binary_op("", doc, domain, function, bounds), name);
}

template <class Function>
Op unary_op(std::string_view name, std::string_view doc, Domain domain, Function function, Bounds bounds = {}) {
  const auto ignoring_second = [=]<class T>(T x, T) -> decltype(function(x)) { return function(x); };
  return {
      .signature = fmt::format("{}(Tensor self) -> Tensor", name),
      .doc = std::string(doc),
      .meta = [=](Checker& m, const Value& self) { return domain.plan(m, self); },
      .loop = [=](const Result& out, const Value& self) { binary_loop(out, domain, self, false, ignoring_second); },
      .kind = OpKind::elementwise,
      .range = bounds.range,
      .error = bounds.error,
  };
}

template <class Function>
void add_unary(Registry& ops, std::string_view name, std::string_view doc, Domain domain, Function function,
               Bounds bounds = {}) {
  add_with_forms(ops, unary_op(name, doc, domain, function, bounds), "out", OutCasts{domain.is_inexact});
}

bool is_bool(const Value& operand) { return result_type(operand) == DType::boolean; }

void define_sum(Registry& ops, std::string_view name, std::string_view doc, bool subtracts) {
  const auto meta = [=](Checker& m, const Value& self, const Value& other, const Scalar& alpha) {
    if (subtracts && (is_bool(self) || is_bool(other))) fail("a bool cannot take part in a subtraction");
    Tensor result = kAny.plan(m, {self, other});
    const Category kind = category(result.dtype());
    const bool suits = alpha.category() == Category::boolean ? kind == Category::boolean
                                                             : alpha.category() <= std::max(kind, Category::integer);
    m.require(suits, "alpha is {}, which is of the wrong kind for {}", alpha, result.dtype());
    require_fits(m, "alpha", alpha, result.dtype());
    return result;
  };
  const auto loop = [=](const Result& out, const Value& self, const Value& other, const Scalar& alpha) {
    const Scalar factor = alpha.cast_to(out.dtype());
    // As in PyTorch, an alpha of 1 is a factor too, which shows in a complex number with an infinite part.
    binary_loop(out, kAny, self, other, [&]<class T>(T x, T y) {
      const T scale = subtracts ? math::times<T>(factor.as<T>(), -1) : factor.as<T>();
      return math::plus(x, math::times(y, scale));
    });
  };
  const RangeRule sum = [](const RangeQuery& q) { return q.operand(0) + q.operand(1) * q.operand(2); };
  const RangeRule difference = [](const RangeQuery& q) { return q.operand(0) + -(q.operand(1) * q.operand(2)); };
  const Op op{
      .doc = std::string(doc),
      .takes_numbers = true,
      .meta = meta,
      .loop = loop,
      .kind = OpKind::elementwise,
      .range = subtracts ? difference : sum,
      .error = {.terms = [](const Call&) -> int64_t { return 3; }},
      .on_bools = subtracts ? "" : "bitwise_or.Tensor",
      .is_additive = true,
  };
  add_overloads(ops, op, name, "", ", *, Scalar alpha=1", ", Scalar alpha=1");
}

Tensor scale_in_place(Builder& b, const Tensor& self, const Scalar& other) {
  if (!is_half(self.dtype()) || other.category() == Category::complex) return b("mul_.Tensor", {self, other});
  return b("mul_.Tensor",
           {self, other.is_concrete() ? Value(other.cast_to(self.dtype())) : scalar_tensor(b, other, self.dtype())});
}

void define_product(Registry& ops) {
  Op op =
      binary_op("mul.Tensor(Tensor self, Tensor other) -> Tensor", "`self * other`.", {.widens_numbers = true},
                [](auto x, auto y) { return math::times(x, y); },
                {{.ulps = 2, .may_be_fused = true}, [](const RangeQuery& q) { return q.operand(0) * q.operand(1); }});
  op.on_bools = "bitwise_and.Tensor";
  add_with_forms(ops, op);
  op.signature = "mul.Scalar(Tensor self, Scalar other) -> Tensor";
  ops.add(op);
  // In half precision it gives other values than `mul.Scalar`, so it cannot be that op's in-place form.
  add_composite(ops, {
                         .signature = "mul_.Scalar(Tensor(a!) self, Scalar other) -> Tensor(a!)",
                         .doc = "`mul_.Tensor`, but a half-precision self has `other` rounded to its dtype first.",
                         .rule = scale_in_place,
                         .kind = OpKind::elementwise,
                         .error = op.error,
                     });
}

void note_zero_divisor(Checker& m, const Tensor& result, const Value& divisor) {
  if (!is_exact(result.dtype())) return;
  const bool is_zero = divisor.get_if<Scalar>() != nullptr && divisor.get<Scalar>().cast_to(result.dtype()).equals(0);
  m.require(!is_zero || result.numel() == 0, "integers cannot be divided by {}", divisor);
  const Size* number = divisor.size_if();
  const bool is_safe = number != nullptr && surely(*number > 0 && *number <= integer_range(result.dtype()).high);
  if (!is_safe) m.will_divide_by(1);
}

void define_division(Registry& ops) {
  using Mode = std::optional<std::string_view>;
  constexpr auto kQuotient = []<Inexact T>(T x, T y) { return math::quotient(x, y); };
  add_binary(ops, "div", "`self / other`, in a floating dtype.", kInexact, kQuotient, {{.ulps = 2}});

  const auto meta = [](Checker& m, const Value& self, const Value& other, Mode mode) {
    if (mode && mode != "floor" && mode != "trunc") fail("rounding_mode is '{}', but must be floor or trunc", *mode);
    Tensor result = (mode ? kRealNumbers : kInexact).plan(m, {self, other});
    note_zero_divisor(m, result, other);
    return result;
  };
  const auto loop = [=](const Result& out, const Value& self, const Value& other, Mode mode) {
    if (!mode) return binary_loop(out, kInexact, self, other, kQuotient);
    // A quotient in half precision is rounded before it is cut, unless the divisor is a single number.
    const DType rounded_to = is_number(other) ? accumulator(out.dtype()) : out.dtype();
    binary_loop(out, {.widens_numbers = true}, self, other, [floors = mode == "floor", rounded_to]<Real T>(T x, T y) {
      if (floors) return math::floored_quotient(x, y);
      if constexpr (std::is_integral_v<T>) return math::truncated_quotient(x, y);
      return static_cast<T>(std::trunc(math::rounded(x / y, rounded_to)));
    });
  };
  constexpr std::string_view kMode = ", *, str? rounding_mode";
  const Op rounded{
      .doc = "`self / other`, rounded as asked.",
      .takes_numbers = true,
      .meta = meta,
      .loop = loop,
      .kind = OpKind::elementwise,
      .range = range_of_quotient,
      .error = {.ulps = 2},
      .widens_numbers = true,
      .depends_on_precision = true,
  };
  add_overloads(ops, rounded, "div", "_mode", kMode, kMode);

  Op remainder =
      binary_op("", "Python's `self % other`.", kRealNumbers,
                []<Real T>(T x, T y) { return math::floored_remainder(x, y); }, {{.ulps = 1}, range_of_remainder});
  remainder.meta = [=](Checker& m, const Value& self, const Value& other) { return meta(m, self, other, "floor"); };
  add_overloads(ops, remainder, "remainder");
}

void define_power(Registry& ops) {
  Op op = binary_op("pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", "`self ** exponent`.", kNumbers,
                    [](auto x, auto y) { return math::power(x, y); },
                    {{.ulps = 8}, [](const RangeQuery&) { return ValueRange(); }});
  add_in_place_form(ops, ops.add(op), "Tensor");
  op.signature = "pow.Scalar(Scalar self, Tensor exponent) -> Tensor";
  op.meta = [](Checker& m, const Value& self, const Value& exponent) {
    return contiguous_result(kNumbers.plan(m, {self, exponent}));
  };
  const Stage general = op.loop;
  op.loop = [general](Call& call, const Result& out, const Scalar& self) {
    self.equals(1) ? copy_elements(out, make_tensor(out.dtype(), {}, {1})) : general(call);
  };
  ops.add(op);
  op.signature = "pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor";
  op.meta = [](Checker& m, const Tensor& self, const Value& exponent) {
    if (is_exact(self.dtype()) && exponent.size_if() != nullptr) {
      m.require(*exponent.size_if() >= 0, "the integers {} have no negative power {}", self, exponent);
    }
    Tensor result = kAny.plan(m, {self, exponent});
    if (is_half(result.dtype()) || is_integer(result.dtype()))
      require_fits(m, "exponent", exponent.get<Scalar>(), result.dtype());
    return result;
  };
  op.loop = [general](Call& call, const Result& out, const Value& self, const Value& exponent) {
    if (is_exact(out.dtype()) || out.dtype() == DType::float16) return general(call);
    binary_loop(out, kAny, self, exponent, []<Inexact T>(T x, T y) { return math::power_by_number(x, y); });
  };
  add_in_place_form(ops, ops.add(op), "Scalar");
}

template <class Function>
void add_comparison(Registry& ops, std::string_view name, std::string_view doc, Domain domain, Function function) {
  Op op = binary_op("", doc, domain, function);
  op.comparison = Comparison{.if_below = function(0.0, 1.0), .if_above = function(1.0, 0.0)};
  add_overloads(ops, op, name);
}

void define_comparisons(Registry& ops) {
  add_comparison(ops, "eq", "`self == other`.", kEquality, [](auto x, auto y) { return x == y; });
  add_comparison(ops, "ne", "`self != other`.", kEquality, [](auto x, auto y) { return x != y; });
  add_comparison(ops, "lt", "`self < other`.", kOrdering, []<Real T>(T x, T y) { return x < y; });
  add_comparison(ops, "le", "`self <= other`.", kOrdering, []<Real T>(T x, T y) { return x <= y; });
  add_comparison(ops, "gt", "`self > other`.", kOrdering, []<Real T>(T x, T y) { return x > y; });
  add_comparison(ops, "ge", "`self >= other`.", kOrdering, []<Real T>(T x, T y) { return x >= y; });
  Op larger = binary_op("maximum(Tensor self, Tensor other) -> Tensor", "The larger of each pair; NaN wins.", kOrdered,
                        []<Real T>(T x, T y) { return math::larger(x, y); }, {{.ulps = 0}, range_of_maximum});
  larger.on_bools = "bitwise_or.Tensor";
  add_elementwise_out_form(ops, ops.add(larger));
  Op smaller =
      binary_op("minimum(Tensor self, Tensor other) -> Tensor", "The smaller of each pair; NaN wins.", kOrdered,
                []<Real T>(T x, T y) { return math::smaller(x, y); }, {{.ulps = 0}, range_of_minimum});
  smaller.on_bools = "bitwise_and.Tensor";
  add_elementwise_out_form(ops, ops.add(smaller));
}

void define_bitwise(Registry& ops) {
  const Bounds bits{.range = within_operands_bits};
  add_binary(
      ops, "bitwise_and", "`self & other`.", kBits, []<std::integral T>(T x, T y) { return x & y; }, bits);
  add_binary(
      ops, "bitwise_or", "`self | other`.", kBits, []<std::integral T>(T x, T y) { return x | y; }, bits);
  add_binary(
      ops, "bitwise_xor", "`self ^ other`.", kBits, []<std::integral T>(T x, T y) { return x ^ y; }, bits);
  Op inversion = unary_op(
      "bitwise_not", "`~self`.", kBits, []<std::integral T>(T x) { return ~x; }, bits);
  inversion.loop = [](const Result& out, const Value& self) {
    binary_loop(out, kBits, self, is_bool(self) ? Value(true) : Value(-1),
                []<std::integral T>(T x, T y) { return x ^ y; });
  };
  add_with_forms(ops, inversion, "out", OutCasts::no);
}

void define_functions(Registry& ops) {
  Op negation = unary_op("neg", "`-self`.", kNumbers, [](auto x) { return math::negated(x); },
                         {{.ulps = 0, .complex_ulps = 0}, [](const RangeQuery& q) { return -q.operand(0); }});
  negation.is_additive = true;
  add_with_forms(ops, negation, "out", OutCasts::no);
  Op magnitude = unary_op("abs", "The absolute value.", kNumbers, []<class T>(T x) {
    if constexpr (std::is_integral_v<T>) {
      return x < 0 ? math::negated(x) : x;
    } else {
      return std::abs(x);
    }
  });
  magnitude.error = {.ulps = 0};
  magnitude.range = [](const RangeQuery& q) { return hull(q.operand(0), -q.operand(0)); };
  magnitude.meta = [](Call& call, Checker& m, const Tensor& self) {
    if (call.op.mutates() && is_complex(self.dtype())) fail("the real result cannot be written to self {}", self);
    const Tensor like = kNumbers.plan(m, {self});
    return Tensor::fresh(real_dtype(self.dtype()), like.shape(), like.strides());
  };
  add_in_place_form(ops, ops.add(magnitude));
  add_unary(ops, "exp", "The exponential.", kInexact, []<Inexact T>(T x) { return std::exp(x); });
  add_unary(ops, "log", "The natural logarithm.", kInexact, []<Inexact T>(T x) { return std::log(x); });
  add_unary(ops, "expm1", "`exp(self) - 1`, accurate near 0.", kInexact, []<Inexact T>(T x) { return math::expm1(x); });
  add_unary(ops, "log1p", "`log(1 + self)`, accurate near 0.", kInexact, []<Inexact T>(T x) { return math::log1p(x); });
  add_unary(ops, "sqrt", "The square root.", kInexact, []<Inexact T>(T x) { return std::sqrt(x); }, {{.ulps = 1}});
  add_unary(ops, "sin", "The sine.", kInexact, []<Inexact T>(T x) { return std::sin(x); });
  add_unary(ops, "cos", "The cosine.", kInexact, []<Inexact T>(T x) { return std::cos(x); });
  add_unary(ops, "tanh", "The hyperbolic tangent.", kInexact, []<Inexact T>(T x) { return std::tanh(x); });
  add_unary(ops, "erf", "The error function.", kInexactReal, []<std::floating_point T>(T x) { return std::erf(x); });
  add_unary(ops, "floor", "Rounds down.", kRealNumbers, []<Real T>(T x) { return math::floor(x); },
            {{.ulps = 0}, among_operands});
  Op angle = binary_op("atan2(Tensor self, Tensor other) -> Tensor", "The angle of the point (`other`, `self`).",
                       kInexactReal, []<std::floating_point T>(T y, T x) { return std::atan2(y, x); });
  angle.takes_numbers = false;
  add_with_forms(ops, angle);
}

void where_loop(const Result& out, const Tensor& condition, const Value& self, const Value& other) {
  const Tensor if_true = converted(self, out.dtype());
  const Tensor if_false = converted(other, out.dtype());
  const Elements choice(condition);
  const Elements x(if_true);
  const Elements y(if_false);
  const Elements result(out);
  for_each_position(out.shape(), [&](Position at) { result.assign(at, choice.get<bool>(at) ? x : y, at); });
}

Tensor as_tensor(Builder& b, const Value& operand, const Value& beside) {
  const auto* number = operand.get_if<Scalar>();
  return number != nullptr ? scalar_tensor(b, *number, beside.tensor().dtype()) : operand.tensor();
}

Tensor where_meta(Checker& m, const Tensor& condition, const Value& self, const Value& other) {
  if (!is_mask(condition.dtype())) fail("condition must be bool, not {}", condition);
  const DType dtype = result_type({self, other});
  const Tensor choice = condition.dtype() == DType::boolean ? condition : preserving_result(condition);
  return pointwise_result(m, dtype, dtype, {Tensor::fresh(dtype, choice.shape(), choice.strides()), self, other});
}

}  // namespace

Tensor pointwise_result(Checker& m, DType dtype, DType common, llvm::ArrayRef<Value> operands) {
  Shape shape;
  Tensors tensors;
  for (const Value& operand : operands) {
    const auto* tensor = operand.get_if<Tensor>();
    if (tensor == nullptr) continue;
    shape = broadcast(m, shape, tensor->shape());
    // PyTorch converts an operand first, and the converted copy is what the result's layout follows.
    tensors.push_back(tensor->dtype() == common ? *tensor : preserving_result(*tensor));
  }
  return elementwise_result(dtype, shape, tensors);
}

Tensor binary(Builder& b, std::string_view name, const Tensor& self, const Value& other) {
  return b(fmt::format("{}.{}", name, other.get_if<Tensor>() != nullptr ? "Tensor" : "Scalar"), {self, other});
}

Tensor maximum(Builder& b, const Tensor& x, const Value& y) { return b("maximum", {x, as_tensor(b, y, x)}); }
Tensor minimum(Builder& b, const Tensor& x, const Value& y) { return b("minimum", {x, as_tensor(b, y, x)}); }

Tensor where(Builder& b, const Tensor& condition, const Value& x, const Value& y) {
  return b("where.self", {condition, as_tensor(b, x, y), as_tensor(b, y, x)});
}

void define_pointwise(Registry& ops) {
  define_sum(ops, "add", "`self + alpha * other`.", false);
  define_sum(ops, "sub", "`self - alpha * other`.", true);
  define_product(ops);
  define_division(ops);
  define_power(ops);
  define_comparisons(ops);
  define_bitwise(ops);
  define_functions(ops);
  ops.add({
      .signature = "where.self(Tensor condition, Tensor self, Tensor other) -> Tensor",
      .doc = "`self` where the condition is true, `other` elsewhere.",
      .meta = where_meta,
      .loop = where_loop,
      .kind = OpKind::elementwise,
      .condition = "condition",
      .range = among_operands,
  });
}

}  // namespace primref
