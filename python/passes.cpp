// Tracing, decomposing, checking and running graphs.
#include <llvm/Support/SaveAndRestore.h>
#include <primref/core/elements.h>
#include <primref/decomp/check.h>
#include <primref/decomp/decompose.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/io/graph_io.h>
#include <primref/io/onnx.h>
#include <primref/io/pictures.h>
#include <primref/io/stablehlo.h>
#include <primref/io/weight_pieces.h>
#include <primref/meta/graph_builder.h>
#include <primref/meta/overlap.h>
#include <primref/refs/refs.h>
#include <primref/runtime/executor.h>

#include <mutex>

#include "lent_weights.h"
#include "py_graph.h"

namespace primref::python {
namespace {

using namespace nb::literals;

struct PyMisfit {
  PyNode node;
  std::string reason;
  std::string remedy;
};

std::string path_text(nb::handle path) {
  return nb::cast<Path>(nb::module_::import_("os").attr("fspath")(path)).string();
}

/// The text of a target file with a dict's keys.
std::string target_file(nb::handle keys) {
  nb::dict file;
  file["format"] = "primref.target";
  file["version"] = 1;
  file["name"] = "custom";
  file.update(keys);
  return nb::cast<std::string>(nb::module_::import_("json").attr("dumps")(file));
}

Target to_target(nb::handle target) {
  return nb::isinstance<nb::dict>(target) ? target_from_json(target_file(target), known_ops())
                                          : load_target(path_text(target), known_ops());
}

/// The model's bytes, or with a path the files written.
nb::object onnx_model(const PyGraph& graph, nb::handle path, nb::handle to, int64_t opset, bool checks,
                      std::vector<std::string> input_names, std::vector<std::string> output_names,
                      const std::optional<nb::dict>& dim_names, bool weights, bool external_data) {
  OnnxOptions options{.profile = nb::isinstance<nb::dict>(to) ? onnx_profile_from_json(target_file(to), known_ops())
                                                              : load_onnx_profile(path_text(to), known_ops()),
                      .opset = opset,
                      .checks = checks,
                      .input_names = std::move(input_names),
                      .output_names = std::move(output_names),
                      .with_weights = weights,
                      .external_data = external_data};
  for (const auto [port, names] : dim_names.value_or(nb::dict())) {
    for (const auto [dim, name] : nb::cast<nb::dict>(names))
      options.dim_names[nb::str(port).c_str()][nb::cast<int64_t>(nb::int_(dim))] = nb::str(name).c_str();
  }
  const auto without_the_gil = [](const auto& work) {
    const nb::gil_scoped_release released;
    return work();
  };
  if (path.is_none()) {
    const std::string bytes = without_the_gil([&] { return to_onnx(graph.graph(), options); });
    return nb::bytes(bytes.data(), bytes.size());
  }
  const Path file = path_text(path);
  return nb::cast(without_the_gil([&] { return save_onnx(graph.graph(), file, options); }));
}

/// Calls a Python function, with its ops going to `builder`.
Results call_with(Builder& builder, nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
  const llvm::SaveAndRestore<Builder*> active(active_builder(), &builder);
  Caller caller;
  return results_from_python(function(*args, **kwargs), caller);
}

/// Takes the pass's options from Python, for a function that runs it.
template <auto kRun>
auto with_options(const PyGraph& graph, nb::handle to, std::vector<std::string> keep,
                  const std::optional<nb::dict>& rules, bool functional, bool checks, bool partial, bool keep_detach,
                  std::optional<std::string> fold) {
  DecomposeOptions options{
      .target = to_target(to), .keep = std::move(keep), .functional = functional, .checks = checks, .partial = partial};
  options.keeps_gradient_stops = keep_detach;
  if (fold) options.fold = parse_folding(*fold);
  for (const auto [op, function] : rules.value_or(nb::dict())) {
    const nb::object name = nb::isinstance<nb::str>(op) ? nb::borrow(op) : op.attr("name");
    options.rules[nb::cast<std::string>(name)] = python_rule(function);
  }
  const nb::gil_scoped_release released;
  return kRun(graph.graph(), options);
}

PyGraph lowered(const Graph& graph, const DecomposeOptions& options) {
  Graph result = decompose(graph, options);
  const OpCounts ops = options.target.holds(DType::float32) ? OpCounts() : Summary(graph, result).less_precise;
  if (!ops.empty()) {
    const nb::gil_scoped_acquire held;
    const std::string message =
        fmt::format("the target has no float32, so these ops lose precision and may overflow: {}",
                    joined(llvm::make_first_range(ops)));
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
  }
  return PyGraph(std::move(result));
}

/// `by_target` has tensors on the host. They are read only if a pass needs them.
PyGraph with_weights(const PyGraph& source, const nb::dict& by_target) {
  Graph graph = source.graph();
  Caller caller;
  // By their address and layout.
  llvm::StringMap<std::shared_ptr<const Weights>> tied;
  for (Input& input : graph.inputs) {
    if (input.role == Role::input || !by_target.contains(input.target.c_str())) continue;
    const Tensor held = input.held();
    const Tensor given = caller.tensor(by_target[input.target.c_str()]);
    const auto pieces = [held, given](ByteSink sink) {
      const bool is_as_held = given.dtype() == held.dtype() && same(given.shape(), held.shape()) &&
                              same(given.strides(), held.strides()) && same(held.offset(), 0);
      Tensor stored = given;
      if (!is_as_held) {
        stored = Tensor(held.dtype(), held.shape(), held.strides(), held.offset(),
                        std::make_shared<Storage>(Storage::on_host(held.bytes_needed())));
        copy_elements(stored, given);
      }
      const std::byte* start = is_as_held ? given.data() : stored.storage()->data.get();
      sink({reinterpret_cast<const char*>(start), static_cast<size_t>(held.bytes_needed())});
    };
    auto& weights = tied[fmt::format("{} {} {} {}", fmt::ptr(given.data()), held, held.strides(), held.offset())];
    if (!weights) weights = std::make_shared<Weights>(weights_in_pieces(held.bytes_needed(), pieces));
    input.weights = weights;
  }
  return PyGraph(std::move(graph));
}

std::string page(const Graph& graph, const DecomposeOptions& options) { return to_html(graph, options); }

PyGraph bound(const PyGraph& graph, const nb::dict& shapes, const nb::dict& symbols) {
  SizeBindings sizes;
  Caller caller;
  for (const auto [name, shape] : shapes)
    sizes.shapes[nb::cast<std::string>(name)] = unpack<Ints>(caller.convert(shape));
  for (const auto [name, size] : symbols)
    sizes.symbols[nb::cast<std::string>(name)] = unpack<int64_t>(caller.convert(size));
  return PyGraph(bind_sizes(graph.graph(), sizes));
}

std::vector<PyMisfit> check_graph(const PyGraph& graph, nb::handle target) {
  std::vector<PyMisfit> misfits;
  if (target.is_none()) {
    check(graph.graph());
    return misfits;
  }
  for (const auto& [node, reason, remedy] : check(graph.graph(), to_target(target)))
    misfits.push_back({{graph, node}, reason, remedy});
  return misfits;
}

/// The ops that primref cannot run and that the caller has not claimed. With each comes the reason why its definition
/// does not serve, if it has one.
nb::dict unknown_ops(const PyGraph& graph, nb::handle to, const std::vector<std::string>& keep) {
  nb::dict reasons;
  std::optional<Target> target;
  for_each_node(graph.graph(), [&](const Node& node) {
    const Op& op = *node.op;
    if (op.is_known() || llvm::any_of(keep, [&](const std::string& name) { return goes_by(op, name); })) return;
    if (!target) target = to_target(to);
    if (!target->unknown_ops.contains(op.name())) reasons[op.name().c_str()] = op.doc;
  });
  return reasons;
}

/// Each tensor among the examples becomes an input with its dtype and layout. Anything else is passed as it is.
PyGraph trace(nb::handle function, const std::vector<std::string>& names, const nb::tuple& examples) {
  GraphBuilder builder(known_ops());
  Caller caller;
  const auto declare = [&](const std::string& name, nb::handle example) {
    const Tensor tensor = caller.tensor(example);
    if (!tensor) return nb::borrow(example);
    return to_python(builder.add_input(
        {.name = builder.names.take(name), .value = Tensor::fresh(tensor.dtype(), tensor.shape(), tensor.strides())}));
  };
  nb::list args;
  for (size_t i = 0; i < examples.size(); ++i) {
    const nb::handle example = examples[i];
    if (!nb::isinstance<nb::list>(example) && !nb::isinstance<nb::tuple>(example)) {
      args.append(declare(names.at(i), example));
      continue;
    }
    nb::list items;
    for (const nb::handle item : example) items.append(declare(fmt::format("{}_{}", names.at(i), items.size()), item));
    args.append(items);
  }
  const Results results = call_with(builder, function, nb::tuple(args), {});
  Graph graph = builder.finish(builder.numbered_outputs(results));
  verify(graph);
  return PyGraph(std::move(graph));
}

class PyExecutor {
 public:
  PyExecutor(const PyGraph& graph, std::string_view backend, std::optional<uint64_t> seed, bool fusion)
      : backend_(backend_named(backend)), executor_(graph.graph(), backend_) {
    executor_.seed = seed;
    executor_.fusion.is_on = fusion;
    const Graph& own = executor_.graph();
    llvm::DenseSet<const Storage*> storages;
    for (const Mutation& mutation : own.mutations) storages.insert(mutation.input.storage().get());
    for (const Node& node : own.nodes) {
      if (!node.is_settled)
        effects_of(node).for_each_changed([&](const Tensor& t) { storages.insert(t.storage().get()); });
    }
    for (const Input& input : own.inputs) {
      const auto* tensor = input.value.get_if<Tensor>();
      if (tensor == nullptr) continue;
      if (storages.contains(tensor->storage().get())) written_.push_back(input.name);
      needs_storages_ = needs_storages_ || input.layout_need >= LayoutNeed::offset || !same(tensor->offset(), 0);
    }
  }

