#include <primref/decomp/decompose.h>
#include <primref/prims/random.h>
#include <primref/refs/refs.h>
#include <primref/runtime/executor.h>

#include "program.h"

namespace primref {
namespace {

void refuse_strangers(const Graph& graph, const Arguments& arguments) {
  const auto is_given = [&](const Input& input) { return arguments.contains(input.name); };
  if (llvm::count_if(graph.inputs, is_given) == std::ssize(arguments)) return;
  std::vector<std::string_view> names;
  for (const Input& input : graph.inputs) names.push_back(input.name);
  for (const auto& [name, value] : arguments) {
    if (llvm::is_contained(names, name)) continue;
    std::erase_if(names, [&](std::string_view known) { return arguments.contains(known); });
    fail(ErrorKind::value, "the graph has no input '{}'{}", name, suggestion(name, names));
  }
}

}  // namespace

std::string describe(const Cost& cost) {
  if (cost.nodes.size() < 2) return cost.nodes.empty() ? cost.step : cost.nodes.front()->op->name();
  std::vector<std::string_view> ops;
  for (const Node* node : cost.nodes) {
    if (node->op->kind != OpKind::view) ops.push_back(node->op->signature.base);
  }
  return fmt::format("chain to '{}': {}", cost.nodes.back()->names.front(), joined(ops));
}

Executor::Executor(Graph graph, Backend& backend) : graph_(std::move(graph)), backend_(backend) {
  verify(graph_);
  graph_ = with_primitive_control_flow(with_host_conversions(std::move(graph_)));
  program_ = std::make_unique<Program>(graph_, false);
}

Executor::~Executor() = default;

std::vector<Value> Executor::run(const Arguments& arguments, llvm::ArrayRef<Tensor> in_order) {
  refuse_strangers(graph_, arguments);
  llvm::SmallVector<Value, 8> all;
  for (const Input& input : graph_.inputs) {
    const auto given = arguments.find(input.name);
    if (const size_t place = all.size(); given == arguments.end() && place < in_order.size() && in_order[place]) {
      all.push_back(in_order[place]);
      continue;
    }
    all.push_back(given != arguments.end() ? given->second : input.value);
    const auto* tensor = input.value.get_if<Tensor>();
    const bool is_fixed =
        tensor == nullptr && (input.value.size_if() == nullptr || input.value.size_if()->is_concrete());
    if (is_fixed || given != arguments.end()) continue;
    if (!input.weights) {
      fail(ErrorKind::value, "the {} '{}' ({}) is missing{}", input.role, input.name, input.value,
           input.role == Role::input ? "" : ", and the graph came without weights");
    }
    auto& storage = weights_[input.weights.get()];
    if (!storage) storage = std::make_shared<Storage>(backend_.upload(input.weights->load()));
    all.back() = Tensor(tensor->dtype(), tensor->shape(), tensor->strides(), tensor->offset(), storage);
  }
  std::optional<RandomStream> stream;
  if (seed) stream.emplace(*seed);
  const Results outputs = program_->run(all, {backend_, ops_for(graph_), observer, fusion, profiler});
  return {outputs.begin(), outputs.end()};
}

}  // namespace primref
