#include "operands.h"

#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

bool is_number_parameter(const Parameter& parameter) { return parameter.type == Parameter::Type::scalar; }

/// An elementwise op's operands are its first two parameters, or three for `where`.
size_t operand_count(const Op& op) {
  return std::min<size_t>(op.signature.parameters.size(), op.condition.empty() ? 2 : 3);
}

bool is_exact_in(const Scalar& number, DType dtype) {
  if (!number.is_concrete()) return number.integer() != nullptr && dtype == DType::int64;
  if (number.equals(1)) return true;  // Even bool holds 1, the `alpha` of a sum of bools.
  return number.category() <= category(dtype) && number.cast_to(dtype).as<Complex>() == number.as<Complex>();
}

/// Whether converting the second operand to `dtype` would round what the op keeps in float32.
bool needs_wider_number(const Call& call, DType dtype) {
  if (!call.op.widens_numbers || call.args.size() < 2) return false;
  const auto* tensor = call.args[1].get_if<Tensor>();
  if (tensor != nullptr) return same(tensor->numel(), 1) && tensor->dtype() != dtype;
  return !is_exact_in(call.args[1].get<Scalar>(), dtype);
}

DType promoted_dtype(const Call& call) {
  const size_t first = call.op.condition.empty() ? 0 : 1;
  const auto values = llvm::ArrayRef<Value>(call.args).take_front(operand_count(call.op)).drop_front(first);
  return promote(call.result().dtype(), result_type(values));
}

/// A power by roots and products, as PyTorch computes it for an exponent of 0.5, -0.5 or a small integer.
Tensor power_by_shortcut(Builder& b, const Tensor& x, double exponent) {
  if (exponent == 0) return full(b, x.shape(), 1, x.dtype());
  if (exponent == 1) return clone(b, x);
  const Tensor wide = cast(b, x, accumulator(x.dtype()));
  Tensor result = std::fabs(exponent) == 0.5 ? b("sqrt", {wide}) : wide;
  for (int factors = 1; factors < std::fabs(exponent); ++factors) result = mul(b, result, wide);
  return cast(b, exponent > 0 ? result : div(b, scalar_tensor(b, 1, wide.dtype()), result), x.dtype());
}

}  // namespace

bool has_alpha(const Op& op, const Args& args) {
  const auto* alpha = op.is_additive ? op.signature.argument(args, "alpha").get_if<Scalar>() : nullptr;
  return alpha != nullptr && !alpha->equals(1);
}

bool implies_conversion(const Op& op, const Args& args, const Results& results) {
  const bool is_elementwise = op.kind == OpKind::elementwise;
  std::optional<DType> first;
  for (size_t i = 0; i < args.size(); ++i) {
    if (op.holds_values(i)) args[i].for_each_tensor([&](const Tensor& x) { first = first.value_or(x.dtype()); });
  }
  if (!first) return true;
  if (is_elementwise && promote(results.front().tensor().dtype(), *first) != *first) return true;
  for (size_t i = 0; i < args.size(); ++i) {
    // An omitted float has a default that depends on the dtype, as in `nan_to_num`.
    const bool is_float = is_elementwise && op.signature.parameters[i].type == Parameter::Type::real;
    if (is_float && args[i].is_none()) return true;
    if (!is_float && !op.holds_values(i)) continue;
    if (args[i].get_if<Scalar>() != nullptr && !is_exact_in(args[i].get<Scalar>(), *first)) return true;
    if (is_elementwise && args[i].any_tensor([&](const Tensor& x) { return x.dtype() != first; })) return true;
  }
  return false;
}

std::optional<Results> results_unless_refused(const Op& op, Args args, const Registry& ops) {
  try {
    MetaBuilder planner(ops);
    int symbols = 0;
    const auto new_symbol = [&](Interval range) { return Size::symbol(fmt::format("count {}", symbols++), range); };
    return Call(planner, op, std::move(args), new_symbol).results;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::defect) throw;
    return std::nullopt;
  }
}

const Op& overload_on_tensors(const Registry& ops, const Op& op) {
  const llvm::ArrayRef<Parameter> parameters = op.signature.parameters;
  if (llvm::none_of(parameters.take_front(2), is_number_parameter)) return op;
  for (const char* overload : {".Tensor", ".Tensor_mode", ".Tensor_Tensor"}) {
    const Op* other = ops.find(op.signature.base + overload);
    if (other != nullptr && other->signature.parameters.size() == parameters.size()) return *other;
  }
  return op;
}

