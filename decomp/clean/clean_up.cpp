// Removes nodes that repeat another, that change nothing, or whose results nobody reads.
//
//   before   a = sin(x);  b = sin(x);  c = clone(b);  d = cos(x);  y = add(a, c)
//   after    a = sin(x);  y = add(a, a)

#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include <bit>

#include "analysis/storage_uses.h"
#include "analysis/value_facts.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

bool is_prim_view(const Op& op) { return op.is_prim() && op.kind == OpKind::view; }

/// A storage with hidden aliases may be read or written through them at any time.
StorageUses cautious_uses(const Graph& graph, const ArgumentWrites& argument_writes) {
  StorageUses uses = storage_uses(graph);
  for (const auto& [storage, writes] : argument_writes) {
    if (!writes.empty()) uses[storage].last_write = std::max(uses[storage].last_write, writes.back());
  }
  for (auto& [storage, use] : uses) {
    if (!use.has_hidden_aliases) continue;
    use.last_write = use.last_read = std::ssize(graph.nodes);
    use.is_addressed = true;
  }
  return uses;
}

Graph cleaned_up(const Scope& scope, bool checks);

/// Two calls, or two views, with equal keys are interchangeable.
using Key = llvm::SmallVector<uint64_t, 32>;

void append_text(Key& key, llvm::StringRef text) {
  key.push_back(text.size());
  key.append(text.bytes_begin(), text.bytes_end());
}

void append_size(Key& key, const Size& size) {
  key.push_back(size.is_concrete() ? '#' : '$');
  size.is_concrete() ? key.push_back(size.value()) : append_text(key, brief(size));
}

Key window_key(const Tensor& tensor) {
  Key key{reinterpret_cast<uintptr_t>(tensor.storage().get()), static_cast<uint64_t>(tensor.dtype())};
  append_size(key, tensor.offset());
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    append_size(key, tensor.shape()[dim]);
    if (!same(tensor.shape()[dim], 1)) append_size(key, tensor.strides()[dim]);
  }
  return key;
}

template <class T>
class KeyMap {
 public:
  explicit KeyMap(size_t room) : entries_(room) {}

  /// The entry for a key, and whether it was just added.
  std::pair<T&, bool> entry(llvm::ArrayRef<uint64_t> key) {
    const auto [place, is_new] = entries_.try_emplace(key.copy(keys_));
    return {place->second, is_new};
  }

 private:
  llvm::BumpPtrAllocator keys_;
  llvm::DenseMap<llvm::ArrayRef<uint64_t>, T> entries_;
};

/// One sweep from the front, which replaces a node by an earlier value wherever that value equals the node's result.
class Simplifier : FactBuilder, public Rewriter {
 public:
  Simplifier(const Scope& scope, bool keeps_checks)
      : FactBuilder(scope.ops()),
        Rewriter(scope, *this),
        keeps_checks_(keeps_checks),
        argument_writes_(is_region_ ? ArgumentWrites() : writes_to_other_arguments(source_)),
        old_uses_(cautious_uses(source_, argument_writes_)),
        uses_(old_uses_.size()),
        windows_(source_.inputs.size() + source_.nodes.size()),
        computed_(source_.nodes.size()) {
    source_.for_each_input([&](const Tensor& old) {
      const Tensor tensor = mapped(old);
      use_of(tensor) = old_uses_[old.storage().get()];
      note_window(tensor, false);
    });
  }

  /// For each node of the result, whether it can refuse at run time.
  std::vector<bool> may_refuse;
  /// Whether a redundant node had to stay because of other uses of its storage, which may turn out to be dead.
  bool was_held_back = false;

 private:
  StorageUse& use_of(const Tensor& tensor) { return uses_[tensor.storage().get()]; }

  void note_window(const Tensor& tensor, bool replaces) {
    Tensor& known = windows_.entry(window_key(tensor)).first;
    if (!known || replaces) known = tensor;
  }

  Graph rewrite_region(const Scope& region) override { return cleaned_up(region, keeps_checks_); }

