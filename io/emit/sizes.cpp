// Symbolic sizes as 0-dim tensors, worked out from the shapes of a function's arguments.
#include <primref/decomp/explicit_form.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>

#include "expr.h"

namespace primref::emit {
namespace {

using Kind = Size::Kind;
constexpr DType kSize = DType::int64;

DType dtype_of(const Scalar& number) {
  if (number.category() == Category::complex) return DType::complex128;
  return number.category() == Category::floating ? DType::float64 : kSize;
}

}  // namespace

Ssa Function::argument_for(const Value& input) {
  if (const auto* tensor = input.get_if<Tensor>()) return fresh(tensor->dtype(), tensor->shape());
  return fresh(dtype_of(input.get<Scalar>()), {});
}

Ssa Function::number(const Scalar& value) {
  if (value.is_concrete()) return constant(value, dtype_of(value));
  const auto is_new = [&](const Size& part) { return sizes_.count(brief(part)) == 0; };
  value.expression()->walk(is_new, [&](const Size& part) {
    const Ssa result = computed(part);
    sizes_[brief(part)] = result;
  });
  return sizes_[brief(*value.expression())];
}

Ssa Function::computed(const Size& size) {
  static const std::map<Kind, Basic> kOps{
      {Kind::sum, Basic::add},
      {Kind::product, Basic::multiply},
      {Kind::floor_div, Basic::divide},
      {Kind::mod, Basic::remainder},
      {Kind::min, Basic::minimum},
      {Kind::max, Basic::maximum},
      {Kind::ge, Basic::ge},
      {Kind::eq, Basic::eq},
      {Kind::ne, Basic::ne},
  };
  if (size.is_symbol())
    fail(ErrorKind::unsupported, "the size {} follows from no argument's shape; bind it with --size", size);
  const Kind kind = size.kind();
  const Sizes operands = size.operands();
  const bool divides = kind == Kind::floor_div || kind == Kind::mod;
  // A division that cuts towards zero agrees with Python's only without signs.
  if (kind == Kind::call || (divides && !surely(operands[0] >= 0 && operands[1] > 0))) return by_prims(size);
  Expr result(*this, number(operands.front()));
  for (const Size& operand : operands.drop_front()) result = result(kOps.at(kind), number(operand));
  return result.to(kSize);
}

/// Lowers the one step as a graph of its own.
Ssa Function::by_prims(const Size& size) {
  GraphBuilder b(builtin_ops());
  Ssas inputs;
  const Tensor result = computed_number(b, as_scalar(size), [&](const Size& part) {
    if (same(part, size)) return Tensor();
    inputs.push_back(number(as_scalar(part)));
    return b.add_input(b.names.take("operand"), inputs.back().dtype, {});
  });
  return add_lowered(b.finish(b.numbered_outputs({result})), target_, inputs);
}

Ssa Function::vector_of(Sizes sizes) {
  const std::string key = describe(sizes);
  if (const auto found = sizes_.find(key); found != sizes_.end()) return found->second;
  Ssas parts;
  if (is_concrete(sizes)) {
    parts.push_back(constant_list(concrete(sizes)));
  } else if (sizes.size() == 1) {
    parts.push_back(reshape(number(sizes.front()), Size(1)));
  } else {
    for (const Size& size : sizes) parts.push_back(vector_of(size));
  }
  const Ssa vector = concatenate(parts, 0);
  return sizes_[key] = vector;
}

Ssas Function::bind_symbols(llvm::ArrayRef<std::pair<Value, Ssa>> arguments, bool checks) {
  std::vector<std::pair<Size, Ssa>> given;
  for (const auto& [declared, value] : arguments) {
    if (const Size* size = declared.expression_if())
      given.emplace_back(*size, convert(value, dtype_of(declared.get<Scalar>())));
    for (int64_t dim = 0; dim < value.rank(); ++dim) {
      if (value.shape[dim].is_concrete()) continue;
      given.emplace_back(value.shape[dim], convert(length_of(value, dim), kSize));
    }
  }
  std::stable_partition(given.begin(), given.end(), [](const auto& entry) { return entry.first.is_symbol(); });
  Ssas conditions;
  std::vector<std::pair<Size, Ssa>> repeated;
  for (const auto& [size, actual] : given) {
    const auto linear = size.is_symbol() ? LinearSize{size, 1, 0} : as_linear(size);
    const bool binds = linear && sizes_.count(brief(linear->symbol)) == 0;
    if (!binds || !size.is_symbol()) repeated.emplace_back(size, actual);
    if (!binds) continue;
    Expr value(*this, actual);
    if (!size.is_symbol()) value = (value - number(linear->intercept))(Basic::divide, number(linear->slope));
    sizes_[brief(linear->symbol)] = value;
    const auto [low, high] = linear->symbol.range();
    if (checks && low != INT64_MIN) conditions.push_back(value >= number(low));
    if (checks && high != INT64_MAX) conditions.push_back(value <= number(high));
  }
  for (const auto& [size, actual] : repeated) {
    if (checks) conditions.push_back(Expr(*this, actual).is(number(as_scalar(size))));
  }
  return conditions;
}

}  // namespace primref::emit
