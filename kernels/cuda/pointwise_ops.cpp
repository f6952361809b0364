// The elementwise prims.
#include <primref/meta/promotion.h>

#include "families.h"
#include "operands.h"

namespace primref::cuda {
namespace {

using O = Operation;

/// The operand with the values that it has in `dtype`, converted only if the kernel for `dtype` cannot read it
/// directly.
Value operand_in(Builder& b, const Value& operand, DType dtype) {
  if (const auto* number = operand.get_if<Scalar>()) return number->cast_to(dtype);
  const Tensor& tensor = operand.tensor();
  bool is_read_right = false;
  WorkingTypes::with(dtype, [&]<class T>(T) { is_read_right = Reach<T>::Inputs::has(tensor.dtype()); });
  return is_read_right ? tensor : cast(b, tensor, dtype);
}

/// The operands of one call, converted as its op says.
struct Operands {
  Operands(Call& call, const Value& other) : b(call.builder), out(call.results.front().tensor()) {
    const Value& self = call.args.front();
    // A comparison, and the length of a complex number, compute in another dtype than the result's.
    const DType promoted = result_type({self, other});
    common = category(promoted) > category(out.dtype()) ? promoted : out.dtype();
    is_by_number = other.get_if<Scalar>() != nullptr || same(other.tensor().numel(), 1);
    x = operand_in(b, self, common);
    y = operand_in(b, other, call.op.widens_numbers && is_by_number ? accumulator(common) : common);
  }

  void compute(Operation operation, const Scalar& alpha = 1) const {
    if (same(out.numel(), 0)) return;
    const DType working = working_dtype(common);
    int width = 0;
    WorkingTypes::with(working, [&]<class T>(T) { width = kGroupWidth<T>; });
    const Walk walk(out, {x, y}, width);
    machine_of(b).run(Pointwise{operation, working, walk.groups(), walk.grouping(), walk.over(out),
                                walk.over(x, working), walk.over(y, working), element_of(alpha, working)});
  }

