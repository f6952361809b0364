// Replaces the ops that reach memory by address, for a target without layouts.
//
//   before   y = as_strided(x[6], [2, 2], [1, 3])
//   after    y = index(x, [arange(2)[:, None] + arange(2) * 3])
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>
#include <primref/prims/reinterpret.h>

#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

/// Whether the op is a view that has to become a gather.
bool needs_addresses(const Op& op, const Target& target) {
  const auto is_its_twin = [&](const Op* other) {
    return other->copies_view == &op && other != &aten().view_copy && !op.reinterprets;
  };
  if (&op == &aten().diagonal && !target.lists(op)) return true;
  return &op == &aten().as_strided || (op.kind == OpKind::view && llvm::any_of(target.excluded, is_its_twin));
}

class AddressRemover : GraphBuilder, public Rewriter {
 public:
  AddressRemover(const Scope& scope, const Target& target)
      : GraphBuilder(scope.ops()), Rewriter(scope, *this, {.restores_layouts = false}), target_(target) {
    source_.for_each_input([&](const Tensor& input) { note_base(input); });
  }

 private:
  Graph rewrite_region(const Scope& region) override { return AddressRemover(region, target_).run(); }

  /// The base of a storage is the largest value on it that has no gaps.
  void note_base(const Tensor& tensor) {
    Tensor& base = bases_[tensor.storage().get()];
    if (dense_order(tensor) && (!base || (base.dtype() == tensor.dtype() && surely(tensor.numel() > base.numel()))))
      base = tensor;
  }

  Results rewrite(const Node& old) override {
    const Op* op = old.op.get();
    if (op == &aten().as_strided) return {gathered(old.result())};
    if (op->is_prim() && needs_addresses(*op, target_)) return {gathered_view(old)};
    old.for_each_result([&](const Tensor& result) { note_base(result); });
    if (op == &aten().empty_strided) return {full(*this, layout_of(old.result()).shape(), 0, old.result().dtype())};
    Node node = mapped(old);
    if (op == &aten().view) return {reshape(*this, node.self(), layout_of(old.result()).shape())};
    if (op->reinterprets) node.args[0] = reinterpretable(*this, node.self(), old.result().dtype());
    return append(std::move(node));
  }

  /// Applies the view to a contiguous operand, so that the view's strides and offset give the row-major positions to
  /// gather.
  Tensor gathered_view(const Node& old) {
    note_replacement();
    Args args = mapped(old).args;
    const Tensor self = args[0].tensor();
    args[0] = contiguous_result(self);
    const Call view = plan(*old.op, args);
    for (const Deferred& check : view.checks.deferred()) require(*this, check.condition, check.message);
    const Tensor& window = view.result();
    if (same(window.numel(), 0)) return full(*this, window.shape(), 0, window.dtype());
    return at_addresses(flatten(*this, self), window, window.offset());
  }

  /// `window` is a tensor of the source graph, whose strides and offset give the addresses to gather.
  Tensor gathered(const Tensor& window) {
    note_replacement();
    const Tensor wanted = layout_of(window);
    if (same(wanted.numel(), 0)) return full(*this, wanted.shape(), 0, wanted.dtype());
    const Tensor base = bases_.lookup(window.storage().get());
    if (!base || base.dtype() != window.dtype() ||
        !possibly(window.offset() >= base.offset() && window.offset() + window.span() <= base.offset() + base.numel()))
      fail(ErrorKind::unsupported, "as_strided reads memory that belongs to no value, and the target has no layouts");
    const Tensor memory = flatten(*this, permute(*this, mapped(base), *dense_order(base)));
    const Size start = mapped_size(window.offset() - base.offset());
    if (const auto order = dense_order(wanted)) {
      Shape shape;
      for (const int64_t dim : *order) shape.push_back(wanted.size(dim));
      return permute(*this, reshape(*this, slice(*this, memory, 0, start, start + wanted.numel()), shape),
                     inverse_permutation(*order));
    }
    return at_addresses(memory, wanted, start);
  }

  Tensor at_addresses(const Tensor& memory, const Tensor& wanted, const Size& start) {
    const DType dtype = surely(memory.numel() <= INT32_MAX) ? DType::int32 : DType::int64;
    Tensor addresses = full(*this, {}, start, dtype);
    for (int64_t dim = 0; dim < wanted.rank(); ++dim) {
      const Tensor steps =
          mul(*this, arange(*this, wanted.size(dim), dtype), same(wanted.size(dim), 1) ? 0 : wanted.stride(dim));
      addresses = add(*this, along_dim(*this, steps, dim, wanted.rank()), addresses);
    }
    return index(*this, memory, {addresses});
  }

  const Target& target_;
  llvm::DenseMap<const Storage*, Tensor> bases_;
};

}  // namespace

Outcome without_addresses(const Graph& graph, const Target& target) {
  const auto is_replaced = [&](const Node& node) {
    return node.op->uses_addresses || node.is(aten().empty_strided) || needs_addresses(*node.op, target);
  };
  if (!any_node(graph, is_replaced)) return std::nullopt;
  return AddressRemover(graph, target).run();
}

}  // namespace primref
