// Graphs: walking, printing, loading and saving.
#include <primref/decomp/decompose.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/io/exported_program.h>
#include <primref/io/graph_io.h>
#include <primref/io/pictures.h>
#include <primref/io/safetensors.h>

#include <map>

#include "py_graph.h"

namespace primref::python {
namespace {

using namespace nb::literals;

struct PyInput {
  std::string name;
  std::string role;
  std::string target;
  nb::object value;
  nb::object host;
  std::function<Tensor()> load;
  bool persistent;
  std::string_view layout_need;
};

PyInput show_input(const PyGraph& graph, const Input& input) {
  const auto load = [input] {
    if (!input.weights) fail(ErrorKind::value, "the graph has no weights for '{}'", input.name);
    const Tensor& held = input.held();
    return Tensor(held.dtype(), held.shape(), held.strides(), held.offset(),
                  std::make_shared<Storage>(input.weights->load()));
  };
  const nb::object host = to_python(input.host, [&](const Tensor&) { return input.name; });
  return {input.name,       std::string(describe(input.role)), input.target, graph.show(input.value), host, load,
          input.persistent, describe(input.layout_need)};
}

std::pair<nb::tuple, nb::dict> arguments_of(const PyNode& self) {
  return split_arguments(*self.node().op, self.node().args, [&](const Value& value) { return self.owner.show(value); });
}

nb::object range_check_of(const PyNode& self) {
  const auto& check = self.node().range_check;
  if (!check) return nb::none();
  nb::dict parts;
  parts["op"] = check->op;
  parts["argument"] = check->argument;
  parts["index"] = self.owner.show(check->index);
  parts["low"] = self.owner.show(check->low);
  parts["high"] = self.owner.show(check->high);
  parts["subject"] = check->subject;
  parts["error"] = check->kind == ErrorKind::index ? "IndexError" : "RuntimeError";
  return parts;
}

nb::list bases_of(const PyNode& self) {
  nb::list bases;
  for (size_t i = 0; i < self.node().results.size(); ++i) {
    const auto* tensor = self.node().results[i].get_if<Tensor>();
    const std::string base(tensor != nullptr ? self.owner.names().of_base(*tensor) : self.node().names[i]);
    bases.append(base == self.node().names[i] ? nb::none() : nb::cast(base));
  }
  return bases;
}

void bind_node(nb::module_& module) {
  const auto origin = [](std::string Origin::*part) {
    return [part](const PyNode& self) { return self.node().origin ? (*self.node().origin).*part : ""; };
  };
  nb::class_<PyNode>(module, "Node", "One call in a graph. Its tensors have a `name`, and no data.")
      .def_prop_ro(
          "op", [](const PyNode& self) { return self.node().op->name(); }, "Such as 'aten.index.Tensor'.")
      .def_prop_ro(
          "is_known", [](const PyNode& self) { return self.node().op->is_known(); },
          "False for an op that passes through.")
      .def_prop_ro(
          "on_host", [](const PyNode& self) { return self.node().on_host; },
          "Whether `partial` has left it to the host.")
      .def_prop_ro(
          "unique_indices", [](const PyNode& self) { return self.node().unique_indices; },
          "In the explicit form: whether its indices are known to name no element twice.")
      .def_prop_ro(
          "in_range", [](const PyNode& self) { return self.node().in_range; }, "Whether its indices lie in [0, size).")
      .def_prop_ro(
          "may_overflow", [](const PyNode& self) { return self.node().may_overflow; },
          "Whether it was narrowed to int32 or to half precision without a proof that its result fits.")
      .def_prop_ro("range_check", range_check_of,
                   "For an assert that stands for an op's check of its indices, a dict; or None.")
      .def_prop_ro(
          "arg_names",
          [](const PyNode& self) {
            std::vector<std::string> names;
            for (const Parameter& parameter : self.node().op->signature.parameters) {
              if (!parameter.is_keyword_only) names.push_back(parameter.name);
            }
            return names;
          },
          "The name of each of `args`.")
      .def_prop_ro(
          "schema",
          [](const PyNode& self) {
            return self.node().op->is_known() ? describe(self.node().op->signature) : self.node().op->schema;
          },
          "The op's schema, or '' if that is not known.")
      .def_prop_ro("alias_of", bases_of,
                   "For each output, the name of the first value on its memory, or None if that is itself.")
      .def_prop_ro(
          "args", [](const PyNode& self) { return arguments_of(self).first; }, "The positional arguments.")
      .def_prop_ro(
          "kwargs", [](const PyNode& self) { return arguments_of(self).second; }, "The keyword arguments.")
      .def_prop_ro(
          "outputs", [](const PyNode& self) { return self.owner.show(Value(self.node().results)); }, "Its results.")
      .def_prop_ro("origin", origin(&Origin::op), "The op that this node was lowered from, or ''.")
      .def_prop_ro("module", origin(&Origin::module), "The path of the module that made it, or ''.")
      .def_prop_ro("source", origin(&Origin::source), "The model's 'file:line', or ''.")
      .def("__repr__", [](const PyNode& self) { return fmt::format("<{}: {}>", self.node(), self.node().op->name()); });
  nb::class_<PyInput>(module, "Input", "An input of a graph.")
      .def_ro("name", &PyInput::name, "Its name in the graph.")
      .def_ro("role", &PyInput::role, "'input', 'parameter', 'buffer' or 'constant'.")
      .def_ro("target", &PyInput::target, "A weight's name in its module.")
      .def_ro("value", &PyInput::value, "A tensor without data, a size, or a fixed value.")
      .def_ro("persistent", &PyInput::persistent, "False for a buffer that is not in the module's state dict.")
      .def_ro("layout_need", &PyInput::layout_need, "'any', 'strides', 'offset' or 'memory'.")
      .def_ro("host", &PyInput::host, "The tensor as the caller holds it, if the host has to convert that; or None.")
      .def(
          "load", [](const PyInput& self) { return to_python(self.load()); },
          "Reads a weight from its file, as the host holds it.")
      .def("__repr__", [](const PyInput& self) { return fmt::format("<{} '{}'>", self.role, self.name); });
}

/// A PyTorch that has been imported knows the schemas of the custom ops that are registered with it.
std::string live_schema(std::string_view op) {
  const nb::gil_scoped_acquire held;
  if (!nb::cast<nb::dict>(nb::module_::import_("sys").attr("modules")).contains("torch")) return "";
  return nb::cast<std::string>(nb::module_::import_("primref._schemas").attr("schema_named")(op));
}

void warn(const std::string& message) {
  const nb::gil_scoped_acquire held;
  if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
}

/// A program would run in the state of the PyTorch that has been imported.
ReadOptions read_options(std::vector<std::string> schemas = {}) {
  ReadOptions options{.ops = &known_ops(), .schemas = std::move(schemas), .find_schema = live_schema, .warn = warn};
  const nb::gil_scoped_acquire held;
  const nb::object torch = nb::steal(PyImport_GetModule(nb::str("torch").ptr()));
  if (!torch) return options;
  options.default_dtype = to_dtype(torch.attr("get_default_dtype")());
  for (const char* device : {"cpu", "cuda"}) {
    if (nb::cast<bool>(torch.attr("is_autocast_enabled")(device)))
      options.autocast.emplace_back(device, to_dtype(torch.attr("get_autocast_dtype")(device)));
  }
  return options;
}

/// Warns of the guards that nothing will check.
PyGraph with_warnings(Graph graph) {
  for (const std::string& guard : unchecked_guards(graph))
    warn(fmt::format("primref cannot check the export's guard {}", guard));
  return PyGraph(std::move(graph));
}

/// `places` maps a weight's target to a key for its storage, and its dtype, shape, strides and offset.
PyGraph from_exported_program(std::string_view json, const nb::dict& places, std::vector<std::string> schemas,
                              bool keep_submodules) {
  ReadOptions options = read_options(std::move(schemas));
  options.keeps_submodules = keep_submodules;
  std::map<std::string, std::shared_ptr<Storage>> storages;
  return with_warnings(read_exported_program(
      json,
      [&](const Input& input) -> std::optional<WeightPlace> {
        if (!places.contains(input.target.c_str())) return std::nullopt;
        const nb::object place = places[input.target.c_str()];
        auto& storage = storages[nb::repr(place[0]).c_str()];
        if (!storage) storage = std::make_shared<Storage>();
        Caller caller;
        return WeightPlace{{to_dtype(place[1]), unpack<Shape>(caller.convert(place[2])),
                            unpack<Shape>(caller.convert(place[3])), nb::cast<int64_t>(place[4]), storage}};
      },
      options));
}

}  // namespace

nb::object PyGraph::show(const Value& value) const {
  if (const auto* subgraph = value.get_if<Value::Subgraph>()) return nb::cast(PyGraph(*subgraph));
  return to_python(value, [&](const Tensor& tensor) { return std::string(names().of(tensor)); });
}

const Names& PyGraph::names() const { return *names_ ? **names_ : names_->emplace(*graph_); }

std::pair<nb::tuple, nb::dict> split_arguments(const Op& op, const Args& args,
                                               llvm::function_ref<nb::object(const Value&)> show) {
  nb::list positional;
  nb::dict keywords;
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = op.signature.parameters[i];
    if (parameter.is_keyword_only) {
      keywords[parameter.name.c_str()] = show(args[i]);
    } else {
      positional.append(show(args[i]));
    }
  }
  return {nb::tuple(positional), keywords};
}

