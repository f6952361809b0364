#include <primref/graph/op.h>
#include <primref/graph/schemas.h>

namespace primref {
namespace {

/// A call gives some of the schema's parameters, by name or else in order.
void take_facts(Op& op, const Signature& declared) {
  Signature& signature = op.signature;
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    Parameter& given = signature.parameters[i];
    const auto position = given.name.empty() ? std::optional(i) : declared.position_of(given.name);
    if (!position || *position >= declared.parameters.size()) {
      // The file comes from a PyTorch whose op differs, so the schema says nothing reliable.
      op.schema.clear();
      signature.writes.clear();
      return;
    }
    given.alias_set = declared.parameters[*position].alias_set;
    given.is_written = declared.parameters[*position].is_written;
    if (given.is_written) signature.writes.push_back(i);
  }
  signature.result_alias_sets = declared.result_alias_sets;
  if (declared.written && signature.writes.size() == 1) signature.written = signature.writes.front();
  if (declared.returns_view()) {
    op.kind = OpKind::view;
    signature.returns = "Tensor(a)";
  }
  // The schema of an op that PyTorch composes from others doesn't have to say that it may hand back its operand.
  if (has_tag(op.schema, "composite") || has_tag(op.schema, "maybe_aliasing_or_mutating")) op.aliasing = Aliasing::view;
  if (has_tag(op.schema, "nondeterministic_seeded")) op.is_random = [](const Args&) { return true; };
  op.reshapes_handle = has_tag(op.schema, "inplace_view");
}

}  // namespace

std::shared_ptr<const Op> unknown_op(std::string_view name, std::vector<Parameter> parameters, bool returns_list,
                                     std::string_view schema) {
  auto op = std::make_shared<Op>();
  op->form = Op::Form::unknown;
  Signature& signature = op->signature;
  signature.name = name;
  signature.name_space = llvm::StringRef(name).split('.').first;
  signature.base = llvm::StringRef(name).split('.').second.split('.').first;
  signature.parameters = std::move(parameters);
  op->schema = schema.empty() ? pytorch_schema(name) : schema;
  if (!op->schema.empty()) take_facts(*op, Signature(llvm::StringRef(op->schema).rsplit(" # ").first.str()));
  if (returns_list) signature.returns += "[]";
  return op;
}

}  // namespace primref
