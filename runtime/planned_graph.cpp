#include "planned_graph.h"

#include <llvm/ADT/MapVector.h>
#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>

#include <bit>

namespace primref {
namespace {

constexpr size_t kMostPlans = 32;

std::string_view obstacle_to_plans(const Graph& graph, const Schedule& schedule, bool is_region) {
  for (const Input& input : graph.inputs) {
    if (is_region && input.value.expression_if() != nullptr) return "a number may change with each turn of a loop";
    const auto* tensor = input.value.get_if<Tensor>();
    if (tensor == nullptr) continue;
    if (input.layout_need >= LayoutNeed::offset) return "the values depend on where an input lies in its storage";
    const Storage* storage = tensor->storage().get();
    if (schedule.written.contains(storage) && (schedule.inputs_on.lookup(storage) > 1 || !dense_order(*tensor)))
      return "a written input does not have a block of memory to itself";
  }
  const auto updates_carried = [](const Schedule::Step& step) { return step.donated_input.has_value(); };
  if (llvm::any_of(schedule.steps, updates_carried)) return "a plan would copy a tensor that a loop updates in place";
  return graph.has_verdict() && !graph.mutations.empty() ? "the writes depend on the verdict" : "";
}

llvm::DenseSet<int64_t> concrete_sizes_of(const Graph& graph) {
  llvm::DenseSet<int64_t> sizes;
  const auto note = [&](const Tensor& tensor) {
    for (const Size& size : llvm::concat<const Size>(tensor.shape(), tensor.strides())) {
      if (size.is_concrete() && size.value() <= INT32_MAX) sizes.insert(size.value());
    }
  };
  for_each_node(graph, [&](const Node& node) { node.for_each_operand(note); });
  return sizes;
}

bool fills_storage(const Tensor& tensor) { return same(tensor.offset(), 0) && dense_order(tensor); }

}  // namespace

int64_t Plan::alignment_of(const Tensor& tensor) {
  return int64_t{1} << std::countr_zero(reinterpret_cast<uintptr_t>(tensor.data()) | 16);
}

PlannedGraph::PlannedGraph(const Graph& graph, const Schedule& schedule, bool is_region)
    : graph_(graph), obstacle_(obstacle_to_plans(graph, schedule, is_region)), symbols_(symbols_of(graph)) {}

void PlannedGraph::keep_storages_as_outputs(Graph& bound, Entry& entry) const {
  llvm::DenseMap<const Storage*, size_t> inputs;
  for (size_t i = 0; i < bound.inputs.size(); ++i)
    bound.inputs[i].value.for_each_tensor([&](const Tensor& input) { inputs[input.storage().get()] = i; });
  llvm::MapVector<const Storage*, Tensor> holders;
  llvm::DenseMap<const Storage*, int64_t> reaches;
  for (size_t i = 0; i < bound.outputs.size(); ++i) {
    const auto* output = bound.outputs[i].value.get_if<Tensor>();
    const auto is_new_value = [&](const Mutation& mutation) {
      return mutation.value.id() == graph_.outputs[i].value.tensor().id();
    };
    if (output == nullptr || llvm::any_of(graph_.mutations, is_new_value)) continue;
    if (const auto input = inputs.find(output->storage().get()); input != inputs.end()) {
      entry.places.push_back({i, *output, true, input->second});
      continue;
    }
    const auto holder = holders.insert({output->storage().get(), {}}).first;
    int64_t& reach = reaches[holder->first];
    if (output->bytes_needed() >= reach && fills_storage(*output)) {
      holder->second = *output;
    } else if (output->bytes_needed() > reach) {
      holder->second = {};
    }
    reach = std::max(reach, output->bytes_needed());
    entry.places.push_back({i, *output, false, static_cast<size_t>(holder - holders.begin())});
  }
  // If no output covers a whole storage, the plan outputs the value that created the storage.
  const bool reshapes_handles = any_node(bound, [](const Node& node) { return node.op->reshapes_handle; });
  for (const Node& node : bound.nodes) {
    for (const Value& result : node.results) {
      const auto* tensor = result.get_if<Tensor>();
      const auto holder = tensor != nullptr ? holders.find(tensor->storage().get()) : holders.end();
      if (holder == holders.end() || holder->second) continue;
      if (reshapes_handles || !fills_storage(*tensor)) fail(ErrorKind::unsupported, "an output has no plain storage");
      holder->second = *tensor;
    }
  }
  bound.outputs.clear();
  const Names names(bound);
  for (const auto& [storage, holder] : holders) {
    entry.results.push_back(holder);
    bound.outputs.push_back({std::string(names.of(holder)), holder});
  }
  for (const Place& place : entry.places) {
    if (!place.is_on_input && place.layout.bytes_needed() > entry.results[place.holder].bytes_needed())
      fail(ErrorKind::unsupported, "an output reaches beyond the value that it views");
  }
}

void PlannedGraph::prepare(Entry& entry, const Tensors& inputs, Backend& backend) const {
  SizeBindings sizes;
  for (const auto& [symbol, value] : llvm::zip(symbols_, entry.key)) sizes.symbols[describe(symbol)] = value;
  Graph bound = symbols_.empty() ? graph_ : bind_sizes(graph_, sizes);
  keep_storages_as_outputs(bound, entry);
  const Graph lowered = decompose(bound, {.target = *backend.plan_target()});
  PlanRequest request{lowered, inputs, entry.results};
  if (!symbols_.empty()) request.fixed_sizes = concrete_sizes_of(graph_);
  entry.plan = backend.plan(request);
}

PlannedGraph::Entry& PlannedGraph::entry_for(const Frame& frame, const Tensors& inputs, Backend& backend) {
  std::vector<int64_t> key;
  for (const Size& symbol : symbols_) key.push_back(frame.evaluate(symbol));
  for (const Tensor& input : inputs) key.push_back(input ? Plan::alignment_of(input) : 0);
  const auto found = llvm::find_if(entries_, [&](const Entry& entry) { return entry.key == key; });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return entries_.front();
  }
  Entry entry{std::move(key)};
  try {
    prepare(entry, inputs, backend);
  } catch (const Error& error) {
    // If the graph refuses these sizes, running the nodes one by one gives the error.
    if (!error.is_refusal() && error.kind() != ErrorKind::unsupported) throw;
    entry.obstacle = error.what();
  }
  if (entries_.size() == kMostPlans) entries_.pop_back();
  return entries_.emplace_front(std::move(entry));
}

