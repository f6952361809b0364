#include <primref/decomp/check.h>

#include "fit.h"
#include "rewriter.h"
#include "value_fit.h"

namespace primref {
namespace {

/// Builds the graph again, node by node, and compares.
class Inspector : FactBuilder, public Rewriter {
 public:
  Inspector(const Graph& graph, const Target* target)
      : Rewriter(graph, *this),
        target_(target),
        is_functional_(llvm::none_of(graph.nodes, [](const Node& node) { return node.op->mutates(); })) {}

  std::vector<Misfit> misfits;

 private:
  Results rewrite(const Node& old) override {
    Node node = mapped(old);
    const size_t position = &old - source_.nodes.data();
    const bool must_fit = target_ != nullptr && !old.on_host;
    if (must_fit && !old.op->is_known() && !target_->lists(*old.op)) {
      misfits.push_back({position, fmt::format("{} is unknown to primref and to the target", old.op->name()),
                         "give it a rule, or list it under \"unknown_ops\" in the target"});
    } else if (must_fit && old.op->is_known()) {
      const Call call = within(old.op->signature.base, [&] { return plan(*old.op, node.args); });
      for (const Finding& finding : obstacles(*target_, call, old.in_range, facts)) {
        const bool is_from_a_write =
            is_functional_ && target_->takes_all_view_writes && old.origin && !old.origin->op.empty();
        if (finding.obstacle == Obstacle::op && is_from_a_write && stands_for_write(*old.op)) continue;
        misfits.push_back(explain(position, *old.op, finding));
      }
    }
    Results results = append(std::move(node));
    for (size_t i = 0; i < results.size(); ++i) {
      const auto difference = i < old.results.size() ? type_difference(results[i], old.results[i]) : "nothing";
      if (difference) fail(ErrorKind::value, "the graph says that {} gives {}", old.op->name(), *difference);
    }
    return results;
  }

  /// "'rows' (int32[4], from input 'edges')".
  std::string provenance(const Tensor& tensor) {
    Tensor root = tensor;
    while (producer(root) != nullptr && producer(root)->op->signature.returns_view())
      root = producer(root)->args[0].tensor();
    const Node* maker = producer(root);
    return fmt::format(
        "'{}' ({}, from {})", name_of(tensor), tensor,
        maker == nullptr ? fmt::format("input '{}'", name_of(root)) : fmt::format("{}, {}", *maker, maker->op->name()));
  }

  Misfit explain(size_t position, const Op& op, const Finding& finding) {
    const std::string what = finding.tensor ? provenance(finding.tensor) : "";
    const DTypeSet accepted = target_->index_dtypes;
    const auto misfit = [&](std::string reason, std::string remedy) {
      return Misfit{position, std::move(reason), std::move(remedy)};
    };
    switch (finding.obstacle) {
      case Obstacle::op:
        if (target_->lists(op)) return misfit("the target leaves sums to index_put", "decompose for the target");
        return misfit(fmt::format("the target does not take {}", op.name()),
                      op.rule ? "decompose for the target" : "it is a prim: add it to the target, or give it a rule");
      case Obstacle::limit:
        return misfit(fmt::format("the target limits {}: {}", op.family(), *target_->excess(op, source_.nodes[position].args)),
                      "decompose for the target, or give the op a rule");
      case Obstacle::mask:
        return misfit(fmt::format("{} is a mask, and the target takes none", what),
                      "use where or nonzero, as decompose does");
      case Obstacle::half_sum:
        return misfit(fmt::format("the target would round the sums in {} at each step", what),
                      "sum in float32, as decompose does");
      case Obstacle::no_common_index_dtype:
        return misfit(fmt::format("{} takes {} indices, and the target {}", op.name(), op.indices.dtypes, accepted),
                      "decompose it into index or index_put");
      case Obstacle::index_dtype:
        return misfit(fmt::format("the index {} must be {}", what, accepted),
                      accepted.contains(DType::int64) ? "cast it, as decompose does"
                                                      : "check its range and then cast it, as decompose does");
      case Obstacle::negatives:
        return misfit(fmt::format("the index {} may be negative", what),
                      "add the dim's size to negative ones, as decompose does");
      default:
        return misfit(fmt::format("{} writes in place", op.name()), "functionalize the graph, as decompose does");
    }
  }

  const Target* target_;
  bool is_functional_;
};

std::vector<Misfit> inspect(const Graph& graph, const Target* target) {
  verify(graph);
  Inspector inspector(graph, target);
  inspector.run();
  std::vector<Misfit> misfits = std::move(inspector.misfits);
  if (target != nullptr) llvm::append_range(misfits, misfit_values(graph, *target));
  llvm::stable_sort(misfits, [](const Misfit& a, const Misfit& b) { return a.node < b.node; });
  return misfits;
}

}  // namespace

void check(const Graph& graph) { inspect(graph, nullptr); }

std::vector<Misfit> check(const Graph& graph, const Target& target) { return inspect(graph, &target); }

}  // namespace primref
