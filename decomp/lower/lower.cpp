// Applies rules until each call fits the target.
#include <llvm/Support/SaveAndRestore.h>
#include <primref/decomp/decompose.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>
#include <primref/prims/rewrite.h>

#include "index_adapter.h"
#include "rewriter.h"
#include "target/fit.h"
#include "workarounds.h"

namespace primref {
namespace {

constexpr size_t kLongestChain = 64;

/// A builder that lowers each call as it is made, so that a rule's own calls are lowered in turn.
class Lowering : FactBuilder, public Rewriter {
 public:
  Lowering(const Graph& graph, const DecomposeOptions& options)
      : Rewriter(graph, *this), options_(options), target_(options.target), adapter_(*this, target_) {
    expect(graph.inputs.size() + 3 * graph.nodes.size());
    for (const std::string& op : options.keep) target_.add(op);
    for (const auto& [name, rule] : options.rules) {
      const bool is_in_graph =
          llvm::any_of(graph.nodes, [&name = name](const Node& node) { return node.op->name() == name; });
      const bool is_foreign = !name.starts_with("aten.") && llvm::StringRef(name).count('.') > 1;
      own_rules_[is_in_graph || is_foreign ? name : ops().at(name).name()] = &rule;
    }
  }

 private:
  Results rewrite(const Node& old) override {
    Node node = carried(old);
    for (Value& arg : node.args) {
      if (const auto* subgraph = arg.get_if<Value::Subgraph>())
        arg = Value::Subgraph(std::make_shared<Graph>(decompose(**subgraph, options_for_subgraph())));
    }
    is_vouched_ = old.in_range;
    try {
      return within(old.op->signature.base, [&] { return fit(std::move(node)); });
    } catch (const Error& error) {
      // What its rule has emitted so far is dead, unless that has written.
      if (!options_.partial || error.kind() != ErrorKind::unsupported || old.op->mutates()) throw;
      chain_.clear();
      return append(mapped(old));
    }
  }

  /// The op that holds it fixes its outputs.
  DecomposeOptions options_for_subgraph() const {
    DecomposeOptions inner = options_;
    inner.sizes = {};
    if (inner.target.asserts == Asserts::output) inner.target.asserts = Asserts::keep;
    return inner;
  }

  Results call(const Op& op, Args args) override {
    Node node = node_for(op, std::move(args));
    node.in_range = is_vouched_ && !op.indices.name.empty() && op.indices.name != "mask";
    return fit(std::move(node));
  }

  Results fit(Node&& node) {
    const Op& op = *node.op;
    const Stage* own_rule = llvm::is_contained(chain_, &op) ? nullptr : own_rule_for(op);
    if (!op.is_known() && own_rule == nullptr) return record(std::move(node), nullptr);
    if (op.form == Op::Form::composite && own_rule == nullptr && !node.is_settled && !chain_.empty() &&
        !target_.lists(op))
      return expand_composite(op, std::move(node.args));
    // Only the meta rule knows whether a call with indices sums duplicates.
    node.is_settled = node.is_settled && op.indices.name.empty();
    const bool must_plan = op.is_known() && !node.is_settled;
    Call call =
        must_plan ? plan(op, std::move(node.args)) : Call(*this, op, std::move(node.args), std::move(node.results));
    if (own_rule != nullptr) return expand(call, *own_rule, false);

    auto found = obstacles(target_, call, node.in_range, facts);
    if (!found.empty() && found.back().obstacle == Obstacle::mutation) found.pop_back();  // for functionalization
    if (found.empty()) return keep(std::move(call), std::move(node));
    const Obstacle obstacle = found.front().obstacle;
    // A later step takes addresses and `empty` out of a graph that has no layouts.
    if (!target_.layouts && (op.family() == "as_strided" || op.family() == "empty_strided"))
      return keep(std::move(call), std::move(node));
    if (obstacle <= Obstacle::limit && op.form == Op::Form::defined) {
      if (auto results = work_around_op(call, obstacle, node.in_range)) return std::move(*results);
    }
    if (obstacle >= Obstacle::index_dtype && can_adapt(call, found.back().obstacle == Obstacle::negatives)) {
      return adapt(std::move(call), std::move(node));
    }
    if (const Stage workaround = workaround_for(obstacle, call))
      return expand(call, workaround, obstacle <= Obstacle::limit);
    if (op.rule) return expand(call, op.rule, vouches_for_indices(op));
    if (options_.partial) return keep(std::move(call), std::move(node));
    const auto excess = obstacle == Obstacle::limit ? target_.excess(op, call.args) : std::nullopt;
    give_up(op, excess ? "is a prim that the target limits: " + *excess : "is a prim, and the target does not take it");
  }

  /// These emit only calls that the target takes, so they cannot lead back to the op.
  std::optional<Results> work_around_op(Call& call, Obstacle obstacle, bool in_range) {
    const std::string_view family = call.op.family();
    if (family == "index" || family == "index_put") {
      if (has_mask(call.arg<Tensors>(1))) return expand(call, remove_masks, false);
      if (const Stage rule = along_one_axis(call, target_, in_range, facts)) return expand(call, rule, true);
    }
    const Stage rule = obstacle == Obstacle::limit ? within_limit(call, target_) : Stage();
    return rule ? std::optional(expand(call, rule, false)) : std::nullopt;
  }

