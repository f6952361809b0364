#include "entry_point.h"

#include <primref/core/elements.h>
#include <primref/decomp/check.h>
#include <primref/graph/regions.h>
#include <primref/refs/refs.h>

#include "draws.h"
#include "formats.h"

namespace primref::emit {
namespace {

bool is_lowered_for(const Graph& graph, const DecomposeOptions& options) {
  if (!graph.is_explicit) return false;
  Target fitting = options.target;
  fitting.registry = &ops_for(graph);
  keep_ops(fitting, options.keep, graph);
  const bool wants_verdict = options.checks && fitting.asserts == Asserts::output;
  const bool has_unwanted_asserts =
      !options.checks && any_node(graph, [](const Node& node) { return node.op->is_assert(); });
  return graph.has_verdict() == wants_verdict && !has_unwanted_asserts && check(graph, fitting).empty();
}

}  // namespace

Graph lowered_for(const Graph& graph, const DecomposeOptions& options) {
  if (is_lowered_for(graph, options)) return graph;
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

void write_packed_weights(const Input& weight, ByteSink sink) {
  const Tensor& held = weight.held();
  const DType dtype = weight.value.tensor().dtype();
  int64_t left = held.numel().value() * size_of(dtype);
  if (left == 0) return;
  if (!is_contiguous(held) || dtype != held.dtype())
    return sink({reinterpret_cast<const char*>(packed_weights(weight).data.get()), static_cast<size_t>(left)});
  size_t to_skip = held.offset().value() * size_of(dtype);
  for_each_piece(*weight.weights, [&](std::string_view piece) {
    const size_t skipped = std::min(to_skip, piece.size());
    to_skip -= skipped;
    piece = piece.substr(skipped, left);
    left -= std::ssize(piece);
    sink(piece);
  });
}

EntryPoint::EntryPoint(const Graph& graph, Function& f, Options options) : graph_(graph), f_(f), options_(options) {
  Ssas inputs;
  for (const Input& input : graph.inputs) inputs.push_back(add_input(input));
  std::vector<Declared> declared;
  declared.reserve(arguments.size());
  for (const Argument& argument : arguments) declared.push_back({argument.input->value, argument.value, argument.name});
  Ssas conditions;
  const auto for_the_verdict = [&](const Ssa& holds, const std::string&) { conditions.push_back(holds); };
  f.bind_symbols(declared, graph.has_verdict() ? for_the_verdict : options.require);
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
  if (!draws(graph_)) return;
  if (const Ssa key = options_.takes_key ? arguments.back().value : f_.arbitrary_key())
    f_.random_state = state_for_key({f_, key});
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
