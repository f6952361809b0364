#include <primref/prims/prims.h>

#include "rewriter.h"
#include "steps.h"
#include "target/fit.h"

namespace primref {
namespace {

/// The facts here come from no assert, so they show which indices stay in range whatever the inputs.
class VerdictBuilder : FactBuilder, public Rewriter {
 public:
  explicit VerdictBuilder(const Graph& graph) : Rewriter(graph, *this) {}

 private:
  Results rewrite(const Node& old) override {
    Node node = mapped(old);
    if (!old.op->is_known()) return append(std::move(node));
    if (old.op->is_assert() && old.op->is_prim()) {
      const auto* holds = node.args[0].get_if<Tensor>();
      note(holds != nullptr ? view(*this, cast(*this, *holds, DType::boolean), {})
                            : truth_of(unpack<Size>(node.args[0]) != 0));
      return {};
    }
    const Call call = plan(*old.op, node.args);
    for (const IndexRange& range : call.checks.ranges()) {
      if (facts.proves(range.index, node.in_range ? 0 : range.low, range.high) || !possibly(range.high > 0)) continue;
      const auto [least, most] = integer_range(range.index.dtype());
      const Tensor safe = minimum(*this, maximum(*this, range.index, node.in_range ? 0 : max(range.low, least)),
                                  min(range.high - 1, most));
      // An index that is marked in range has had an assert of its own.
      if (!node.in_range) note(logical_or(*this, all(*this, eq(*this, safe, range.index)), truth_of(!range.applies)));
      replace_index(node, range.index, safe);
    }
    return append(std::move(node));
  }

  /// One tensor may index several dims, whose ranges come in the order of the arguments.
  static void replace_index(Node& node, const Tensor& index, const Tensor& safe) {
    bool is_done = false;
    const auto replace = [&](const Tensor& tensor) {
      return tensor.id() == index.id() && !std::exchange(is_done, true) ? safe : tensor;
    };
    for (size_t i = 0; i < node.args.size(); ++i) {
      if (holds_indices(*node.op, i))
        node.args[i] = node.args[i].map(replace, [](const Size& symbol) { return symbol; });
    }
  }

  Tensor truth_of(const Condition& condition) { return scalar_tensor(*this, condition.indicator(), DType::boolean); }
  void note(const Tensor& holds) { verdict_ = verdict_ ? logical_and(*this, verdict_, holds) : holds; }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    if (!results.empty() && results.back().is_verdict) {
      note(results.back().value.tensor());
      results.back().value = verdict_;
      return results;
    }
    origin = nullptr;
    results.push_back(
        {.name = names.take("checks_hold"), .value = verdict_ ? verdict_ : truth_of(true), .is_verdict = true});
    return results;
  }

  Tensor verdict_;
};

}  // namespace

Graph with_verdict(const Graph& graph) {
  Graph result = VerdictBuilder(graph).run();
  // It describes outputs that are now one short.
  if (result.outputs.size() > graph.outputs.size()) result.calling_convention.clear();
  return result;
}

}  // namespace primref