  /// Wrapping needs each index's range, which a call with a mask or a composite op doesn't state.
  static bool can_adapt(const Call& call, bool must_wrap) {
    if (call.op.form == Op::Form::composite) return false;
    return !must_wrap || (call.op.indices.negatives == Negatives::wrapped && !call.checks.refuses_data());
  }

  Stage workaround_for(Obstacle obstacle, const Call& call) const {
    const Op& op = call.op;
    if (op.form != Op::Form::defined) return {};
    if (obstacle == Obstacle::half_sum) return op.mutates() ? widen_sum : Stage();
    if (obstacle > Obstacle::limit) return op.is_prim() ? remove_masks : Stage();
    if (op.family() == "all" && target_.lists(ops().at("any.dims"))) return all_by_any;
    if (op.family() == "as_strided_scatter" && !target_.mutation) return scatter_by_address;
    if (op.family() != "scatter_reduce") return {};
    const Reduction reduction = parse_reduction(call.arg<std::string_view>(4));
    return reduction == Reduction::sum || reduction == Reduction::mean ? scatter_by_index_put : Stage();
  }

  Results keep(Call&& call, Node&& node) {
    if (call.checks.unknown_sizes().empty()) return record(std::move(call), std::move(node));
    node.args = std::move(call.args);
    return append(std::move(node));  // which gives the new symbols their names
  }

  Results adapt(Call call, Node node) {
    const Results planned = call.results;
    enter(call.op);
    node.in_range = adapter_.adapt(call, node.in_range, chain_.front()->signature.base);
    chain_.pop_back();
    node.args = std::move(call.args);
    Results results = append(std::move(node));
    // The indices' dtype can decide a result's dtype and its layout.
    for (size_t i = 0; i < results.size() && !call.op.mutates(); ++i) {
      const Tensor layout = with_sizes_of(planned[i].tensor(), results[i].tensor(), call.checks.unknown_sizes());
      const Tensor result = cast(*this, results[i].tensor(), layout.dtype());
      results[i] = has_strides(result, layout.strides()) ? result : copy_as(*this, result, layout);
    }
    return results;
  }

  const Stage* own_rule_for(const Op& op) const { return own_rules_.empty() ? nullptr : own_rules_.lookup(op.name()); }

  /// Its meta rule is its rule, so within another rule there is nothing to plan or to compare with.
  Results expand_composite(const Op& op, Args args) {
    op.signature.complete(args, op.takes_numbers);
    Call call(*this, op, std::move(args), Results());
    enter(op);
    const llvm::SaveAndRestore<bool> vouched(is_vouched_, is_vouched_ || vouches_for_indices(op));
    op.rule(call);
    chain_.pop_back();
    return std::move(call.results);
  }

  Results expand(Call& call, const Stage& rule, bool vouches) {
    enter(call.op);
    const std::string& op_name = chain_.front()->signature.base;
    for (const Deferred& check : call.checks.deferred())
      require(*this, check.condition, op_name + ": " + check.message);
    // A rule that doesn't vouch for the indices hands them to an op that checks the same range.
    const bool is_callers = &rule == own_rule_for(call.op);
    const bool must_check = (vouches || is_callers) && !is_vouched_;
    for (const IndexRange& range : must_check ? call.checks.ranges() : llvm::ArrayRef<IndexRange>()) {
      RangeCheck check = RangeCheck::of(call.op, range);
      check.op = op_name;
      emit_range_check(*this, std::move(check), range.applies);
    }
    // Nothing is known of the indices that a caller's rule makes.
    const bool was_vouched = is_vouched_;
    is_vouched_ = !is_callers && (was_vouched || vouches);
    Results results = apply_rule(call, rule);
    is_vouched_ = was_vouched;
    chain_.pop_back();
    return results;
  }

  void enter(const Op& op) {
    if (chain_.size() == kLongestChain) give_up(op, "leads on without end");
    note_replacement();
    chain_.push_back(&op);
  }

  [[noreturn]] void give_up(const Op& op, std::string_view why) const {
    std::string path;
    for (const Op* step : llvm::ArrayRef<const Op*>(chain_).take_front(8)) path += step->name() + " -> ";
    fail(ErrorKind::unsupported, "no rule leads to the target '{}': {}{}, which {}", target_.name, path, op.name(),
         why);
  }

  const DecomposeOptions& options_;
  Target target_;
  IndexAdapter adapter_;
  llvm::StringMap<const Stage*> own_rules_;
  /// The ops whose rules are being applied, outermost first.
  std::vector<const Op*> chain_;
  /// Whether a rule in the chain guarantees that the indices of the calls under it are in range.
  bool is_vouched_ = false;
};

}  // namespace

Graph lower(const Graph& graph, const DecomposeOptions& options) { return Lowering(graph, options).run(); }

}  // namespace primref
