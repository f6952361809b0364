// Applies rules until each call fits the target.
//
//   before   y = linear(x, w, b)
//   after    y = addmm(b, x, permute(w, [1, 0]))      (the target lists addmm)
#include <llvm/Support/SaveAndRestore.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/prims/prims.h>
#include <primref/prims/rewrite.h>

#include "index_adapter.h"
#include "passes.h"
#include "rewriter.h"
#include "strategies.h"

namespace primref {
namespace {

constexpr size_t kLongestChain = 64;

struct Settings {
  const Target& target;
  /// The caller's rules, by the op's full name, so that an unknown op can have a rule too.
  llvm::StringMap<const Stage*> callers_rules;
  const LoweringOptions& options;
  bool has_changed = false;
};

/// A builder that lowers each call as it is made, so that a rule's own calls are lowered in turn.
class Lowering : FactBuilder, public Rewriter {
 public:
  Lowering(const Scope& scope, Settings& settings)
      : FactBuilder(scope.ops()),
        Rewriter(scope, *this),
        settings_(settings),
        target_(settings.target),
        adapter_(*this, target_) {
    expect(source_.inputs.size() + 3 * source_.nodes.size());
  }

 private:
  Results rewrite(const Node& old) override {
    in_range_ = old.in_range;
    try {
      return within(old.op->signature.base, [&] { return fit(carried(old)); });
    } catch (const Error& error) {
      // The nodes that the failed rule has emitted are dead, unless the op writes. So the original node can stay for
      // the host.
      if (!settings_.options.partial || error.kind() != ErrorKind::unsupported || !effects_of(old).writes.empty())
        throw;
      chain_.clear();
      return append(mapped(old));
    }
  }

  Results call(const Op& op, Args args) override {
    Node node = node_for(op, std::move(args));
    node.in_range = in_range_ && op.indices.dtypes.contains(DType::int64);
    return fit(std::move(node));
  }

  Results fit(Node&& node) {
    const Op& op = *node.op;
    const Stage* callers_rule = llvm::is_contained(chain_, &op) ? nullptr : callers_rule_for(op);
    const bool is_nested_composite = op.form == Op::Form::composite && !chain_.empty();
    if (is_nested_composite && callers_rule == nullptr && !target_.lists(op))
      return expand_composite(op, std::move(node.args));
    const bool is_planned = node.is_settled || !op.is_known();
    Call call =
        is_planned ? Call(*this, op, std::move(node.args), std::move(node.results)) : plan(op, std::move(node.args));
    const bool must_expand = settings_.options.must_expand && settings_.options.must_expand(call);
    const Strategy strategy = callers_rule != nullptr ? Strategy{Strategy::Action::expand}
                              : op.is_known() ? choose_strategy(target_, call, node.in_range, facts, must_expand)
                                              : Strategy{Strategy::Action::keep};
    if (strategy.action == Strategy::Action::expand) return expand(call, strategy, callers_rule);
    if (strategy.action == Strategy::Action::adapt_indices) return adapt(std::move(call), std::move(node));
    return keep(std::move(call), std::move(node));
  }

  /// Regions are lowered here and not as they are mapped, since a rule may put them inside regions of its own.
  Results keep(Call&& call, Node&& node) {
    if (node.op->is_known() && node.op->regions.empty() && call.checks.unknown_sizes().empty())
      return record(std::move(call), std::move(node));
    node.args = std::move(call.args);
    if (!node.op->is_known()) node.results = std::move(call.results);
    for_each_region(node, [&](size_t position, const Region* region, const Graph& graph) {
      Scope scope = scope_of(*node.op, node.args, region, graph);
      scope.symbols = SizeMap();
      within(region_name(*node.op, position),
             [&] { node.args[position] = Value::Subgraph(std::make_shared<Graph>(Lowering(scope, settings_).run())); });
    });
    return append(std::move(node));  // Appending names the new symbols.
  }

