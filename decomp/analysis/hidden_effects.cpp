#include "hidden_effects.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>

#include "storage_uses.h"

namespace primref {
namespace {

[[noreturn]] void refuse(const Node& node, const std::string& what) {
  const std::string_view remedy = node.op->schema.empty() ? "give its schema, or a rule" : "give it a rule";
  fail(ErrorKind::unsupported,
       "{}: primref has no definition of {}, and {}; {}, or list it under \"unknown_ops\" in the target", node,
       node.op->name(), what, remedy);
}

/// Classes of storages that may be the same memory. A class keeps its two longest-lived members, which is enough to
/// tell whether a write to one member is outlived by another.
class AliasClasses {
 public:
  struct Member {
    int64_t last_use = -1;
    const Storage* storage = nullptr;
  };
  struct Class {
    std::array<Member, 2> longest_lived;
    const Node* cause = nullptr;
  };

  explicit AliasClasses(const Graph& graph) : uses_(storage_uses(graph)) {}

  void join(const Tensor& a, const Tensor& b, const Node& cause) {
    const Storage* first = leader(a);
    const Storage* second = leader(b);
    if (first == second) return;
    const Class x = classes_[first];
    const Class y = classes_[second];
    std::array all{x.longest_lived[0], x.longest_lived[1], y.longest_lived[0], y.longest_lived[1]};
    std::ranges::sort(all, std::greater(), &Member::last_use);
    classes_[*sets_.unionSets(first, second)] = {{all[0], all[1]}, &cause};
  }

  /// If the tensor may alias another tensor that is live after `time`, the node that causes the aliasing. Otherwise
  /// null.
  const Node* cause_of_live_alias(const Tensor& tensor, int64_t time) {
    const Class& all = classes_[leader(tensor)];
    const Member& other = all.longest_lived[all.longest_lived[0].storage == tensor.storage().get() ? 1 : 0];
    return other.last_use > time ? all.cause : nullptr;
  }

 private:
  const Storage* leader(const Tensor& tensor) {
    const Storage* storage = tensor.storage().get();
    const StorageUse use = uses_.lookup(storage);
    classes_.try_emplace(storage, Class{{Member{use.is_visible() ? INT64_MAX : use.last_read, storage}}});
    return sets_.getOrInsertLeaderValue(storage);
  }

  StorageUses uses_;
  llvm::EquivalenceClasses<const Storage*> sets_;
  llvm::DenseMap<const Storage*, Class> classes_;
};

bool has_untrusted_op(const Graph& graph, const Target& target) {
  return any_node(graph, [&](const Node& node) { return !node.op->is_known() && !is_trusted(target, *node.op); });
}

}  // namespace

void refuse_writes_to_hidden_aliases(const Graph& whole, const Target& target) {
  if (!has_untrusted_op(whole, target)) return;
  for_each_graph(whole, [&](const Graph& graph) {
    AliasClasses classes(graph);
    for (const Node& node : graph.nodes) {
      const Effects effects = effects_of(node);
      for (const Tensor& written : effects.writes) {
        if (const Node* cause = classes.cause_of_live_alias(written, &node - graph.nodes.data()))
          refuse(*cause, fmt::format("its result may be a view of its operand, one of which {} writes", node));
      }
      if (is_trusted(target, *node.op)) continue;
      for (const Tensor& operand : effects.may_alias) {
        // If the schema marks no view, a result can alias an operand only by being that operand, so the dtypes must be
        // equal.
        const auto join = [&](const Tensor& result) {
          if (node.op->schema.empty() || result.dtype() == operand.dtype()) classes.join(operand, result, node);
        };
        node.for_each_result(join);
      }
    }
  });
}

void refuse_hidden_writes_to_views(const Graph& whole, const Target& target) {
  if (!has_untrusted_op(whole, target)) return;
  for_each_graph(whole, [&](const Graph& graph) {
    const StorageUses uses = storage_uses(graph);
    llvm::DenseMap<const Storage*, int> values_on;
    const auto count = [&](const Tensor& tensor) { ++values_on[tensor.storage().get()]; };
    for (const Input& input : graph.inputs) {
      // The host passes a non-contiguous input as a copy, so such an input counts as a view.
      input.value.for_each_tensor([&](const Tensor& t) { values_on[t.storage().get()] += is_contiguous(t) ? 1 : 2; });
    }
    for (const Node& node : graph.nodes) {
      for (const Tensor& operand : is_trusted(target, *node.op) ? Tensors() : effects_of(node).may_write) {
        const Storage* storage = operand.storage().get();
        if (values_on.lookup(storage) > 1 && uses.lookup(storage).is_live_after(&node - graph.nodes.data()))
          refuse(node, fmt::format("it may write to {}, which is a view or has one", operand));
      }
      node.for_each_result(count);
    }
  });
}

}  // namespace primref
