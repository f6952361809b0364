// A failure is put down to a known cause if it has all the traits that were left when that cause was shrunk.
#include <primref/conform/report.h>
#include <primref/conform/shrink.h>
#include <primref/io/graph_io.h>

#include "check/memory.h"

namespace primref {
namespace {

/// While shrinking, each step that still hangs costs a whole timeout, and each step that crashes costs a new process.
constexpr double kShortestWait = 0.25;
constexpr int64_t kStepsForFatalFaults = 300;
/// A script lists every element, so a larger case gets no script.
constexpr int64_t kMostElementsInScripts = 100'000;

struct Symptoms {
  Symptoms(const Case& test, const Finding& finding)
      : check(finding.check), family(test.call.family()), traits(traits_of(test.call)) {
    if (check == Check::refusals) pattern = pattern_of(llvm::StringRef(refusal_of(test.call)).split(": ").second);
    if (check == Check::support) pattern = pattern_of(finding.message);
  }

  bool explains(const Symptoms& other) const {
    return check == other.check && family == other.family && pattern == other.pattern &&
           std::ranges::includes(other.traits, traits);
  }

  Check check;
  std::string family;
  std::vector<std::string> traits;
  std::string pattern;
};

class Detective {
 public:
  Detective(Report& report, Worker& worker, const CauseOptions& options)
      : report_(report), worker_(worker), options_(options) {}

  size_t cause_of(const Outcome& outcome, const Finding& finding) {
    Cause cause{finding.check, *outcome.failed, outcome.verdict};
    // A program has many calls to try, so it is first compared with the programs that are known to fail.
    if (const auto known = cause.smallest.call.program ? place_of(symptoms_of(cause)) : std::nullopt) return *known;
    descend(cause);
    if (const auto known = place_of(symptoms_of(cause))) return *known;
    if (report_.causes.size() < options_.most_shrunk && !must_stop()) {
      shrink_case(cause);
      // Shrinking may have exposed an inner call that the backend declares, such as an `index` that no longer has a
      // mask.
      Cause inner = cause;
      descend(inner);
      if (inner.smallest.call.family() != cause.smallest.call.family()) shrink_case(cause = inner);
    }
    Symptoms symptoms = symptoms_of(cause);
    if (const auto known = place_of(symptoms)) {
      // Shrinking has added a trait of a known cause, which the original failure lacked. Remember the original symptoms
      // too.
      known_.emplace_back(Symptoms(*outcome.failed, finding), *known);
      return *known;
    }
    if (!cause.is_shrunk) symptoms.traits.clear();
    cause.lowered = lowered_text(cause.smallest.call);
    if (!is_interrupted() && cause.smallest.call.element_count() <= kMostElementsInScripts)
      cause.script = worker_.script_for(cause.smallest.call);
    known_.emplace_back(std::move(symptoms), report_.causes.size());
    report_.causes.push_back(std::move(cause));
    return report_.causes.size() - 1;
  }

 private:
  static Symptoms symptoms_of(const Cause& cause) { return {cause.smallest, *cause.verdict.find(cause.check)}; }

  bool is_interrupted() const { return options_.is_interrupted && options_.is_interrupted(); }
  bool must_stop() const { return is_interrupted() || (options_.is_out_of_time && options_.is_out_of_time()); }

  std::string lowered_text(const Invocation& call) const {
    try {
      return options_.lowering ? to_text(lower_call(call, *options_.lowering)) : "";
    } catch (const Error&) {
      return "";  // The failure's own message says why.
    }
  }

  std::optional<size_t> place_of(const Symptoms& failure) const {
    for (const auto& [symptoms, place] : known_) {
      if (symptoms.explains(failure)) return place;
    }
    return std::nullopt;
  }

