#include "formula.h"

#include <bit>

namespace primref {

Term largest_or(Term x, const Ints& dims, double otherwise) {
  Builder& b = *x.b;
  for (const int64_t dim : reduced_dims(x, dims)) {
    if (b.asserted.imply(x.size(dim) > 0)) continue;
    x = {b, cat(b, {x, full(b, with_size(x.shape(), dim, 1), otherwise, x.dtype())}, dim)};
  }
  return x("amax", dims, true);
}

Term operand(Builder& b, const Value& value, DType common) {
  const auto* number = value.get_if<Scalar>();
  // A symbolic number can be rounded only at run time.
  if (number != nullptr && !number->is_concrete())
    return Term(b, scalar_tensor(b, *number, common)).to(accumulator(common));
  if (number != nullptr) return {b, scalar_tensor(b, number->cast_to(common), accumulator(common))};
  return Term(b, value.tensor()).to(common).to(accumulator(common));
}

Tensor number_beside(Builder& b, const Scalar& number, const Tensor& other) {
  const DType common = result_type({number, other});
  return scalar_tensor(b, number.cast_to(common), common);
}

Tensor as_result(Call& call, const Tensor& value) {
  const Tensor& planned = call.results.front().tensor();
  Tensor result = cast(call.builder, value, planned.dtype());
  const bool is_borrowed = llvm::any_of(call.args, [&](const Value& arg) {
    return arg.get_if<Tensor>() != nullptr && arg.tensor().shares_storage(result);
  });
  return is_borrowed || result.rank() != planned.rank() ? copy_as(call.builder, result, planned) : result;
}

int doublings_past(const Size& size) {
  constexpr int kAddressBits = 48;
  return std::min(static_cast<int>(std::bit_width(static_cast<uint64_t>(size.range().high))), kAddressBits);
}

Op unary_formula(std::string_view name, std::string doc, Domain domain, UnaryFormula formula) {
  return {
      .signature = fmt::format("{}(Tensor self) -> Tensor", name),
      .doc = std::move(doc),
      .meta = [domain](Checker& m, const Value& self) { return domain.plan(m, self); },
      .rule =
          [domain, formula = std::move(formula)](Call& call, const Value& self) {
            return as_result(call, formula(operand(call.builder, self, domain.common(self))));
          },
      .kind = OpKind::elementwise,
  };
}

Op binary_formula(std::string_view name, std::string doc, Domain domain, BinaryFormula formula) {
  return {
      .signature =
          fmt::format("{}(Tensor self, {} other) -> Tensor", name, name.ends_with("Scalar") ? "Scalar" : "Tensor"),
      .doc = std::move(doc),
      .takes_numbers = true,
      .meta =
          [domain](Checker& m, const Value& self, const Value& other) {
            return domain.plan(m, {self, other});
          },
      .rule =
          [domain, formula = std::move(formula)](Call& call, Builder& b, const Value& self, const Value& other) {
            const DType common = domain.common({self, other});
            const Term x = operand(b, self, common);
            return as_result(call, formula(x, operand(b, other, common)));
          },
      .kind = OpKind::elementwise,
  };
}

void add_number_first(Registry& ops, std::string_view name) {
  const Op& general = ops.at(fmt::format("{}.Tensor", name));
  add_composite(ops, {
                         .signature = fmt::format("{}.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", name),
                         .doc = general.doc,
                         .rule =
                             [&general](Builder& b, const Scalar& self, const Tensor& other) {
                               return b.call(general, {number_beside(b, self, other), other});
                             },
                         .kind = OpKind::elementwise,
                     });
}

}  // namespace primref
