#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringExtras.h>
#include <primref/decomp/layouts.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/io/exported_program.h>
#include <primref/meta/layout.h>
#include <primref/meta/overlap.h>

#include "export_forms.h"
#include "export_json.h"
#include "export_region_sizes.h"
#include "export_schema.h"
#include "export_sizes.h"
#include "wrapped_calls.h"

namespace primref {
namespace {

constexpr std::string_view kLeafSpec = R"({"type":null,"context":null,"children_spec":[]})";

/// Python's keywords, and the names that PyTorch's generated code uses.
constexpr llvm::StringRef kReservedInPython =
    "False None True and as assert async await break class continue def del elif else except finally for from global "
    "if import in is lambda nonlocal not or pass raise return try while with yield self torch";

std::string device_json(llvm::StringRef name) {
  const auto [type, index] = name.split(':');
  int64_t number = 0;
  return JsonObject()
      .string("type", type)
      .raw("index", index.getAsInteger(10, number) ? "null" : std::to_string(number))
      .text();
}

/// Of PyTorch's own keys for a node's origin, only "custom" has room for the op that a rule replaced.
std::string metadata_json(const Node& node) {
  JsonObject json;
  if (!node.origin) return json.text();
  const Origin& origin = *node.origin;
  const JsonDocument exported(origin.export_metadata ? *origin.export_metadata : "{}");
  for (const auto& [key, value] : exported.root().members()) {
    if (key != "custom" && (origin.op.empty() || key != "torch_fn")) json.raw(key, value.text());
  }
  if (!origin.export_metadata && !origin.source.empty()) {
    const auto [file, line] = llvm::StringRef(origin.source).rsplit(':');
    json.string("stack_trace", fmt::format("File \"{}\", line {}, in forward\n", file.str(), line.str()));
  }
  if (!origin.export_metadata && !origin.module.empty())
    json.string("nn_module_stack", fmt::format("L__self__,,Module;L__self__{0},{0},Module", origin.module));
  JsonObject custom;
  const JsonDocument theirs(exported.root().string_or("custom", "{}"));
  for (const auto& [key, value] : theirs.root().members()) {
    if (key != "primref_origin") custom.raw(key, value.text());
  }
  if (!custom.unless_empty("primref_origin", origin.op).empty()) json.string("custom", custom.text());
  return json.text();
}

/// One graph of the program.
class GraphExporter {
 public:
  GraphExporter(const Graph& graph, ExportSymbols& symbols, const TensorTraits& traits, bool is_region = false)
      : symbols_(symbols), traits_(traits), sizes_(symbols, pool_, nodes_) {
    for (const llvm::StringRef word : llvm::split(kReservedInPython, ' ')) pool_.reserve(word);
    for (const Input& input : graph.inputs) {
      const std::string name = identifier(input.name);
      const bool is_fixed = input.value.get_if<Tensor>() == nullptr && input.value.expression_if() == nullptr &&
                            (input.value.size_if() == nullptr || !is_region);
      inputs.push_back(is_fixed ? argument(input.value) : define(name, input.value, traits.is_trained(input)));
    }
    std::vector<std::string> names;
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.names) names.push_back(identifier(name));
    }
    llvm::ArrayRef<std::string> rest = names;
    for (const Node& node : graph.nodes) {
      const auto own = rest.take_front(node.names.size());
      const auto add_carrier = [&](const Node& carrier, const std::string& name) {
        add_node(carrier, pool_.take(name));
      };
      node.op->regions.empty() ? add_node(node, own)
                               : add_node(with_sizes_as_operands(with_operands_apart(node), add_carrier), own);
      rest = rest.drop_front(node.names.size());
    }
  }

