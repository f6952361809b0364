#include <primref/graph/op.h>

namespace primref {

Call::Call(Builder& builder, const Op& op, Args args, Checker::SymbolSource new_symbol)
    : builder(builder), op(op), args(std::move(args)), checks(op.indices, new_symbol) {
  if (!op.is_known()) fail(ErrorKind::unsupported, "primref has no definition of {}", op.name());
  op.signature.complete(this->args, op.takes_numbers);
  op.meta(*this);
  if (op.signature.written && results.empty()) results.push_back(this->args[*op.signature.written]);
}

Call::Call(Builder& builder, const Op& op, Args args, Results results)
    : builder(builder), op(op), args(std::move(args)), checks(op.indices, {}), results(std::move(results)) {}

const Value& Call::named(std::string_view parameter) const {
  static const Value none;
  const auto position = op.signature.position_of(parameter);
  return position ? args[*position] : none;
}

std::string_view Op::family() const {
  std::string_view base = signature.base;
  if (base.ends_with('_') && !base.ends_with("__")) base.remove_suffix(1);
  return base;
}

std::shared_ptr<const Op> unknown_op(std::string_view name, std::vector<Parameter> parameters, bool returns_list) {
  auto op = std::make_shared<Op>();
  op->form = Op::Form::unknown;
  Signature& signature = op->signature;
  signature.name = name;
  signature.base = llvm::StringRef(name).split('.').second.split('.').first;
  signature.parameters = std::move(parameters);
  const bool is_in_place = op->family() != signature.base || signature.base.starts_with("__i");
  signature.written = is_in_place && !signature.parameters.empty() ? 0 : signature.position_of("out");
  // No schema comes with a file, so ATen's views have to be known by name.
  constexpr auto kViews = std::to_array<std::string_view>({"_conj",
                                                           "_neg_view",
                                                           "_reshape_alias",
                                                           "adjoint",
                                                           "alpha_dropout",
                                                           "conj",
                                                           "dropout",
                                                           "dsplit",
                                                           "feature_dropout",
                                                           "hsplit",
                                                           "imag",
                                                           "linalg_diagonal",
                                                           "mH",
                                                           "matrix_H",
                                                           "pin_memory",
                                                           "positive",
                                                           "real",
                                                           "resolve_conj",
                                                           "resolve_neg",
                                                           "slice_inverse",
                                                           "tensor_split",
                                                           "view",
                                                           "view_as_complex",
                                                           "view_as_real",
                                                           "vsplit"});
  if (name.starts_with("aten.") && llvm::is_contained(kViews, signature.base)) signature.returns = "Tensor(a)";
  if (returns_list) signature.returns += "[]";
  return op;
}

}  // namespace primref