DType computing_dtype(const Call& call) {
  const DType dtype = promoted_dtype(call);
  return is_half(dtype) && (has_alpha(call.op, call.args) || needs_wider_number(call, dtype)) ? DType::float32 : dtype;
}

Tensor truth_of(Builder& b, const Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) return view(b, cast(b, *tensor, DType::boolean), {});
  const auto& number = value.get<Scalar>();
  const bool is_plain = number.is_concrete() && value.size_if() == nullptr;
  return scalar_tensor(b, is_plain ? number.as<bool>() : Scalar((number.encoded() != 0).indicator()), DType::boolean);
}

Tensor number_as_tensor(Builder& b, const Scalar& number, DType dtype, const Target& target) {
  if (number.is_concrete()) return scalar_tensor(b, number.cast_to(dtype), dtype);
  // `full` refuses a number that does not fit, where an operand wraps or overflows.
  const bool is_float = number.category() == Category::floating;
  const DType wide = is_float ? DType::float64 : DType::int64;
  const DType held = target.holds(wide) ? wide : is_float ? DType::float32 : DType::int32;
  const bool always_fits = !is_float && (!is_integer(dtype) || surely(number.fits(dtype)));
  return cast(b, scalar_tensor(b, number, always_fits ? dtype : held), dtype);
}

Tensors uniform_operands(const Call& call, const Target& target) {
  Builder& b = call.builder;
  const DType promoted = promoted_dtype(call);
  const DType dtype = computing_dtype(call);
  const auto converted = [&](const Value& operand, DType by_way_of) {
    const auto* number = operand.get_if<Scalar>();
    if (number != nullptr && number->is_concrete())
      return number_as_tensor(b, number->cast_to(by_way_of), dtype, target);
    return cast(
        b, number != nullptr ? number_as_tensor(b, *number, by_way_of, target) : cast(b, operand.tensor(), by_way_of),
        dtype);
  };
  Tensors operands;
  for (size_t i = 0; i < operand_count(call.op); ++i) {
    if (i == 0 && !call.op.condition.empty()) {
      operands.push_back(cast(b, call.self(), DType::boolean));
    } else {
      operands.push_back(converted(call.args[i], i == 1 && !has_alpha(call.op, call.args) ? dtype : promoted));
    }
  }
  if (has_alpha(call.op, call.args)) operands[1] = mul(b, operands[1], converted(call.named("alpha"), promoted));
  return operands;
}

Args with_operands(const Call& call, const Tensors& operands) {
  Node node{.op = unowned(call.op), .args = call.args};
  llvm::copy(operands, node.args.begin());
  if (has_alpha(call.op, call.args)) node.set("alpha", 1);
  return std::move(node.args);
}

Tensor called_on_tensors(const Call& call, const Target& target) {
  Builder& b = call.builder;
  const Tensors operands = uniform_operands(call, target);
  const auto general = [&] {
    return b.call(overload_on_tensors(b.ops(), call.op), with_operands(call, operands)).front().tensor();
  };
  const Tensor& x = operands[0];
  if (is_complex(x.dtype()) && &call.op == &aten().pow_of_number && call.arg<Scalar>("self").equals(1))
    return full(b, operands[1].shape(), 1, x.dtype());
  if (&call.op != &aten().pow_by_number) return general();
  const auto exponent = call.arg<Scalar>("exponent");
  if (x.dtype() == DType::boolean) return exponent.as<bool>() ? clone(b, x) : full(b, x.shape(), true, x.dtype());
  if (exponent.equals(2)) return mul(b, x, x);
  // At these exponents, PyTorch's shortcut differs from a power of a zero or an infinity.
  llvm::SmallVector<double, 8> special;
  if (exponent.category() >= Category::floating && x.dtype() != DType::float16) special = {0.5, -0.5};
  if (is_complex(x.dtype())) special.append({0, 1, 2, 3, -1, -2});
  if (exponent.is_concrete()) {
    const auto power = exponent.as<Complex>();
    return llvm::is_contained(special, power) ? power_by_shortcut(b, x, power.real()) : general();
  }
  Tensor result = general();
  for (const double power : special) {
    const Tensor applies = eq(b, operands[1], scalar_tensor(b, power, x.dtype()));
    result = where(b, applies, power_by_shortcut(b, x, power), result);
  }
  return result;
}

Stage on_explicit_operands(const Target& target) {
  return [&target](Call& call) { return cast(call.builder, called_on_tensors(call, target), call.result().dtype()); };
}

}  // namespace primref
