// The whole of an exported program: its signature and calling convention, around the graph.
#include <primref/decomp/gradients.h>
#include <primref/decomp/layouts.h>
#include <primref/decomp/products.h>
#include <primref/io/exported_program.h>
#include <primref/meta/overlap.h>

#include "ambient/ambient.h"
#include "export_devices.h"
#include "export_graph_writer.h"
#include "export_json.h"
#include "overlap_guard.h"
#include "submodule_calls.h"

namespace primref {
namespace {

std::string input_spec(const Input& input, GraphExporter& exporter, const std::string& argument) {
  if (input.role == Role::input) {
    const JsonDocument written(argument);
    const bool is_fixed = !written.root().find("as_tensor") && !written.root().find("as_sym_int");
    if (!is_fixed) return json_tagged("user_input", json_tagged("arg", argument));
    return json_tagged("constant_input", JsonObject().string("name", input.name).raw("value", argument).text());
  }
  const std::string kind = input.role == Role::constant ? "tensor_constant" : std::string(describe(input.role));
  JsonObject json;
  json.raw("arg", exporter.reference(input.value)).string(kind + "_name", target_of(input));
  if (input.role == Role::buffer) json.boolean("persistent", input.persistent);
  return json_tagged(kind, json.text());
}

std::string spec_with_argument(const Json& spec, const std::string& argument) {
  const auto [kind, content] = choice_in(spec);
  return json_tagged(kind, with_member(content, "arg", argument));
}

/// PyTorch applies mutations one after another, and tells them apart by their values. So a value is copied if it lies
/// in memory that another mutation writes, or if an earlier mutation has the same value.
std::vector<Mutation> kept_apart(std::vector<Mutation> mutations, GraphExporter& exporter) {
  for (Mutation& mutation : mutations) {
    const auto clashes = [&](const Mutation& other) {
      return (&other != &mutation && other.input.shares_storage(mutation.value)) ||
             (&other < &mutation && other.value.id() == mutation.value.id());
    };
    if (llvm::any_of(mutations, clashes)) mutation.value = exporter.copied(mutation.value, "new_value");
  }
  return mutations;
}

/// With only products that the device has, and with the nodes that keep autocast, the default dtype and autograd from
/// changing what the graph means.
std::optional<Graph> for_pytorch(const Graph& source) {
  const std::string device = TensorTraits(source).device;
  std::optional<Graph> graph = device.starts_with("cuda") ? std::nullopt : with_widened_products(source);
  if (auto shielded = shielded_from_ambient(graph ? *graph : source, device)) graph = std::move(shielded);
  if (!source.is_differentiable) graph = with_outputs_detached(graph ? *graph : source);
  return graph;
}

std::string guards_code(const Graph& graph, const Json& convention) {
  std::vector<std::string> guards;
  for (const Json& guard : convention.items_or_none("guards_code")) {
    if (!is_overlap_guard(guard.string())) guards.push_back(guard.string());
  }
  if (auto guard = overlap_guard(graph)) guards.push_back(std::move(*guard));
  return json_list(guards, json_string);
}

}  // namespace

std::string write_exported_program(const Graph& source) {
  const std::optional<Graph> shielded = for_pytorch(source);
  const Graph& whole = shielded ? *shielded : source;
  const std::optional<SeparatedCalls> calls = separate_calls(whole);
  const Graph& separated = calls ? calls->graph : whole;
  const std::optional<Graph> guarded = with_layout_guards(separated);
  const Graph& unmoved = guarded ? *guarded : separated;
  TensorTraits traits(unmoved);
  const std::optional<Graph> moved = with_moves(unmoved, traits);
  const Graph& graph = moved ? *moved : unmoved;
  const JsonDocument document(graph.calling_convention.empty() ? "{}" : current_convention(graph));
  const Json convention = document.root();
  const auto kept = [&](std::string_view key, const std::string& otherwise) {
    return convention.find(key) ? convention[key].text() : otherwise;
  };
  ExportSymbols symbols(graph, convention);
  GraphExporter exporter(graph, symbols, traits);

  std::vector<std::string> input_specs;
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    input_specs.push_back(input_spec(graph.inputs[i], exporter, exporter.inputs[i]));
  std::vector<std::string> output_specs;
  const std::vector<Mutation> mutations = kept_apart(graph.mutations, exporter);
  for (const Mutation& mutation : mutations) {
    const Input& input = *llvm::find_if(graph.inputs, [&](const Input& known) {
      return known.value.get_if<Tensor>() && known.value.tensor().id() == mutation.input.id();
    });
    if (input.role == Role::constant) {
      // Inputs that are one window need only one write.
      const auto is_twin = [&](const Mutation& other) {
        return &other < &mutation && same_window(other.input, mutation.input);
      };
      if (llvm::none_of(mutations, is_twin)) exporter.add_copy(mutation);
      continue;
    }
    const std::string kind = input.role == Role::input ? "user_input" : std::string(describe(input.role));
    const std::string name = input.role == Role::input
                                 ? JsonDocument(exporter.reference(input.value)).root()["name"].string()
                                 : target_of(input);
    exporter.outputs.push_back(exporter.argument(mutation.value));
    output_specs.push_back(
        json_tagged(kind + "_mutation",
                    JsonObject().raw("arg", exporter.reference(mutation.value)).string(kind + "_name", name).text()));
  }
  const std::vector<Json> original_specs = convention.items_or_none("output_specs");
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Value& value = graph.outputs[i].value;
    exporter.outputs.push_back(exporter.argument(value));
    const bool is_plain =
        i >= original_specs.size() || original_specs[i].find("user_output") || value.get_if<Tensor>() == nullptr;
    output_specs.push_back(is_plain ? json_tagged("user_output", json_tagged("arg", exporter.outputs.back()))
                                    : spec_with_argument(original_specs[i], exporter.reference(value)));
  }

  std::vector<std::string> modules{
      JsonObject().string("fqn", "").raw("signature", kept("signature", plain_signature(graph))).text()};
  for (const Json& name : convention.items_or_none("modules")) {
    const auto preserved = calls ? convention[kSubmoduleCallsKey].find(name.string()) : std::nullopt;
    const auto argument = [&](const Tensor& tensor) { return exporter.argument(tensor); };
    const std::string signature =
        preserved ? signature_with(*preserved, calls->inputs_and_outputs.lookup(name.string()), argument) : "null";
    modules.push_back(JsonObject().string("fqn", name.string()).raw("signature", signature).text());
  }
  JsonObject module;
  module.raw("graph", exporter.text());
  module.raw("signature", JsonObject()
                              .raw("input_specs", json_list(input_specs, std::identity()))
                              .raw("output_specs", json_list(output_specs, std::identity()))
                              .text());
  module.raw("module_call_graph", json_list(modules, std::identity()))
      .raw("metadata", kept("metadata", "{}"))
      .raw("treespec_namedtuple_fields", kept("treespec_namedtuple_fields", "{}"));
  JsonObject program;
  program.raw("graph_module", module.text())
      .raw("opset_version", R"({"aten":10})")
      .raw("range_constraints", symbols.range_constraints());
  program.raw("schema_version",
              JsonObject().integer("major", kExportSchemaMajor).integer("minor", kExportSchemaMinor).text());
  // The stricter verifier refuses in-place ops.
  return program.raw("verifiers", R"(["TRAINING"])")
      .raw("torch_version", kept("torch_version", "\"2.10.0\""))
      .raw("guards_code", guards_code(graph, convention))
      .text();
}

}  // namespace primref
