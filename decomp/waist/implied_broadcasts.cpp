// Folds back what the explicit form has spelled out, for a target that broadcasts and takes numbers.
//
//   before   e = expand_copy(view_copy(row, [1, 3]), [2, 3]);  y = mul(add(x, e), full([2, 3], 2.0))
//   after    y = mul.Scalar(add(x, row), 2.0)
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

class BroadcastImplier : GraphBuilder, public Rewriter {
 public:
  BroadcastImplier(const Scope& scope, const Target& target)
      : GraphBuilder(scope.ops()), Rewriter(scope, *this), target_(target) {}

 private:
  Graph rewrite_region(const Scope& region) override {
    return region.is_opaque() ? Rewriter::rewrite_region(region) : BroadcastImplier(region, target_).run();
  }

  Results rewrite(const Node& old) override {
    Node node = mapped(old);
    if (old.op->kind == OpKind::elementwise && old.op->is_prim() && has_one_dtype(node)) imply_operands(node);
    if (old.op.get() == &aten().to_copy) imply_accumulator(node);
    return append(std::move(node));
  }

  /// With several, taking an operand's dims away would change its say in promotion.
  static bool has_one_dtype(const Node& node) {
    llvm::SmallVector<DType, 2> dtypes;
    for (size_t i = 0; i < node.args.size(); ++i) {
      if (node.op->holds_values(i)) node.args[i].for_each_tensor([&](const Tensor& x) { dtypes.push_back(x.dtype()); });
    }
    return dtypes.size() == 2 && dtypes[0] == dtypes[1];
  }

  void imply_operands(Node& node) {
    const Shape shape = node.results.front().tensor().shape();
    for (size_t i = node.args.size(); i-- > 0;) {
      if (node.args[i].get_if<Tensor>() == nullptr) continue;
      const Value spelled = std::exchange(node.args[i], unstretched(node.args[i].tensor()));
      if (!gives_shape(node, shape)) node.args[i] = spelled;
    }
    // A power by a number has special cases that one by a tensor lacks.
    const Op* with_number = node.op.get() == &aten().pow ? nullptr : ops().find(node.op->signature.base + ".Scalar");
    const Node* maker = node.args[1].get_if<Tensor>() != nullptr ? producer(node.args[1].tensor()) : nullptr;
    if (with_number == nullptr || with_number->signature.parameters.size() != node.args.size()) return;
    if (!is_number(maker) || node.args[1].tensor().rank() > 0 || !with_number->is_prim() ||
        !target_.lists(*with_number))
      return;
    node.args[1] = maker->args[1];
    node.op = node_for(*with_number, {}).op;
  }

  static bool is_number(const Node* maker) {
    return maker != nullptr && maker->op.get() == &aten().full && maker->args[1].get<Scalar>().is_concrete() &&
           maker->args[1].get<Scalar>().category() == category(maker->results.front().tensor().dtype());
  }

  Tensor unstretched(const Tensor& operand) {
    const Node* maker = producer(operand);
    if (is_number(maker)) return scalar_tensor(*this, Scalar(maker->args[1].get<Scalar>()), operand.dtype());
    if (maker == nullptr || maker->op->copies_view != &aten().expand) return operand;
    Tensor ranked = maker->args[0].tensor();
    const Node* viewer = producer(ranked);
    if (viewer == nullptr || viewer->op.get() != &aten().view_copy) return ranked;
    const Tensor& source = viewer->args[0].tensor();
    const bool only_adds_dims = source.rank() <= ranked.rank() && same(source.numel(), ranked.numel()) &&
                                same(source.shape(), Sizes(ranked.shape()).take_back(source.rank()));
    return only_adds_dims ? source : ranked;
  }

  static bool gives_shape(const Node& node, Sizes wanted) {
    Shape shape;
    bool is_sure = true;
    node.for_each_operand([&](const Tensor& operand) {
      auto [both, holds] = try_broadcast(shape, operand.shape());
      shape = std::move(both);
      is_sure = is_sure && surely(holds);
    });
    return is_sure && same(shape, wanted);
  }

  /// A plain product in half precision adds in float32 too, and rounds once.
  void imply_accumulator(Node& conversion) {
    const Node* maker = producer(conversion.args[0].tensor());
    if (maker == nullptr || maker->op->plain_product == nullptr || target_.lists(*maker->op)) return;
    const Tensor& left = maker->args[0].tensor();
    if (left.dtype() != conversion.results.front().tensor().dtype()) return;
    conversion.op = node_for(left.rank() == 2 ? aten().mm : aten().bmm, {}).op;
    conversion.args = {left, maker->args[1]};
  }

  bool restores_layout(const Tensor& /*old*/) const override { return false; }

  const Target& target_;
};

}  // namespace

Graph with_broadcasts_implied(const Graph& graph, const Target& target) {
  return BroadcastImplier(graph, target).run();
}

}  // namespace primref
