// Replaces each write by a new value of the whole tensor that it lands in, from which views are then taken again.
#include <llvm/ADT/DenseSet.h>
#include <primref/decomp/decompose.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include <deque>

#include "rewriter.h"
#include "steps.h"

namespace primref {
namespace {

/// Memory that is written somewhere in the graph.
struct Base {
  /// All of it, as a tensor of the source graph.
  Tensor whole;
  Tensor current;
  int64_t version = 0;
};

/// How a tensor of the source graph comes from its base.
struct Derivation {
  Base* base = nullptr;
  /// Keeps the id in use.
  Tensor self;
  /// Absent for the base itself.
  Tensor parent;
  /// The prim that makes it from its parent; null if the two are one window.
  const Op* view = nullptr;
  Args args;
  Tensor cached;
  int64_t cached_version = -1;
};

using Derivations = std::map<const void*, Derivation>;

/// Notes the prim views of which any view consists.
class ViewTracer : public Builder {
 public:
  explicit ViewTracer(Derivations& derivations) : Builder(builtin_ops()), derivations_(derivations) {}

  Results call(const Op& op, Args args) override {
    Call call(*this, op, std::move(args));
    if (op.rule) {
      op.rule(call);
    } else if (op.signature.returns_view()) {
      const Tensor& parent = call.args[0].tensor();
      const Tensor& result = call.results[0].tensor();
      Base* base = derivations_.at(parent.id()).base;
      derivations_[result.id()] = {base, result, op.signature.base == "as_strided" ? base->whole : parent, &op,
                                   call.args};
    }
    return std::move(call.results);
  }

 private:
  Derivations& derivations_;
};

class Functionalizer : GraphBuilder, public Rewriter {
 public:
  Functionalizer(const Graph& graph, DType index_dtype)
      : GraphBuilder(builtin_ops()), Rewriter(graph, *this), index_dtype_(index_dtype) {
    for (const Node& node : graph.nodes) {
      const Op& op = *node.op;
      const auto note = [&](auto& set, const Value& arg) {
        arg.for_each_tensor([&](const Tensor& t) { set.insert(t.storage().get()); });
      };
      if (op.mutates()) note(written_, node.args[*op.signature.written]);
      if (op.is_known() && op.signature.base.starts_with("as_strided")) note(addressed_, node.args[0]);
      node.for_each_operand([&](const Tensor& operand) {
        if (is_expanded(operand)) note(addressed_, operand);
      });
    }
    for (const Input& input : graph.inputs)
      input.value.for_each_tensor([&](const Tensor& tensor) { track_input(tensor); });
  }

 private:
  bool is_written(const Tensor& old) const { return written_.contains(old.storage().get()); }

  Base& add_base(const Tensor& whole, Tensor current) {
    Base& base = bases_.emplace_back(Base{whole, std::move(current)});
    derivations_[whole.id()] = {&base, whole};
    return base;
  }

  void add_window(Base& base, const Tensor& old) {
    const Op* view = same_window(old, base.whole) ? nullptr : &ops().at("as_strided");
    derivations_.try_emplace(old.id(), Derivation{&base, old, base.whole, view});
  }