PlannedGraph::Outcome PlannedGraph::run(Frame& frame, Backend& backend, Plan::Listener listener) {
  const auto is_known = [&](const Size& symbol) { return frame.symbols().contains(symbol); };
  const auto give_up = [&](std::string_view obstacle) {
    if (listener) {
      listener("", 0);
      listener(fmt::format("no plan: {}", obstacle), 0);
    }
    return Outcome::no_plan;
  };
  if (!obstacle_.empty()) return give_up(obstacle_);
  if (!llvm::all_of(symbols_, is_known)) return give_up("a size depends on data");
  Tensors inputs;
  for (const Input& input : graph_.inputs)
    inputs.push_back(input.value.get_if<Tensor>() != nullptr ? frame.resolve(input.value).tensor() : Tensor());
  const Entry& entry = entry_for(frame, inputs, backend);
  if (!entry.plan) return give_up(entry.obstacle);
  Tensors results;
  for (const Tensor& layout : entry.results)
    results.push_back(backend.allocate_for(Tensor::fresh(layout.dtype(), layout.shape(), layout.strides())));
  if (!entry.plan->run(inputs, results, listener)) return Outcome::refused;
  for (const auto& [output, layout, is_on_input, holder] : entry.places) {
    const Tensor& memory = (is_on_input ? inputs : results)[holder];
    frame.bind(graph_.outputs[output].value,
               Tensor(layout.dtype(), layout.shape(), layout.strides(), layout.offset(), memory.storage()));
  }
  return Outcome::done;
}

}  // namespace primref
