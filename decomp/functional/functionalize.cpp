// Replaces each write by a new value of the whole tensor that it lands in, from which views are then taken again.
//
//   before   row = select(x, 0, 1);  add_(row, 1);  y = sin(x)
//   after    x1 = select_scatter(x, add(select(x, 0, 1), 1), 0, 1);  y = sin(x1)       (x1 is written to x)
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/Support/SaveAndRestore.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>
#include <primref/prims/reinterpret.h>

#include "aliases.h"
#include "analysis/hidden_effects.h"
#include "analysis/storage_uses.h"
#include "layouts/dependence.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

class Functionalizer : GraphBuilder, public Rewriter {
 public:
  Functionalizer(const Scope& scope, DType index_dtype)
      : GraphBuilder(scope.ops()), Rewriter(scope, *this), index_dtype_(index_dtype), aliases_(ops()) {
    find_written_storages();
    llvm::MapVector<const Storage*, Tensors> inputs_on;
    source_.for_each_input([&](const Tensor& tensor) {
      if (is_written(tensor)) inputs_on[tensor.storage().get()].push_back(tensor);
    });
    for (const auto& [storage, inputs] : inputs_on) {
      for (const Tensor& input : inputs) track_input(input, inputs);
    }
  }

 private:
  Graph rewrite_region(const Scope& region) override {
    Graph result = Functionalizer(region, index_dtype_).run();
    if (region.is_opaque() && !result.mutations.empty())
      fail(ErrorKind::unsupported, "the region writes to its inputs, and primref does not know what they stand for");
    return result;
  }

  void find_written_storages() {
    llvm::DenseMap<const void*, int> depths;
    for (const Node& node : source_.nodes) {
      const Effects effects = effects_of(node);
      for (const Tensor& target : effects.writes) written_.insert(target.storage().get());
      if (node.op->is_known()) {
        for (const Tensor& operand : effects.addressed) addressed_.insert(operand.storage().get());
      }
      node.for_each_operand([&](const Tensor& operand) {
        if (is_expanded(operand)) addressed_.insert(operand.storage().get());
        const auto* result = node.result_if();
        if (result == nullptr || !result->shares_storage(operand)) return;
        const int depth = depths.lookup(operand.id()) + (node.op->mutates() ? 0 : 1);
        depths[result->id()] = depth;
        if (depth > kLongestViewChain) addressed_.insert(operand.storage().get());
      });
    }
  }

  bool is_written(const Tensor& old) const { return written_.contains(old.storage().get()); }

  /// Inputs that overlap need a common base: an input that contains the others, or else a flat tensor made from them
  /// all.
  void track_input(const Tensor& first, const Tensors& on_storage) {
    if (aliases_.find(first) != nullptr) return;
    Tensors group{first};
    for (size_t i = 0; i < group.size(); ++i) {
      for (const Tensor& other : on_storage) {
        const bool is_member = llvm::any_of(group, [&](const Tensor& member) { return member.id() == other.id(); });
        if (!is_member && may_overlap(group[i], other)) group.push_back(other);
      }
    }
    const auto holds_all = [&](const Tensor& outer) {
      const auto is_alike = [&](const Tensor& inner) { return same_window(outer, inner); };
      const auto is_within = [&](const Tensor& inner) {
        return surely(inner.offset() + inner.span() <= outer.numel());
      };
      if (!addressed_.contains(outer.storage().get()) && llvm::all_of(group, is_alike)) return true;
      return dense_order(outer) && same(outer.offset(), 0) && llvm::all_of(group, is_within);
    };
    const auto* holder = llvm::find_if(group, holds_all);
    Tensors values;
    for (const Tensor& member : group) values.push_back(Rewriter::mapped(member));
    Alias& base =
        holder != group.end() ? aliases_.add_base(*holder, Rewriter::mapped(*holder)) : assemble(group, values);
    for (const Tensor& member : group) {
      Alias& window = aliases_.add_window(base, member);
      if (&window == &base) continue;
      window.value = Rewriter::mapped(member);
      window.version = 0;
    }
  }