  /// Inputs that overlap need one base: one of them that holds the others, or else their storage put together.
  void track_input(const Tensor& first) {
    if (!is_written(first) || derivations_.contains(first.id())) return;
    Tensors group{first};
    for (size_t i = 0; i < group.size(); ++i) {
      for (const Input& input : source_.inputs) {
        input.value.for_each_tensor([&](const Tensor& other) {
          const bool is_member = llvm::any_of(group, [&](const Tensor& member) { return member.id() == other.id(); });
          if (!is_member && may_overlap(group[i], other)) group.push_back(other);
        });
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
    Base& base = holder != group.end() ? add_base(*holder, *holder) : assemble(group);
    for (const Tensor& member : group) {
      add_window(base, member);
      Derivation& derivation = derivations_.at(member.id());
      derivation.cached = member;
      derivation.cached_version = 0;
    }
  }

  Base& assemble(const Tensors& group) {
    Size extent = 0;
    for (const Tensor& member : group) extent = max(extent, member.offset() + member.span());
    Tensor flat = full(*this, extent, 0, group.front().dtype());
    for (const Tensor& member : group) {
      const Tensor part = without_repeats(*this, member);
      flat = (*this)("as_strided_scatter", {flat, part, part.shape(), part.strides(), part.offset()});
    }
    return add_base(group.front().view({extent}, {1}, 0), flat);
  }

  Results rewrite(const Node& old) override {
    const Op& op = *old.op;
    const auto is_tracked_view = [&](const Value& result) {
      return result.get_if<Tensor>() != nullptr && is_written(result.tensor()) && !old.args.empty() &&
             old.args[0].get_if<Tensor>() != nullptr && old.args[0].tensor().shares_storage(result.tensor());
    };
    const bool makes_view = llvm::any_of(old.results, is_tracked_view);
    const bool writes = writes_in_place(old);
    if (!op.is_known() && (writes || makes_view)) {
      fail(ErrorKind::unsupported, "{} {}, and primref does not know its functional form", op.name(),
           writes ? "writes in place" : "is a view of a tensor that is written");
    }
    if (op.mutates()) return rewrite_write(old);
    if (makes_view) return rewrite_view(old);
    Node node = carried(old);
    if (!node.is_settled && op.signature.base == "view" && op.is_known())
      node.args[0] = viewable(node.args[0].tensor(), node.results[0].tensor().shape());
    Results results = append(std::move(node));
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* result = old.results[i].get_if<Tensor>();
      if (result != nullptr && is_written(*result))
        results[i] = add_base(*result, laid_out(results[i].tensor(), *result)).current;
    }
    return results;
  }

  Results rewrite_view(const Node& old) {
    ViewTracer tracer(derivations_);
    const Results steps = tracer.call(*old.op, old.args);
    // The node stays for its checks. Clean-up drops it if it has none.
    if (!old.op->is_prim()) call(*old.op, mapped(old).args);
    Results results;
    for (size_t i = 0; i < steps.size(); ++i) {
      const Tensor& result = old.results[i].tensor();
      derivations_[result.id()] = {derivations_.at(steps[i].tensor().id()).base, result, steps[i].tensor()};
      results.push_back(mapped(result));
    }
    return results;
  }

  Results rewrite_write(const Node& old) {
    const Op& op = *old.op;
    const Tensor& target = old.args[*op.signature.written].tensor();
    const Tensor& result = old.results[0].tensor();
    note_replacement();
    // Some of a write's conditions, such as those on overlap, are none of its functional form's.
    const Call original = plan(op, old.args);
    for (const Deferred& check : original.checks.deferred()) {
      require(*this, mapped_size(check.condition.indicator()) != 0, op.signature.base + ": " + check.message);
    }
    if (is_expanded(target) && result.shares_storage(target)) {
      write_to_expanded(old, target);
    } else if (Tensor resized = write_result(old, target)) {
      return {add_base(result, laid_out(resized, result)).current};
    }
    derivations_[result.id()] = {derivations_.at(target.id()).base, result, target};
    return {mapped(result)};
  }

  /// Calls the op's functional form, and writes what it gives; or returns it, if it replaces a resized `out`.
  Tensor write_result(const Node& old, const Tensor& target) {
    const Op& op = *old.op;
    Node node = mapped(old);
    const Tensor before = node.args[*op.signature.written].tensor();
    if (op.form == Op::Form::out) node.args.pop_back();
    node.op = node_for(*op.twin, {}).op;
    node.origin = origin;
    node.names.clear();
    Tensor value = append(std::move(node)).front().tensor();
    if (!old.results[0].tensor().shares_storage(target)) return value;
    if (op.form != Op::Form::defined) {
      require(*this, equal_sizes(value.shape(), before.shape()), "{}: the result must have the shape of {}",
              op.signature.base, before);
      value = (*this)("copy", {before, value});
    }
    write(target, value);
    return {};
  }

  /// Several positions of the target are one element, so the write goes to the elements by their numbers.
  void write_to_expanded(const Node& old, const Tensor& target) {
    if (old.op->family() == "copy") return;  // which an expanded tensor takes only from itself
    if (old.op->family() != "index_put") {
      fail(ErrorKind::unsupported, "{} on the expanded {} has a functional form only as index_put", old.op->name(),
           target);
    }
    const Args args = mapped(old).args;
    const Tensor& self = args[0].tensor();
    const auto indices = unpack<Tensors>(args[1]);
    Shape shape = self.shape();
    for (int64_t dim = 0; dim < self.rank(); ++dim) shape[dim] = same(target.stride(dim), 0) ? 1 : shape[dim];
    const Tensor numbers = expand(*this, view(*this, arange(*this, product(shape), index_dtype_), shape), self.shape());
    Tensor values = args[2].tensor();
    if (is_masked_fill(indices, values, unpack<bool>(args[3])))
      values = checked_cast(*this, view(*this, values, {}), self.dtype());
    Node node =
        node_for(ops().at("index_put"), {flatten(*this, corner(*this, self, shape)), Tensors{}, values, args[3]});
    Node selection = node_for(ops().at("index.Tensor"), {numbers, indices});
    selection.in_range = old.in_range;
    node.args[1] = Tensors{append(std::move(selection)).front().tensor()};
    node.in_range = true;
    Base& base = *derivations_.at(target.id()).base;
    write_by_address(base, view(*this, append(std::move(node)).front().tensor(), shape), target);
  }

  void write_by_address(Base& base, const Tensor& value, const Tensor& old) {
    const Args args{base.current, value, value.shape(), layout_of(old).strides(), offset_in(base, old)};
    write(base.whole, (*this)("as_strided_scatter", args));
  }

  void write(const Tensor& old, const Tensor& value) {
    const Derivation& derivation = derivations_.at(old.id());
    Base& base = *derivation.base;
    if (!derivation.parent) {
      base.current = laid_out(value, old);
      ++base.version;
    } else if (derivation.view == nullptr) {
      write(derivation.parent, value);
    } else if (derivation.view->signature.base == "as_strided" || is_expanded(derivation.parent)) {
      write_by_address(base, value, old);
    } else {
      write(derivation.parent, undo_view(derivation, value));
    }
  }

  /// The parent's new value, given the view's.
  Tensor undo_view(const Derivation& derivation, const Tensor& value) {
    const std::string& name = derivation.view->signature.base;
    if (name == "view" || name == "expand") return reshape(*this, value, layout_of(derivation.parent).shape());
    if (name == "permute") return permute(*this, value, inverse_permutation(unpack<Ints>(derivation.args[1])));
    Args args = mapped(Value(derivation.args)).get<Value::List>();
    if (name == "diagonal")
      return undo_diagonal(args[0].tensor(), value, unpack<int64_t>(args[1]), unpack<int64_t>(args[2]),
                           unpack<int64_t>(args[3]));
    args.insert(args.begin() + 1, value);
    return (*this)(name + "_scatter", args);
  }

  Tensor undo_diagonal(const Tensor& parent, const Tensor& value, int64_t offset, int64_t dim1, int64_t dim2) {
    const Ints pair = wrap_dims({dim1, dim2}, parent.rank());
    Ints order = iota(parent.rank());
    llvm::erase_if(order, [&](int64_t dim) { return llvm::is_contained(pair, dim); });
    order.append(pair);
    Tensors indices(parent.rank() - 2);
    for (const Size& start : {max(-Size(offset), 0), max(offset, 0)}) {
      indices.push_back((*this)("arange.start_step", {start, start + value.shape().back(), 1, index_dtype_}));
    }
    Node node = node_for(ops().at("index_put"), {permute(*this, parent, order), indices, value});
    node.in_range = true;
    return permute(*this, append(std::move(node)).front().tensor(), inverse_permutation(order));
  }

  using Rewriter::mapped;
  Tensor mapped(const Tensor& old) override {
    const auto found = derivations_.find(old.id());
    if (found == derivations_.end()) return Rewriter::mapped(old);
    Derivation& derivation = found->second;
    if (!derivation.parent) return derivation.base->current;
    if (derivation.cached_version != derivation.base->version) {
      derivation.cached = retake(derivation);
      derivation.cached_version = derivation.base->version;
    }
    return derivation.cached;
  }

  Tensor retake(const Derivation& derivation) {
    if (derivation.view == nullptr) return mapped(derivation.parent);
    const Tensor layout = layout_of(derivation.self);
    const std::string& name = derivation.view->signature.base;
    if (name == "as_strided") {
      return (*this)(name, {derivation.base->current, layout.shape(), layout.strides(),
                            offset_in(*derivation.base, derivation.self)});
    }
    Args args = mapped(Value(derivation.args)).get<Value::List>();
    if (name == "view") args[0] = viewable(args[0].tensor(), layout.shape());
    return call(*derivation.view, args).front().tensor();
  }

  Size offset_in(const Base& base, const Tensor& old) const {
    if (!dense_order(base.whole))
      fail(ErrorKind::unsupported, "{} has gaps, so reaching into it by address has no functional form", base.whole);
    return base.current.offset() + mapped_size(old.offset() - base.whole.offset());
  }

  /// A base with gaps doesn't keep them, so a view of it may need a copy.
  Tensor viewable(const Tensor& tensor, Sizes shape) {
    return view_strides(tensor, shape) ? tensor : clone(*this, tensor, MemoryFormat::contiguous_format);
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
    for (const Input& input : source_.inputs) {
      input.value.for_each_tensor([&](const Tensor& tensor) {
        const auto found = derivations_.find(tensor.id());
        const bool is_listed =
            llvm::any_of(written, [&](const Mutation& known) { return known.input.id() == tensor.id(); });
        if (found == derivations_.end() || found->second.base->version == 0 || is_listed) return;
        written.push_back({tensor, mapped(tensor)});
      });
    }
    return written;
  }

  DType index_dtype_;
  llvm::DenseSet<const Storage*> written_;
  /// Storages that `as_strided` or an expanded view reaches by address, so that gaps and offsets have to be kept.
  llvm::DenseSet<const Storage*> addressed_;
  std::deque<Base> bases_;
  Derivations derivations_;
};

}  // namespace

bool writes_in_place(const Node& node) {
  return node.op->mutates() || (node.results.empty() && !node.op->name().starts_with("aten."));
}

Graph functionalize(const Graph& graph, DType index_dtype) { return Functionalizer(graph, index_dtype).run(); }

}  // namespace primref
