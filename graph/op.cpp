#include <primref/graph/builder.h>
#include <primref/graph/op.h>

namespace primref {

Call::Call(Builder& builder, const Op& op, Args args, Checker::SymbolSource new_symbol)
    : builder(builder), op(op), args(std::move(args)), checks(op.indices, new_symbol) {
  if (!op.is_known()) fail(ErrorKind::unsupported, "primref has no definition of {}", op.name());
  checks.asserted = &builder.asserted;
  op.signature.complete(this->args, op.takes_numbers);
  op.meta(*this);
  if (op.signature.written && results.empty()) results.push_back(this->args[*op.signature.written]);
}

Call::Call(Builder& builder, const Op& op, Args args, Results results)
    : builder(builder), op(op), args(std::move(args)), checks(op.indices, {}), results(std::move(results)) {}

const Value& Call::named(std::string_view parameter) const { return op.signature.argument(args, parameter); }

std::string_view Op::family() const {
  std::string_view base = signature.base;
  if (base.ends_with('_') && !base.ends_with("__")) base.remove_suffix(1);
  return base;
}

const Op& Op::definition() const {
  const bool is_made = twin != nullptr && form != Form::defined && form != Form::composite;
  return is_made ? twin->definition() : *this;
}

bool Op::holds_indices(size_t position) const {
  const std::string& name = signature.parameters[position].name;
  return !indices.name.empty() && (name == indices.name || name == indices.offsets);
}

bool Op::takes_index_list() const {
  const auto position = indices.name.empty() ? std::nullopt : signature.position_of(indices.name);
  return position && signature.parameters[*position].is_list;
}

bool Op::holds_values(size_t position) const {
  const Parameter& parameter = signature.parameters[position];
  const bool is_data = parameter.type == Parameter::Type::tensor || parameter.type == Parameter::Type::scalar;
  return is_data && !holds_indices(position) && parameter.name != condition;
}

size_t Op::copied_argument() const {
  size_t position = signature.parameters.size() - 1;
  while (position > 0 && signature.parameters[position].type != Parameter::Type::tensor) --position;
  return position;
}

std::string_view describe(OpKind kind) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"other", "elementwise", "reduction", "view", "move", "copy"});
  return kNames[static_cast<size_t>(kind)];
}

}  // namespace primref
