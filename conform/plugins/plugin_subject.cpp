#include <primref/conform/plugin.h>
#include <primref/graph/regions.h>
#include <primref/io/graph_io.h>
#include <primref/meta/graph_builder.h>
#include <primref/prims/rewrite.h>
#include <primref/refs/refs.h>
#include <primref/runtime/eager_builder.h>

#include "check/memory.h"
#include "programs/program.h"

namespace primref {
namespace {

/// For a backend that takes contiguous tensors only.
Results on_contiguous_copies(const Invocation& call, const Subject& subject) {
  const Tensors tensors = call.tensors();
  const Tensor target = call.written();
  const std::string family = call.family();
  GuardedMemory memory;
  const Invocation copy = call.map([&](const Tensor& tensor) {
    const bool is_plain = is_contiguous(tensor) && same(tensor.offset(), 0);
    const auto shares = [&](const Tensor& other) { return target && other.shares_storage(target); };
    const bool reads_layout =
        family.starts_with("as_strided") || family.ends_with("view") || family.starts_with("sym_");
    if (llvm::count_if(tensors, shares) > 1 || (target && is_expanded(target)) || (reads_layout && !is_plain))
      throw Undeclared("the call depends on a layout, and the backend declares none");
    Tensor own = Tensor::fresh(tensor.dtype(), tensor.shape());
    *own.storage() = memory.allocate(own.bytes_needed());
    copy_elements(own, tensor);
    return own;
  });
  // Copies every argument back, so that the checker sees any change that the backend has made.
  const auto bring_back = [&] {
    if (const auto breach = memory.breach()) throw Fault(Check::guards, *breach);
    for (const auto& [tensor, own] : llvm::zip(tensors, copy.tensors())) copy_elements(tensor, own);
  };
  Results results;
  try {
    results = subject(copy);
  } catch (const Error&) {
    bring_back();
    throw;
  }
  bring_back();
  return results;
}

/// Tells the backend's refusals from those of the lowering and of the reference.
class RefusalSorter {
 public:
  bool has_called() const { return has_called_; }

  Results in_backend(llvm::function_ref<Results()> work) {
    has_called_ = is_in_backend_ = true;
    Results results = work();
    is_in_backend_ = false;
    return results;
  }

  Results whole_case(llvm::function_ref<Results()> work) {
    has_called_ = is_in_backend_ = false;
    try {
      return work();
    } catch (const Error& error) {
      if (is_in_backend_ || !error.is_refusal()) throw;
      throw RefusalOutsideBackend(error, has_called_);
    }
  }

 private:
  bool has_called_ = false;
  bool is_in_backend_ = false;
};

/// Puts calls to a plugin, and holds it to what it has declared.
class Caller {
 public:
  Caller(std::shared_ptr<Plugin> plugin, Declaration declared)
      : plugin_(std::move(plugin)), declared_(std::move(declared)) {}

  const Declaration& declared() const { return declared_; }

  Results call(const Invocation& call) const {
    return in_its_layout(call, [&](const Invocation& laid_out) {
      Results results = as_declared([&] { return plugin_->call(laid_out); });
      if (const Tensor target = laid_out.written(); target && results.empty()) results.push_back(target);
      return results;
    });
  }

  Results run_whole(const Invocation& call, const std::optional<DecomposeOptions>& lowering) {
    RefusalSorter sorter;
    const auto prepare = [&](const Graph& graph) -> GraphRunner {
      for_each_node(graph, [&](const Node& node) {
        if (const auto reason = declared_.why_not(Invocation::of(*node.op, node.args))) throw Undeclared(*reason);
      });
      // A compiled program may keep state between runs. State that reached another case would give a failure that
      // cannot be replayed, so programs are not cached.
      return [&, graph, program = call.program ? compiled(graph) : program_for(graph)](const Tensors& held) {
        return sorter.in_backend([&] { return run_compiled(graph, program, held); });
      };
    };
    return in_its_layout(call, [&](const Invocation& laid_out) {
      return sorter.whole_case([&] { return run_as_graph(laid_out, lowering, prepare); });
    });
  }