  Builder& b;
  Tensor out;
  DType common;
  bool is_by_number;
  Value x;
  Value y;
};

Stage unary(Operation operation) {
  return [operation](Call& call) { Operands(call, false).compute(operation); };
}

Stage binary(Operation operation) {
  return [operation](Call& call) { Operands(call, call.args[1]).compute(operation); };
}

Stage scaled(Operation operation) {
  return [operation](Call& call, const Value& /*self*/, const Value& other, const Scalar& alpha) {
    Operands operands(call, other);
    if (alpha.equals(1)) return operands.compute(operation);
    const Scalar factor = alpha.cast_to(operands.common);
    const Scalar negated =
        is_exact(operands.common) ? Scalar(functors::neg(factor.as<int64_t>())) : Scalar(-factor.as<Complex>());
    operands.compute(O::add_scaled, operation == O::sub ? negated : factor);
  };
}

/// Integers are divided by a tensor only once the host has heard that it holds no zero.
void refuse_zero_divisors(Call& call, const Operands& operands) {
  if (!is_exact(operands.common) || same(operands.out.numel(), 0)) return;
  Builder& b = call.builder;
  const auto* divisors = operands.y.get_if<Tensor>();
  if (divisors == nullptr || item(b, all(b, *divisors)).value() != 0) return;
  // The plain loop has the words for it.
  for (Value& arg : call.args)
    arg = arg.map([&](const Tensor& tensor) { return backend_of(b).to_host(tensor); }, std::identity());
  call.results.front() = Tensor::on_host(operands.out.dtype(), operands.out.shape());
  call.op.loop(call);
  fail(ErrorKind::defect, "a kernel found a zero among divisors that have none");
}

void remainder_kernel(Call& call, const Value& /*self*/, const Value& other) {
  const Operands operands(call, other);
  refuse_zero_divisors(call, operands);
  operands.compute(O::remainder);
}

void rounded_division_kernel(Call& call, const Value& /*self*/, const Value& other,
                             std::optional<std::string_view> mode) {
  Operands operands(call, other);
  if (!mode) return operands.compute(O::div);
  refuse_zero_divisors(call, operands);
  if (mode == "trunc" && is_half(operands.common) && !operands.is_by_number) {
    // This quotient is rounded to half precision before it is cut.
    operands.compute(O::div);
    operands.x = operands.out;
    operands.y = 1;
  }
  operands.compute(mode == "floor" ? O::div_floor : O::div_trunc);
}

void power_by_number_kernel(Call& call, const Value& /*self*/, const Value& exponent) {
  Operands operands(call, exponent);
  if (is_exact(operands.common) || operands.common == DType::float16) return operands.compute(O::pow);
  if (!operands.y.get<Scalar>().equals(2)) return operands.compute(O::pow_by_number);
  operands.y = operands.x;
  operands.compute(O::mul);
}

void power_of_number_kernel(Call& call, const Result& out, const Scalar& self, const Value& exponent) {
  // The powers of a complex 1 would not all be 1.
  self.equals(1) ? fill(machine_of(call.builder), out, 1) : Operands(call, exponent).compute(O::pow);
}

void bitwise_not_kernel(Call& call, const Result& out) {
  Operands(call, out.dtype() == DType::boolean ? Value(true) : Value(-1)).compute(O::bitwise_xor);
}

void where_kernel(Builder& b, const Result& out, const Tensor& condition, const Value& self, const Value& other) {
  if (same(out.numel(), 0)) return;
  const auto choice = [&](const Value& value) {
    return value.get_if<Scalar>() != nullptr ? value : Value(cast(b, value.tensor(), out.dtype()));
  };
  const Value if_true = choice(self);
  const Value if_false = choice(other);
  const Walk walk(out, {condition, if_true, if_false}, words_in_group(size_of(out.dtype())));
  machine_of(b).run(Where{walk.groups(), walk.grouping(), walk.over(out), walk.over(condition),
                          walk.over(if_true, out.dtype()), walk.over(if_false, out.dtype())});
}

}  // namespace

void add_pointwise_kernels(AddKernel add) {
  using Named = std::initializer_list<std::pair<std::string_view, Operation>>;
  const auto add_overloads = [&](std::string_view name, const Stage& run, std::string_view suffix = "") {
    for (const std::string_view type : {"Tensor", "Scalar"}) add(fmt::format("{}.{}{}", name, type, suffix), {run});
  };
  add_overloads("add", scaled(O::add));
  add_overloads("sub", scaled(O::sub));
  add_overloads("div", rounded_division_kernel, "_mode");
  add_overloads("remainder", remainder_kernel);
  // clang-format off
  for (const auto& [name, operation] : Named{
           {"mul", O::mul}, {"div", O::div}, {"eq", O::eq}, {"ne", O::ne}, {"lt", O::lt}, {"le", O::le}, {"gt", O::gt},
           {"ge", O::ge}, {"bitwise_and", O::bitwise_and}, {"bitwise_or", O::bitwise_or},
           {"bitwise_xor", O::bitwise_xor}})
    add_overloads(name, binary(operation));
  for (const auto& [name, operation] : Named{
           {"maximum", O::maximum}, {"minimum", O::minimum}, {"atan2", O::atan2}, {"pow.Tensor_Tensor", O::pow}})
    add(name, {binary(operation)});
  for (const auto& [name, operation] : Named{
           {"neg", O::neg}, {"abs", O::abs}, {"floor", O::floor}, {"exp", O::exp}, {"log", O::log}, {"expm1", O::expm1},
           {"log1p", O::log1p}, {"sqrt", O::sqrt}, {"sin", O::sin}, {"cos", O::cos}, {"tanh", O::tanh}, {"erf", O::erf}})
    add(name, {unary(operation)});
  // clang-format on
  add("pow.Tensor_Scalar", {power_by_number_kernel});
  add("pow.Scalar", {power_of_number_kernel});
  add("bitwise_not", {bitwise_not_kernel});
  add("where.self", {where_kernel});
}

}  // namespace primref::cuda