  Results adapt(Call call, Node node) {
    const Results planned = call.results;
    enter(call.op);
    node.in_range = adapter_.adapt(call, node.in_range, chain_.front()->signature.base);
    chain_.pop_back();
    node.args = std::move(call.args);
    node.is_settled = false;
    Results results = fit(std::move(node));
    // The indices' dtype can decide a result's dtype and its layout.
    for (size_t i = 0; i < results.size() && !call.op.mutates(); ++i) {
      const Tensor layout = with_sizes_of(planned[i].tensor(), results[i].tensor(), call.checks.unknown_sizes());
      const Tensor result = cast(*this, results[i].tensor(), layout.dtype());
      results[i] = has_strides(result, layout.strides()) ? result : copy_as(*this, result, layout);
    }
    return results;
  }

  const Stage* callers_rule_for(const Op& op) const {
    return settings_.callers_rules.empty() ? nullptr : settings_.callers_rules.lookup(op.name());
  }

  /// A composite has no meta rule apart from its rule, so inside another rule it is expanded without being planned
  /// first.
  Results expand_composite(const Op& op, Args args) {
    op.signature.complete(args, op.takes_numbers);
    Call call(*this, op, std::move(args), Results());
    enter(op);
    op.rule(call);
    chain_.pop_back();
    return std::move(call.results);
  }

  Results expand(Call& call, const Strategy& strategy, const Stage* callers_rule) {
    enter(call.op);
    const std::string& op_name = chain_.front()->signature.base;
    emit_size_checks(*this, call, op_name);
    // Emit range checks only for a rule that would lose them. Any other rule hands the indices to an op that checks the
    // same range.
    const bool must_check = (strategy.keeps_indices_in_range || callers_rule != nullptr) && !in_range_;
    for (const IndexRange& range : must_check ? call.checks.ranges() : llvm::ArrayRef<IndexRange>()) {
      RangeCheck check = RangeCheck::of(call.op, range);
      check.op = op_name;
      emit_range_check(*this, std::move(check), range.applies);
    }
    // Nothing is known of the indices that a caller's rule makes.
    const llvm::SaveAndRestore<bool> in_range(
        in_range_, callers_rule == nullptr && (in_range_ || strategy.keeps_indices_in_range));
    const Stage& built_in = strategy.rule ? strategy.rule : call.op.rule;
    Results results = apply_rule(call, callers_rule != nullptr ? *callers_rule : built_in);
    chain_.pop_back();
    return results;
  }

  void enter(const Op& op) {
    if (chain_.size() == kLongestChain)
      fail(ErrorKind::unsupported, "the rules for {} lead on without end for the target '{}'", op.name(), target_.name);
    note_replacement();
    settings_.has_changed = true;
    chain_.push_back(&op);
  }

  Settings& settings_;
  const Target& target_;
  IndexAdapter adapter_;
  /// The ops whose rules are being applied, outermost first.
  std::vector<const Op*> chain_;
  /// Whether a rule in the chain guarantees that the indices of the calls under it are in range.
  bool in_range_ = false;
};

}  // namespace

Outcome lower_for(const Graph& graph, const Target& target, const LoweringOptions& options) {
  static const decltype(Job::rules) kNone;
  const auto& rules = options.rules != nullptr ? *options.rules : kNone;
  Settings settings{target, {}, options};
  llvm::StringSet<> used;
  if (!rules.empty()) for_each_node(graph, [&](const Node& node) { used.insert(node.op->name()); });
  for (const auto& [name, rule] : rules) {
    // A rule for an ATen op that neither primref nor the graph has is most likely misspelt.
    const bool is_foreign = llvm::StringRef(name).count('.') > 1 && !is_in_aten(name);
    settings.callers_rules[used.contains(name) || is_foreign ? name : ops_for(graph).at(name).name()] = &rule;
  }
  Graph lowered = Lowering(graph, settings).run();
  return settings.has_changed ? std::optional(std::move(lowered)) : std::nullopt;
}

Outcome expand_ops(const Graph& graph, llvm::function_ref<bool(const Op&)> selects) {
  const auto is_expanded = [&](const Op& op) { return op.rule && selects(op); };
  if (!any_node(graph, [&](const Node& node) { return is_expanded(*node.op); })) return std::nullopt;
  Target others;
  ops_for(graph).for_each([&](const Op& op) {
    if (!is_expanded(op)) others.ops.insert(&op);
  });
  return lower_for(graph, others);
}

}  // namespace primref
