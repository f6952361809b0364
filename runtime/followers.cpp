#include "followers.h"

namespace primref {

std::optional<FusedCalls> fuse_followers(EagerBuilder& builder, llvm::ArrayRef<Node> nodes,
                                         llvm::function_ref<Value(const Value&)> resolve) {
  if (nodes.size() < 2) return std::nullopt;
  llvm::SmallVector<Call, 4> calls;
  for (const Node& node : nodes) {
    const auto is_pending = [&](const Tensor& tensor) {
      return !calls.empty() && tensor.id() == calls.back().result().id();
    };
    const auto lists_pending = [&](const Value& arg) {
      return arg.get_if<Tensor>() == nullptr && arg.any_tensor(is_pending);
    };
    if (llvm::any_of(node.args, lists_pending)) break;
    Args args;
    for (const Value& arg : node.args) args.push_back(arg.any_tensor(is_pending) ? arg : resolve(arg));
    calls.emplace_back(builder, *node.op, std::move(args), node.results);
  }
  std::optional<FusedCalls> fused = builder.backend().fuse_followers(calls);
  if (fused) builder.backend().allocate_for(fused->result);
  return fused;
}

}  // namespace primref