  std::string argument(const Value& value) {
    if (value.get_if<Tensor>() != nullptr) return json_tagged("as_tensor", reference(value));
    if (value.size_if() != nullptr || value.expression_if() != nullptr) return sizes_.number(value.get<Scalar>());
    if (const auto* number = value.get_if<Scalar>()) {
      const auto parts = number->as<Complex>();
      if (number->category() == Category::boolean) return json_tagged("as_bool", json_boolean(number->as<bool>()));
      if (number->category() == Category::floating) return json_tagged("as_float", float_json(parts.real()));
      return json_tagged(
          "as_complex",
          JsonObject().raw("real", float_json(parts.real())).raw("imag", float_json(parts.imag())).text());
    }
    if (const auto* list = value.get_if<Value::List>()) return list_argument(*list);
    if (const auto* text = value.get_if<std::string>()) return json_tagged("as_string", json_string(*text));
    if (const auto* dtype = value.get_if<DType>())
      return json_tagged("as_scalar_type", std::to_string(code_of(*dtype)));
    if (const auto* format = value.get_if<MemoryFormat>())
      return json_tagged("as_memory_format", std::to_string(code_of(*format)));
    if (const auto* device = value.get_if<DeviceName>()) return json_tagged("as_device", device_json(device->name));
    if (value.get_if<LayoutName>() != nullptr) return json_tagged("as_layout", std::to_string(kStridedLayoutCode));
    const auto* subgraph = value.get_if<Value::Subgraph>();
    return subgraph != nullptr ? region_argument(**subgraph, false) : json_tagged("as_none", "true");
  }

  std::string reference(const Value& tensor) const {
    return json_tagged("name", json_string(names_.lookup(tensor.tensor().id())));
  }

  /// For a write that the signature has no way to declare.
  void add_copy(const Mutation& mutation) {
    const std::string name = pool_.take("write_back");
    const std::string arguments = json_list(
        std::array{named_argument("self", argument(mutation.input)), named_argument("src", argument(mutation.value))},
        std::identity());
    nodes_.push_back(export_node("torch.ops.aten.copy_.default", arguments,
                                 "[" + define(name, mutation.input.alias(), false) + "]", "{}", name));
  }

  std::string text(bool is_single_return = false) const {
    JsonObject json;
    json.raw("inputs", json_list(inputs, std::identity()))
        .raw("outputs", json_list(outputs, std::identity()))
        .raw("nodes", json_list(nodes_, std::identity()));
    json.raw("tensor_values", tensor_values_.text())
        .raw("sym_int_values", sizes_.integer_values.text())
        .raw("sym_bool_values", sizes_.bool_values.text());
    return json.boolean("is_single_tensor_return", is_single_return)
        .raw("custom_obj_values", "{}")
        .raw("sym_float_values", sizes_.float_values.text())
        .text();
  }

  std::vector<std::string> inputs;
  std::vector<std::string> outputs;

 private:
  /// A predicate returns its one output bare, and any other region a tuple.
  std::string region_argument(const Graph& region, bool is_predicate) {
    symbols_.add(region);
    GraphExporter inner(region, symbols_, traits_, true);
    for (const Output& output : region.outputs) {
      const Size* size = output.value.size_if();
      inner.outputs.push_back(is_predicate && size != nullptr ? inner.sizes_.condition(*size)
                                                              : inner.argument(output.value));
    }
    return json_tagged(
        "as_graph", JsonObject().string("name", pool_.take("subgraph")).raw("graph", inner.text(is_predicate)).text());
  }

  /// PyTorch can't functionalize a region whose operands alias each other. If it only reads them, copies do as well.
  Node with_operands_apart(Node node) {
    if (effects_of(node).may_change_memory()) return node;
    llvm::DenseSet<const Storage*> seen;
    const auto apart = [&](const Tensor& operand) {
      if (seen.insert(operand.storage().get()).second || !same(strides_like(operand), operand.strides()))
        return operand;
      Tensor copy = Tensor::fresh(operand.dtype(), operand.shape(), operand.strides());
      add_node({.op = {std::shared_ptr<const Op>(), &aten().clone}, .args = {operand, Value()}, .results = {copy}},
               pool_.take("operand"));
      return copy;
    };
    for (Value& arg : node.args) {
      if (arg.get_if<Value::List>() != nullptr) arg = arg.map(apart, std::identity());
    }
    return node;
  }

