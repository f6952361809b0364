#include <primref/decomp/check.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/refs/refs.h>

#include "fit.h"
#include "needs.h"
#include "passes.h"

namespace primref {
namespace {

/// The requirements that a graph is checked against.
struct Standard {
  /// Null if only the graph's own claims are checked.
  const Target* target = nullptr;
  /// Whether the nodes that `decompose` tolerates, such as unknown ops, count as fitting the target.
  bool lets_pass_through = false;
};

std::vector<Need> misfits_in(const Graph& graph, Standard standard, bool is_region);

/// The op's name as a target file lists it: `permute` for `permute_copy`.
std::string listed_name(const Op& op) {
  const Op& listed = op.copies_view != nullptr && op.copies_view->is_prim() ? *op.copies_view : op;
  return fmt::format("{}.{}", listed.signature.name_space, listed.family());
}

/// Runs each node's meta rule on its declared operands, and compares the outcome with the node's declared results.
class Inspector : MetaBuilder {
 public:
  Inspector(const Graph& graph, Standard standard)
      : MetaBuilder(ops_for(graph)),
        graph_(graph),
        target_(standard.target),
        lets_pass_through_(standard.lets_pass_through),
        is_functional_(llvm::none_of(graph.nodes, [](const Node& node) { return node.op->mutates(); })) {}

  std::vector<Need> run() {
    for (const Node& node : graph_.nodes) {
      try {
        for_each_region(
            node, [&](size_t position, const Region*, const Graph& region) { inspect_region(node, position, region); });
        node.op->is_known() ? inspect(node) : inspect_unknown(node);
      } catch (const Error& error) {
        throw error.within(describe(node));
      }
    }
    return std::move(misfits_);
  }

 private:
  bool must_fit(const Node& node) const {
    // The pass leaves a `detach` only for PyTorch's autograd, beside any set of ops.
    return target_ != nullptr && !node.on_host && !(node.is(aten().detach) && target_->layouts);
  }
  size_t position_of(const Node& node) const { return &node - graph_.nodes.data(); }

  void inspect_region(const Node& node, size_t position, const Graph& region) {
    const std::string name = region_name(*node.op, position);
    const Standard standard{must_fit(node) ? target_ : nullptr, lets_pass_through_};
    for (Need& misfit : within(name, [&] { return misfits_in(region, standard, true); })) {
      misfit.reason = fmt::format("in {}, {}: {}", name, region.nodes[misfit.node], misfit.reason);
      misfit.node = position_of(node);
      misfits_.push_back(std::move(misfit));
    }
  }

  void inspect_unknown(const Node& node) {
    if (must_fit(node) && !target_->lists(*node.op)) {
      const Op& op = *node.op;
      misfits_.push_back(
          {{position_of(node),
            op.doc.empty() ? fmt::format("{} is unknown to primref and to the target", op.name()) : op.doc,
            "give it a rule, or list it under \"unknown_ops\" in the target"},
           op.name()});
    }
    facts_.learn(node, {});
  }

  void inspect(const Node& node) {
    const Op& op = *node.op;
    const Call call = within(op.signature.base, [&] { return Call(*this, op, node.args); });
    compare(node, call.results);
    if (target_ == nullptr) return;
    for (const Violation& violation :
         must_fit(node) ? violations(*target_, call, node.in_range, facts_) : Violations()) {
      if (!is_excused(op, violation.obstacle)) misfits_.push_back(need_for(node, violation));
    }
    facts_.learn(node, call.checks.ranges());
  }

  bool is_excused(const Op& op, Obstacle obstacle) const {
    // `needs_of_values` reports ranks and dtypes, and the explicit form's verifier reports refusals.
    if (obstacle == Obstacle::rank || obstacle == Obstacle::int64 || obstacle == Obstacle::unstated_refusal)
      return true;
    if (obstacle != Obstacle::op) return false;
    const bool takes_write = is_functional_ && target_->takes_all_view_writes && !target_->excluded.contains(&op);
    return (takes_write && stands_for_write(op)) || (lets_pass_through_ && passes_through(*target_, op));
  }

