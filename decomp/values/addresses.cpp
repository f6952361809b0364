#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include "rewriter.h"
#include "steps.h"

namespace primref {
namespace {

class AddressRemover : GraphBuilder, public Rewriter {
 public:
  explicit AddressRemover(const Graph& graph) : GraphBuilder(builtin_ops()), Rewriter(graph, *this) {
    for (const Input& input : graph.inputs) note_base(input.value);
  }

 private:
  /// Of the values on a storage, the one without gaps that spans most.
  void note_base(const Value& value) {
    value.for_each_tensor([&](const Tensor& tensor) {
      Tensor& base = bases_[tensor.storage().get()];
      if (dense_order(tensor) && (!base || surely(tensor.numel() > base.numel()))) base = tensor;
    });
  }

  Results rewrite(const Node& old) override {
    const std::string_view op = old.op->is_known() ? old.op->family() : "";
    if (op == "as_strided") return {gathered(old.results[0].tensor())};
    if (op == "empty_strided") {
      const Tensor layout = layout_of(old.results[0].tensor());
      note_base(old.results[0]);
      return {full(*this, layout.shape(), 0, layout.dtype())};
    }
    for (const Value& result : old.results) note_base(result);
    Node node = mapped(old);
    if (op == "view") return {reshape(*this, node.args[0].tensor(), layout_of(old.results[0].tensor()).shape())};
    return append(std::move(node));
  }

  /// `window` is of the source graph, whose layouts say where things lie.
  Tensor gathered(const Tensor& window) {
    note_replacement();
    const Tensor wanted = layout_of(window);
    if (same(wanted.numel(), 0)) return full(*this, wanted.shape(), 0, wanted.dtype());
    const Tensor base = bases_.lookup(window.storage().get());
    if (!base ||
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
    const DType dtype = surely(memory.numel() <= INT32_MAX) ? DType::int32 : DType::int64;
    Tensor addresses = full(*this, {}, start, dtype);
    for (int64_t dim = 0; dim < wanted.rank(); ++dim) {
      const Tensor steps =
          mul(*this, arange(*this, wanted.size(dim), dtype), same(wanted.size(dim), 1) ? 0 : wanted.stride(dim));
      addresses = add(*this, along_dim(*this, steps, dim, wanted.rank()), addresses);
    }
    return index(*this, memory, {addresses});
  }

  bool restores_layout(const Tensor& /*old*/) const override { return false; }

  llvm::DenseMap<const Storage*, Tensor> bases_;
};

}  // namespace

bool has_addresses(const Graph& graph) {
  return llvm::any_of(graph.nodes, [](const Node& node) {
    return node.op->family() == "as_strided" || node.op->family() == "empty_strided";
  });
}

Graph without_addresses(const Graph& graph) { return AddressRemover(graph).run(); }

}  // namespace primref
