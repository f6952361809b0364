// Restates every node with nothing implied. Views stay views here, and become copies when layouts are removed.
//
//   before   y = add(x: float32[2, 3], n: int64[3])
//   after    y = add(x, expand(view(_to_copy(n, float32), [1, 3]), [2, 3]))
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "explicit_builder.h"
#include "lower/operands.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

class Restater : ExplicitBuilder, public Rewriter {
 public:
  Restater(const Scope& scope, const Target& target)
      : ExplicitBuilder(scope.ops(), target),
        Rewriter(scope, *this, kOnValues),
        is_predicate_(scope.region != nullptr && scope.region->is_predicate) {
    expect(source_.inputs.size() + 2 * source_.nodes.size());
  }

 private:
  Graph rewrite_region(const Scope& region) override { return Restater(region, target).run(); }

  Results rewrite(const Node& old) override {
    Node node = mapped(old);
    if (old.is(aten().cond)) node.set("pred", truth_of(*this, node.named("pred")));
    // A node that still writes, or that the target does not take, is left to the host.
    const bool stays = !old.op->is_known() || !old.op->regions.empty() || old.op->mutates() || old.on_host;
    return stays ? append(std::move(node)) : restate(std::move(node), old.in_range);
  }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    if (is_predicate_) results.front().value = truth_of(*this, results.front().value);
    // If removing a copy has left an output equal to another, or to an input's new value, clone it: outputs must not
    // alias.
    llvm::DenseMap<const void*, const void*> old_values;
    for (const Mutation& mutation : source_.mutations)
      old_values.try_emplace(mapped(mutation.value).id(), mutation.value.id());
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* old = source_.outputs[i].value.get_if<Tensor>();
      if (old == nullptr) continue;
      const Tensor now = results[i].value.tensor();
      if (old_values.try_emplace(now.id(), old->id()).first->second != old->id())
        results[i].value = emit_one(aten().clone, {now});
    }
    return results;
  }

  bool is_predicate_;
};

}  // namespace

Graph made_explicit(const Graph& graph, const Target& target) { return Restater(graph, target).run(); }

}  // namespace primref