 private:
  static constexpr size_t kMostPrograms = 256;

  Results in_its_layout(const Invocation& call, const Subject& subject) const {
    return declared_.strided || call.program ? subject(call) : on_contiguous_copies(call, subject);
  }

  template <class Work>
  std::invoke_result_t<Work> as_declared(Work work) const {
    try {
      return work();
    } catch (const Undeclared&) {
      throw;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported || !declared_.ops) throw;
      throw Fault(Check::support, fmt::format("skipped, though it is declared: {}", error.what()));
    }
  }

  const Plugin::Program& program_for(const Graph& graph) {
    if (programs_.size() >= kMostPrograms) programs_.clear();
    Plugin::Program& program = programs_[to_json(graph)];
    if (!program) program = compiled(graph);
    return program;
  }

  /// The graph has passed the meta rules, so the backend has no reason to refuse it at compile time.
  Plugin::Program compiled(const Graph& graph) const {
    try {
      return as_declared([&] { return plugin_->compile(graph); });
    } catch (const Error& error) {
      if (!error.is_refusal()) throw;
      throw Fault(Check::support, fmt::format("refused to compile: {}", error.what()));
    }
  }

  Results run_compiled(const Graph& graph, const Plugin::Program& program, const Tensors& held) const {
    Tensors inputs;
    for (size_t i = 0; i < held.size(); ++i) inputs.push_back(from_host(graph.inputs[i], held[i]));
    if (!declared_.strided && !llvm::all_of(inputs, is_contiguous))
      throw Undeclared("the graph has an input that is not contiguous, and the backend declares no layouts");
    Results results = as_declared([&] { return program(inputs); });
    const size_t expected = graph.outputs.size() + graph.mutations.size();
    if (results.size() != expected)
      throw Fault(Check::shape, fmt::format("{}, where the graph has {}", counted(results.size(), "result"), expected));
    Results outputs = without_verdict(graph, Results(results.begin(), results.begin() + graph.outputs.size()));
    EagerBuilder host(reference_backend());
    outputs = as_host_outputs(host, llvm::ArrayRef<Output>(graph.outputs).take_front(outputs.size()), outputs);
    // A value may be a view of another input that is about to be written.
    for (Value& value : llvm::drop_begin(results, graph.outputs.size())) {
      if (value.get_if<Tensor>() != nullptr) value = contiguous_copy(value.tensor());
    }
    for (size_t i = 0; i < graph.mutations.size(); ++i)
      write_back(graph, i, held, results[graph.outputs.size() + i], outputs);
    return outputs;
  }

  static Tensor from_host(const Input& input, const Tensor& held) {
    if (!input.host) return held;
    Tensor converted = contiguous_copy(held, input.value.tensor().dtype());
    if (converted.dtype() != held.dtype() && values_of<int64_t>(converted) != values_of<int64_t>(held))
      throw Undeclared(fmt::format("{} has values that {} cannot hold", held, converted.dtype()));
    return converted;
  }

  static void write_back(const Graph& graph, size_t which, const Tensors& held, const Value& computed,
                         Results& outputs) {
    const auto& [input, value] = graph.mutations[which];
    const auto is_input = [&, id = input.id()](const Input& known) { return known.value.tensor().id() == id; };
    const Tensor& target = held[llvm::find_if(graph.inputs, is_input) - graph.inputs.begin()];
    if (const auto problem = type_difference(target, computed)) throw Fault(Check::shape, "a mutation is " + *problem);
    copy_elements(target, computed.tensor());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto* output = graph.outputs[i].value.get_if<Tensor>();
      const bool is_cut = !graph.outputs[i].host_sizes.empty();
      if (output != nullptr && output->id() == value.id() && !is_cut) outputs[i] = target;
    }
  }

  std::shared_ptr<Plugin> plugin_;
  Declaration declared_;
  llvm::StringMap<Plugin::Program> programs_;
};

