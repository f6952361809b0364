#include "pattern.h"

namespace primref {
namespace {

Tensor with_layout_of(const Tensor& tensor) { return Tensor::fresh(tensor.dtype(), tensor.shape(), tensor.strides()); }

}  // namespace

ChainPattern::ChainPattern(const Graph& graph, const Schedule& schedule, const ChainNodes& nodes, const Frame& frame,
                           const llvm::DenseSet<const void*>& planned) {
  llvm::DenseMap<const void*, Tensor> stand_ins;
  const auto stand_in_for = [&](const Tensor& declared) {
    Tensor& stand_in = stand_ins[declared.id()];
    if (stand_in) return stand_in;
    stand_in = with_layout_of(frame.resolve(declared).tensor());
    if (!planned.contains(declared.id())) sources_[stand_in.storage().get()] = {declared, stand_in};
    return stand_in;
  };
  for (const size_t member : nodes.members) {
    // The meta rules' checks are not made again, so the layout of every operand counts.
    graph.nodes[member].for_each_operand([&](const Tensor& operand) { stand_in_for(operand); });
    for (const Value& arg : graph.nodes[member].args) {
      arg.for_each_symbol([&](const Size& symbol) {
        if (llvm::none_of(symbols_, [&](const auto& known) { return same(known.first, symbol); }))
          symbols_.emplace_back(symbol, frame.symbols()(symbol));
      });
    }
  }
  result_ = with_layout_of(frame.resolve(graph.nodes[nodes.root()].results[0]).tensor());

  const auto concrete = [&](const Value& value) {
    return value.map_expressions(stand_in_for, [&](const Size& size) { return frame.symbols()(size); });
  };
  std::optional<GrownChain> grown =
      grow_chain(graph, schedule, nodes.root(), nodes.row_rank,
                 {concrete, [&](size_t node, int /*uses*/) { return std::ranges::binary_search(nodes.members, node); },
                  [](size_t /*node*/, const Chain::Step&) { return true; },
                  [&](size_t node, bool /*is_read_by_copy*/) { return nodes.is_copy(node); }});
  if (grown && grown->nodes.members == nodes.members) chain_ = std::move(grown->chain);
}

bool ChainPattern::suits(const Frame& frame) const {
  const auto is_as_before = [&](const Source& source) {
    if (!frame.has(source.declared)) return false;
    const Tensor actual = frame.resolve(source.declared).tensor();
    return same(actual.shape(), source.stand_in.shape()) && same(actual.strides(), source.stand_in.strides());
  };
  return llvm::all_of(llvm::make_second_range(sources_), is_as_before) &&
         llvm::all_of(symbols_, [&](const auto& known) { return same(frame.symbols()(known.first), known.second); });
}

std::optional<Chain> ChainPattern::chain_on(const Frame& frame) const {
  if (!chain_) return std::nullopt;
  const auto actual_for = [&](const Tensor& view) {
    const auto source = view ? sources_.find(view.storage().get()) : sources_.end();
    if (source == sources_.end()) return view;
    const Tensor actual = frame.resolve(source->second.declared).tensor();
    if (view.id() == source->second.stand_in.id()) return actual;
    return actual.view(view.shape(), view.strides(), actual.offset() + view.offset());
  };
  Chain chain = *chain_;
  for (Chain::Step& step : chain.steps) {
    for (Value& arg : step.args) arg = arg.map(actual_for, std::identity());
    for (Chain::Operand& operand : step.operands) operand.tensor = actual_for(operand.tensor);
  }
  return chain;
}

Tensor ChainPattern::planned_result() const { return with_layout_of(result_); }

}  // namespace primref
