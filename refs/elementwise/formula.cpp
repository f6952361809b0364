#include "formula.h"

#include <bit>

#include "families.h"
#include "layers/positions.h"

namespace primref {

Term Term::reshaped(Sizes shape) const { return of(reshape(*b, *this, shape)); }
Term Term::expanded(Sizes shape) const { return of(expand(*b, *this, shape)); }
Term Term::unsqueezed(int64_t dim) const { return of(unsqueeze(*b, *this, dim)); }
Term Term::transposed(int64_t dim0, int64_t dim1) const { return of(transpose(*b, *this, dim0, dim1)); }
Term Term::selected(int64_t dim, const Size& index) const { return of(select(*b, *this, dim, index)); }
Term Term::summed(const Ints& dims, bool keepdim) const {
  return dims.empty() ? *this : of(sum(*b, *this, dims, keepdim));
}
Term Term::dense() const { return is_contiguous(*this) ? *this : copied(); }
Term Term::copied() const { return of(clone(*b, *this, MemoryFormat::contiguous_format)); }

Term Term::sliced(int64_t dim, const Size& start, const Size& end) const {
  return of(slice(*b, *this, wrap_dim(dim, *this), start, end));
}

Term Term::at(int64_t dim, const Tensor& positions) const {
  dim = wrap_dim(dim, *this);
  if (positions.rank() > 0) return of(index(*b, *this, only_at(dim, positions)));
  // PyTorch would read a 0-dim index as a number.
  return at(dim, flatten(*b, positions)).selected(dim, 0);
}

Term Term::positions(int64_t dim) const {
  const Size count = length(dim);
  return of(along_dim(*b, arange(*b, count, position_dtype(*b, count)), wrap_dim(dim, *this), rank()));
}

llvm::SmallVector<Term, 3> Term::results(std::string_view op, Args rest) const {
  rest.insert(rest.begin(), *this);
  llvm::SmallVector<Term, 3> terms;
  for (const Value& result : b->call(b->ops().at(op), std::move(rest))) terms.push_back(of(unpack<Tensor>(result)));
  return terms;
}

Term largest_or(Term x, const Ints& dims, double otherwise) {
  Builder& b = *x.b;
  const Ints reduced = reduced_dims(x, dims);
  for (const int64_t dim : reduced) {
    const Size length = x.size(dim);
    if (b.asserted.imply(length > 0)) continue;
    // If another dim is empty whenever this one is, as with attention's scores, no result needs `otherwise`. A reshape
    // then keeps `amax` from refusing, and copies nothing.
    const auto is_empty_too = [&](int64_t other) {
      return !llvm::is_contained(reduced, other) && b.asserted.imply(x.size(other) <= length);
    };
    x = {b, llvm::any_of(iota(x.rank()), is_empty_too)
                ? reshape(b, x, with_size(x.shape(), dim, max(length, 1)))
                : cat(b, {x, full(b, with_size(x.shape(), dim, 1), otherwise, x.dtype())}, dim)};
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

Op formula_op(std::string_view name, std::string doc, Domain domain, Stage formula) {
  Op op = declared(name, std::move(doc));
  op.kind = OpKind::elementwise;
  // In an overload that has a number in the place of a tensor, the two come first.
  const bool has_number = op.signature.parameters.size() == 2 && !op.signature.overload.empty();
  llvm::SmallVector<size_t, 3> places;
  for (size_t i = 0; i < op.signature.parameters.size(); ++i) {
    if (has_number || op.signature.parameters[i].type == Parameter::Type::tensor) places.push_back(i);
  }
  const auto operands = [places](const Call& call) {
    Args values;
    for (const size_t place : places) values.push_back(call.args[place]);
    return values;
  };
  op.meta = [=](Call& call) { return domain.plan(call.checks, operands(call)); };
  op.rule = [=, formula = std::move(formula)](Call& call) {
    const DType common = domain.common(operands(call));
    Call converted(call.builder, call.op, call.args, call.results);
    for (const size_t place : places) converted.args[place] = operand(call.builder, call.args[place], common);
    formula(converted);
    const Tensor& value = converted.results.front().tensor();
    const Tensor& planned = call.results.front().tensor();
    return as_result(call, same(value.shape(), planned.shape()) ? value : copy_as(call.builder, value, planned));
  };
  return op;
}

Op without_halves(Op op) {
  op.meta = [general = op.meta](Call& call) {
    general(call);
    const DType dtype = call.results.front().tensor().dtype();
    if (is_half(dtype)) fail("it computes in single or double precision, not in {}", dtype);
  };
  return op;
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
