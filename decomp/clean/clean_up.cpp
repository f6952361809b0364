// Removes nodes that repeat another, that change nothing, or whose results nobody reads.
#include <primref/decomp/decompose.h>
#include <primref/prims/prims.h>

#include <bit>

#include "analysis/index_facts.h"
#include "dead_nodes.h"
#include "rewriter.h"

namespace primref {
namespace {

/// A dropout that a target keeps gives another result each time.
bool may_be_random(const Node& node) {
  if (node.op->is_prim()) return false;
  const Signature& signature = node.op->signature;
  if (const auto train = signature.position_of("train"))
    return unpack<std::optional<bool>>(node.args[*train]).value_or(true);
  const auto p = signature.position_of("dropout_p");
  return p && unpack<double>(node.args[*p]) > 0;
}

bool is_prim_view(const Op& op) { return op.is_prim() && op.signature.returns_view(); }

/// What becomes of a storage. Times are positions of nodes in the source graph.
struct Fate {
  int64_t last_write = -1;
  int64_t last_use = -1;
  bool is_input = false;
  bool escapes = false;
  /// Something reads it by address, so a tensor on it cannot stand in for an equal one.
  bool is_pinned = false;

  void merge(const Fate& other) {
    last_write = std::max(last_write, other.last_write);
    last_use = std::max(last_use, other.last_use);
    is_input = is_input || other.is_input;
    escapes = escapes || other.escapes;
    is_pinned = is_pinned || other.is_pinned;
  }
};

using Fates = llvm::DenseMap<const Storage*, Fate>;

Fates fates_of(const Graph& graph) {
  Fates fates;
  const auto fate = [&](const Tensor& tensor) -> Fate& { return fates[tensor.storage().get()]; };
  for (const Input& input : graph.inputs)
    input.value.for_each_tensor([&](const Tensor& t) { fate(t).is_input = true; });
  for (int64_t time = 0; time < std::ssize(graph.nodes); ++time) {
    const Node& node = graph.nodes[time];
    const std::string& name = node.op->signature.base;
    node.for_each_operand([&](const Tensor& t) { fate(t).last_use = time; });
    for_each_written(node, [&](const Tensor& t) { fate(t).last_write = time; });
    if (!node.args.empty() && (name.starts_with("as_strided") || name == "sym_storage_offset")) {
      node.args[0].for_each_tensor([&](const Tensor& t) { fate(t).is_pinned = true; });
    }
  }
  for (const Output& output : graph.outputs)
    output.value.for_each_tensor([&](const Tensor& t) { fate(t).escapes = true; });
  for (const Mutation& mutation : graph.mutations) {
    fate(mutation.value).escapes = true;
    fate(mutation.input).last_write = std::ssize(graph.nodes);
  }
  return fates;
}

/// Equal for what is interchangeable.
using Key = llvm::SmallVector<uint64_t, 32>;

void append_text(Key& key, llvm::StringRef text) {
  key.push_back(text.size());
  key.append(text.bytes_begin(), text.bytes_end());
}

void append_size(Key& key, const Size& size) {
  key.push_back(size.is_concrete() ? '#' : '$');
  size.is_concrete() ? key.push_back(size.value()) : append_text(key, describe(size));
}

Key window_key(const Tensor& tensor) {
  Key key{reinterpret_cast<uintptr_t>(tensor.storage().get())};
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

  /// With whether it is new.
  std::pair<T&, bool> entry(llvm::ArrayRef<uint64_t> key) {
    const auto [place, is_new] = entries_.try_emplace(key.copy(keys_));
    return {place->second, is_new};
  }

 private:
  llvm::BumpPtrAllocator keys_;
  llvm::DenseMap<llvm::ArrayRef<uint64_t>, T> entries_;
};

/// One pass from the front, which finds for each node an earlier value that can stand for it.
class Simplifier : FactBuilder, public Rewriter {
 public:
  Simplifier(const Graph& graph, bool keeps_checks)
      : Rewriter(graph, *this),
        keeps_checks_(keeps_checks),
        old_fates_(fates_of(graph)),
        fates_(old_fates_.size()),
        windows_(graph.inputs.size() + graph.nodes.size()),
        computed_(graph.nodes.size()) {
    for (const Input& input : graph.inputs) {
      input.value.for_each_tensor([&](const Tensor& tensor) {
        fate(tensor) = old_fates_[tensor.storage().get()];
        note_window(tensor, false);
      });
    }
  }

  /// For each node of the result, whether it can refuse at run time.
  std::vector<bool> may_refuse;
  /// Whether a node has stayed only because of what others do with a storage.
  bool was_held_back = false;

 private:
  Fate& fate(const Tensor& tensor) { return fates_[tensor.storage().get()]; }

  void note_window(const Tensor& tensor, bool replaces) {
    Tensor& known = windows_.entry(window_key(tensor)).first;
    if (!known || replaces) known = tensor;
  }

  Results rewrite(const Node& old) override {
    now_ = &old - source_.nodes.data();
    Results results = simplify(carried(old), old);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* result = results[i].get_if<Tensor>();
      if (result == nullptr) continue;
      fate(*result).merge(old_fates_.lookup(old.results[i].tensor().storage().get()));
      if (!is_prim_view(*old.op)) note_window(*result, old.op->mutates());
    }
    return results;
  }