  std::string node_argument(const Op& op, size_t position, const Value& value) {
    const bool is_condition = position == 0 && (&op == &aten().assert_scalar || &op == &aten().cond);
    if (is_condition && value.size_if() != nullptr)
      return &op == &aten().cond ? sizes_.condition(*value.size_if()) : sizes_.asserted(*value.size_if());
    if (position == 0 && op.signature.name_space == "higher_order" && names_an_op(value))
      return json_tagged("as_operator", json_string(value.get<std::string>()));
    const auto is_here = [&](const Region& region) {
      return region.parameter == op.signature.parameters[position].name;
    };
    const auto region = llvm::find_if(op.regions, is_here);
    return region != op.regions.end() ? region_argument(*value.get<Value::Subgraph>(), region->is_predicate)
                                      : argument(value);
  }

  /// PyTorch turns names into Python variables.
  std::string identifier(std::string name) {
    std::replace_if(
        name.begin(), name.end(), [](char c) { return !llvm::isAlnum(c); }, '_');
    return pool_.take(llvm::isDigit(name.front()) ? "_" + name : name);
  }

  std::string define(const std::string& name, const Value& value, bool is_trained) {
    if (value.size_if() != nullptr || value.expression_if() != nullptr) return sizes_.define(name, value.get<Scalar>());
    const auto* tensor = value.get_if<Tensor>();
    if (tensor == nullptr) return argument(value);
    names_[tensor->id()] = name;
    sizes_.offer(name, *tensor);
    const auto sym_int = [&](const Size& size) { return symbols_.sym_int(size); };
    tensor_values_.raw(name, tensor_meta(*tensor, sym_int, is_trained, traits_.device));
    kept_alive_.push_back(*tensor);
    return argument(value);
  }

  std::string list_argument(const Value::List& list) {
    const auto all = [&](auto test) { return llvm::all_of(list, test); };
    const auto of_category = [&](Category wanted) {
      return all([&](const Value& item) {
        return item.get_if<Scalar>() != nullptr && item.get<Scalar>().is_concrete() &&
               item.get<Scalar>().category() == wanted;
      });
    };
    const auto each = [&](std::string_view kind, auto write) { return json_tagged(kind, json_list(list, write)); };
    if (const auto entries = dictionary_in(list)) {
      JsonObject json;
      for (const auto& [key, value] : *entries) json.raw(key, argument(value));
      return json_tagged("as_string_to_argument", json.text());
    }
    if (of_category(Category::integer)) return each("as_ints", [](const Value& item) { return describe(item); });
    if (of_category(Category::boolean))
      return each("as_bools", [](const Value& item) { return json_boolean(unpack<bool>(item)); });
    if (of_category(Category::floating))
      return each("as_floats", [](const Value& item) { return float_json(unpack<double>(item)); });
    if (all([](const Value& item) { return item.get_if<std::string>() != nullptr; })) {
      return each("as_strings", [](const Value& item) { return json_string(item.get<std::string>()); });
    }
    if (all([](const Value& item) { return item.get_if<Tensor>() != nullptr; }))
      return each("as_tensors", [&](const Value& item) { return reference(item); });
    if (all([](const Value& item) { return item.get_if<Tensor>() != nullptr || item.is_none(); })) {
      return each("as_optional_tensors", [&](const Value& item) { return argument(item); });
    }
    if (all([](const Value& item) { return item.size_if() != nullptr; })) {
      return each("as_sym_ints", [&](const Value& item) {
        const JsonDocument written(argument(item));
        return written.root().find("as_sym_int").value_or(written.root()).text();
      });
    }
    if (all([](const Value& item) {
          return item.get_if<Scalar>() != nullptr && item.get<Scalar>().category() == Category::floating;
        })) {
      return each("as_sym_floats", [&](const Value& item) {
        const JsonDocument written(argument(item));
        return written.root().find("as_sym_float").value_or(written.root()).text();
      });
    }
    if (all([](const Value& item) {
          return item.get_if<Scalar>() != nullptr && item.get<Scalar>().category() == Category::boolean;
        })) {
      return each("as_sym_bools", [&](const Value& item) {
        const JsonDocument written(argument(item));
        return written.root().find("as_sym_bool").value_or(written.root()).text();
      });
    }
    if (all([](const Value& item) { return item.get_if<Value::List>() != nullptr; })) return nested_argument(list);
    fail(ErrorKind::unsupported, "a .pt2 archive has no way to hold the argument {}", Value(list));
  }

