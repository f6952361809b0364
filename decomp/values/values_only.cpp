#include <llvm/ADT/DenseSet.h>
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include "clean/dead_nodes.h"
#include "rewriter.h"
#include "steps.h"

namespace primref {
namespace {

class LayoutRemover : GraphBuilder, public Rewriter {
 public:
  explicit LayoutRemover(const Graph& graph) : GraphBuilder(builtin_ops()), Rewriter(graph, *this, Inputs::own) {
    llvm::DenseMap<const Storage*, int> inputs_on;
    for (const Input& input : graph.inputs)
      input.value.for_each_tensor([&](const Tensor& t) { ++inputs_on[t.storage().get()]; });
    for (const Input& input : graph.inputs) {
      const auto* tensor = input.value.get_if<Tensor>();
      const bool is_plain = tensor == nullptr || (same(tensor->strides(), contiguous_strides(tensor->shape())) &&
                                                  same(tensor->offset(), 0) && inputs_on[tensor->storage().get()] == 1);
      Input plain = input;
      if (!is_plain) plain.host = input.held();
      if (!is_plain) plain.value = Tensor::fresh(tensor->dtype(), tensor->shape());
      stand_in(input.value, add_input(std::move(plain)));
    }
  }

 private:
  Results rewrite(const Node& old) override {
    Node node = mapped(old);
    const Op& op = *old.op;
    if (!op.is_known()) return append(std::move(node));
    const std::string_view family = op.family();
    const bool copies = family == "clone" || family == "_to_copy" || family == "copy";
    if (!copies && !op.signature.returns.starts_with("Tensor(a)")) return append(std::move(node));

    const Tensor wanted = layout_of(old.results[0].tensor());
    const Tensor source = node.args[family == "copy" ? 1 : 0].tensor();
    if (copies || family == "expand") {
      const Tensor value = source.dtype() == wanted.dtype() ? source : (*this)("_to_copy", {source, wanted.dtype()});
      if (same(value.numel(), wanted.numel()) && surely(broadcasts_to(value.shape(), wanted.shape())))
        return {reshaped(value, wanted.shape())};
      return {(*this)("expand_copy", {value, wanted.shape()})};
    }
    if (keeps_order(old)) return {reshaped(source, wanted.shape())};
    const Op* twin = ops().find(
        fmt::format("{}_copy{}{}", op.signature.base, op.signature.overload.empty() ? "" : ".", op.signature.overload));
    if (twin != nullptr) node.op = node_for(*twin, {}).op;
    return append(std::move(node));
  }

  /// Whether a view has all of its operand's elements, in their row-major order.
  static bool keeps_order(const Node& view) {
    const Tensor& source = view.args[0].tensor();
    const std::string_view family = view.op->family();
    if (family == "view") return true;
    if (family == "slice" || family == "select")
      return is_static(view) && same(source.numel(), view.results[0].tensor().numel());
    if (family != "permute") return false;
    Ints moving = wrap_dims(unpack<Ints>(view.args[1]), source.rank());
    llvm::erase_if(moving, [&](int64_t dim) { return same(source.size(dim), 1); });
    return llvm::is_sorted(moving);
  }

  Tensor reshaped(Tensor value, Sizes shape) {
    const Node* maker = producer(value);
    if (same(value.shape(), shape)) return value;
    if (maker != nullptr && maker->op->family() == "view_copy" && value.is_concrete()) value = maker->args[0].tensor();
    return same(value.shape(), shape) ? value : (*this)("view_copy", {value, shape});
  }

  /// An output that is an input, or another output, would get a view of its own.
  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    llvm::DenseSet<const void*> taken;
    for (Output& output : results) {
      const auto* tensor = output.value.get_if<Tensor>();
      if (tensor != nullptr && name_of(*tensor) == output.name) taken.insert(tensor->id());
    }
    origin = nullptr;
    for (Output& output : results) {
      const auto* tensor = output.value.get_if<Tensor>();
      if (tensor == nullptr || name_of(*tensor) == output.name) continue;
      if (producer(*tensor) == nullptr || !taken.insert(tensor->id()).second)
        output.value = (*this)("view_copy", {*tensor, tensor->shape()});
    }
    return results;
  }

  bool restores_layout(const Tensor& /*old*/) const override { return false; }
};

}  // namespace

Graph without_layouts(const Graph& graph) {
  Graph result = LayoutRemover(graph).run();
  std::vector<bool> stays;
  for (const Node& node : result.nodes)
    stays.push_back(node.op->family() != "view_copy" || !node.results[0].tensor().is_concrete());
  remove_dead_nodes(result, stays);
  return result;
}

}  // namespace primref