  Results simplify(Node&& node, const Node& old) {
    const Op& op = *node.op;
    if (!op.is_known() || op.mutates() || may_be_random(node)) return append(std::move(node));
    if (op.is_assert() && is_needless(node)) return {};
    if (is_prim_view(op)) return {simplify_view(std::move(node))};
    if (const Tensor source = copied_tensor(node)) {
      if (can_stand_for(source, old.results[0].tensor())) return {source};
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

  bool is_needless(const Node& assertion) {
    const auto& check = assertion.range_check;
    if (check && facts.proves(check->index, check->low, check->high)) return true;
    // The caller promises what a dropped check would have shown.
    if (check && !keeps_checks_) facts.assume(check->index, {check->low, check->high});
    const Size* condition = assertion.args[0].size_if();
    return !keeps_checks_ || (assertion.op->is_prim() && condition != nullptr && surely(*condition != 0));
  }

  Tensor simplify_view(Node&& node) {
    const std::string& name = node.op->signature.base;
    const Node* inner = producer(node.args[0].tensor());
    if (inner != nullptr && inner->op == node.op && name == "permute") {
      const auto first = unpack<Ints>(inner->args[1]);
      Ints both = unpack<Ints>(node.args[1]);
      for (int64_t& dim : both) dim = wrap_dim(first[wrap_dim(dim, std::ssize(first))], std::ssize(first));
      node.args = {inner->args[0], both};
      node.is_settled = false;
    } else if (inner != nullptr && inner->op == node.op && name == "view") {
      if (view_strides(inner->args[0].tensor(), node.results[0].tensor().shape())) {
        node.args[0] = inner->args[0];
        node.is_settled = false;
      }
    }
    Call call = node.is_settled ? Call(*this, *node.op, std::move(node.args), std::move(node.results))
                                : plan(*node.op, std::move(node.args));
    Tensor& known = windows_.entry(window_key(call.results[0].tensor())).first;
    if (known && call.checks.deferred().empty() && !call.checks.refuses_data()) return known;
    Tensor result = record(std::move(call), std::move(node)).front().tensor();
    if (!known) known = result;
    return result;
  }

  /// The operand of which the node's result is a copy in the same dtype and layout, if any.
  static Tensor copied_tensor(const Node& node) {
    const std::string& name = node.op->signature.base;
    if (name != "clone" && name != "_to_copy" && name != "copy") return {};
    if (name == "_to_copy" && node.args[3].get_if<DeviceName>() != nullptr) return {};
    const Tensor& source = node.args[name == "copy" ? 1 : 0].tensor();
    const Tensor& result = node.results[0].tensor();
    const bool is_alike = source.dtype() == result.dtype() && same(source.shape(), result.shape()) &&
                          has_strides(source, result.strides());
    return is_alike ? source : Tensor();
  }

  /// Whether nobody could tell if `existing` were used in place of the equal tensor `old` of the source graph.
  bool can_share(const Tensor& existing, const Tensor& old) {
    const Fate& mine = fate(existing);
    const Fate theirs = old_fates_.lookup(old.storage().get());
    return mine.last_write < 0 && theirs.last_write < 0 && !(theirs.escapes && (mine.escapes || mine.is_input));
  }

  bool can_stand_for(const Tensor& source, const Tensor& old_copy) {
    const Fate& mine = fate(source);
    const Fate theirs = old_fates_.lookup(old_copy.storage().get());
    if (theirs.is_pinned) return false;
    const bool is_visible = mine.escapes || mine.is_input;
    const bool is_dying = !is_visible && mine.last_use <= now_;
    return is_dying || (mine.last_write < now_ && theirs.last_write < 0 && !(theirs.escapes && is_visible));
  }

  void append_value(Key& key, const Value& value) const {
    if (const auto* tensor = value.get_if<Tensor>()) {
      key.append({'T', reinterpret_cast<uintptr_t>(tensor->id()), static_cast<uint64_t>(facts.version(*tensor))});
    } else if (const Size* size = value.size_if()) {
      append_size(key, *size);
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
    // Asserts of one condition are the same, whatever they say.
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
  int64_t now_ = 0;
  Fates old_fates_;
  Fates fates_;
  KeyMap<Tensor> windows_;
  /// The position of the node that has made each call.
  KeyMap<size_t> computed_;
};

/// The result, and whether another round could find more.
std::pair<Graph, bool> clean_up_once(const Graph& graph, bool checks) {
  Simplifier simplifier(graph, checks);
  Graph result = simplifier.run();
  remove_dead_nodes(result, simplifier.may_refuse);
  // A node that goes can free a storage that it has used, or a read that it has written before.
  const bool has_writes =
      llvm::any_of(graph.nodes, [](const Node& node) { return !node.op->is_known() || node.op->mutates(); });
  const bool may_find_more = result.nodes.size() < graph.nodes.size() && (simplifier.was_held_back || has_writes);
  return {std::move(result), may_find_more};
}

}  // namespace

Graph clean_up(const Graph& graph, bool checks) {
  auto [result, may_find_more] = clean_up_once(graph, checks);
  while (may_find_more) std::tie(result, may_find_more) = clean_up_once(result, checks);
  return std::move(result);
}

}  // namespace primref