  /// Lists of integers, of floats or of tensors.
  std::string nested_argument(const Value::List& lists) {
    static const llvm::StringMap<std::string_view> kKinds{
        {"as_ints", "as_int_lists"}, {"as_floats", "as_float_lists"}, {"as_tensors", "as_nested_tensors"}};
    std::string_view kind;
    const std::string items = json_list(lists, [&](const Value& list) {
      const JsonDocument written(argument(list));
      const auto [own, content] = choice_in(written.root());
      if (content.is_list() && content.items().empty()) return content.text();
      if (kKinds.count(own) == 0 || (!kind.empty() && kind != kKinds.lookup(own)))
        fail(ErrorKind::unsupported, "a .pt2 archive has no way to hold the argument {}", Value(lists));
      kind = kKinds.lookup(own);
      return content.text();
    });
    return json_tagged(kind.empty() ? "as_int_lists" : kind, items);
  }

  void add_node(const Node& node, llvm::ArrayRef<std::string> names) {
    const Signature& signature = node.op->signature;
    std::vector<std::string> arguments;
    for (size_t i = 0; i < node.args.size(); ++i) {
      const Parameter& parameter = signature.parameters[i];
      Value value = node.args[i];
      const bool is_factory = node.args.front().get_if<Tensor>() == nullptr;
      if (parameter.type == Parameter::Type::device && value.is_none() && is_factory)
        value = DeviceName{traits_.device};
      if (parameter.is_keyword_only && parameter.default_value && describe(value) == describe(*parameter.default_value))
        continue;
      if (spreads_list(*node.op, parameter)) {
        for (const Value& operand : value.get<Value::List>())
          arguments.push_back(named_argument("", argument(operand)));
        continue;
      }
      arguments.push_back(named_argument(parameter.name, node_argument(*node.op, i, value), parameter.is_keyword_only));
    }
    std::vector<std::string> results;
    for (size_t i = 0; i < names.size(); ++i) results.push_back(define(names[i], node.results[i], false));
    const bool is_higher_order = signature.name_space == "higher_order";
    const auto place = signature.returns_list() && !is_higher_order ? ListPlace() : list_among_results(*node.op);
    if (place) {
      const auto items = llvm::ArrayRef<Value>(node.results).drop_front(place->before).drop_back(place->after);
      results.erase(results.begin() + place->before, results.end() - place->after);
      results.insert(results.begin() + place->before,
                     items.empty() ? json_tagged("as_tensors", "[]") : list_argument(items.vec()));
    }
    const bool is_python = llvm::is_contained(std::array{"_operator", "torch", "math"}, signature.name_space);
    const bool is_single = names.size() == 1 && !signature.returns_list() && !place;
    std::string json =
        export_node((is_python ? "" : "torch.ops.") + signature.name, json_list(arguments, std::identity()),
                    json_list(results, std::identity()), metadata_json(node), is_single ? names.front() : "");
    if (is_higher_order) json.insert(1, fmt::format("\"is_hop_single_tensor_return\":{},", is_single));
    nodes_.push_back(std::move(json));
  }

  ExportSymbols& symbols_;
  const TensorTraits& traits_;
  NamePool pool_;
  std::vector<std::string> nodes_;
  SizeNodes sizes_;
  JsonObject tensor_values_;
  llvm::DenseMap<const void*, std::string> names_;
  Tensors kept_alive_;
};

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
  JsonObject json;
  for (const auto& [key, value] : content.members()) json.raw(key, key == "arg" ? argument : value.text());
  return json_tagged(kind, json.text());
}

