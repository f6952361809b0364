#include "functions.h"

#include <cmath>

namespace primref {
namespace {

using Numbers = llvm::ArrayRef<Scalar>;
using Kind = Size::Kind;

double real(const Scalar& x) { return x.as<double>(); }
int64_t whole(const Scalar& x) { return x.as<int64_t>(); }

Scalar to_integer(double value) {
  if (!(value >= -0x1p63 && value < 0x1p63)) fail("{} does not fit a 64-bit size", value);
  return static_cast<int64_t>(value);
}

double divisor(Numbers x) {
  if (real(x[1]) == 0) fail("{} is divided by zero", x[0]);
  return real(x[1]);
}

/// Python refuses where C would give NaN or infinity for finite arguments.
Scalar finite(double result, Numbers x) {
  if (!std::isfinite(result) && llvm::all_of(x, [](const Scalar& number) { return std::isfinite(real(number)); }))
    fail("a function on sizes has no finite value at {}", joined(x));
  return result;
}

Scalar integer_power(Numbers x) {
  if (whole(x[1]) < 0) fail("the size {} has the negative exponent {}", x[0], x[1]);
  int64_t result = 1;
  int64_t base = whole(x[0]);
  for (int64_t exponent = whole(x[1]); exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) result = fold(Kind::product, result, base);
    if (exponent > 1) base = fold(Kind::product, base, base);
  }
  return result;
}

/// It has the sign of the divisor.
Scalar float_remainder(Numbers x) {
  const double remainder = std::fmod(real(x[0]), divisor(x));
  if (remainder == 0) return std::copysign(0.0, real(x[1]));
  return (remainder < 0) != (real(x[1]) < 0) ? remainder + real(x[1]) : remainder;
}

/// Not the floor of the rounded quotient: 1 // 0.1 is 9.
Scalar float_floor_div(Numbers x) {
  const double remainder = std::fmod(real(x[0]), divisor(x));
  const bool was_rounded_up = remainder != 0 && (remainder < 0) != (real(x[1]) < 0);
  return std::round((real(x[0]) - remainder) / real(x[1])) - (was_rounded_up ? 1 : 0);
}

/// Python rounds the exact decimal value, as printing does.
Scalar round_to_digits(Numbers x) {
  constexpr int64_t kMostDigits = 400;
  if (whole(x[1]) < 0) fail(ErrorKind::unsupported, "a float cannot be rounded to {} digits", x[1]);
  double result = real(x[0]);
  if (std::isfinite(result) && whole(x[1]) < kMostDigits)
    llvm::StringRef(fmt::format("{:.{}f}", result, whole(x[1]))).getAsDouble(result);
  return result;
}

constexpr Category kBool = Category::boolean;
constexpr Category kInt = Category::integer;
constexpr Category kFloat = Category::floating;

constexpr auto kFunctions = std::to_array<SizeFunction>({
    {"&", "ii", kInt, [](Numbers x) -> Scalar { return whole(x[0]) & whole(x[1]); }},
    {"|", "ii", kInt, [](Numbers x) -> Scalar { return whole(x[0]) | whole(x[1]); }},
    {"^", "ii", kInt, [](Numbers x) -> Scalar { return whole(x[0]) ^ whole(x[1]); }},
    {"**", "ii", kInt, integer_power},
    {"float", "i", kFloat, [](Numbers x) -> Scalar { return real(x[0]); }},
    {"floor", "f", kInt, [](Numbers x) { return to_integer(std::floor(real(x[0]))); }},
    {"ceil", "f", kInt, [](Numbers x) { return to_integer(std::ceil(real(x[0]))); }},
    {"trunc", "f", kInt, [](Numbers x) { return to_integer(std::trunc(real(x[0]))); }},
    {"round", "f", kInt, [](Numbers x) { return to_integer(std::nearbyint(real(x[0]))); }},
    {"round", "fi", kFloat, round_to_digits},
    {">=", "ff", kBool, [](Numbers x) -> Scalar { return real(x[0]) >= real(x[1]); }},
    {">", "ff", kBool, [](Numbers x) -> Scalar { return real(x[0]) > real(x[1]); }},
    {"==", "ff", kBool, [](Numbers x) -> Scalar { return real(x[0]) == real(x[1]); }},
    {"+", "ff", kFloat, [](Numbers x) -> Scalar { return real(x[0]) + real(x[1]); }},
    {"-", "ff", kFloat, [](Numbers x) -> Scalar { return real(x[0]) - real(x[1]); }},
    {"*", "ff", kFloat, [](Numbers x) -> Scalar { return real(x[0]) * real(x[1]); }},
    {"/", "ff", kFloat, [](Numbers x) -> Scalar { return real(x[0]) / divisor(x); }},
    {"//", "ff", kFloat, float_floor_div},
    {"%", "ff", kFloat, float_remainder},
    {"**", "ff", kFloat, [](Numbers x) { return finite(std::pow(real(x[0]), real(x[1])), x); }},
    {"min", "ff", kFloat, [](Numbers x) { return real(x[1]) < real(x[0]) ? x[1] : x[0]; }},
    {"max", "ff", kFloat, [](Numbers x) { return real(x[1]) > real(x[0]) ? x[1] : x[0]; }},
    {"where", "iff", kFloat, [](Numbers x) { return whole(x[0]) != 0 ? x[1] : x[2]; }},
    {"abs", "f", kFloat, [](Numbers x) -> Scalar { return std::fabs(real(x[0])); }},
    {"sqrt", "f", kFloat, [](Numbers x) { return finite(std::sqrt(real(x[0])), x); }},
    {"log2", "f", kFloat, [](Numbers x) { return finite(std::log2(real(x[0])), x); }},
    {"log", "f", kFloat, [](Numbers x) { return finite(std::log(real(x[0])), x); }},
    {"exp", "f", kFloat, [](Numbers x) { return finite(std::exp(real(x[0])), x); }},
    {"sin", "f", kFloat, [](Numbers x) { return finite(std::sin(real(x[0])), x); }},
    {"cos", "f", kFloat, [](Numbers x) { return finite(std::cos(real(x[0])), x); }},
    {"tan", "f", kFloat, [](Numbers x) { return finite(std::tan(real(x[0])), x); }},
    {"asin", "f", kFloat, [](Numbers x) { return finite(std::asin(real(x[0])), x); }},
    {"acos", "f", kFloat, [](Numbers x) { return finite(std::acos(real(x[0])), x); }},
    {"atan", "f", kFloat, [](Numbers x) { return finite(std::atan(real(x[0])), x); }},
    {"sinh", "f", kFloat, [](Numbers x) { return finite(std::sinh(real(x[0])), x); }},
    {"cosh", "f", kFloat, [](Numbers x) { return finite(std::cosh(real(x[0])), x); }},
    {"tanh", "f", kFloat, [](Numbers x) { return finite(std::tanh(real(x[0])), x); }},
    {"asinh", "f", kFloat, [](Numbers x) { return finite(std::asinh(real(x[0])), x); }},
});

Category category_of(char letter) { return letter == 'f' ? kFloat : kInt; }

bool is_nonnegative(const Scalar& number) {
  if (number.is_concrete()) return real(number) >= 0;
  const Expression& node = Expression::of(*number.expression());
  return node.is_float ? node.is_nonnegative : node.range.low >= 0;
}

bool gives_nonnegative(const Expression& call) {
  constexpr auto kKeepSign = std::to_array<std::string_view>(
      {"&", "|", "^", "**", "float", "floor", "ceil", "trunc", "round", "+", "*", "/", "//", "%", "min", "max"});
  const std::string_view name = call.function->name;
  if (name == "abs" || name == "sqrt") return true;
  for (size_t i = 0; i < (name == "**" ? 1 : call.operands.size()); ++i) {
    if (!is_nonnegative(argument_of(call, i))) return false;
  }
  return llvm::is_contained(kKeepSign, name);
}

double sample_of(const Expression& call, size_t which) {
  llvm::SmallVector<Scalar, 3> values;
  try {
    for (size_t i = 0; i < call.operands.size(); ++i) {
      const Scalar argument = argument_of(call, i);
      const double value = argument.is_concrete() ? real(argument) : samples_of(call.operands[i])[which];
      values.push_back(argument.category() == kFloat ? value : to_integer(value));
    }
    return real(call.function->evaluate(values));
  } catch (const Error&) {
    return static_cast<double>(which == 0 ? INT32_MAX : 0);  // Samples only guide guesses.
  }
}

}  // namespace