/// The reference, but for the calls that the plugin declares. Views move no data, so they stay here.
class MixedBackend : public Backend {
 public:
  explicit MixedBackend(std::shared_ptr<const Caller> caller) : Backend("plugin"), caller_(std::move(caller)) {
    for (const Op& op : builtin_ops().all()) {
      const bool stays_here = op.signature.returns_view() || op.kind == OpKind::view ||
                              op.aliasing != Aliasing::as_schema || !op.regions.empty();
      if (stays_here || !caller_->declared().has_op(op.name())) continue;
      add_kernel(op.name(), {.run = [this](Call& call) { run(call); }, .accepts = accepts, .checks_ranges = true});
    }
  }

  /// Runs the call as a graph. The case is skipped unless the backend has run at least one node.
  Results run_nodes(const Invocation& call, const std::optional<DecomposeOptions>& lowering) {
    const auto prepare = [&](const Graph& graph) { return runner_on(*this, graph); };
    Results results = sorter_.whole_case([&] { return run_as_graph(call, lowering, prepare); });
    if (!sorter_.has_called()) throw Undeclared("the graph has no call that the backend declares");
    return results;
  }

 private:
  static bool accepts(const Call& call) {
    const auto& self = static_cast<const MixedBackend&>(backend_of(call.builder));
    return !self.caller_->declared().why_not(Invocation::of(call.op, call.args));
  }

  void run(Call& call) {
    const Invocation original = Invocation::of(call.op, call.args);
    GuardedMemory memory;
    const Invocation copy = memory.copy(original);
    const Results results = sorter_.in_backend([&] { return caller_->call(copy); });
    const auto fault = [&](Check check, std::string_view problem) {
      return Fault(check, fmt::format("{}: {}", call.op.name(), problem));
    };
    if (const auto breach = memory.breach()) throw fault(Check::guards, *breach);
    const Tensors written = copy.all_written();
    const auto stray = stray_write(original, copy, written);
    if (stray && !caller_->declared().checks.off.contains(Check::inputs)) throw fault(Check::inputs, *stray);
    if (results.size() < call.results.size()) throw fault(Check::shape, "a result is missing");
    // What the op writes and returns comes back with the results.
    if (!original.written()) {
      for (const auto& [own, changed] : llvm::zip(original.all_written(), written)) copy_elements(own, changed);
    }

    for (size_t i = 0; i < call.results.size(); ++i) {
      Value& planned = call.results[i];
      const auto* given = results[i].get_if<Tensor>();
      if (planned.get_if<Tensor>() == nullptr) {
        planned = given != nullptr ? Value(Elements(*given).scalar(Ints(given->rank(), 0))) : results[i];
        continue;
      }
      if (const auto problem = type_difference(planned, results[i]))
        throw fault(given != nullptr && given->dtype() != planned.tensor().dtype() ? Check::dtype : Check::shape,
                    *problem);
      if (!planned.tensor().has_data())
        planned = allocate_for(with_sizes_of(planned.tensor(), *given, call.checks.unknown_sizes()));
      copy_elements(planned.tensor(), *given);
    }
  }

  std::shared_ptr<const Caller> caller_;
  RefusalSorter sorter_;
};

Invocation completed(const Invocation& call) {
  if (!call.is_subscript() && call.definition() == nullptr)
    throw Undeclared(fmt::format("primref has no definition of {}", call.op));
  try {
    return call.completed();
  } catch (const Error& error) {
    throw Undeclared(fmt::format("the arguments do not suit the schema: {}", error.what()));
  }
}

}  // namespace

Subject plugin_subject(const std::shared_ptr<Plugin>& plugin, const Declaration& declared,
                       const std::optional<DecomposeOptions>& lowering) {
  const auto caller = std::make_shared<Caller>(plugin, declared);
  const auto mixed = plugin->takes_graphs() ? nullptr : std::make_shared<MixedBackend>(caller);
  return [caller, mixed, lowering](const Invocation& call) {
    if (lowering || call.program) return mixed ? mixed->run_nodes(call, lowering) : caller->run_whole(call, lowering);
    const Invocation whole = completed(call);
    if (const auto reason = caller->declared().why_not(whole)) throw Undeclared(*reason);
    return caller->call(whole);
  };
}

}  // namespace primref
