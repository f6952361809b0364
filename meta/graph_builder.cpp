#include <llvm/ADT/DenseSet.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/meta/graph_builder.h>

namespace primref {

void NamePool::catch_up() {
  if (unread_ == nullptr) return;
  const Graph& graph = *std::exchange(unread_, nullptr);
  for (const Input& input : graph.inputs) reserve(input.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.names) reserve(name);
  }
  for (const Size& symbol : symbols_of(graph)) reserve(describe(symbol));
  for_each_node(graph, [&](const Node& node) {
    for_each_region(node, [&](size_t, const Region*, const Graph& region) {
      for (const Size& symbol : symbols_of(region)) reserve(describe(symbol));
    });
  });
}

void NamePool::reserve_symbol(std::string_view name) {
  reserve(name);
  if (outer_ != nullptr) outer_->reserve_symbol(name);
}

std::string NamePool::take(std::string stem) {
  catch_up();
  const auto [entry, is_free] = taken_.try_emplace(stem, 0);
  if (is_free) return stem;
  int& suffix = entry->second;
  stem += '_';
  for (;;) {
    std::string name = stem + std::to_string(++suffix);
    if (taken_.try_emplace(name, 0).second) return name;
  }
}

std::string NamePool::take_symbol(char letter) {
  if (outer_ != nullptr) return outer_->take_symbol(letter);
  catch_up();
  for (;;) {
    std::string name = fmt::format("{}{}", letter, symbols_++);
    if (taken_.try_emplace(name, 0).second) return name;
  }
}

void GraphBuilder::nest_in(GraphBuilder& outer) {
  outer_ = &outer;
  names.take_symbols_from(outer.names);
  origin = outer.origin;
}

bool GraphBuilder::is_bound(const std::string& symbol) const {
  return bound_symbols_.contains(symbol) || (outer_ != nullptr && outer_->is_bound(symbol));
}

Value GraphBuilder::add_input(Input input) {
  names.reserve(input.name);
  input.value.for_each_tensor([&](const Tensor& tensor) { places_[tensor.id()] = {-1, graph_.inputs.size()}; });
  for_each_symbol_in(input.value, [&](const Size& symbol) {
    names.reserve_symbol(describe(symbol));
    bound_symbols_.insert(describe(symbol));
  });
  return graph_.inputs.emplace_back(std::move(input)).value;
}

Tensor GraphBuilder::add_input(std::string name, DType dtype, Sizes shape) {
  return add_input({.name = std::move(name), .value = Tensor::fresh(dtype, shape)}).tensor();
}

Size GraphBuilder::new_symbol(Interval range, const Results& declared) {
  std::optional<Size> unbound;
  for (const Value& result : declared) {
    for_each_symbol_in(result, [&](const Size& symbol) {
      if (!unbound && !is_bound(describe(symbol))) unbound = symbol;
    });
  }
  if (!unbound) return Size::symbol(names.take_symbol(), range);
  bound_symbols_.insert(describe(*unbound));
  names.reserve(describe(*unbound));
  return Size::symbol(describe(*unbound),
                      {std::max(range.low, unbound->range().low), std::min(range.high, unbound->range().high)});
}

Call GraphBuilder::plan(const Op& op, Args args) {
  // No node binds these symbols, so their names need only differ from the graph's.
  return {*this, op, std::move(args), [this](Interval range) { return Size::symbol(names.take("count"), range); }};
}

Node GraphBuilder::node_for(const Op& op, Args args) const {
  return {.op = unowned(op), .args = std::move(args), .origin = origin};
}

Results GraphBuilder::call(const Op& op, Args args) { return append(node_for(op, std::move(args))); }

Results GraphBuilder::append(Node node) {
  const Op& op = *node.op;
  if (node.is_settled) {
    const Checker nothing_open(op.indices, {});
    return record(std::move(node), &nothing_open);
  }
  return within(op.signature.base, [&] {
    if (!op.is_known()) return record(std::move(node), nullptr);
    const auto symbol = [&](Interval range) { return new_symbol(range, node.results); };
    Call call(*this, op, std::move(node.args), symbol);
    return record(std::move(call), std::move(node));
  });
}

void GraphBuilder::expect(size_t nodes) {
  graph_.nodes.reserve(nodes);
  places_.reserve(nodes);
}

Results GraphBuilder::record(Call&& call, Node&& node) {
  node.args = std::move(call.args);
  node.results = std::move(call.results);
  return record(std::move(node), &call.checks);
}

