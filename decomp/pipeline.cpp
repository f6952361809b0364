// The list of passes, and the legalize loop that brings the graph into the forms that each pass needs.
#include <primref/graph/regions.h>
#include <primref/refs/refs.h>

#include "analysis/hidden_effects.h"
#include "layouts/dependence.h"
#include "passes.h"
#include "target/fit.h"

namespace primref {
namespace {

/// A bit set of the forms below. A graph must be functional only if the target has no mutation, and explicit only if
/// the target is explicit.
using Forms = unsigned;
/// No rule would bring a node closer to the target.
constexpr Forms kLegal = 1U << 0;
/// No node writes.
constexpr Forms kFunctional = 1U << 1;
/// Clean-up has nothing left to remove.
constexpr Forms kClean = 1U << 2;
/// No node leaves anything implied. The verifier can tell only once the graph is value-only too.
constexpr Forms kExplicit = 1U << 3;
/// No value aliases another.
constexpr Forms kValueOnly = 1U << 4;

struct Pass {
  std::string_view name;
  bool (*is_wanted)(const Job&);
  Outcome (*run)(const Graph&, const Job&);
  Forms needs;
  Forms gives;
  /// The forms that the graph can lose if the pass changes it.
  Forms breaks;
};

bool always(const Job&) { return true; }
bool has_no_mutation(const Job& job) { return !job.target.mutation; }
bool has_no_layouts(const Job& job) { return !job.target.layouts; }
bool has_no_int64(const Job& job) { return !job.target.holds(DType::int64); }
bool wants_verdict(const Job& job) { return job.target.asserts == Asserts::output; }
bool wants_explicit(const Job& job) { return job.target.is_explicit; }
bool limits_rank(const Job& job) { return job.target.max_rank < kMaxRank; }
bool folds_weights(const Job& job) { return job.fold == Folding::weights; }

template <auto kRewrite>
Outcome plain(const Graph& graph, const Job&) {
  return kRewrite(graph);
}

template <auto kRewrite>
Outcome for_target(const Graph& graph, const Job& job) {
  return kRewrite(graph, job.target);
}

Outcome run_lower(const Graph& graph, const Job& job) {
  return lower_for(graph, job.target, {&job.rules, job.partial});
}

/// Lowers without the caller's rules. Those have been applied already, and a rule that calls its own op would be
/// applied twice.
Outcome run_legalize(const Graph& graph, const Job& job) {
  if (!has_illegal_nodes(graph, job.target)) return std::nullopt;
  auto rules = job.rules;
  std::erase_if(rules, [&](const auto& rule) {
    const Op* op = ops_for(graph).find(rule.first);
    return op == nullptr || job.target.lists(*op);
  });
  return lower_for(graph, job.target, {&rules, job.partial});
}

/// Padding takes its bounds from asserts, so asserts are dropped only after padding.
Outcome run_clean_up(const Graph& graph, const Job& job) {
  if (job.checks || !needs_padding(graph, job)) return cleaned_up(graph, job.checks);
  Graph checked = cleaned_up(graph, true);
  return needs_padding(checked, job) ? std::move(checked) : cleaned_up(checked, false);
}

Outcome run_remove_addresses(const Graph& graph, const Job& job) {
  refuse_hidden_writes_to_views(graph, job.target);
  return without_addresses(graph, job.target);
}

constexpr Forms kReady = kLegal | kFunctional | kClean;
constexpr Forms kStale = kLegal | kClean;

// clang-format off
/// The legalize loop runs the first of these whose form is missing, until none is.
constexpr auto kLegalizers = std::to_array<Pass>({
    // name           wanted if        run                            needs gives     breaks
    {"functionalize", has_no_mutation, for_target<functionalize_for>, {}, kFunctional, kStale | kExplicit},
    {"legalize",      always,          run_legalize,                  {}, kLegal,      kFunctional | kClean | kExplicit},
    {"restate",       wants_explicit,  for_target<made_explicit>,     {}, kExplicit,   kStale},
    {"clean up",      always,          run_clean_up,                  {}, kClean,      {}},
});

constexpr auto kPreparation = std::to_array<Pass>({
    {"assert copies",          always,        plain<with_copies_asserted>},
    {"apply signs",            always,        plain<without_lazy_signs>},
    {"remove in-place shapes", always,        plain<without_in_place_shapes>},
    {"merge batch norms",      folds_weights, plain<with_batch_norms_merged>},
});

constexpr Pass kLower{"lower", always, run_lower, {}, kLegal, {}};
constexpr Pass kRemoveAddresses{"remove addresses", has_no_layouts, run_remove_addresses, kReady, {}, kStale};
constexpr Pass kRemoveLayouts{"remove layouts", has_no_layouts, plain<without_layouts>, kReady | kExplicit, kValueOnly, {}};

constexpr auto kPipeline = std::to_array<Pass>({
    kLower,
    // name             wanted if        run                                    needs       gives breaks
    {"compute parts",   has_no_mutation, for_target<without_reinterpretations>, kReady,     {},   kReady},
    kRemoveAddresses,
    {"narrow to int32", has_no_int64,    for_target<without_int64>,             kReady,     {},   kReady},
    {"the waist",       has_no_layouts,  by_way_of_explicit_form,               kReady,     {},   kStale},
    {"make a verdict",  wants_verdict,   for_target<with_verdict>,              kReady,     {},   kStale},
    {"make explicit",   wants_explicit,  for_target<made_explicit>,             kReady,     kExplicit, kStale},
    kRemoveLayouts,
    {"limit ranks",     limits_rank,     for_target<with_rank_limited>,         kValueOnly, {},   {}},
});
// clang-format on

/// A failure is a defect of the pass that ran last.
void verify_forms(const Graph& graph, Forms forms, const Target& target) {
  try {
    check(graph);
  } catch (const Error& error) {
    fail(ErrorKind::defect, "{}", error.what());
  }
  const auto makes_view = [](const Node& node) { return node.op->is_known() && gives_view(node); };
  if ((forms & kFunctional) != 0 && has_writes(graph)) fail(ErrorKind::defect, "the graph still writes");
  if ((forms & kValueOnly) == 0) return;
  if (any_node(graph, makes_view)) fail(ErrorKind::defect, "the graph still has a view");
  if ((forms & kExplicit) == 0) return;
  for (const Misfit& misfit : implicit_nodes(graph, target)) fail(ErrorKind::defect, "{}", misfit.reason);
}

class Pipeline {
 public:
  Pipeline(const Graph& source, const Job& job, Forms forms = 0) : source_(source), job_(job), forms_(forms) {}