  /// What each step, chain or node of one run does, and its seconds.
  nb::list profile(const nb::args& args, const nb::kwargs& kwargs) {
    std::vector<Cost> costs;
    run_with(args, kwargs, [&](const Cost& cost) { costs.push_back(cost); });
    nb::list steps;
    for (const Cost& cost : costs) steps.append(nb::make_tuple(describe(cost), cost.seconds));
    return steps;
  }

  nb::object run(const nb::args& args, const nb::kwargs& kwargs) { return run_with(args, kwargs, nullptr); }

  nb::object run_with(const nb::args& args, const nb::kwargs& kwargs, const Executor::Profiler& profiler) {
    Caller caller;
    caller.needs_storages = needs_storages_;
    Arguments arguments;
    for (const auto [name, value] : kwargs) arguments[nb::cast<std::string>(name)] = caller.convert(value);
    // As in `trace`, a list stands for its items.
    Args positional;
    for (const nb::handle arg : args)
      llvm::append_range(positional, arg.is_none() ? Results{Value()} : results_from_python(arg, caller));
    llvm::ArrayRef<Value> rest = positional;
    for (const Input& input : executor_.graph().inputs) {
      if (input.role != Role::input) continue;
      while (input.value.get_if<Tensor>() != nullptr && !rest.empty() && rest.front().is_none())
        rest = rest.drop_front();
      if (rest.empty()) break;
      if (!arguments.emplace(input.name, rest.front()).second)
        fail(ErrorKind::type, "the input '{}' is given twice", input.name);
      rest = rest.drop_front();
    }
    if (llvm::any_of(rest, [](const Value& value) { return !value.is_none(); }))
      fail(ErrorKind::type, "there are more arguments than the graph has inputs");

    const Tensors weights = lent_ ? lent_->current(caller, arguments) : Tensors();
    if (caller.has_copies()) refuse_hidden_overlap(caller, arguments);

    std::vector<Value> outputs;
    {
      const nb::gil_scoped_release released;
      const std::lock_guard lock(mutex_);
      executor_.profiler = profiler;
      outputs = executor_.run(arguments, weights);
    }
    for (const std::string& name : written_) {
      if (const auto given = arguments.find(name); given != arguments.end()) caller.write_back(given->second.tensor());
    }
    for (const Value& output : outputs)
      output.for_each_tensor([&](const Tensor& tensor) { caller.protect_copies(tensor); });
    return results_to_python(outputs);
  }