  Alias& assemble(const Tensors& group, const Tensors& values) {
    Size extent = 0;
    for (const Tensor& member : group) extent = max(extent, member.offset() + member.span());
    Tensor flat = full(*this, mapped_size(extent), 0, group.front().dtype());
    for (const auto& [member, value] : llvm::zip(group, values)) {
      const Tensor layout = layout_of(member);
      const Tensor once = corner(*this, value, unrepeated_shape(layout));
      flat = (*this)("as_strided_scatter", {flat, once, once.shape(), layout.strides(), layout.offset()});
    }
    return aliases_.add_base(group.front().view({extent}, {1}, 0), flat);
  }

  Results rewrite(const Node& old) override {
    const Op& op = *old.op;
    const Tensors writes = effects_of(old).writes;
    const bool makes_view = old.any_result([&](const Tensor& x) { return is_written(x) && old.aliases_operand(x); });
    if (writes.empty() ? makes_view && !op.is_known() : !has_functional_form(op)) {
      fail(ErrorKind::unsupported, "{} {}, and primref does not know its functional form", op.name(),
           writes.empty() ? "is a view of a tensor that is written" : "writes in place");
    }
    if (op.mutates()) return rewrite_write(old);
    if (makes_view) return rewrite_view(old);
    return with_bases_added(old,
                            writes.empty() ? append(with_viewable_operand(old)) : rewrite_control_flow(old, writes));
  }

  Node with_viewable_operand(const Node& old) {
    Node node = carried(old);
    if (!node.is_settled && old.op->kind == OpKind::view && old.op->is_prim())
      node.args[0] = viewable(*old.op, node.self(), node.result());
    return node;
  }

