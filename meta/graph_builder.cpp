#include <llvm/ADT/DenseSet.h>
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
  catch_up();
  for (;;) {
    std::string name = fmt::format("{}{}", letter, symbols_++);
    if (taken_.try_emplace(name, 0).second) return name;
  }
}

Value GraphBuilder::add_input(Input input) {
  names.reserve(input.name);
  input.value.for_each_tensor([&](const Tensor& tensor) { places_[tensor.id()] = {-1, graph_.inputs.size()}; });
  for_each_symbol_in(input.value, [&](const Size& symbol) {
    names.reserve(describe(symbol));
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
      if (!unbound && !bound_symbols_.contains(describe(symbol))) unbound = symbol;
    });
  }
  if (!unbound) return Size::symbol(names.take_symbol(), range);
  bound_symbols_.insert(describe(*unbound));
  return Size::symbol(describe(*unbound),
                      {std::max(range.low, unbound->range().low), std::min(range.high, unbound->range().high)});
}

Call GraphBuilder::plan(const Op& op, Args args) {
  // No node binds these symbols, so their names need only differ from the graph's.
  return {*this, op, std::move(args), [this](Interval range) { return Size::symbol(names.take("count"), range); }};
}

Node GraphBuilder::node_for(const Op& op, Args args) const {
  return {.op = std::shared_ptr<const Op>(std::shared_ptr<const Op>(), &op), .args = std::move(args), .origin = origin};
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
    // Whether a write is valid also depends on which operands overlap.
    node.is_settled = checks != nullptr && checks->leaves_nothing_open() && !node.op->mutates() && is_static(node);
  }
  if (node.names.size() > node.results.size()) {
    fail(ErrorKind::value, "there is room for {}, not {}", counted(node.results.size(), "output"), node.names.size());
  }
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
      if (bound_symbols_.insert(describe(symbol)).second) names.reserve(describe(symbol));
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
  for (Output& output : outputs) {
    if (output.value.get_if<Tensor>() == nullptr) continue;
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
