// The elementwise prims, conversions and random draws.
#include <cmath>

#include "table.h"

namespace primref::onnx {
namespace {

bool may_be_minus_zero(const Ssa& x) {
  if (!is_floating(x.dtype)) return false;
  if (!x.fill) return true;
  const auto number = x.fill->cast_to(x.dtype).as<double>();
  return number == 0 && std::signbit(number);
}

/// ONNX Runtime's Where makes a tensor for each branch that is 0 where the other is chosen, and then merges the two by
/// looking for zeros. So only its last operand keeps a -0, and only if it is not broadcast against the first.
Ssa select(const Expr& condition, const Expr& x, const Expr& y) {
  Function& f = static_cast<Function&>(*condition.f);
  if (x.dtype == DType::boolean) return (condition & x) | (~condition & y);
  const auto where = [&](const Ssa& c, const Ssa& first, const Ssa& last) {
    return f.elementwise("Where", {c, first, last}, x.dtype);
  };
  if (!f.has(OnnxDefect::where_zero_sign) || (!may_be_minus_zero(x) && (x.fill || !may_be_minus_zero(y))))
    return where(condition, x, y);
  // The runtime's optimizer would undo a Not, by swapping the branches back.
  const Expr opposite = condition ^ true;
  if (!may_be_minus_zero(y)) return where(opposite, y, x);
  return where(opposite, x.of(1), x) * where(condition, x.of(1), y);
}

/// ONNX Runtime's optimizer turns `(1 / x) * y` into `y / x`, also for integers.
Ssa quotient(Function& f, const Expr& x, const Expr& y) {
  const bool is_one = x.fill && x.fill->cast_to(x.dtype).equals(1);
  if (is_one && is_floating(x.dtype)) return f.elementwise("Reciprocal", y, x.dtype);
  Ssa result = f.elementwise("Div", {x, y}, x.dtype);
  const bool may_be_one = x.fill ? is_one : same(product(f.unexpanded(x).shape), 1);
  return may_be_one ? f.unfused(result) : result;
}

std::string_view operator_for(Basic name, DType dtype) {
  using enum Basic;
  // clang-format off
  static const std::map<Basic, std::string_view> kOnBools{
      {bit_and, "And"}, {bit_or, "Or"}, {bit_xor, "Xor"}, {bit_not, "Not"}, {minimum, "And"}, {maximum, "Or"}, {ne, "Xor"}};
  static const std::map<Basic, std::string_view> kOnNumbers{
      {add, "Add"}, {subtract, "Sub"}, {multiply, "Mul"}, {power, "Pow"}, {negate, "Neg"}, {abs, "Abs"},
      {maximum, "Max"}, {minimum, "Min"}, {bit_and, "BitwiseAnd"}, {bit_or, "BitwiseOr"}, {bit_xor, "BitwiseXor"},
      {bit_not, "BitwiseNot"}, {floor, "Floor"}, {ceil, "Ceil"}, {round_to_even, "Round"}, {exp, "Exp"}, {log, "Log"},
      {sqrt, "Sqrt"}, {sigmoid, "Sigmoid"}, {sin, "Sin"}, {cos, "Cos"}, {tanh, "Tanh"}, {eq, "Equal"}, {lt, "Less"},
      {le, "LessOrEqual"}, {gt, "Greater"}, {ge, "GreaterOrEqual"}};
  // clang-format on
  const auto& names = dtype == DType::boolean ? kOnBools : kOnNumbers;
  const auto found = names.find(name);
  return found != names.end() ? found->second : "";
}

bool may_overflow(const Step& s) {
  const Expr divisor = s.operand("other");
  const bool is_harmless = divisor.fill && divisor.fill->cast_to(s.dtype()).as<int64_t>() != -1;
  return s.f.has(OnnxDefect::division_overflow) && size_of(s.dtype()) >= 4 && !is_harmless;
}

/// Where -1 would be a danger, 1 stands for it and for 0. A check has refused the latter.
Ssa safe_divisor(const Step& s) {
  const Expr divisor = s.operand("other");
  if (may_overflow(s)) return (divisor.is(0) | divisor.is(-1)).pick(1, divisor);
  return s.f.guarded(divisor);
}

Ssa integer_quotient(const Step& s) {
  Expr quotient = s.self()(Basic::divide, safe_divisor(s));
  return may_overflow(s) ? s.operand("other").is(-1).pick(s.self()(Basic::negate), quotient) : quotient;
}

Ssa draw(const Step& s, bool is_normal) {
  Function& f = s.f;
  const DType dtype = accumulator(s.dtype());
  const Expr drawn = f.map(is_normal ? "RandomNormalLike" : "RandomUniformLike", {f.filled(0, dtype, s.shape())});
  if (is_normal || dtype == s.dtype()) return drawn.to(s.dtype());
  // These are multiples of a power of 2 that the dtype holds, so that none is rounded up to 1.
  const double steps = s.dtype() == DType::float16 ? 0x1p11 : 0x1p8;
  return ((drawn * steps)(Basic::floor) * (1 / steps)).to(s.dtype());
}

}  // namespace

Expr Function::elementwise(std::string_view type, llvm::ArrayRef<Ssa> operands, DType dtype, Attributes attributes) {
  const Shape& whole = operands.back().shape;
  Ssas inputs;
  Shape shape;
  for (const Ssa& operand : operands) {
    const Ssa& input = inputs.emplace_back(unexpanded(operand));
    if (input.shape.size() > shape.size()) shape.insert(shape.begin(), input.shape.size() - shape.size(), 1);
    for (size_t back = 1; back <= input.shape.size(); ++back) {
      if (!same(input.shape[input.shape.size() - back], 1)) shape[shape.size() - back] = whole[whole.size() - back];
    }
  }
  return expand(op(type, std::move(inputs), dtype, shape, std::move(attributes)), whole);
}

Ssa Function::unfused(const Ssa& x) {
  return has(OnnxDefect::scale_fusions) ? basic(Basic::maximum, {x, x}, x.dtype) : x;
}

Ssa Function::basic(Basic name, llvm::ArrayRef<Ssa> operands, DType dtype) {
  const Expr x(*this, operands.front());
  const Expr y(*this, operands.back());
  if (name == Basic::select) return select(x, x.of(operands[1]), y);
  if (name == Basic::convert) return convert(x, dtype);
  if (name == Basic::remainder) return elementwise("Mod", operands, dtype, {{"fmod", int64_t{is_floating(dtype)}}});
  if (name == Basic::ne && x.id == y.id && is_floating(x.dtype)) return elementwise("IsNaN", x, dtype);
  if (name == Basic::rsqrt)
    return elementwise("Reciprocal", x.to(accumulator(dtype))(Basic::sqrt), accumulator(dtype)).to(dtype);
  if (name == Basic::divide) return quotient(*this, x, y);
  if (name == Basic::sigmoid && has(OnnxDefect::sigmoid_tail)) {
    const Expr wide = x.to(accumulator(dtype));
    return wide.of(1)(Basic::divide, wide(Basic::negate)(Basic::exp) + 1).to(dtype);
  }
  if (const std::string_view type = operator_for(name, x.dtype); !type.empty())
    return elementwise(type, operands, dtype);
  if (name == Basic::ne) return ~x.is(y);
  if (x.dtype == DType::boolean) return x.to(DType::int32)(name, y.to(DType::int32));
  fail(ErrorKind::unsupported, "ONNX has no operator for it");
}

Ssa Function::convert(const Ssa& x, DType dtype) {
  if (x.dtype == dtype) return x;
  // PyTorch wraps a float that is too large for a short integer.
  if (is_floating(x.dtype) && is_integer(dtype) && size_of(dtype) < 4) return convert(convert(x, DType::int64), dtype);
  const auto is_float8 = [](DType one) { return is_floating(one) && !has_arithmetic(one); };
  for (const DType end : {x.dtype, dtype}) {
    if (working_dtype("Cast", end) != end || (is_float8(end) && options.opset < 19))
      fail(ErrorKind::unsupported, "it needs ONNX's Cast for {}, which the target '{}' does not have at opset {}", end,
           options.profile.target.name, options.opset);
  }
  if ((is_float8(x.dtype) || is_float8(dtype)) && x.dtype != DType::float32 && dtype != DType::float32)
    return convert(convert(x, DType::float32), dtype);
  Attributes attributes{{"to", code_of(dtype)}};
  if (is_float8(dtype)) attributes.push_back({"saturate", int64_t{dtype == DType::float8_e4m3fn}});
  return elementwise("Cast", x, dtype, std::move(attributes));
}

void add_elementwise(Table& table) {
  const auto plain_remainder = table.rows[&builtin_ops().at("remainder.Tensor")];
  table.add("remainder.Tensor", [plain_remainder](const Step& s) {
    return is_floating(s.dtype()) ? plain_remainder(s).front()
                                  : s.f.elementwise("Mod", {s.self(), safe_divisor(s)}, s.dtype());
  });
  table.add("div.Tensor_mode", integer_quotient);
  table.add("maximum", [](const Step& s) { return s.self()(Basic::maximum, s.operand("other")); });
  table.add("minimum", [](const Step& s) { return s.self()(Basic::minimum, s.operand("other")); });
  table.add("erf", [](const Step& s) {
    return s.f.takes("Erf", s.dtype()) ? s.f.elementwise("Erf", s.self(), s.dtype()) : Ssa();
  });
  table.add("rand", [](const Step& s) { return draw(s, false); });
  table.add("randn", [](const Step& s) { return draw(s, true); });
}

}  // namespace primref::onnx
