#include "targets.h"

#include <primref/api/backends.h>
#include <primref/conform/checker.h>
#include <primref/conform/generate.h>
#include <primref/core/elements.h>
#include <primref/decomp/check.h>
#include <primref/io/exported_program.h>
#include <primref/io/graph_io.h>
#include <primref/io/safetensors.h>
#include <primref/refs/refs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace primref::fuzz {
namespace {

/// Whether `work` has gone through.
bool attempt(llvm::function_ref<void()> work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::defect) throw;
    return false;
  }
}

Path as_file(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
  return fmt::format("/proc/self/fd/{}", file);
}

/// A valid call may ask for any amount of work, which is no fault, so only small ones are run.
bool is_small(const Graph& graph) {
  constexpr int64_t kMostElements = 2048;
  bool holds = graph.nodes.size() < 500;
  const auto inspect = [&](const Tensor& tensor) {
    const auto is_short = [](const Size& size) { return surely(size <= kMostElements); };
    holds = holds && is_short(tensor.numel()) && llvm::all_of(tensor.shape(), is_short) &&
            is_short(tensor.offset() + tensor.span());
  };
  for (const Input& input : graph.inputs) input.value.for_each_tensor(inspect);
  for (const Node& node : graph.nodes) Value(node.results).for_each_tensor(inspect);
  return holds;
}

void run_on_zeros(const Graph& graph, Backend& backend) {
  Arguments arguments;
  for (const Input& input : graph.inputs) {
    if (input.value.get_if<Tensor>() == nullptr || input.weights) continue;
    const Tensor zeros = Tensor::on_host(input.held().dtype(), input.held().shape());
    std::memset(zeros.data(), 0, zeros.bytes_needed());
    arguments[input.name] = zeros;
  }
  Executor(graph, backend).run(arguments);
}

void use(const Graph& graph, size_t choice) {
  for (const char* format : {"text", "json", "dot"}) attempt([&] { to_format(graph, format); });
  attempt([&] { write_exported_program(with_host_conversions(graph)); });
  static const std::array targets{Target::prims(), Target::core_aten(), Target::accelerator()};
  const Target& target = targets[choice % targets.size()];
  attempt([&] { check(graph, target); });
  const Graph lowered = decompose(graph, {.target = target, .partial = choice % 2 == 0});
  graph_from_json(to_json(lowered));
  if (is_small(lowered)) run_on_zeros(lowered, choice % 5 < 2 ? reference_backend() : backend_named("cpu"));
}

void fuzz_graph(std::string_view input) {
  attempt([&] { use(graph_from_json(input), input.size()); });
}

/// Changes to a zip file's bytes rarely get past its checksums, so the program's JSON is also taken bare.
void fuzz_pt2(std::string_view input) {
  const auto no_weights = [](const Input&) { return std::optional<WeightPlace>(); };
  attempt([&] {
    use(input.starts_with('{') ? read_exported_program(input, no_weights) : load_graph(as_file(input)), input.size());
  });
}

void fuzz_safetensors(std::string_view input) {
  attempt([&] {
    for (const auto& [name, tensor] : load_tensors(as_file(input))) {
      if (tensor.numel().value() > 0) values_of<Complex>(tensor);
    }
  });
}

void fuzz_target(std::string_view input) {
  static const Graph graph = graph_from_json(R"({"format":"primref.graph","version":1,"outputs":["z"],
    "inputs":[{"name":"x","dtype":"float16","shape":[4,3]},{"name":"at","dtype":"int64","shape":[2]}],"nodes":[
    {"op":"index.Tensor","args":[{"ref":"x"},[{"ref":"at"},{"ref":"at"}]],"outputs":["v"]},
    {"op":"index_select","args":[{"ref":"x"},0,{"ref":"at"}],"outputs":["r"]},
    {"op":"index_add_","args":[{"ref":"x"},0,{"ref":"at"},{"ref":"r"}],"outputs":["y"]},
    {"op":"softmax.int","args":[{"ref":"y"},-1],"outputs":["z"]}]})");
  attempt([&] {
    const Target target = target_from_json(input);
    const Graph lowered = decompose(graph, {.target = target});
    for (const Misfit& misfit : check(lowered, target)) fail(ErrorKind::defect, "{}", misfit.reason);
    run_on_zeros(lowered, reference_backend());
  });
}

/// Simplifying and then giving the symbols values must equal plain arithmetic, and so must what `describe` writes.
void fuzz_size(std::string_view input) {
  const auto value_of = [&](std::string_view name) { return Size((name.front() + 128 + std::ssize(input)) % 7); };
  const auto symbol = [](std::string_view name) {
    return Size::symbol(std::string(name), name.front() < 'n' ? Interval{0, 99} : Interval());
  };
  attempt([&] {
    const Size size = parse_size(input, symbol);
    const Size plain = parse_size(input, value_of);
    const Size later = size.substitute([&](const Size& found) { return value_of(describe(found)); });
    if (!same(later, plain) || !same(parse_size(describe(size), value_of), plain))
      fail(ErrorKind::defect, "{} became {}, which is not {}", input, size, plain);
  });
}

/// With the most general lowering of the call, which shows all that it would allocate.
bool is_small(const Invocation& call) {
  bool holds = false;
  attempt([&] { holds = is_small(lower(trace_call(call))); });
  return holds;
}

void fuzz_case(std::string_view input) {
  attempt([&] {
    for (const Case& test : cases_from_json(input)) {
      case_json(test);
      if (is_small(test.call)) check_case(test, eager_subject(backend_named("cpu")), {.derives_bounds = true});
    }
  });
}

void fuzz_ops(std::string_view input) {
  attempt([&] {
    // The op goes by its name, so that an input keeps its meaning when ops are added.
    const auto [name, choices] = llvm::StringRef(input).split(' ');
    const Op& op = builtin_ops().at(name);
    if (!op.regions.empty()) return;
    const Invocation call = call_from_bytes(op, choices);
    if (std::getenv("PRIMREF_FUZZ_SHOW") != nullptr) fmt::print(stderr, "{}\n", call_json(call).text());
    if (!is_small(call)) return;
    const Case test = answer("drawn", call);
    static const std::array subjects{eager_subject(backend_named("cpu")), decomposed_subject(reference_backend()),
                                     decomposed_subject(backend_named("cpu"), {.target = Target::core_aten()})};
    // Values have their own tests, with bounds that these extremes would make void.
    const size_t which = input.size() % subjects.size();
    CheckOptions options = which + 1 == subjects.size() ? for_lowered_graphs(Target::core_aten(), {}) : CheckOptions();
    options.off.insert(Check::values);
    const Verdict verdict = check_case(test, subjects[which], options);
    if (verdict.status == Verdict::Status::failed) fail(ErrorKind::defect, "{}: {}", call.op, verdict.reason);
  });
}

}  // namespace

llvm::ArrayRef<FuzzTarget> targets() {
  static constexpr auto kTargets = std::to_array<FuzzTarget>({
      {"graph", fuzz_graph, true},
      {"case", fuzz_case, true},
      {"target", fuzz_target, true},
      {"pt2", fuzz_pt2, true},
      {"safetensors", fuzz_safetensors},
      {"size", fuzz_size},
      {"ops", fuzz_ops},
  });
  return kTargets;
}

}  // namespace primref::fuzz
