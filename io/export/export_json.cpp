#include "export_json.h"

#include "export_devices.h"
#include "stack_traces.h"
#include "submodule_calls.h"

namespace primref {
namespace {

/// A node of a pytree's structure. `type` and `context` are JSON.
std::string tree_spec(std::string_view type, std::string_view context, const std::vector<std::string>& children = {}) {
  return JsonObject()
      .raw("type", type)
      .raw("context", context)
      .raw("children_spec", json_list(children, std::identity()))
      .text();
}

std::string leaf_spec() { return tree_spec("null", "null"); }

std::string tuple_spec(const std::vector<std::string>& items) {
  return tree_spec(json_string("builtins.tuple"), json_string("null"), items);
}

std::string flat_spec(size_t leaves) { return tuple_spec(std::vector(leaves, leaf_spec())); }

std::string versioned(std::string_view spec) { return fmt::format("[1, {}]", spec); }

}  // namespace

std::pair<std::string_view, Json> choice_in(const Json& json) {
  const auto members = json.members();
  if (members.size() == 1) return members.front();
  const auto found = llvm::find_if(
      members, [](const auto& member) { return member.first.starts_with("as_") && !member.second.is_null(); });
  if (found == members.end()) json.refuse("expected an object with one key");
  return *found;
}

double read_float(const Json& json) {
  if (!json.is_string()) return json.number().as<double>();
  if (json.string() == "NaN") return NAN;
  if (json.string() != "Infinity" && json.string() != "-Infinity") json.refuse("{} is not a number", json.text());
  return json.string() == "Infinity" ? INFINITY : -INFINITY;
}

bool is_beyond_int64(const Json& json) {
  if (!json.is_number()) return false;
  const Scalar number = json.number();
  // The parser keeps an integer up to 2^64 as an unsigned one, which wraps here, and a larger one as a float.
  if (number.integer() == nullptr) return std::fabs(number.as<double>()) >= 0x1p63;
  return number.as<int64_t>() < 0 && json.text().front() != '-';
}

Interval recorded_range(const Json& constraint, Interval otherwise) {
  const auto end = [&](std::string_view key, int64_t open) {
    const auto found = constraint.find(key);
    return found && !is_beyond_int64(*found) ? found->integer() : open;
  };
  return {end("min_val", otherwise.low), end("max_val", otherwise.high)};
}

std::string device_name(const Json& device) {
  return device["type"].string() + (device.find("index") ? ":" + device["index"].text() : "");
}

std::string usual_device(const Json& graph) {
  std::string usual = "cpu";
  for (const Json& input : graph["inputs"].items()) {
    const auto meta = graph["tensor_values"].find(name_of(input));
    if (meta && device_name((*meta)["device"]) != "cpu") usual = device_name((*meta)["device"]);
  }
  return usual;
}

std::string bare_symbol(const Json& size) {
  const auto expression = size.find("as_expr");
  llvm::StringRef text = expression ? llvm::StringRef((*expression)["expr_str"].string()) : "";
  return text.consume_front("Symbol('") ? text.split('\'').first.str() : "";
}

std::string name_of(const Json& argument) {
  const auto [kind, content] = choice_in(argument);
  if (kind == "as_tensor") return content["name"].string();
  return kind.starts_with("as_sym_") && content.is_object() ? content.string_or("as_name") : "";
}

std::vector<std::string> names_in(const Json& argument) {
  const auto [kind, content] = choice_in(argument);
  if (kind != "as_tensors" && kind != "as_optional_tensors") return {name_of(argument)};
  std::vector<std::string> names;
  for (const Json& item : content.items())
    names.push_back(kind == "as_tensors" ? item["name"].string() : name_of(item));
  return names;
}

std::string module_stack_in(const Json& metadata) {
  std::string stack = metadata.string_or("nn_module_stack");
  return stack == kNoModuleStack ? "" : stack;
}

std::shared_ptr<const Origin> read_origin(const Json& node) {
  const auto metadata = node.find("metadata");
  if (!metadata) return nullptr;
  const std::string stack = module_stack_in(*metadata);
  const llvm::StringRef innermost = llvm::StringRef(stack).substr(stack.rfind(';') + 1);
  auto origin = std::make_shared<Origin>();
  origin->module = innermost.split(',').second.split(',').first;
  origin->source = source_line(metadata->string_or("stack_trace"));
  if (const std::string custom = metadata->string_or("custom"); custom.starts_with('{')) {
    origin->op = JsonDocument(custom).root().string_or("primref_origin");
  }
  origin->export_metadata = std::make_shared<std::string>(metadata->text());
  return origin;
}

bool is_result_kind(std::string_view kind) {
  return kind == "user_output" || kind == "loss_output" || kind.starts_with("gradient_to_");
}

std::string calling_convention(const Json& program, llvm::ArrayRef<std::string> unchecked_guards, JsonObject json) {
  if (!unchecked_guards.empty()) json.raw("unchecked_guards", json_list(unchecked_guards, json_string));
  const Json module = program["graph_module"];
  const std::vector<Json> calls = module.items_or_none("module_call_graph");
  if (!calls.empty() && calls.front().find("signature")) json.raw("signature", calls.front()["signature"].text());
  if (const auto fields = module.find("treespec_namedtuple_fields"))
    json.raw("treespec_namedtuple_fields", fields->text());
  if (const auto metadata = module.find("metadata"); metadata && !metadata->members().empty())
    json.raw("metadata", metadata->text());
  for (const std::string_view key : {"range_constraints", "guards_code", "torch_version"}) {
    if (const auto value = program.find(key)) json.raw(key, value->text());
  }
  if (calls.size() > 1)
    json.raw("modules", json_list(llvm::drop_begin(calls), [](const Json& call) { return call["fqn"].text(); }));
  JsonObject preserved;
  for (const Json& call : llvm::drop_begin(calls, calls.empty() ? 0 : 1)) {
    if (const auto signature = call.find("signature")) preserved.raw(call["fqn"].string(), signature->text());
  }
  if (!preserved.empty()) json.raw(kSubmoduleCallsKey, preserved.text());
  if (const std::string device = usual_device(module["graph"]); device != "cpu") json.string("device", device);
  if (const auto devices = program.find(kDevicesKey)) json.raw("devices", devices->text());
  // The example value of each dynamic size.
  JsonObject hints;
  for (const Json& input : module["graph"]["inputs"].items()) {
    const auto meta = module["graph"]["tensor_values"].find(name_of(input));
    if (!meta) continue;
    for (const Json& size : (*meta)["sizes"].items()) {
      const std::string symbol = bare_symbol(size);
      if (!symbol.empty() && size["as_expr"].find("hint")) hints.raw(symbol, size["as_expr"]["hint"]["as_int"].text());
    }
  }
  std::vector<std::string> frozen;
  for (const Json& spec : module["signature"]["input_specs"].items()) {
    const auto parameter = spec.find("parameter");
    const auto meta =
        parameter ? module["graph"]["tensor_values"].find((*parameter)["arg"]["name"].string()) : std::nullopt;
    if (meta && !meta->boolean_or("requires_grad", true)) frozen.push_back((*parameter)["parameter_name"].text());
  }
  // In a training graph, the specs say which output is the loss, and what each gradient is of.
  std::vector<Json> results = module["signature"]["output_specs"].items();
  std::erase_if(results, [](const Json& spec) { return !is_result_kind(choice_in(spec).first); });
  if (llvm::any_of(results, [](const Json& spec) { return !spec.find("user_output"); }))
    json.raw("output_specs", json_list(results, [](const Json& spec) { return spec.text(); }));
  if (!frozen.empty()) json.raw("frozen", json_list(frozen, std::identity()));
  if (!hints.empty()) json.raw("hints", hints.text());
  return JsonDocument(json.text()).root().text();
}

std::string with_member(const Json& object, std::string_view key, std::string_view json) {
  JsonObject changed;
  for (const auto& [name, value] : object.members()) changed.raw(name, name == key ? json : value.text());
  const auto is_it = [&](const auto& member) { return member.first == key; };
  return (llvm::any_of(object.members(), is_it) ? changed : changed.raw(key, json)).text();
}

std::string current_convention(const Graph& graph) {
  if (!graph.has_verdict()) return graph.calling_convention;
  const JsonDocument convention(graph.calling_convention);
  const std::optional<Json> signature = convention.root().find("signature");
  if (!signature) return graph.calling_convention;
  const size_t outputs = llvm::count_if(graph.outputs, [](const Output& output) { return !output.is_size; });
  return with_member(convention.root(), "signature",
                     with_member(*signature, "out_spec", json_string(versioned(flat_spec(outputs)))));
}

std::string plain_signature(const Graph& graph) {
  const size_t inputs = llvm::count_if(graph.inputs, [](const Input& input) { return input.role == Role::input; });
  const std::string no_keywords = tree_spec(json_string("builtins.dict"), json_string("[]"));
  return JsonObject()
      .raw("inputs", "[]")
      .raw("outputs", "[]")
      .string("in_spec", versioned(tuple_spec({flat_spec(inputs), no_keywords})))
      .string("out_spec", versioned(graph.outputs.size() == 1 ? leaf_spec() : flat_spec(graph.outputs.size())))
      .text();
}

}  // namespace primref
