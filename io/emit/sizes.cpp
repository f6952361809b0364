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

void Function::bind_symbols(llvm::ArrayRef<Declared> values, Require require) {
  struct Given {
    Size size;
    Expr actual;
    std::string place;
  };
  std::vector<Given> given;
  for (const auto& [declaration, value, name] : values) {
    if (const Size* size = declaration.expression_if())
      given.push_back({*size, Expr(*this, value).to(dtype_of(declaration.get<Scalar>())), fmt::format("'{}'", name)});
    for (int64_t dim = 0; dim < value.rank(); ++dim) {
      if (value.shape[dim].is_concrete()) continue;
      given.push_back(
          {value.shape[dim], Expr(*this, length_of(value, dim)).to(kSize), fmt::format("dim {} of '{}'", dim, name)});
    }
  }
  std::stable_partition(given.begin(), given.end(), [](const Given& one) { return one.size.is_symbol(); });
  std::vector<Given> repeated;
  for (const Given& one : given) {
    const auto linear = one.size.is_symbol() ? LinearSize{one.size, 1, 0} : as_linear(one.size);
    const bool binds = linear && sizes_.count(brief(linear->symbol)) == 0;
    if (!binds || !one.size.is_symbol()) repeated.push_back(one);
    if (!binds) continue;
    Expr value = one.actual;
    if (!one.size.is_symbol()) value = (value - number(linear->intercept))(Basic::divide, number(linear->slope));
    sizes_[brief(linear->symbol)] = value;
    if (!require) continue;
    const auto [low, high] = linear->symbol.range();
    const std::string subject = fmt::format("{} is {}, and {} must be at", one.place, one.size, linear->symbol);
    if (low != INT64_MIN) require(value >= number(low), fmt::format("{} least {}", subject, low));
    if (high != INT64_MAX) require(value <= number(high), fmt::format("{} most {}", subject, high));
  }
  for (const auto& [size, actual, place] : repeated) {
    if (require) require(actual.is(number(as_scalar(size))), fmt::format("{} must equal {}", place, size));
  }
}

}  // namespace primref::emit
