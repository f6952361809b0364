#include "part_counts.h"

#include <llvm/Support/SaveAndRestore.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

namespace primref {

bool is_chunk(const Op& op) { return &op == &aten().chunk || &op == &aten().unsafe_chunk; }

void fix_part_count(GraphBuilder& builder, Node& node) {
  const Signature& signature = node.op->signature;
  if (!node.op->is_known() || !signature.returns_list() || node.names.empty()) return;
  const bool copies = node.op->copies_view != nullptr;
  const Op* splitter = copies ? node.op->copies_view : node.op.get();
  const bool by_sections = splitter == &aten().split_in_sections;
  const bool by_size = splitter == &aten().split || splitter == &aten().unsafe_split;
  const bool unbinds = splitter == &aten().unbind;
  if (!by_sections && !by_size && !unbinds && !is_chunk(*splitter)) return;
  signature.complete(node.args, false);
  const Tensor self = node.args.front().tensor();
  if (self.rank() == 0) return;
  const int64_t dim = wrap_dim(unpack<int64_t>(node.args.back()), self);
  const Size length = self.size(dim);
  const Size given = unbinds ? length : unpack<Size>(node.args[1]);
  if (given.is_concrete() && (length.is_concrete() || by_sections || given.value() <= 0)) return;

  const int64_t count = std::ssize(node.names);
  const llvm::SaveAndRestore<std::shared_ptr<const Origin>> origin(builder.origin, node.origin);
  const auto demand = [&](const Condition& holds) {
    require(builder, holds, "{}: dim {} of {} must give {}, as when the program was made", signature.base, dim, self,
            counted(count, "part"));
  };
  if (by_sections || unbinds) {
    demand(given == count);
    node.args[by_sections ? 1 : 0] =
        by_sections ? Value(count) : view(builder, self, with_size(self.shape(), dim, count));
    return;
  }
  if (!by_size && !given.is_concrete()) return;
  if (!by_size && count >= given.value()) return;  // `chunk` itself assumes that it gives all that is asked for.
  const Size each = by_size ? given : floor_div(length + given - 1, given);
  Shape sizes(count, each);
  sizes.back() = length - each * (count - 1);
  demand(sizes.back() >= (by_size && count == 1 ? 0 : 1) && sizes.back() <= each);
  node.op = builder.node_for(builder.ops().at(copies ? "split_with_sizes_copy" : "split_with_sizes"), {}).op;
  node.args[1] = sizes;
}

}  // namespace primref
