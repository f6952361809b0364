#include "followers.h"

namespace primref {

std::optional<FusedCalls> fuse_followers(EagerBuilder& builder, llvm::ArrayRef<Node> nodes,
                                         llvm::function_ref<Value(const Value&)> resolve) {
  if (nodes.size() < 2) return std::nullopt;
  llvm::SmallVector<Call, 4> calls;
  for (const Node& node : nodes) {
    Args args;
    for (const Value& arg : node.args) {
      const auto* tensor = arg.get_if<Tensor>();
      const bool is_pending = tensor != nullptr && !calls.empty() && tensor->id() == calls.back().result().id();
      args.push_back(is_pending ? arg : resolve(arg));
    }
    calls.emplace_back(builder, *node.op, std::move(args), node.results);
  }
  std::optional<FusedCalls> fused = builder.backend().fuse_followers(calls);
  if (fused) builder.backend().allocate_for(fused->result);
  return fused;
}

}  // namespace primref
