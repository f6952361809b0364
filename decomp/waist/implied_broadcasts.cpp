// Folds back what the explicit form has spelled out, for a target that broadcasts and takes numbers.
//
//   before   e = expand_copy(view_copy(row, [1, 3]), [2, 3]);  y = mul(add(x, e), full([2, 3], 2.0))
//   after    y = mul.Scalar(add(x, row), 2.0)
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "explicit/explicit_builder.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

/// With operands of several dtypes, making an operand 0-dim would change the promoted dtype.
bool is_uniform_binary(const Node& node) {
  if (node.op->kind != OpKind::elementwise || !node.op->is_prim()) return false;
  llvm::SmallVector<DType, 2> dtypes;
  for (size_t i = 0; i < node.args.size(); ++i) {
    if (node.op->holds_values(i)) node.args[i].for_each_tensor([&](const Tensor& x) { dtypes.push_back(x.dtype()); });
  }
  return dtypes.size() == 2 && dtypes[0] == dtypes[1];
}

/// The number that a tensor is full of, if it is concrete and of the tensor's own category.
std::optional<Scalar> number_in(const GraphBuilder& b, const Tensor& tensor) {
  const std::optional<Scalar> number = constant_in(b, tensor);
  return number && number->category() == category(tensor.dtype()) ? number : std::nullopt;
}

Tensor unstretched(GraphBuilder& b, const Tensor& operand) {
  if (const auto number = number_in(b, operand)) return scalar_tensor(b, *number, operand.dtype());
  const Node* maker = b.producer(operand);
  if (maker == nullptr || maker->op->copies_view != &aten().expand) return operand;
  Tensor ranked = maker->self();
  const Node* viewer = b.producer(ranked);
  if (viewer == nullptr || !viewer->is(aten().view_copy)) return ranked;
  const Tensor& source = viewer->self();
  const bool only_adds_dims = source.rank() <= ranked.rank() && same(source.numel(), ranked.numel()) &&
                              same(source.shape(), Sizes(ranked.shape()).take_back(source.rank()));
  return only_adds_dims ? source : ranked;
}

bool still_gives_its_shape(const Node& node) {
  Shape shape;
  const bool may_refuse = node.any_operand([&](const Tensor& operand) {
    auto [both, holds] = try_broadcast(shape, operand.shape());
    shape = std::move(both);
    return !surely(holds);
  });
  return !may_refuse && same(shape, node.result().shape());
}

void imply_operands(GraphBuilder& b, Node& node, const Target& target) {
  for (Value& arg : llvm::reverse(node.args)) {
    if (arg.get_if<Tensor>() == nullptr) continue;
    const Value spelled = std::exchange(arg, unstretched(b, arg.tensor()));
    if (!still_gives_its_shape(node)) arg = spelled;
  }
  // `pow` has no `other`, and so keeps its tensor: a power by a number has special cases that a power by a tensor
  // lacks.
  const auto* other = node.op->condition.empty() ? node.named("other").get_if<Tensor>() : nullptr;
  const auto number = other != nullptr && other->rank() == 0 ? number_in(b, *other) : std::nullopt;
  const Op* with_number = b.ops().find(node.op->signature.base + ".Scalar");
  if (!number || with_number == nullptr || with_number->signature.parameters.size() != node.args.size()) return;
  if (!with_number->is_prim() || !target.lists(*with_number)) return;
  node.set("other", *number);
  node.op = unowned(*with_number);
}

/// Replaces `mm.dtype` or `bmm.dtype` and the cast back to half precision by the plain product, which also
/// accumulates in float32 and rounds once.
void imply_accumulator(const GraphBuilder& b, Node& conversion, const Target& target) {
  const Node* maker = b.producer(conversion.self());
  if (maker == nullptr || maker->op->plain_product == nullptr || target.lists(*maker->op)) return;
  if (maker->self().dtype() != conversion.result().dtype()) return;
  conversion.op = unowned(*maker->op->plain_product);
  conversion.args = {maker->self(), maker->named("mat2")};
}

}  // namespace

Outcome with_broadcasts_implied(const Graph& graph, const Target& target) {
  const auto selects = [](const Node& node) { return node.is(aten().to_copy) || is_uniform_binary(node); };
  const auto imply = [&](Replacer& r, const Node& old) {
    Node node = r.mapped(old);
    old.is(aten().to_copy) ? imply_accumulator(r, node, target) : imply_operands(r, node, target);
    return r.append(std::move(node));
  };
  return replace_nodes(graph, selects, imply, kOnValues);
}

}  // namespace primref