void bind_graph(nb::module_& module) {
  bind_node(module);
  nb::class_<PyGraph>(module, "Graph", "A program of ATen ops. Passes return a new one, which shares the weights.")
      .def_prop_ro(
          "inputs",
          [](const PyGraph& self) {
            std::vector<PyInput> inputs;
            for (const Input& input : self.graph().inputs) inputs.push_back(show_input(self, input));
            return inputs;
          },
          "The caller's inputs and the weights, in order.")
      .def_prop_ro(
          "nodes",
          [](const PyGraph& self) {
            std::vector<PyNode> nodes;
            for (size_t i = 0; i < self.graph().nodes.size(); ++i) nodes.push_back({self, i});
            return nodes;
          },
          "In the order in which they run.")
      .def_prop_ro(
          "outputs",
          [](const PyGraph& self) {
            nb::list outputs;
            for (const Output& output : self.graph().outputs) outputs.append(self.show(output.value));
            return outputs;
          },
          "What a run returns, in order.")
      .def_prop_ro(
          "symbols",
          [](const PyGraph& self) {
            nb::dict ranges;
            const auto end = [](int64_t bound) {
              return bound == INT64_MIN || bound == INT64_MAX ? nb::none() : nb::cast(bound);
            };
            for (const Size& symbol : symbols_of(self.graph()))
              ranges[describe(symbol).c_str()] = nb::make_tuple(end(symbol.range().low), end(symbol.range().high));
            return ranges;
          },
          "The least and the greatest value of each symbol, by its name. None is no bound.")
      .def_prop_ro(
          "mutations",
          [](const PyGraph& self) {
            nb::dict written;
            for (const Mutation& mutation : self.graph().mutations)
              written[self.show(mutation.input).attr("name")] = self.show(mutation.value);
            return written;
          },
          "In a functional graph: for each written input's name, its new value.")
      .def_prop_ro(
          "host_dtypes",
          [](const PyGraph& self) {
            nb::dict dtypes;
            for (const Output& output : self.graph().outputs) {
              if (output.host_dtype) dtypes[self.show(output.value).attr("name")] = describe(*output.host_dtype);
            }
            return dtypes;
          },
          "For each output that the host has to convert, by its name, the dtype.")
      .def_prop_ro(
          "host_sizes",
          [](const PyGraph& self) {
            nb::dict padded;
            for (const Output& output : self.graph().outputs) {
              nb::list sizes;
              for (const std::string& name : output.host_sizes)
                sizes.append(name.empty() ? nb::none() : nb::cast(name));
              if (!output.host_sizes.empty()) padded[self.show(output.value).attr("name")] = sizes;
            }
            return padded;
          },
          "For each padded output, by its name: for each dim, the name of the output with its true size, or None.")
      .def_prop_ro(
          "has_verdict", [](const PyGraph& self) { return self.graph().has_verdict(); },
          "Whether the last output stands for the graph's asserts.")
      .def_prop_ro(
          "is_random",
          [](const PyGraph& self) {
            return any_node(self.graph(), [](const Node& node) { return effects_of(node).is_random; });
          },
          "Whether any node may draw random numbers.")
      .def_prop_ro(
          "may_write",
          [](const PyGraph& self) {
            bool found = false;
            for_each_node(self.graph(), [&](const Node& node) { found |= effects_of(node).may_change_memory(); });
            return found;
          },
          "Whether any node may write to an operand, also where its schema does not say so.")
      .def(
          "to_json", [](const PyGraph& self) { return to_json(self.graph()); },
          "The graph file's text, without weights.")
      .def(
          "to_dot", [](const PyGraph& self) { return to_dot(self.graph()); }, "A picture in Graphviz's language.")
      .def(
          "to_svg", [](const PyGraph& self) { return to_svg(self.graph()); }, nb::call_guard<nb::gil_scoped_release>(),
          "A picture, for which Graphviz must be installed.")
      .def_static(
          "from_json", [](std::string_view text) { return PyGraph(graph_from_json(text, ".", read_options())); },
          "text"_a, "Reads the text of a graph file.")
      .def("__str__", [](const PyGraph& self) { return to_text(self.graph()); })
      .def("__repr__", [](const PyGraph& self) {
        return fmt::format("<primref.Graph of {}>", counted(self.graph().nodes.size(), "node"));
      });

  const auto released = nb::call_guard<nb::gil_scoped_release>();
  module.def(
      "load",
      [](const Path& path, std::vector<std::string> schemas, std::string program, bool keep_submodules) {
        ReadOptions options = read_options(std::move(schemas));
        options.program = std::move(program);
        options.keeps_submodules = keep_submodules;
        return with_warnings(load_graph(path, options));
      },
      "path"_a, nb::kw_only(), "schemas"_a = nb::tuple(), "program"_a = "", "keep_submodules"_a = false, released,
      "Reads a .pt2 archive or a graph JSON file.\n\n"
      "`schemas` say what custom ops write and alias, as in 'mylib::swirl(Tensor x) -> Tensor'. An op that is\n"
      "registered with an imported PyTorch needs none. `program` picks one of an archive's programs by its name.\n"
      "`keep_submodules` is for lowering and saving a .pt2 that has preserved submodules; such a graph cannot run.");
  module.def(
      "load_tensors",
      [](const Path& path) {
        nb::dict tensors;
        for (const auto& [name, tensor] : load_tensors(path))
          tensors[nb::str(name.data(), name.size())] = to_python(tensor);
        return tensors;
      },
      "path"_a, "Reads a safetensors file.");
  module.def(
      "save",
      [](const PyGraph& graph, const Path& path, bool weights) { return save_graph(graph.graph(), path, weights); },
      "graph"_a, "path"_a, nb::kw_only(), "weights"_a = true, released,
      "Writes .json, .pt2, .mlir, .txt, .dot, .svg or .html, and returns the files written.");
  module.def("from_exported_program", from_exported_program, "json"_a, "places"_a, "schemas"_a = nb::tuple(),
             "keep_submodules"_a = false);
  module.def("export_dtype_codes", [] {
    nb::dict codes;
    for (const DType dtype : all_dtypes()) codes[nb::cast(describe(dtype))] = export_code_of(dtype);
    return codes;
  });
  module.def(
      "to_exported_program",
      [](const PyGraph& graph) { return write_exported_program(with_host_conversions(graph.graph())); }, "graph"_a);
}

}  // namespace primref::python