  Results rewrite(const Node& old) override {
    Results results = simplify(carried(old), old);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* result = results[i].get_if<Tensor>();
      if (result == nullptr) continue;
      use_of(*result).merge(old_uses_.lookup(old.results[i].tensor().storage().get()));
      if (!is_prim_view(*old.op)) note_window(*result, old.op->mutates());
    }
    return results;
  }

  Results simplify(Node&& node, const Node& old) {
    const Op& op = *node.op;
    const Effects effects = effects_of(node);
    if (!op.is_known() || !op.regions.empty() || effects.may_change_memory() || effects.is_random)
      return append(std::move(node));
    if (op.is_assert() && is_needless(node)) return {};
    if (only_names_an_output(old)) return {node.args[0]};
    if (is_prim_view(op)) return {simplify_view(std::move(node))};
    if (const Tensor source = copied_tensor(node)) {
      if (can_stand_for(source, old.result())) return {source};
      was_held_back = true;
    }

    const auto is_reusable = [&](const Results& earlier) {
      for (size_t i = 0; i < earlier.size(); ++i) {
        const auto* tensor = earlier[i].get_if<Tensor>();
        if (tensor != nullptr && !can_share(*tensor, old.results[i].tensor())) return false;
      }
      return true;
    };
    const auto [position, is_first] = computed_.entry(call_key(node));
    if (!is_first && is_reusable(graph().nodes[position].results)) return graph().nodes[position].results;
    was_held_back = was_held_back || !is_first;
    position = graph().nodes.size();
    return append(std::move(node));
  }

  /// If two outputs are the same tensor, the builder adds a view to carry the second name. Such a view is dropped for
  /// the builder to add again, and must not be replaced by the result of a write to the same elements.
  bool only_names_an_output(const Node& old) const {
    if (!old.is(aten().view)) return false;
    const auto is_output = [&](const Value& value) {
      return llvm::any_of(source_.outputs, [&](const Output& output) {
        return output.value.any_tensor([&](const Tensor& x) { return x.id() == value.tensor().id(); });
      });
    };
    return same_layout(old.self(), old.result()) && is_output(old.args[0]) && is_output(old.results[0]);
  }

  bool is_needless(const Node& assertion) {
    const auto& check = assertion.range_check;
    if (check && facts.proves(check->index, check->low, check->high)) return true;
    // A caller who drops the checks guarantees that the indices are in range.
    if (check && !keeps_checks_) facts.assume(check->index, {check->low, check->high - 1});
    const Size* condition = assertion.args[0].size_if();
    return !keeps_checks_ || (assertion.op->is_prim() && condition != nullptr && asserted.imply(*condition != 0));
  }

  /// The arguments of a single view that equals a `permute` of a `permute`, or a `view` of a `view`. Empty if there is
  /// none.
  Args fused_with_inner_view(const Node& node) const {
    const Node* inner = producer(node.self());
    if (inner == nullptr || inner->op != node.op) return {};
    if (node.is(aten().view) && view_strides(inner->self(), node.result().shape()))
      return {inner->args[0], node.named("size")};
    if (!node.is(aten().permute)) return {};
    const auto first = inner->arg<Ints>("dims");
    Ints both = node.arg<Ints>("dims");
    for (int64_t& dim : both) dim = wrap_dim(first[wrap_dim(dim, std::ssize(first))], std::ssize(first));
    return {inner->args[0], both};
  }

  Tensor simplify_view(Node&& node) {
    if (Args args = fused_with_inner_view(node); !args.empty())
      node = {
          .op = node.op, .args = std::move(args), .names = node.names, .origin = node.origin, .on_host = node.on_host};
    Call call = node.is_settled ? Call(*this, *node.op, std::move(node.args), std::move(node.results))
                                : plan(*node.op, std::move(node.args));
    Tensor& known = windows_.entry(window_key(call.result())).first;
    // An unknown view, such as a custom op's, can give the same window another meaning.
    if (known && !call.checks.may_refuse() && !use_of(known).has_hidden_aliases) return known;
    Tensor result = record(std::move(call), std::move(node)).front().tensor();
    if (!known) known = result;
    return result;
  }

  /// The operand of which the node's result is a copy in the same dtype and layout, if any.
  static Tensor copied_tensor(const Node& node) {
    const auto is_device = [](const Value& arg) { return arg.get_if<DeviceName>() != nullptr; };
    if (node.op->kind != OpKind::copy || llvm::any_of(node.args, is_device)) return {};
    const Tensor& source = node.args[node.op->copied_argument()].tensor();
    const Tensor& result = node.result();
    const bool is_alike = source.dtype() == result.dtype() && same(source.shape(), result.shape()) &&
                          has_strides(source, result.strides());
    return is_alike ? source : Tensor();
  }

  /// Whether `existing` can be used in place of the equal tensor `old` of the source graph without that being seen.
  bool can_share(const Tensor& existing, const Tensor& old) {
    const StorageUse& mine = use_of(existing);
    const StorageUse theirs = old_uses_.lookup(old.storage().get());
    return mine.last_write < 0 && theirs.last_write < 0 && !(theirs.escapes && mine.is_visible());
  }

  bool can_stand_for(const Tensor& source, const Tensor& old_copy) {
    const StorageUse& mine = use_of(source);
    const StorageUse theirs = old_uses_.lookup(old_copy.storage().get());
    if (theirs.is_addressed) return false;
    if (!mine.is_live_after(now())) return true;
    return mine.last_write < now() && theirs.last_write < 0 && !(theirs.escapes && mine.is_visible());
  }

  void append_value(Key& key, const Value& value) const {
    if (const auto* tensor = value.get_if<Tensor>()) {
      key.append({'T', reinterpret_cast<uintptr_t>(tensor->id()), static_cast<uint64_t>(facts.version(*tensor))});
      if (const auto found = argument_writes_.find(tensor->storage().get()); found != argument_writes_.end())
        key.push_back(llvm::lower_bound(found->second, now()) - found->second.begin());
    } else if (const Size* size = value.size_if()) {
      append_size(key, *size);
    } else if (const Size* expression = value.expression_if()) {
      key.push_back('?');
      append_size(key, *expression);
    } else if (const auto* number = value.get_if<Scalar>()) {
      const auto parts = number->as<Complex>();
      key.append({static_cast<uint64_t>(number->category()), std::bit_cast<uint64_t>(parts.real()),
                  std::bit_cast<uint64_t>(parts.imag())});
    } else if (const auto* list = value.get_if<Value::List>()) {
      key.append({'[', list->size()});
      for (const Value& item : *list) append_value(key, item);
    } else {
      key.push_back(',');
      append_text(key, value.is_none() ? "" : describe(value));
    }
  }

  Key call_key(const Node& node) const {
    Key key{reinterpret_cast<uintptr_t>(node.op.get())};
    // Asserts of the same condition are duplicates, whatever their messages.
    const size_t count = node.op->is_assert() && node.op->is_prim() ? 1 : node.args.size();
    for (size_t i = 0; i < count; ++i) append_value(key, node.args[i]);
    return key;
  }

  using FactBuilder::record;
  Results record(Node&& node, const Checker* checks) override {
    bool refuses = checks == nullptr || node.op->is_assert();
    if (checks != nullptr && !checks->ranges().empty() && !checks->refuses_data()) {
      node.in_range = node.in_range || llvm::all_of(checks->ranges(), [&](const IndexRange& range) {
                        return facts.proves(range.index, 0, range.high);
                      });
    }
    if (checks != nullptr && keeps_checks_) {
      const auto is_proved = [&](const IndexRange& range) { return facts.proves(range.index, range.low, range.high); };
      const bool checks_data = checks->refuses_data() || !llvm::all_of(checks->ranges(), is_proved);
      refuses = refuses || !checks->deferred().empty() || (checks_data && !(node.in_range && node.op->is_prim()));
    }
    may_refuse.push_back(refuses);
    return FactBuilder::record(std::move(node), checks);
  }

  bool keeps_checks_;
  /// A whole graph keeps its inputs, so their storages are the same in the source and in the result.
  ArgumentWrites argument_writes_;
  StorageUses old_uses_;
  StorageUses uses_;
  KeyMap<Tensor> windows_;
  /// The position of the node that has made each call.
  KeyMap<size_t> computed_;
};