  /// Each new tensor that will be written is a base.
  Results with_bases_added(const Node& old, Results results) {
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* result = old.results[i].get_if<Tensor>();
      if (result == nullptr || !is_written(*result)) continue;
      results[i] = aliases_.find(*result) != nullptr ? mapped(*result) : track_result(*result, results[i].tensor());
    }
    return results;
  }

  /// A tensor with gaps that is reached by address gets a flat base with zeros in the gaps, unless a node reads the
  /// gaps.
  Tensor track_result(const Tensor& result, const Tensor& value) {
    const auto reads_gaps = [&](const Node& node) {
      const auto is_here = [&](const Tensor& operand) { return operand.shares_storage(result); };
      if (llvm::none_of(effects_of(node).addressed, is_here)) return false;
      return !node.is(aten().as_strided) || !lies_within(node.result(), result);
    };
    if (!addressed_.contains(result.storage().get()) || dense_order(result) || llvm::any_of(source_.nodes, reads_gaps))
      return aliases_.add_base(result, laid_out(value, result)).value;
    return mapped(aliases_.add_window(assemble({result}, {value}), result).old);
  }

  Results rewrite_view(const Node& old) {
    aliases_.add_views(old);
    const auto is_tracked = [&](const Value& result) {
      return result.get_if<Tensor>() != nullptr && aliases_.find(result.tensor()) != nullptr;
    };
    const bool are_all_tracked = llvm::all_of(old.results, is_tracked);
    // Views are rebuilt from prims, so the original node is needed only for checks that the prims do not repeat.
    const bool is_repeated = are_all_tracked && aliases_.find(old.result())->view == old.op.get();
    const bool is_needed = !are_all_tracked || (old.may_refuse && !is_repeated && !old.op->uses_addresses);
    return with_bases_added(old, is_needed ? call(*old.op, mapped(old).args) : old.results);
  }

  Results rewrite_control_flow(const Node& old, const Tensors& writes) {
    const Args operands = region_operands(*old.op, old.op->regions.front(), old.args);
    const bool is_loop = old.op->is_loop();
    std::vector<size_t> written;
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto* operand = operands[i].get_if<Tensor>();
      if (operand == nullptr || llvm::none_of(writes, [&](const Tensor& t) { return t.id() == operand->id(); }))
        continue;
      const auto shares = [&](const Value& other) {
        return other.get_if<Tensor>() && other.tensor().shares_storage(*operand);
      };
      if (is_expanded(*operand) || (is_loop && llvm::count_if(operands, shares) > 1))
        fail(ErrorKind::unsupported, "the region writes to {}, whose memory it also reaches in another way", *operand);
      if (!is_loop || i >= old.results.size()) {
        written.push_back(i);
      } else if (is_live_afterwards(*operand)) {
        fail(ErrorKind::unsupported, "the loop writes to {} as it carries it, and that tensor is used again", *operand);
      }
    }
    Results results = call_returning_operands(*this, mapped(old), written);
    for (const auto& [position, value] : llvm::zip(written, llvm::drop_begin(results, old.results.size())))
      write(*aliases_.find(operands[position].tensor()), value.tensor());
    results.resize(old.results.size());
    return results;
  }

  bool is_live_afterwards(const Tensor& old) {
    if (!uses_) uses_ = storage_uses(source_);
    return uses_->lookup(old.storage().get()).is_live_after(now());
  }

  Results rewrite_write(const Node& old) {
    const Op& op = *old.op;
    const Tensor& target = old.args[*op.signature.written].tensor();
    const Tensor& result = old.result();
    note_replacement();
    // The functional form lacks some of the in-place op's conditions, such as those on overlap.
    const Call original = plan(op, old.args);
    for (const Deferred& check : original.checks.deferred())
      require(*this, mapped_size(check.condition.indicator()) != 0, op.signature.base + ": " + check.message);
    // A resized `out` is another window onto the same memory, or else a new tensor.
    Alias* window = result.shares_storage(target) ? &aliases_.add_window(*aliases_.find(target), result) : nullptr;
    if (window != nullptr && is_expanded(result)) {
      write_to_expanded(old, *window);
      return {mapped(result)};
    }
    Node node = mapped(old);
    if (op.form == Op::Form::out) node.args.pop_back();
    node.op = unowned(*op.twin);
    node.origin = origin;
    node.names.clear();
    Tensor value = append(std::move(node)).front().tensor();
    if (window == nullptr) return {aliases_.add_base(result, laid_out(value, result)).value};
    if (op.form != Op::Form::defined) {
      const Tensor before = mapped(result);
      require(*this, equal_sizes(value.shape(), before.shape()), "{}: the result must have the shape of {}",
              op.signature.base, before);
      value = (*this)("copy", {before, value});
    }
    write(*window, value);
    return {mapped(result)};
  }

  /// Several positions of an expanded target are the same element, so the write is restated on the distinct elements.
  void write_to_expanded(const Node& old, Alias& window) {
    const Tensor& target = window.old;
    if (old.op->is_form_of(aten().copy_)) return;  // The only valid source of such a copy is the tensor itself.
    if (!old.is(aten().index_put_))
      fail(ErrorKind::unsupported, "{} on the expanded {} has a functional form only as index_put", old.op->name(),
           target);
    const Node node = mapped(old);
    const Tensor& self = node.self();
    const auto indices = node.arg<Tensors>("indices");
    const bool accumulates = node.arg<bool>("accumulate");
    Shape shape = self.shape();
    for (int64_t dim = 0; dim < self.rank(); ++dim) shape[dim] = same(target.stride(dim), 0) ? 1 : shape[dim];
    const Tensor numbers = expand(*this, view(*this, arange(*this, product(shape), index_dtype_), shape), self.shape());
    auto values = node.arg<Tensor>("values");
    if (is_masked_fill(indices, values, accumulates))
      values = checked_cast(*this, view(*this, values, {}), self.dtype());
    Node selection = node_for(aten().index, {numbers, indices});
    selection.in_range = old.in_range;
    const Tensor elements = flatten(*this, corner(*this, self, shape));
    const Tensors positions{append(std::move(selection)).front().tensor()};
    const llvm::SaveAndRestore<bool> in_range(indices_are_in_range_, true);
    const Tensor updated = view(*this, (*this)("index_put", {elements, positions, values, accumulates}), shape);
    write(*window.base, scattered_by_address(window, updated));
  }

  Results call(const Op& op, Args args) override {
    Node node = node_for(op, std::move(args));
    node.in_range = indices_are_in_range_ && !op.indices.name.empty();
    return append(std::move(node));
  }

  /// Undoes the views from the written tensor up to its base.
  void write(Alias& target, Tensor value) {
    if (same(target.old.numel(), 0)) return;
    const llvm::SaveAndRestore<bool> in_range(indices_are_in_range_, true);
    for (Alias* step = &target; step->parent != nullptr;) {
      const bool by_address = step->view == nullptr || is_expanded(step->parent->old);
      value = by_address ? scattered_by_address(*step, value)
                         : step->view->inverse({*this, view_args(*step), value, index_dtype_});
      step = by_address ? step->base : step->parent;
    }
    target.base->value = laid_out(value, target.base->old);
    ++target.base->version;
  }

  Tensor scattered_by_address(const Alias& window, const Tensor& value) {
    return (*this)("as_strided_scatter",
                   {window.base->value, value, value.shape(), layout_of(window.old).strides(), offset_of(window)});
  }

  Args view_args(const Alias& alias) { return mapped(Value(alias.args)).get<Value::List>(); }

  using Rewriter::mapped;
  Tensor mapped(const Tensor& old) override {
    Alias* alias = aliases_.find(old);
    if (alias == nullptr) return Rewriter::mapped(old);
    llvm::SmallVector<Alias*> stale;
    for (Alias* step = alias; step->is_stale(); step = step->parent) stale.push_back(step);
    for (Alias* step : llvm::reverse(stale)) {
      step->value = taken_again(*step);
      step->version = step->base->version;
    }
    return alias->value;
  }

  Tensor taken_again(const Alias& alias) {
    const Tensor layout = layout_of(alias.old);
    if (alias.view == nullptr)
      return (*this)("as_strided", {alias.base->value, layout.shape(), layout.strides(), offset_of(alias)});
    Args args = view_args(alias);
    args[0] = viewable(*alias.view, args[0].tensor(), layout);
    return call(*alias.view, args).front().tensor();
  }

  Size offset_of(const Alias& window) const {
    const Alias& base = *window.base;
    if (!dense_order(base.old))
      fail(ErrorKind::unsupported, "{} has gaps, so reaching into it by address has no functional form", base.old);
    if (base.old.dtype() != window.old.dtype())
      fail(ErrorKind::unsupported, "reaching into {} by address as {} has no functional form", base.old,
           window.old.dtype());
    return base.value.offset() + mapped_size(window.old.offset() - base.old.offset());
  }

  /// The new value of a base with gaps is dense, so a view that the old strides allowed may now need a copy.
  Tensor viewable(const Op& view, const Tensor& tensor, const Tensor& result) {
    if (view.reinterprets) return reinterpretable(*this, tensor, result.dtype());
    const bool is_possible = &view != &aten().view || view_strides(tensor, result.shape());
    return is_possible ? tensor : clone(*this, tensor, MemoryFormat::contiguous_format);
  }

  Tensor laid_out(const Tensor& value, const Tensor& old) {
    const Tensor layout = layout_of(old);
    if (!same(value.shape(), layout.shape()) || has_strides(value, layout.strides()) || !dense_order(layout))
      return value;
    return copy_as(*this, value, Tensor::fresh(layout.dtype(), layout.shape(), layout.strides()));
  }

  bool restores_layout(const Tensor& old) const override {
    return !is_written(old) && dense_order(old) && same(old.offset(), 0);
  }

  std::vector<Mutation> mutations() override {
    std::vector<Mutation> written = Rewriter::mutations();
    llvm::DenseSet<const void*> listed;
    for (const Mutation& mutation : source_.mutations) listed.insert(mutation.input.id());
    source_.for_each_input([&](const Tensor& tensor) {
      const Alias* alias = aliases_.find(tensor);
      if (alias != nullptr && alias->base->version > 0 && !listed.contains(tensor.id()))
        written.push_back({Rewriter::mapped(tensor), mapped(tensor)});
    });
    return written;
  }

  DType index_dtype_;
  AliasTree aliases_;
  llvm::DenseSet<const Storage*> written_;
  /// Storages that are reached by address, so that gaps and offsets have to be kept.
  llvm::DenseSet<const Storage*> addressed_;
  std::optional<StorageUses> uses_;
  bool indices_are_in_range_ = false;
};

bool writes(const Node& node) { return !effects_of(node).writes.empty(); }

}  // namespace

bool has_functional_form(const Op& op) {
  return op.mutates() ? op.twin != nullptr : op.is_prim() && !op.regions.empty();
}

bool has_writes(const Graph& graph) { return any_node(graph, writes); }

Outcome functionalize_for(const Graph& graph, const Target& target) {
  if (!has_writes(graph)) return std::nullopt;
  const DType index_dtype = target.index_dtypes.contains(DType::int64) ? DType::int64 : DType::int32;
  refuse_writes_to_hidden_aliases(graph, target);
  const Outcome rotated = rotate_loops(graph, writes);
  return Functionalizer(rotated ? *rotated : graph, index_dtype).run();
}

}  // namespace primref
