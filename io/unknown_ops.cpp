#include "unknown_ops.h"

#include <primref/graph/schemas.h>
#include <primref/refs/refs.h>

namespace primref {

const Registry& checked_registry(const ReadOptions& options) {
  for (const std::string& schema : options.schemas) {
    if (Signature(schema).name_space == Signature().name_space && !llvm::StringRef(schema).contains("::"))
      fail(ErrorKind::value, "the schema '{}' must start with its op's namespace, as in 'mylib::'", schema);
  }
  return options.ops != nullptr ? *options.ops : builtin_ops();
}

std::string given_schema(const ReadOptions& options, std::string_view op) {
  const auto listed =
      llvm::find_if(options.schemas, [&](const std::string& schema) { return name_in_schema(schema) == op; });
  if (listed != options.schemas.end()) return *listed;
  return options.find_schema && pytorch_schema(op).empty() ? options.find_schema(op) : "";
}

void share_declared_storages(Node& node) {
  for (size_t i = 0; i < node.results.size(); ++i) {
    const auto position = node.op->signature.aliased_by(i);
    const auto* result = node.results[i].get_if<Tensor>();
    const auto* base = position ? node.args[*position].get_if<Tensor>() : nullptr;
    if (result != nullptr && base != nullptr)
      node.results[i] = Tensor(result->dtype(), result->shape(), result->strides(), result->offset(), base->storage());
  }
}

}  // namespace primref