/// The result, and whether another round could find more.
std::pair<Graph, bool> clean_up_once(const Scope& scope, bool checks) {
  Simplifier simplifier(scope, checks);
  Graph result = simplifier.run();
  for (size_t i = 0; i < result.nodes.size(); ++i) result.nodes[i].may_refuse = simplifier.may_refuse[i];
  remove_dead_nodes(result, scope.is_region());
  // Removing a read or a write can make a copy or a repeated call redundant, so another round may remove more.
  const auto changes_memory = [](const Node& node) { return effects_of(node).may_change_memory(); };
  const bool may_find_more = result.nodes.size() < scope.graph.nodes.size() &&
                             (simplifier.was_held_back || llvm::any_of(scope.graph.nodes, changes_memory));
  return {std::move(result), may_find_more};
}

Graph cleaned_up(const Scope& scope, bool checks) {
  auto [result, may_find_more] = clean_up_once(scope, checks);
  while (may_find_more) {
    // The result already has the new symbols and its final inputs, so later rounds take it in a scope of its own.
    Scope again(result);
    again.outer = scope.outer;
    std::tie(result, may_find_more) = clean_up_once(again, checks);
  }
  return std::move(result);
}

}  // namespace

Graph cleaned_up(const Graph& graph, bool checks) { return cleaned_up(Scope(graph), checks); }

}  // namespace primref