  void run(llvm::ArrayRef<Pass> passes) {
    for (const Pass& pass : passes) {
      if (!pass.is_wanted(job_)) continue;
      establish(pass.needs);
      apply(pass);
    }
  }

  void establish(Forms wanted) {
    // Restating may bring back an op that lowering has just replaced. The final check then reports that op.
    constexpr int kMostLowerings = 3;
    for (int lowerings = 0;;) {
      const auto* pass = llvm::find_if(
          kLegalizers, [&](const Pass& one) { return (one.gives & wanted & ~forms_) != 0 && one.is_wanted(job_); });
      if (pass == kLegalizers.end()) return;
      apply(*pass);
      if (pass->gives == kLegal && ++lowerings == kMostLowerings) wanted &= ~kLegal;
    }
  }

  Graph result() && { return latest_ ? std::move(*latest_) : Graph(source_); }

 private:
  void apply(const Pass& pass) {
    if (Outcome changed = pass.run(latest_ ? *latest_ : source_, job_)) {
      latest_ = std::move(changed);
      forms_ &= ~pass.breaks;
    }
    forms_ |= pass.gives;
    // With `partial`, the nodes that are left to the host may break any form, so no form is checked.
    if (job_.verifies_each_pass && latest_)
      within(fmt::format("after the pass '{}'", pass.name),
             [&] { verify_forms(*latest_, job_.partial ? 0 : forms_, job_.target); });
  }

  const Graph& source_;
  const Job& job_;
  Outcome latest_;
  Forms forms_;
};

}  // namespace

Graph run_pipeline(const Graph& source, const Job& job) {
  if (!job.target.mutation) {
    refuse_input_reshapes(source);
    refuse_addresses_around_written_inputs(source);
  }
  Pipeline pipeline(source, job);
  pipeline.run(kPreparation);
  pipeline.run(kPipeline);
  if (job.target.layouts) pipeline.establish(kReady);
  Graph result = std::move(pipeline).result();
  reshape_inputs_last(result, source);
  if (job.target.is_explicit) mark_explicit(result);
  fold_values(result, job.fold.value_or(Folding::none));
  return result;
}

Graph in_explicit_form(const Graph& graph, const Job& job, llvm::function_ref<bool(const Call&)> must_expand) {
  const Outcome lowered = lower_for(graph, job.target, {.must_expand = must_expand});
  Pipeline pipeline(lowered ? *lowered : graph, job, kLegal);
  pipeline.run({kRemoveAddresses, kRemoveLayouts});
  return std::move(pipeline).result();
}

Graph lower(const Graph& graph) {
  const Job job;
  Pipeline pipeline(graph, job);
  pipeline.run(kPreparation);
  pipeline.run(kLower);
  Graph result = std::move(pipeline).result();
  reshape_inputs_last(result, graph);
  return result;
}

}  // namespace primref
