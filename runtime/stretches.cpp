#include "stretches.h"

#include <llvm/ADT/StringSet.h>

namespace primref {
namespace {

/// Sizes that depend on data may differ in every run. Planning again then pays only if some value has the bytes of this
/// many blocks.
constexpr int64_t kLargeValue = 8;

/// The position of the last node that reads each value. For an output it is past the last node.
llvm::DenseMap<const void*, size_t> last_reads(const Graph& graph) {
  llvm::DenseMap<const void*, size_t> last;
  size_t position = 0;
  const auto note = [&](const Tensor& tensor) { last[tensor.id()] = position; };
  for (; position < graph.nodes.size(); ++position) {
    graph.nodes[position].for_each_operand(note);
    if (const auto& check = graph.nodes[position].range_check) note(check->index);
  }
  for (const Output& output : graph.outputs) output.value.for_each_tensor(note);
  for (const Mutation& mutation : graph.mutations) note(mutation.value);
  return last;
}

Graph part_of(const Graph& graph, size_t begin, size_t end, const Names& names,
              const llvm::DenseMap<const void*, size_t>& last_read) {
  Graph part{
      .nodes = {graph.nodes.begin() + static_cast<int64_t>(begin), graph.nodes.begin() + static_cast<int64_t>(end)},
      .registry = graph.registry};
  llvm::StringSet<> symbols;
  llvm::DenseSet<const void*> defined;
  const auto take_symbol = [&](const Size& symbol) {
    if (symbols.insert(describe(symbol)).second)
      part.inputs.push_back({"size of " + describe(symbol), as_scalar(symbol)});
  };
  const auto take_tensor = [&](const Tensor& tensor) {
    for_each_symbol_in(tensor, take_symbol);
    if (defined.insert(tensor.id()).second) part.inputs.push_back({std::string(names.of(tensor)), tensor});
  };
  for (const Node& node : part.nodes) {
    for_each_symbol_in(node, take_symbol);
    node.for_each_operand(take_tensor);
    if (node.range_check) take_tensor(node.range_check->index);
    for (const Value& result : node.results) {
      result.for_each_tensor([&](const Tensor& tensor) {
        if (defined.insert(tensor.id()).second && last_read.lookup(tensor.id()) >= end)
          part.outputs.push_back({std::string(names.of(tensor)), tensor});
      });
    }
  }
  return part;
}

}  // namespace

Stretch::Stretch(Graph graph, size_t begin, size_t end)
    : begin(begin), end(end), graph_(std::move(graph)), schedule_(graph_, false), planned_(graph_, schedule_, false) {}

bool Stretch::is_worth_planning(const Frame& frame, const Fusion& fusion) const {
  const auto is_large = [&](const Value& result) {
    const auto* tensor = result.get_if<Tensor>();
    return tensor != nullptr &&
           frame.evaluate(tensor->numel()) >= kLargeValue * fusion.block_bytes / size_of(tensor->dtype());
  };
  return llvm::any_of(graph_.nodes, [&](const Node& node) { return llvm::any_of(node.results, is_large); });
}

bool Stretch::run(Frame& frame, Backend& backend, const Fusion& fusion, Plan::Listener listener) {
  // At some sizes an op gives its result another layout than the graph declares, which a plan would count on.
  const auto lies_as_declared = [&](const Input& input) {
    const auto* declared = input.value.get_if<Tensor>();
    if (declared == nullptr) return frame.symbols().contains(*input.value.expression_if());
    if (!frame.has(*declared)) return false;
    const Tensor actual = frame.resolve(*declared).tensor();
    return has_strides(actual, unpack<Shape>(frame.resolve(declared->strides()))) &&
           same(actual.offset(), frame.evaluate(declared->offset()));
  };
  return llvm::all_of(graph_.inputs, lies_as_declared) && is_worth_planning(frame, fusion) &&
         planned_.run(frame, backend, listener) == PlannedGraph::Outcome::done;
}

std::vector<std::unique_ptr<Stretch>> stretches_of(const Graph& graph, const Schedule& schedule) {
  std::vector<std::unique_ptr<Stretch>> stretches;
  // A write to a storage that may alias another could change values that a stretch's plan takes to be separate.
  const auto is_written = [&](const Storage* storage) { return schedule.written.contains(storage); };
  if (llvm::any_of(schedule.maybe_shared, is_written)) return stretches;

  llvm::StringSet<> bound;
  const auto binds_symbols = [&](const Value& value) {
    const size_t before = bound.size();
    for_each_symbol_in(value, [&](const Size& symbol) { bound.insert(describe(symbol)); });
    return bound.size() > before;
  };
  for (const Input& input : graph.inputs) binds_symbols(input.value);
  const Names names(graph);
  const auto last_read = last_reads(graph);
  size_t begin = 0;
  const auto close_at = [&](size_t end) {
    if (end > begin + 1 && end - begin < graph.nodes.size())
      stretches.push_back(std::make_unique<Stretch>(part_of(graph, begin, end, names, last_read), begin, end));
    begin = end + 1;
  };
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    if (llvm::count_if(node.results, binds_symbols) > 0 || !node.op->regions.empty() || node.op->uses_addresses)
      close_at(position);
  }
  close_at(graph.nodes.size());
  return stretches;
}

}  // namespace primref
