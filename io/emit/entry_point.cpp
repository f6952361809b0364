#include "entry_point.h"

#include <primref/core/elements.h>
#include <primref/decomp/check.h>
#include <primref/refs/refs.h>

#include "draws.h"
#include "formats.h"

namespace primref::emit {

Graph lowered_for(const Graph& graph, const DecomposeOptions& options) {
  Target fitting = options.target;
  fitting.registry = &ops_for(graph);
  keep_ops(fitting, options.keep, graph);
  if (graph.is_explicit && graph.has_verdict() == options.checks && check(graph, fitting).empty()) return graph;
  Graph plain = graph;
  if (graph.has_verdict() && !options.checks) plain.outputs.pop_back();
  return decompose(plain, options);
}

Storage packed_weights(const Input& weight) {
  const Tensor& held = weight.held();
  const Tensor loaded(held.dtype(), held.shape(), held.strides(), held.offset(),
                      std::make_shared<Storage>(weight.weights->load()));
  const DType dtype = weight.value.tensor().dtype();
  if (is_contiguous(loaded) && same(loaded.offset(), 0) && dtype == held.dtype()) return *loaded.storage();
  const Tensor packed = Tensor::on_host(dtype, held.shape());
  copy_elements(packed, loaded);
  return *packed.storage();
}

EntryPoint::EntryPoint(const Graph& graph, Function& f, Options options) : graph_(graph), f_(f), options_(options) {
  Ssas inputs;
  for (const Input& input : graph.inputs) inputs.push_back(add_input(input));
  std::vector<std::pair<Value, Ssa>> declared;
  declared.reserve(arguments.size());
  for (const Argument& argument : arguments) declared.emplace_back(argument.input->value, argument.value);
  const Ssas conditions = f.bind_symbols(declared, graph.has_verdict());
  start_generator();

  const Ssas values = f.add_graph(graph, inputs);
  const Names names(graph);
  for (const Output& output : graph.outputs) results.push_back({output.name, values[results.size()]});
  for (const Mutation& mutation : graph.mutations)
    results.push_back({std::string(names.of(mutation.input)), values[results.size()]});
  if (!graph.has_verdict()) return;
  const auto verdict = results.begin() + std::ssize(graph.outputs) - 1;
  for (const Ssa& holds : conditions) verdict->value = Expr(f, verdict->value) & holds;
  std::rotate(verdict, verdict + 1, results.end());
}

Ssa EntryPoint::add_input(const Input& input) {
  const auto* tensor = input.value.get_if<Tensor>();
  if (tensor == nullptr && input.value.expression_if() == nullptr) return {};
  std::optional<size_t> new_value;
  for (size_t i = 0; tensor != nullptr && i < graph_.mutations.size(); ++i) {
    if (graph_.mutations[i].input.id() == tensor->id())
      new_value = graph_.outputs.size() - (graph_.has_verdict() ? 1 : 0) + i;
  }
  if (options_.embeds_weights && tensor != nullptr && input.role != Role::input && !new_value)
    return constant_for(input);
  arguments.push_back({input.name, f_.argument_for(input.value), &input, new_value});
  return arguments.back().value;
}

/// Tied weights are one constant.
Ssa EntryPoint::constant_for(const Input& weight) {
  if (!weight.weights)
    fail(ErrorKind::value, "the {} '{}' cannot be embedded, since the graph came without weights", weight.role,
         weight.name);
  for (const auto& [known, value] : constants_) {
    if (known->weights == weight.weights && same_layout(known->held(), weight.held())) return value;
  }
  return constants_.emplace_back(&weight, f_.embedded(weight)).second;
}

void EntryPoint::start_generator() {
  if (options_.takes_key) {
    std::string name = "key";
    while (llvm::any_of(arguments, [&](const Argument& other) { return other.name == name; })) name += '_';
    arguments.push_back({name, f_.fresh(DType::uint32, Size(2))});
  }
  if (draws(graph_))
    f_.random_state = state_for_key({f_, options_.takes_key ? arguments.back().value : f_.arbitrary_key()});
}

std::vector<StoredTensor> EntryPoint::stored_weights() const {
  std::vector<StoredTensor> stored;
  for (const Argument& argument : arguments) {
    if (argument.input == nullptr || !has_data(*argument.input)) continue;
    stored.push_back({argument.name, Tensor::fresh(argument.value.dtype, argument.value.shape),
                      [weight = argument.input] { return packed_weights(*weight); }});
  }
  return stored;
}

}  // namespace primref::emit