/// For a graph that didn't come from PyTorch: positional inputs, and one output or a tuple of them.
std::string plain_signature(const Graph& graph) {
  const auto tuple = [](const std::vector<std::string>& items) {
    return fmt::format(R"({{"type":"builtins.tuple","context":"null","children_spec":[{}]}})", joined(items));
  };
  const auto leaves = [](size_t count) { return std::vector(count, std::string(kLeafSpec)); };
  const size_t inputs = llvm::count_if(graph.inputs, [](const Input& input) { return input.role == Role::input; });
  const std::string in_spec =
      tuple({tuple(leaves(inputs)), R"({"type":"builtins.dict","context":"[]","children_spec":[]})"});
  const std::string out_spec = graph.outputs.size() == 1 ? std::string(kLeafSpec) : tuple(leaves(graph.outputs.size()));
  return JsonObject()
      .raw("inputs", "[]")
      .raw("outputs", "[]")
      .string("in_spec", "[1, " + in_spec + "]")
      .string("out_spec", "[1, " + out_spec + "]")
      .text();
}

}  // namespace

TensorTraits::TensorTraits(const Graph& graph) {
  const JsonDocument convention(graph.calling_convention.empty() ? "{}" : graph.calling_convention);
  device = convention.root().string_or("device", "cpu");
  for (const Json& target : convention.root().items_or_none("frozen")) frozen.insert(target.string());
}

bool TensorTraits::is_trained(const Input& input) const {
  return input.role == Role::parameter && !is_exact(input.value.tensor().dtype()) && !frozen.contains(input.target);
}

std::string tensor_meta(const Tensor& tensor, llvm::function_ref<std::string(const Size&)> sym_int, bool is_trained,
                        std::string_view device) {
  JsonObject json;
  json.integer("dtype", code_of(tensor.dtype())).raw("sizes", json_list(tensor.shape(), sym_int));
  json.boolean("requires_grad", is_trained).raw("device", device_json(device));
  return json.raw("strides", json_list(tensor.strides(), sym_int))
      .raw("storage_offset", sym_int(tensor.offset()))
      .integer("layout", kStridedLayoutCode)
      .text();
}

int64_t export_code_of(DType dtype) { return code_of(dtype); }

std::string write_exported_program(const Graph& unguarded) {
  const std::optional<Graph> guarded = with_layout_guards(unguarded);
  const Graph& graph = guarded ? *guarded : unguarded;
  const JsonDocument document(graph.calling_convention.empty() ? "{}" : graph.calling_convention);
  const Json convention = document.root();
  const auto kept = [&](std::string_view key, const std::string& otherwise) {
    return convention.find(key) ? convention[key].text() : otherwise;
  };
  ExportSymbols symbols(graph, convention);
  const TensorTraits traits(graph);
  GraphExporter exporter(graph, symbols, traits);

  std::vector<std::string> input_specs;
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    input_specs.push_back(input_spec(graph.inputs[i], exporter, exporter.inputs[i]));
  std::vector<std::string> output_specs;
  for (const Mutation& mutation : graph.mutations) {
    const Input& input = *llvm::find_if(graph.inputs, [&](const Input& known) {
      return known.value.get_if<Tensor>() && known.value.tensor().id() == mutation.input.id();
    });
    if (input.role == Role::constant) {
      // Inputs that are one window need only one write.
      const auto is_twin = [&](const Mutation& other) {
        return &other < &mutation && same_window(other.input, mutation.input);
      };
      if (llvm::none_of(graph.mutations, is_twin)) exporter.add_copy(mutation);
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
  for (const Json& name : convention.items_or_none("modules"))
    modules.push_back(JsonObject().string("fqn", name.string()).raw("signature", "null").text());
  JsonObject module;
  module.raw("graph", exporter.text());
  module.raw("signature", JsonObject()
                              .raw("input_specs", json_list(input_specs, std::identity()))
                              .raw("output_specs", json_list(output_specs, std::identity()))
                              .text());
  module.raw("module_call_graph", json_list(modules, std::identity()))
      .raw("metadata", "{}")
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
      .raw("guards_code", kept("guards_code", "[]"))
      .text();
}

}  // namespace primref
