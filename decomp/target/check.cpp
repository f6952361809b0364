#include <primref/decomp/check.h>
#include <primref/refs/refs.h>

#include "fit.h"
#include "value_fit.h"

namespace primref {
namespace {

/// Runs each node's meta rule on its operands as the graph declares them, and compares.
class Inspector : Builder {
 public:
  Inspector(const Graph& graph, const Target* target)
      : Builder(builtin_ops()),
        graph_(graph),
        target_(target),
        is_functional_(llvm::none_of(graph.nodes, [](const Node& node) { return node.op->mutates(); })) {}

  std::vector<Misfit> run() {
    for (const Node& node : graph_.nodes) {
      try {
        node.op->is_known() ? inspect(node) : inspect_unknown(node);
      } catch (const Error& error) {
        throw error.within(describe(node));
      }
    }
    return std::move(misfits_);
  }

 private:
  Results call(const Op& op, Args args) override { return Call(*this, op, std::move(args)).results; }

  bool must_fit(const Node& node) const { return target_ != nullptr && !node.on_host; }
  size_t position_of(const Node& node) const { return &node - graph_.nodes.data(); }

  void inspect_unknown(const Node& node) {
    if (must_fit(node) && !target_->lists(*node.op)) {
      misfits_.push_back({position_of(node), fmt::format("{} is unknown to primref and to the target", node.op->name()),
                          "give it a rule, or list it under \"unknown_ops\" in the target"});
    }
    facts_.learn(node, {});
  }

  void inspect(const Node& node) {
    const Op& op = *node.op;
    const Call call = within(op.signature.base, [&] { return Call(*this, op, node.args); });
    compare(node, call.results);
    if (target_ == nullptr) return;
    for (const Hindrance& hindrance :
         must_fit(node) ? obstacles(*target_, call, node.in_range, facts_) : Hindrances()) {
      const bool is_from_a_write =
          is_functional_ && target_->takes_all_view_writes && node.origin && !node.origin->op.empty();
      if (hindrance.obstacle == Obstacle::op && is_from_a_write && stands_for_write(op)) continue;
      misfits_.push_back(explain(position_of(node), op, hindrance));
    }
    facts_.learn(node, call.checks.ranges());
  }

  static void compare(const Node& node, const Results& inferred) {
    const auto refuse = [&](const std::string& claim) {
      fail(ErrorKind::value, "the graph says that {} gives {}", node.op->name(), claim);
    };
    if (inferred.size() != node.results.size()) refuse(counted(node.results.size(), "result"));
    for (size_t i = 0; i < inferred.size(); ++i) {
      const auto* said = node.results[i].get_if<Tensor>();
      const auto* found = inferred[i].get_if<Tensor>();
      if (said != nullptr && found != nullptr && same_layout(*said, *found)) continue;
      if (const auto difference = type_difference(inferred[i], node.results[i])) refuse(*difference);
      if (said != nullptr && said->is_concrete() && found->is_concrete() && !has_strides(*found, said->strides()))
        refuse(fmt::format("strides {} where {} are expected", said->strides(), found->strides()));
    }
  }

  /// Null for an input.
  const Node* producer(const Tensor& tensor) {
    if (producers_.empty()) {
      for (const Node& node : graph_.nodes) {
        for (const Value& result : node.results)
          result.for_each_tensor([&](const Tensor& made) { producers_[made.id()] = &node; });
      }
    }
    return producers_.lookup(tensor.id());
  }

  std::string_view name_of(const Tensor& tensor) {
    if (!names_) names_.emplace(graph_);
    return names_->of(tensor);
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

  Misfit explain(size_t position, const Op& op, const Hindrance& hindrance) {
    const std::string what = hindrance.tensor ? provenance(hindrance.tensor) : "";
    const DTypeSet accepted = target_->index_dtypes;
    const auto misfit = [&](std::string reason, std::string remedy) {
      return Misfit{position, std::move(reason), std::move(remedy)};
    };
    switch (hindrance.obstacle) {
      case Obstacle::op:
        if (target_->lists(op)) return misfit("the target leaves sums to index_put", "decompose for the target");
        return misfit(fmt::format("the target does not take {}", op.name()),
                      op.rule ? "decompose for the target" : "it is a prim: add it to the target, or give it a rule");
      case Obstacle::limit:
        return misfit(
            fmt::format("the target limits {}: {}", op.family(), *target_->excess(op, graph_.nodes[position].args)),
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

  const Graph& graph_;
  const Target* target_;
  bool is_functional_;
  IndexFacts facts_;
  std::vector<Misfit> misfits_;
  // These two are filled when the first misfit has to be explained.
  llvm::DenseMap<const void*, const Node*> producers_;
  std::optional<Names> names_;
};

std::vector<Misfit> inspect(const Graph& graph, const Target* target) {
  verify(graph);
  std::vector<Misfit> misfits = Inspector(graph, target).run();
  if (target != nullptr) llvm::append_range(misfits, misfit_values(graph, *target));
  llvm::stable_sort(misfits, [](const Misfit& a, const Misfit& b) { return a.node < b.node; });
  return misfits;
}

}  // namespace

void check(const Graph& graph) { inspect(graph, nullptr); }

std::vector<Misfit> check(const Graph& graph, const Target& target) { return inspect(graph, &target); }

}  // namespace primref
