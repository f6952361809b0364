// The pipeline: a list of passes between the forms of forms.h.
#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>
#include <primref/refs/refs.h>

#include "analysis/hidden_effects.h"
#include "clean/clean_up.h"
#include "forms.h"
#include "input_handles.h"
#include "layouts/dependence.h"
#include "passes.h"

namespace primref {
namespace {

/// The caller's options, with all that bears on the target folded into it.
using Job = DecomposeOptions;
/// Nothing if the pass has found nothing to do.
using Outcome = std::optional<Graph>;

struct Pass {
  std::string_view name;
  bool (*is_wanted)(const Target&);
  Outcome (*run)(const Graph&, const Job&);
  Forms needs;
  /// A pass is skipped if the graph has these forms already.
  Forms gives;
  /// The forms that it can lose by changing the graph.
  Forms breaks;
};

bool always(const Target&) { return true; }
bool has_no_mutation(const Target& target) { return !target.mutation; }
bool has_no_layouts(const Target& target) { return !target.layouts; }
bool has_no_int64(const Target& target) { return !target.holds(DType::int64); }
bool wants_verdict(const Target& target) { return target.asserts == Asserts::output; }

Outcome run_lower(const Graph& graph, const Job& job) { return lower_for(graph, job.target, job.rules, job.partial); }

Outcome run_functionalize(const Graph& graph, const Job& job) {
  const DType index_dtype = job.target.index_dtypes.contains(DType::int64) ? DType::int64 : DType::int32;
  return has_writes(graph) ? Outcome(functionalize_for(graph, job.target, index_dtype)) : std::nullopt;
}

/// Lowers the ops that a pass has brought into a functional graph. Their rules may write, but only to tensors of their
/// own and through `view` and `permute`, so functionalizing those brings in no op that needs a rule in turn.
Outcome run_legalize(const Graph& graph, const Job& job) {
  const auto has_indices = [](const Node& node) { return !node.op->indices.name.empty(); };
  const bool may_adapt = job.target.restricts_indices() && any_node(graph, has_indices);
  if (!may_adapt && !has_ops_to_lower(graph, job.target)) return std::nullopt;
  Graph lowered = lower_for(graph, job.target, {}, job.partial);
  Outcome functional = run_functionalize(lowered, job);
  return functional ? std::move(functional) : Outcome(std::move(lowered));
}

Outcome run_compute_parts(const Graph& graph, const Job& job) {
  Outcome computed = without_reinterpretations(graph, job.target);
  // A part with gaps between its elements is written into place.
  Outcome functional = computed ? run_functionalize(*computed, job) : std::nullopt;
  return functional ? std::move(functional) : std::move(computed);
}

Outcome run_clean_up(const Graph& graph, const Job& job) { return cleaned_up(graph, job.checks); }
Outcome run_narrow(const Graph& graph, const Job& job) { return narrow(graph, job.target); }
Outcome run_verdict(const Graph& graph, const Job&) { return with_verdict(graph); }
Outcome run_remove_layouts(const Graph& graph, const Job&) { return without_layouts(graph); }

Outcome run_remove_addresses(const Graph& graph, const Job& job) {
  refuse_hidden_writes_to_views(graph, job.target);
  return without_addresses(graph, job.target);
}

constexpr Forms kReady = kLowered | kFunctional | kClean;
constexpr Forms kStale = kLowered | kClean;

// clang-format off
constexpr Pass kLower         {"lower",         always,          run_lower,         {},          kLowered,    kClean};
constexpr Pass kFunctionalize {"functionalize", has_no_mutation, run_functionalize, {},          kFunctional, kStale};
constexpr Pass kLegalize      {"legalize",      has_no_mutation, run_legalize,      kFunctional, kLowered,    kClean};
constexpr Pass kCleanUp       {"clean up",      always,          run_clean_up,      {},          kClean,      {}};

constexpr auto kPipeline = std::to_array<Pass>({
    kLower,
    kFunctionalize, kLegalize, kCleanUp,
    // name              wanted if       run                   needs        gives       breaks
    {"compute parts",    has_no_mutation, run_compute_parts,   kFunctional, {},         kStale},
    kLegalize, kCleanUp,
    {"remove addresses", has_no_layouts, run_remove_addresses, kReady,      {},         kStale},
    {"narrow to int32",  has_no_int64,   run_narrow,           kFunctional, {},         kStale},
    kLegalize, kCleanUp,
    {"make a verdict",   wants_verdict,  run_verdict,          kReady,      {},         kStale},
    kLegalize, kCleanUp,
    {"remove layouts",   has_no_layouts, run_remove_layouts,   kReady,      kValueOnly, {}},
});
// clang-format on

Job job_for(const Graph& graph, const DecomposeOptions& options) {
  Job job = options;
  Target& target = job.target;
  if (target.registry == nullptr) target.registry = &ops_for(graph);
  for (const std::string& op : options.keep) target.add(op);
  if (!options.checks) target.asserts = Asserts::drop;
  job.checks = target.asserts != Asserts::drop;
  if (has_no_int64(target)) target.index_dtypes = {DType::int32};
  const auto needs_functional = [&](const Pass& pass) {
    return (pass.needs & kFunctional) != 0 && pass.is_wanted(options.target);
  };
  if (options.functional || llvm::any_of(kPipeline, needs_functional)) target.mutation = false;
  return job;
}

Graph run_passes(llvm::ArrayRef<Pass> passes, const Graph& source, const Job& job) {
  if (!job.target.mutation) {
    refuse_input_reshapes(source);
    refuse_addresses_around_written_inputs(source);
  }
  Outcome latest = with_copies_asserted(source);
  if (Outcome views = without_in_place_shapes(latest ? *latest : source)) latest = std::move(views);
  if (Outcome plain = without_lazy_signs(latest ? *latest : source)) latest = std::move(plain);
  Forms forms = 0;
  for (const Pass& pass : passes) {
    if (!pass.is_wanted(job.target) || (pass.gives != 0 && (pass.gives & ~forms) == 0)) continue;
    if ((pass.needs & ~forms) != 0) fail(ErrorKind::defect, "the pass '{}' comes before one that it needs", pass.name);
    if (Outcome changed = pass.run(latest ? *latest : source, job)) {
      latest = std::move(changed);
      forms &= ~pass.breaks;
    }
    forms |= pass.gives;
    // What `partial` leaves to the host needn't be in any form.
    if (job.verifies_each_pass && latest)
      within(fmt::format("after the pass '{}'", pass.name),
             [&] { verify_forms(*latest, job.partial ? 0 : forms, job.target); });
  }
  Graph result = latest ? std::move(*latest) : Graph(source);
  reshape_inputs_last(result, source);
  return result;
}

}  // namespace

Graph decompose(const Graph& graph, const DecomposeOptions& options) {
  const bool binds = !options.sizes.symbols.empty() || !options.sizes.shapes.empty();
  const Outcome bound = binds ? Outcome(bind_sizes(graph, options.sizes)) : std::nullopt;
  const Job job = job_for(graph, options);
  Graph result = run_passes(kPipeline, bound ? *bound : graph, job);
  place_nodes(result, job.target, job.partial);
  return result;
}

Graph lower(const Graph& graph, const DecomposeOptions& options) {
  Job job = options;
  for (const std::string& op : options.keep) job.target.add(op);
  return run_passes(kLower, graph, job);
}

Graph functionalize(const Graph& graph, DType index_dtype) {
  const Outcome expanded = expand_ops(graph, [](const Op& op) {
    const bool may_write = !op.signature.writes.empty() || !op.also_writes.empty() || !op.regions.empty();
    return may_write && !has_functional_form(op);
  });
  refuse_input_reshapes(graph);
  return run_passes(kFunctionalize, expanded ? *expanded : graph,
                    {.target = {.index_dtypes = {index_dtype}, .mutation = false}});
}

Graph clean_up(const Graph& graph, bool checks) {
  return run_passes(kCleanUp, graph, {.target = {}, .checks = checks});
}

Graph with_primitive_control_flow(Graph graph) {
  refuse_input_reshapes(graph);
  if (Outcome plain = without_lazy_signs(graph)) graph = std::move(*plain);
  Outcome expanded = expand_ops(graph, [](const Op& op) { return !op.regions.empty(); });
  return std::move(expanded ? *expanded : graph);
}

}  // namespace primref