  /// Replaces the cause's case by `test`, if `test` fails in the same way.
  bool adopt(Cause& cause, const Case& test, double timeout) {
    if (must_stop()) return false;
    Verdict verdict = worker_.check(test, timeout);
    const Finding* finding = verdict.find(cause.check);
    if (finding == nullptr) return false;
    // A program's messages name its nodes, which change as it shrinks.
    if (cause.check == Check::support && !test.call.program && test.call.op == cause.smallest.call.op &&
        pattern_of(finding->message) != pattern_of(cause.message()))
      return false;
    cause.smallest = test;
    cause.verdict = std::move(verdict);
    return true;
  }

  /// Replaces the cause's case by the first call of the program or the lowered graph that fails by itself, given the
  /// reference's inputs.
  void descend(Cause& cause) {
    if ((!options_.lowering && !cause.smallest.call.program) || cause.check == Check::hang || must_stop()) return;
    std::vector<Case> inner;
    const auto note = [&](const Node& node, const Args& args) {
      const Invocation call = Invocation::of(*node.op, args);
      if (node.op->regions.empty() && !worker_.declared().why_not(call))
        inner.push_back(answer(cause.smallest.name, call.on_storages(copy_of)));
    };
    try {
      run_as_graph(cause.smallest.call.on_storages(copy_of), options_.lowering, [&](const Graph& graph) {
        const auto executor = std::make_shared<Executor>(graph, reference_backend());
        executor->observer = note;
        return [executor](const Tensors& inputs) { return run_graph(*executor, inputs); };
      });
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::system) throw;
    }
    for (const Case& test : inner) {
      if (adopt(cause, test, worker_.timeout())) return;
    }
  }

  void shrink_case(Cause& cause) {
    const Cause original = cause;
    // A hang is sought with short waits, and longer ones if its smallest case then turns out to be merely slow.
    double wait = cause.check == Check::hang ? std::min(kShortestWait, worker_.timeout()) : worker_.timeout();
    while (true) {
      const auto still_fails = [&](const Case& test) {
        const bool fails = adopt(cause, test, wait);
        cause.is_shrunk = cause.is_shrunk || fails;
        return fails;
      };
      const bool is_fatal = cause.check == Check::guards || cause.check >= Check::crash;
      is_fatal ? shrink(original.smallest, still_fails, kStepsForFatalFaults) : shrink(original.smallest, still_fails);
      if (wait >= worker_.timeout() || adopt(cause, Case(cause.smallest), worker_.timeout())) return;
      cause = original;
      wait = std::min(8 * wait, worker_.timeout());
    }
  }

  Report& report_;
  Worker& worker_;
  const CauseOptions& options_;
  std::vector<std::pair<Symptoms, size_t>> known_;
};

}  // namespace

void find_causes(Report& report, Worker& worker, const CauseOptions& options) {
  struct Failure {
    /// The gravest failures are shrunk and shown first. Among equally grave failures the plainest come first, since
    /// they have the fewest irrelevant traits.
    std::tuple<size_t, size_t, int64_t> order;
    Outcome* outcome;
    size_t finding;
  };
  std::vector<Failure> failures;
  for (Outcome& outcome : report.outcomes) {
    if (!outcome.is_news()) continue;
    const size_t traits = traits_of(outcome.failed->call).size();
    outcome.causes.resize(outcome.verdict.findings.size());
    for (size_t i = 0; i < outcome.causes.size(); ++i) {
      const size_t rank = rank_of(outcome.verdict.findings[i].check);
      failures.push_back({{rank, traits, outcome.failed->call.element_count()}, &outcome, i});
    }
  }
  std::ranges::stable_sort(failures, {}, &Failure::order);
  Detective detective(report, worker, options);
  for (const auto& [order, outcome, finding] : failures) {
    outcome->causes[finding] = detective.cause_of(*outcome, outcome->verdict.findings[finding]);
    ++report.causes[outcome->causes[finding]].failures;
    if (finding == 0 && options.on_failure_placed) options.on_failure_placed();
  }
}

}  // namespace primref