Results GraphBuilder::record(Node&& node, const Checker* checks) {
  const bool was_settled = node.is_settled;
  if (!was_settled) {
    node.for_each_operand([&](const Tensor& operand) { name_at(operand); });
    const Op& op = *node.op;
    const bool checks_ranges = checks != nullptr && !checks->ranges().empty() && !(node.in_range && op.is_prim());
    node.may_refuse =
        checks == nullptr || op.is_assert() || !checks->deferred().empty() || checks->refuses_data() || checks_ranges;
    // Whether a write is valid also depends on which operands overlap, and only the meta rule knows of sums.
    node.is_settled = checks != nullptr && checks->leaves_nothing_open() && !checks->sums_duplicates() &&
                      op.signature.writes.empty() && op.also_writes.empty() && op.regions.empty() && is_static(node);
    has_resized_ = has_resized_ || op.reshapes_handle || op.signature.has_out();
  }
  if (node.names.size() > node.results.size()) {
    fail(ErrorKind::value, "there is room for {}, not {}", counted(node.results.size(), "output"), node.names.size());
  }
  if (!node.is_settled) note_assertion(*node.op, node.args);
  node.names.resize(node.results.size());
  for (size_t i = 0; i < node.results.size(); ++i) {
    Value& result = node.results[i];
    const Place place{std::ssize(graph_.nodes), i};
    if (const auto* tensor = result.get_if<Tensor>();
        tensor != nullptr && !places_.try_emplace(tensor->id(), place).second) {
      result = tensor->alias();
      places_[result.tensor().id()] = place;
    }
    if (node.names[i].empty()) {
      node.names[i] = names.take(name_prefix + llvm::StringRef(node.op->signature.base).trim('_').str());
    } else if (!was_settled) {
      names.reserve(node.names[i]);
    }
    if (node.is_settled) continue;
    for_each_symbol_in(result, [&](const Size& symbol) {
      if (bound_symbols_.insert(describe(symbol)).second) names.reserve_symbol(describe(symbol));
    });
  }
  return graph_.nodes.emplace_back(std::move(node)).results;
}

std::string& GraphBuilder::name_at(const Tensor& tensor) {
  const auto found = places_.find(tensor.id());
  if (found == places_.end()) fail(ErrorKind::value, "the tensor {} is not a value of the graph being built", tensor);
  const auto [node, position] = found->second;
  return node < 0 ? graph_.inputs[position].name : graph_.nodes[node].names[position];
}

const std::string& GraphBuilder::name_of(const Tensor& tensor) { return name_at(tensor); }

void GraphBuilder::rename(const Tensor& tensor, std::string name) {
  names.reserve(name);
  name_at(tensor) = std::move(name);
}

const Node* GraphBuilder::producer(const Tensor& tensor) const {
  const auto found = places_.find(tensor.id());
  return found == places_.end() || found->second.node < 0 ? nullptr : &graph_.nodes[found->second.node];
}

std::vector<Output> GraphBuilder::numbered_outputs(llvm::ArrayRef<Value> values) {
  std::vector<Output> outputs;
  for (const Value& value : values) {
    outputs.push_back({names.take(values.size() == 1 ? "output" : fmt::format("output_{}", outputs.size())), value});
  }
  return outputs;
}

Graph GraphBuilder::finish(std::vector<Output> outputs, std::vector<Mutation> mutations) {
  llvm::StringMap<Tensor> named;
  llvm::DenseSet<const void*> settled;
  llvm::StringSet<> wanted;
  for (const Output& output : outputs) {
    names.reserve(output.name);
    wanted.insert(output.name);
    const auto* tensor = output.value.get_if<Tensor>();
    if (tensor == nullptr || name_of(*tensor) != output.name) continue;
    settled.insert(tensor->id());
    named[output.name] = *tensor;
  }
  // A name that its output has already can be in no other's way.
  for (Node& node :
       named.size() < wanted.size() ? llvm::MutableArrayRef<Node>(graph_.nodes) : llvm::MutableArrayRef<Node>()) {
    for (size_t i = 0; i < node.results.size(); ++i) {
      const auto* tensor = node.results[i].get_if<Tensor>();
      const bool is_in_the_way = tensor != nullptr && wanted.contains(node.names[i]) && !settled.contains(tensor->id());
      if (is_in_the_way) node.names[i] = names.take(node.names[i]);
    }
  }
  llvm::StringSet<> input_names;
  for (size_t i = 0; named.size() < wanted.size() && i < graph_.inputs.size(); ++i)
    input_names.insert(graph_.inputs[i].name);
  for (Output& output : outputs) {
    if (output.value.get_if<Tensor>() == nullptr || input_names.contains(output.name)) continue;
    Tensor& tensor = named[output.name];
    if (!tensor) {
      tensor = output.value.tensor();
      if (producer(tensor) == nullptr || !settled.insert(tensor.id()).second) {
        origin = nullptr;
        tensor = append(node_for(ops().at("view"), {tensor, tensor.shape()})).front().tensor();
      }
      rename(tensor, output.name);
    }
    output.value = tensor;
  }
  graph_.outputs = std::move(outputs);
  graph_.mutations = std::move(mutations);
  graph_.registry = &ops();
  if (has_resized_) refuse_stranded_aliases(graph_);
  return std::move(graph_);
}

std::optional<std::string> type_difference(const Value& expected, const Value& actual) {
  const auto* want = expected.get_if<Tensor>();
  const auto* got = actual.get_if<Tensor>();
  if (want == nullptr && got == nullptr) return std::nullopt;
  if (want != nullptr && got != nullptr && want->dtype() == got->dtype() &&
      possibly(equal_sizes(want->shape(), got->shape()))) {
    return std::nullopt;
  }
  return fmt::format("{} where {} is expected", actual, expected);
}

}  // namespace primref
