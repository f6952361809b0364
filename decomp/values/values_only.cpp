// Leaves only contiguous values, none of which shares memory with another.
//
//   before   t = permute(x, [1, 0]);  c = clone(t, memory_format=contiguous_format);  y = view(c, [6])
//   after    t = permute_copy(x, [1, 0]);  y = view_copy(t, [6])
#include <llvm/ADT/DenseSet.h>
#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

constexpr RewriteOptions kOptions{
    .adds_inputs = true, .restores_layouts = false, .enters_opaque_regions = false, .removes_dead_nodes = true};

class LayoutRemover : GraphBuilder, public Rewriter {
 public:
  explicit LayoutRemover(const Scope& scope) : GraphBuilder(scope.ops()), Rewriter(scope, *this, kOptions) {
    const Graph& graph = source_;
    ops().for_each([&](const Op& op) {
      if (op.copies_view != nullptr) copy_twins_[op.copies_view] = &op;
    });
    for (const Node& node : graph.nodes) {
      for (const Tensor& operand : effects_of(node).may_write) maybe_written_.insert(operand.storage().get());
    }
    if (is_region_) return;
    llvm::DenseMap<const Storage*, int> inputs_on;
    graph.for_each_input([&](const Tensor& t) { ++inputs_on[t.storage().get()]; });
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
  Graph rewrite_region(const Scope& region) override { return LayoutRemover(region).run(); }

  Results rewrite(const Node& old) override {
    const Op& op = *old.op;
    if (!op.is_known() || (op.kind != OpKind::copy && op.kind != OpKind::view)) return append(carried(old));
    Node node = mapped(old);
    if (op.kind == OpKind::copy || &op == &aten().expand) return {copied(old, node.args)};
    if (keeps_order(old)) return {reshaped(node.self(), layout_of(old.result()).shape())};
    if (const Op* twin = copy_twins_.lookup(&op)) node.op = unowned(*twin);
    return append(std::move(node));
  }

  /// Values never change, so a copy that neither converts nor broadcasts is the value itself.
  Tensor copied(const Node& old, const Args& args) {
    const size_t position = old.op->copied_argument();
    const Tensor wanted = layout_of(old.result());
    const Tensor& source = args[position].tensor();
    const Tensor value = source.dtype() == wanted.dtype() ? source : (*this)("_to_copy", {source, wanted.dtype()});
    if (!same(value.numel(), wanted.numel()) || !surely(broadcasts_to(value.shape(), wanted.shape())))
      return (*this)("expand_copy", {value, wanted.shape()});
    const bool may_change = maybe_written_.contains(old.args[position].tensor().storage().get()) ||
                            maybe_written_.contains(old.result().storage().get());
    return may_change ? (*this)("view_copy", {value, wanted.shape()}) : reshaped(value, wanted.shape());
  }

  /// Whether a view has all of its operand's elements, in their row-major order.
  static bool keeps_order(const Node& view) {
    const Tensor& source = view.self();
    const Op* op = view.op.get();
    if (op == &aten().view) return true;
    if (op == &aten().slice || op == &aten().select)
      return is_static(view) && same(source.numel(), view.result().numel());
    if (op != &aten().permute) return false;
    Ints moving = wrap_dims(view.arg<Ints>("dims"), source.rank());
    llvm::erase_if(moving, [&](int64_t dim) { return same(source.size(dim), 1); });
    return llvm::is_sorted(moving);
  }

  Tensor reshaped(Tensor value, Sizes shape) {
    const Node* maker = producer(value);
    if (same(value.shape(), shape)) return value;
    if (maker != nullptr && maker->is(aten().view_copy) && value.is_concrete() && maybe_written_.empty())
      value = maker->self();
    return same(value.shape(), shape) ? value : (*this)("view_copy", {value, shape});
  }

  /// Once copies are gone, the new value of an input may be another written input, or the new value of another input.
  /// It is copied again, because the mutations are applied one after another.
  std::vector<Mutation> mutations() override {
    std::vector<Mutation> written = Rewriter::mutations();
    origin = nullptr;
    llvm::DenseSet<const void*> taken;
    for (size_t i = 0; i < written.size(); ++i) {
      Tensor& value = written[i].value;
      const auto overwrites = [&](const Mutation& other) {
        return &other != &written[i] && other.input.id() == value.id();
      };
      if (llvm::any_of(written, overwrites)) value = copy_for(source_.mutations[i].value, value);
      if (!taken.insert(value.id()).second) value = (*this)("view_copy", {value, value.shape()});
    }
    return written;
  }

  /// Once copies are gone, an output may be an input, another output, or an input's new value. It is copied again,
  /// because outputs must not alias, unless it was the same value in the source graph too.
  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    llvm::DenseMap<const void*, const void*> new_states;
    for (const Mutation& mutation : source_.mutations)
      new_states.try_emplace(mapped(mutation.value).id(), mutation.value.id());
    origin = nullptr;
    llvm::DenseMap<const void*, const void*> taken;
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* tensor = results[i].value.get_if<Tensor>();
      if (tensor == nullptr) continue;
      const Tensor& old = source_.outputs[i].value.tensor();
      const bool is_input = producer(*tensor) == nullptr && name_of(*tensor) != results[i].name;
      const bool is_state = new_states.count(tensor->id()) != 0 && new_states[tensor->id()] != old.id();
      if (is_input || is_state || taken.try_emplace(tensor->id(), old.id()).first->second != old.id())
        results[i].value = copy_for(old, *tensor);
    }
    return results;
  }

  /// An output that is listed twice is copied once.
  Tensor copy_for(const Tensor& old, const Tensor& value) {
    Tensor& copy = output_copies_[old.id()];
    if (!copy) copy = (*this)("view_copy", {value, value.shape()});
    return copy;
  }

  llvm::DenseMap<const Op*, const Op*> copy_twins_;
  /// Storages that an op without a schema may write, so that their copies must stay.
  llvm::DenseSet<const Storage*> maybe_written_;
  llvm::DenseMap<const void*, Tensor> output_copies_;
};

}  // namespace

Graph without_layouts(const Graph& graph) { return LayoutRemover(graph).run(); }

}  // namespace primref