  Need need_for(const Node& node, const Violation& violation) {
    const std::string name = listed_name(*node.op);
    Need need{explain(position_of(node), *node.op, violation),
              fmt::format("{} {}", name, static_cast<int>(violation.obstacle))};
    if (violation.obstacle == Obstacle::op) need.op = name;
    const Op* source = node.origin ? ops().find(node.origin->op) : nullptr;
    if (source != nullptr && listed_name(*source) != name) need.source = listed_name(*source);
    return need;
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
      for (const Node& node : graph_.nodes)
        node.for_each_result([&](const Tensor& made) { producers_[made.id()] = &node; });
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
    while (producer(root) != nullptr && producer(root)->op->kind == OpKind::view) root = producer(root)->self();
    const Node* maker = producer(root);
    return fmt::format(
        "'{}' ({}, from {})", name_of(tensor), tensor,
        maker == nullptr ? fmt::format("input '{}'", name_of(root)) : fmt::format("{}, {}", *maker, maker->op->name()));
  }

  Misfit explain(size_t position, const Op& op, const Violation& violation) {
    const std::string what = violation.tensor ? provenance(violation.tensor) : "";
    const DTypeSet accepted = target_->index_dtypes;
    const auto misfit = [&](std::string reason, std::string remedy) {
      return Misfit{position, std::move(reason), std::move(remedy)};
    };
    switch (violation.obstacle) {
      case Obstacle::op:
        if (target_->lists(op)) return misfit("the target leaves sums to index_put", "decompose for the target");
        return misfit(fmt::format("the target does not take {}", op.name()),
                      op.rule ? "decompose for the target" : "it is a prim: add it to the target, or give it a rule");
      case Obstacle::limit:
        return misfit(
            fmt::format("the target limits {}: {}", op.family(), *target_->excess(op, graph_.nodes[position].args)),
            lets_pass_through_ ? "lift the limit, or give the op a rule"
                               : "decompose for the target, or give the op a rule");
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
  bool lets_pass_through_;
  bool is_functional_;
  ValueFacts facts_;
  std::vector<Need> misfits_;
  // `producers_` and `names_` are filled when the first misfit has to be explained.
  llvm::DenseMap<const void*, const Node*> producers_;
  std::optional<Names> names_;
};

std::vector<Need> misfits_in(const Graph& graph, Standard standard, bool is_region) {
  if (!is_region) verify(graph);
  std::vector<Need> misfits = Inspector(graph, standard).run();
  if (standard.target != nullptr) llvm::append_range(misfits, needs_of_values(graph, *standard.target, is_region));
  if (standard.target != nullptr && standard.target->is_explicit) {
    for (const Misfit& misfit : implicit_nodes(graph, *standard.target)) misfits.push_back({misfit, misfit.reason});
  }
  if (standard.lets_pass_through)
    std::erase_if(misfits, [&](const Misfit& misfit) { return !graph.nodes[misfit.node].op->is_known(); });
  llvm::stable_sort(misfits, [](const Misfit& a, const Misfit& b) { return a.node < b.node; });
  return misfits;
}

}  // namespace

void check(const Graph& graph) { misfits_in(graph, {}, false); }

std::vector<Misfit> check(const Graph& graph, const Target& target) {
  Target normal = target;
  normal.normalize();
  const std::vector<Need> needs = misfits_in(graph, {&normal}, false);
  return {needs.begin(), needs.end()};
}

std::vector<Need> unmet_needs(const Graph& graph, const Target& target) {
  const bool limits_values = target.static_shapes || !target.dtypes.empty() || !target.layouts;
  const auto was_left = [&](const Node& node) {
    const Op& op = *node.op;
    return passes_through(target, op) ? target.excess(op, node.args).has_value() : goes_with_layouts(target, op);
  };
  const bool may_have_any = limits_values || has_illegal_nodes(graph, target) || any_node(graph, was_left);
  return may_have_any ? misfits_in(graph, {&target, true}, false) : std::vector<Need>();
}

}  // namespace primref