  void lend(const nb::dict& weights) { lent_.emplace(executor_.graph(), weights, written_); }
  const std::vector<std::string>& written() const { return written_; }

 private:
  /// The executor cannot see that an argument overlaps a written one, if either has been copied on its way in.
  void refuse_hidden_overlap(const Caller& caller, const Arguments& arguments) const {
    for (const auto& [name, value] : arguments) {
      const auto* written = llvm::is_contained(written_, name) ? value.get_if<Tensor>() : nullptr;
      for (const auto& [other_name, other_value] : arguments) {
        const auto* other = other_value.get_if<Tensor>();
        if (written == nullptr || other == nullptr || may_overlap(*written, *other)) continue;
        if (may_overlap(caller.original(*written), caller.original(*other)))
          fail("the graph writes to '{}', which shares memory with '{}'; pass a clone", name, other_name);
      }
    }
  }

  Backend& backend_;
  Executor executor_;
  /// The names of the inputs that a run writes.
  std::vector<std::string> written_;
  /// Whether an input is declared at an offset in its storage, or the values depend on that offset.
  bool needs_storages_ = false;
  std::optional<LentWeights> lent_;
  std::mutex mutex_;
};

}  // namespace

Stage python_rule(nb::handle function) {
  return [function](Call& call) {
    const nb::gil_scoped_acquire held;
    const auto [args, kwargs] =
        split_arguments(call.op, call.args, [](const Value& value) { return to_python(value); });
    Results results = call_with(call.builder, function, args, kwargs);
    if (!call.op.mutates() || !results.empty()) return results;
    return Results{call.args[*call.op.signature.written]};
  };
}

void bind_passes(nb::module_& module) {
  nb::class_<PyMisfit>(module, "Misfit", "A way in which a node does not fit a target.")
      .def_ro("node", &PyMisfit::node, "The node that does not fit.")
      .def_ro("reason", &PyMisfit::reason, "Why the target does not take it.")
      .def_ro("remedy", &PyMisfit::remedy, "What would make it fit.")
      .def("__repr__", [](const PyMisfit& self) { return fmt::format("<{}: {}>", self.node.node(), self.reason); });
  nb::class_<PyExecutor>(module, "Executor",
                         "Runs a graph again and again. A buffer that the graph writes keeps its new value. With a "
                         "seed, each run makes the same random draws. `fusion=False` runs each node by itself.")
      .def(nb::init<const PyGraph&, std::string_view, std::optional<uint64_t>, bool>(), "graph"_a, "backend"_a = "cpu",
           nb::kw_only(), "seed"_a = nb::none(), "fusion"_a = true)
      .def("_lend", &PyExecutor::lend)
      .def_prop_ro("_written", &PyExecutor::written)
      .def("run", &PyExecutor::run,
           "Takes the inputs in order or by name, and returns the output, or a tuple of several.")
      .def("profile", &PyExecutor::profile,
           "Runs as `run` does, and returns what each node, chain or step of a plan does, with its seconds.");
  module.def(
      "decompose", with_options<lowered>, "graph"_a, "to"_a = "prims", nb::kw_only(), "keep"_a = nb::tuple(),
      "rules"_a = nb::none(), "functional"_a = false, "checks"_a = true, "partial"_a = false, "keep_detach"_a = false,
      "fold"_a = nb::none(),
      "Lowers a graph until it fits `to`: 'prims', a target file, or a dict with a target file's keys.\n\n"
      "`keep` names ops to leave alone. `rules` maps an overload or its name to a function that takes the op's\n"
      "arguments and calls `primref.ops`; its results are checked against the op's. `checks=False` drops every "
      "assert.\n`keep_detach` is for a graph that goes back to PyTorch: it keeps each `detach` that stops a gradient.\n"
      "`fold` is 'none', 'constants' or 'weights', and says which values are computed once and stored.");
  module.def("with_weights", with_weights);
  module.def("to_html", with_options<page>, "graph"_a, "to"_a = "prims", nb::kw_only(), "keep"_a = nb::tuple(),
             "rules"_a = nb::none(), "functional"_a = false, "checks"_a = true, "partial"_a = false,
             "keep_detach"_a = false, "fold"_a = nb::none(),
             "A self-contained page that shows the graph before and after `decompose` with these options.");
  module.def(
      "to_stablehlo",
      [](const PyGraph& graph, std::vector<std::string> keep, bool checks, bool embed_weights, bool donate, bool key,
         std::string precision, std::string compiler) {
        return to_stablehlo(graph.graph(), {std::move(keep), checks, embed_weights, donate, key, std::move(precision),
                                            std::move(compiler)});
      },
      "graph"_a, nb::kw_only(), "keep"_a = nb::tuple(), "checks"_a = true, "embed_weights"_a = false,
      "donate"_a = false, "key"_a = false, "precision"_a = "highest", "compiler"_a = "auto",
      nb::call_guard<nb::gil_scoped_release>(),
      "Lowers a graph, and gives it as the text of a StableHLO module.\n\n"
      "`@main` takes the graph's inputs, and returns its outputs, the values of its mutations and a verdict, which\n"
      "`checks=False` leaves out. The ops in `keep` become composites. With `embed_weights`, the weights that are\n"
      "only read become constants. `donate` marks each written input as the buffer of its new value. With `key`, a\n"
      "last argument fixes the random draws. `precision` is that of float32 products: 'default', 'high' or 'highest'.\n"
      "`compiler` is 'xla', 'iree', or 'auto', which is IREE if a shape is dynamic.");
  module.def(
      "to_onnx", onnx_model, "graph"_a, "path"_a = nb::none(), nb::kw_only(), "to"_a = "onnx", "opset"_a = 20,
      "checks"_a = true, "input_names"_a = nb::tuple(), "output_names"_a = nb::tuple(), "dim_names"_a = nb::none(),
      "weights"_a = true, "external_data"_a = false,
      "Lowers a graph, and gives it as the bytes of an ONNX model. With a `path`, it writes that and lists the "
      "files.\n\n"
      "`to` is 'onnx', 'onnx-plain', 'onnx-tensorrt', a target file, or a dict with its keys. `checks=False` leaves\n"
      "every check out. The names replace those of the first inputs and outputs, and `dim_names` is like\n"
      "`{'x': {0: 'batch'}}`. With `weights=False`, the weights are inputs. `external_data` puts them beside the "
      "model\n"
      "even under 2 GB.");
  module.def("bind_sizes", bound, "graph"_a, nb::kw_only(), "shapes"_a = nb::dict(), "symbols"_a = nb::dict(),
             "Gives symbolic sizes their values, by the shapes of inputs or by name, and folds what that decides.");
  module.def("check", check_graph, "graph"_a, "target"_a = nb::none(),
             "Runs the meta evaluator, and lists what a target won't take.");
  module.def("unknown_ops", unknown_ops, "graph"_a, "to"_a = "prims", "keep"_a = nb::tuple());
  module.def("require_backend", [](std::string_view name) { backend_named(name); });
  module.def("trace", trace, "function"_a, "names"_a, "examples"_a);
}

}  // namespace primref::python
