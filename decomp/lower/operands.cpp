#include "operands.h"

#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

bool is_number_parameter(const Parameter& parameter) { return parameter.type == Parameter::Type::scalar; }

/// Operands come first. Only `where` has a third.
size_t operand_count(const Op& op) {
  return std::min<size_t>(op.signature.parameters.size(), op.condition.empty() ? 2 : 3);
}

/// Whether converting the second operand to `dtype` would round what the op keeps in float32.
bool needs_wider_number(const Call& call, DType dtype) {
  if (call.args.size() < 2 || !stays_unrounded(call, 1)) return false;
  if (const auto* tensor = call.args[1].get_if<Tensor>()) return tensor->dtype() != dtype;
  const auto& number = call.args[1].get<Scalar>();
  return !number.is_concrete() || number.cast_to(dtype).as<double>() != number.as<double>();
}

DType promoted_dtype(const Call& call) {
  const size_t first = call.op.condition.empty() ? 0 : 1;
  const auto values = llvm::ArrayRef<Value>(call.args).take_front(operand_count(call.op)).drop_front(first);
  return promote(call.results.front().tensor().dtype(), result_type(values));
}

/// For an exponent that is a half or a small integer.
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
  return (aten().add.has(op) || aten().sub.has(op)) && !args[2].get<Scalar>().equals(1);
}

bool stays_unrounded(const Call& call, size_t position) {
  const auto* tensor = call.args[position].get_if<Tensor>();
  return call.op.widens_numbers && position == 1 && (tensor == nullptr || same(tensor->numel(), 1));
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
      operands.push_back(cast(b, call.args[0].tensor(), DType::boolean));
    } else {
      operands.push_back(converted(call.args[i], i == 1 && !has_alpha(call.op, call.args) ? dtype : promoted));
    }
  }
  if (has_alpha(call.op, call.args)) operands[1] = mul(b, operands[1], converted(call.args[2], promoted));
  return operands;
}

Args with_operands(const Call& call, const Tensors& operands) {
  Args args = call.args;
  llvm::copy(operands, args.begin());
  if (has_alpha(call.op, call.args)) args[2] = 1;
  return args;
}

Tensor called_on_tensors(const Call& call, const Target& target) {
  Builder& b = call.builder;
  const Tensors operands = uniform_operands(call, target);
  const auto general = [&] {
    return b.call(overload_on_tensors(b.ops(), call.op), with_operands(call, operands)).front().tensor();
  };
  const Tensor& x = operands[0];
  if (is_complex(x.dtype()) && &call.op == &aten().pow_of_number && call.arg<Scalar>(0).equals(1))
    return full(b, operands[1].shape(), 1, x.dtype());
  if (&call.op != &aten().pow_by_number) return general();
  const auto exponent = call.arg<Scalar>(1);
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

}  // namespace primref
