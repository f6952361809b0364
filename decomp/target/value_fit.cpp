// Whether a graph's values fit a target: their dtypes, their ranks, their sizes and their layouts.
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>

#include <map>

#include "fit.h"
#include "needs.h"

namespace primref {
namespace {

std::string bound_text(const Size& symbol, const Node& maker) {
  const auto [low, high] = symbol.range();
  std::string most = high == INT64_MAX ? "" : std::to_string(high);
  // A count of true elements is bounded by the size of its mask, even where that has no bound itself.
  maker.for_each_operand([&](const Tensor& operand) {
    const bool is_counted = is_mask(operand.dtype()) || maker.op->is_form_of(aten().nonzero);
    if (most.empty() && is_counted && !same(operand.numel(), symbol)) most = describe(operand.numel());
  });
  if (low <= 0) return most.empty() ? "has no bound" : "is at most " + most;
  return most.empty() ? fmt::format("is at least {}", low) : fmt::format("lies from {} to {}", low, most);
}

/// Each symbol is reported once, at the first node that has it.
void add_symbolic_sizes(const Graph& graph, bool is_region, std::vector<Need>& needs) {
  struct Uses {
    size_t first;
    Size symbol;
    size_t last = SIZE_MAX;
    size_t count = 0;
  };
  llvm::StringMap<std::string> inputs;
  for (const Input& input : graph.inputs)
    for_each_symbol_in(input.value, [&](const Size& symbol) { inputs.try_emplace(describe(symbol), input.name); });
  if (is_region) for_each_captured_symbol(graph, [&](const Size& symbol) { inputs.try_emplace(describe(symbol)); });
  std::map<std::string, Uses> symbols;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (graph.nodes[i].on_host) continue;
    for_each_symbol_in(graph.nodes[i], [&](const Size& symbol) {
      Uses& uses = symbols.try_emplace(describe(symbol), Uses{i, symbol}).first->second;
      uses.count += std::exchange(uses.last, i) != i ? 1 : 0;
    });
  }
  for (const auto& [name, uses] : symbols) {
    if (is_region && inputs.count(name) != 0) continue;
    const Node& node = graph.nodes[uses.first];
    const std::string reach =
        fmt::format("it {}, and is in {}", bound_text(uses.symbol, inputs.count(name) == 0 ? node : Node()),
                    counted(uses.count, "node"));
    if (inputs.count(name) != 0) {
      needs.push_back(
          {{uses.first, fmt::format("the size {} of the input '{}' is not bound; {}", name, inputs[name], reach),
            fmt::format("give --input-shape {}=... or --size {}=N", inputs[name], name)},
           "size " + name});
      continue;
    }
    const std::string from =
        node.origin && !node.origin->op.empty() ? fmt::format(", lowered from {}", node.origin->op) : "";
    needs.push_back(
        {{uses.first, fmt::format("the size {} depends on data, by {}{}; {}", name, node.op->name(), from, reach),
          "pad to the bound in the model, as where and nonzero_static do; or --partial leaves those nodes to the host"},
         "size " + name});
  }
}

/// A tensor that the node reads or gives in a dtype that the target lacks.
Tensor foreign_value(const Graph& graph, size_t position, const Target& target) {
  const Node& node = graph.nodes[position];
  const auto is_fixed_result = [&](const Tensor& tensor) {
    // Ops such as `sort` always give int64 positions. Narrowing puts a cast for each result right after the op, so step
    // back over the casts.
    size_t maker = position;
    while (maker > 0 && graph.nodes[maker].op->kind == OpKind::copy) --maker;
    const auto is_same = [&](const Tensor& result) { return result.id() == tensor.id(); };
    return tensor.dtype() == DType::int64 && graph.nodes[maker].op->gives_positions &&
           graph.nodes[maker].any_result(is_same);
  };
  Tensor foreign;
  const auto inspect = [&](const Tensor& tensor) {
    if (!foreign && !target.holds(tensor.dtype()) && !is_fixed_result(tensor)) foreign = tensor;
  };
  for (const Value& arg : node.args) arg.for_each_tensor(inspect);
  node.for_each_result(inspect);
  return foreign;
}

std::string remedy_for(DType dtype, const Target& target) {
  if (dtype == DType::int64) return "decompose narrows it, if its op and its numbers allow that";
  const std::string usual = "convert it in the model, or leave the node to the host with --partial";
  const bool may_be_removed = is_complex(dtype) || dtype == DType::float32;
  return may_be_removed && target.layouts ? usual + R"(; within a model, decompose removes it for "layouts": false)"
                                          : usual;
}

}  // namespace

std::vector<Need> needs_of_values(const Graph& graph, const Target& target, bool is_region) {
  std::vector<Need> needs;
  if (target.static_shapes) add_symbolic_sizes(graph, is_region, needs);
  if (target.dtypes.empty() && target.layouts && target.asserts == Asserts::keep) return needs;
  std::optional<Names> names;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.on_host) continue;
    const auto add = [&](std::string subject, std::string reason, std::string remedy) {
      needs.push_back({{i, std::move(reason), std::move(remedy)}, std::move(subject)});
    };
    if (const Tensor foreign = foreign_value(graph, i, target)) {
      if (!names) names.emplace(graph);
      add(fmt::format("dtype {}", foreign.dtype()),
          fmt::format("'{}' is {}, and the target has no {}", names->of(foreign), foreign, foreign.dtype()),
          remedy_for(foreign.dtype(), target));
    }
    const bool has_rank_limit = target.max_rank < kMaxRank && !node.is(aten().view_copy);
    if (const int64_t rank = has_rank_limit ? highest_rank(node.args, node.results) : 0; rank > target.max_rank) {
      add("rank " + node.op->name(),
          fmt::format("{} has a tensor of {} dims, and the target takes {}", node.op->name(), rank, target.max_rank),
          "decompose reshapes it if it can; else give the op a rule");
    }
    if (!target.layouts && !node.op->mutates() && gives_view(node))
      add("view", fmt::format("{} gives a view, and the target has none", node.op->name()),
          "copy it, as decompose does");
    if (target.asserts != Asserts::keep && node.op->is_assert())
      add("assert", "the target takes no asserts", "decompose for the target");
  }
  return needs;
}

}  // namespace primref