const SizeFunction* find_function(std::string_view name, std::string_view takes) {
  const auto* found =
      llvm::find_if(kFunctions, [&](const SizeFunction& known) { return known.name == name && known.takes == takes; });
  return found == kFunctions.end() ? nullptr : found;
}

Size call_of(const SizeFunction& function, llvm::ArrayRef<Size> operands) {
  llvm::SmallVector<Scalar, 3> arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_concrete()) return Expression::make(Kind::call, operands, &function);
    arguments.push_back(Scalar::decode(category_of(function.takes[i]), operands[i]));
  }
  return function.evaluate(arguments).encoded();
}

Scalar argument_of(const Expression& call, size_t position) {
  return Scalar::decode(category_of(call.function->takes[position]), call.operands[position]);
}

std::pair<std::string_view, std::vector<Scalar>> call_in(const Size& call) {
  if (call.kind() != Kind::call) fail(ErrorKind::value, "the size {} is not a call", call);
  std::vector<Scalar> arguments;
  for (size_t i = 0; i < call.operands().size(); ++i) arguments.push_back(argument_of(Expression::of(call), i));
  return {Expression::of(call).function->name, std::move(arguments)};
}

void estimate_call(Expression& call) {
  const SizeFunction& function = *call.function;
  call.samples = {sample_of(call, 0), sample_of(call, 1)};
  call.is_float = function.gives == kFloat;
  call.is_nonnegative = gives_nonnegative(call);
  if (function.gives == kBool) call.range = {0, 1};
  if (function.gives != kInt || !call.is_nonnegative) return;
  call.range.low = 0;
  if (function.takes != "ii") return;
  const Interval a = call.operands[0].range();
  const Interval b = call.operands[1].range();
  if (function.name == "**") {
    call.range.low = std::min<int64_t>(a.low, 1);
  } else {
    call.range.high = combined_range(function.name == "&" ? Kind::min : Kind::sum, a, b).high;
  }
}

Scalar Scalar::float_symbol(std::string name) {
  return decode(kFloat, Expression::make_symbol(std::move(name), {}, INT64_MAX, true));
}

Scalar as_scalar(const Size& size) {
  return Scalar::decode(!size.is_concrete() && Expression::of(size).is_float ? kFloat : kInt, size);
}

}  // namespace primref
