// Generated programs mean the same after every pass.
#include <primref/api/backends.h>
#include <primref/conform/checker.h>
#include <primref/conform/generate.h>
#include <primref/decomp/check.h>

#include "support/environment.h"
#include "support/graphs.h"

namespace primref {
namespace {

const std::vector<Case>& programs() {
  static const std::vector<Case> cases = [] {
    const ProgramGenerator generator({.seed = 14});
    std::vector<Case> all(number_from("PRIMREF_PROGRAMS", 200));
    for (size_t number = 0; number < all.size(); ++number) all[number] = generator.generate(number);
    return all;
  }();
  return cases;
}

/// The checker takes any refusal for an invalid case, and a pass must also keep its kind.
Verdict verdict_of(const Case& test, const Subject& subject, bool keeps_kinds = true) {
  const auto kind_of = [&](const Subject& which) -> std::optional<ErrorKind> {
    std::optional<ErrorKind> kind;
    check_case(test, [&](const Invocation& call) {
      try {
        return which(call);
      } catch (const Error& error) {
        kind = error.kind();
        throw;
      }
    });
    return kind;
  };
  if (!test.error.empty() && keeps_kinds) CHECK(kind_of(subject) == kind_of(eager_subject(reference_backend())));
  return check_case(test, subject, {.derives_bounds = true});
}

void require_passes(const Verdict& verdict) {
  INFO(verdict.reason);
  REQUIRE(verdict.status == Verdict::Status::passed);
}

TEST_CASE("passes keep a random program's outputs, final inputs and refusals, and a second run changes nothing") {
  std::vector<DecomposeOptions> passes{{}, {.functional = true}, {.target = Target::core_aten()}};
  for (const std::string_view target : kExampleTargets) passes.push_back(for_target(target));
  for (DecomposeOptions& options : passes) options.verifies_each_pass = true;
  size_t refused = 0;
  for (size_t number = 0; number < programs().size(); ++number) {
    const Case& test = programs()[number];
    const Graph& graph = *test.call.program;
    refused += test.error.empty() ? 0 : 1;
    INFO(test.name << "\n" << to_text(graph));
    Executor executor(lower(graph), reference_backend());
    const auto run_lowered = [&](const Graph&) {
      return [&](const Tensors& inputs) { return run_graph(executor, inputs); };
    };
    require_passes(
        verdict_of(test, [&](const Invocation& call) { return run_as_graph(call, std::nullopt, run_lowered); }));
    for (const DecomposeOptions& options : passes) {
      INFO(options.target.name << (options.functional ? ", functional" : ""));
      const Graph lowered = decompose(graph, options);
      INFO(to_text(lowered));
      const std::string json = to_json(lowered);
      REQUIRE(to_json(graph_from_json(json)) == json);
      REQUIRE(to_json(decompose(lowered, options)) == json);
      require_passes(
          verdict_of(test, decomposed_subject(backend_named(number % 2 == 0 ? "reference" : "cpu"), options)));
    }
  }
  // Both kinds of program have to be common for the test to mean anything.
  CHECK(refused > programs().size() / 50);
  CHECK(refused < programs().size() / 2);
}

TEST_CASE("passes and chains together keep a random program's meaning") {
  const DecomposeOptions options{.functional = GENERATE(false, true)};
  size_t chains = 0;
  for (const Case& test : programs()) {
    INFO(test.name << "\n" << to_text(*test.call.program));
    const auto prepare = [&](const Graph& graph) {
      const auto executor = std::make_shared<Executor>(graph, backend_named("cpu"));
      executor->fusion.block_bytes = 4;
      executor->profiler = [&](const Cost& cost) { chains += cost.nodes.size() > 1 ? 1 : 0; };
      return [executor](const Tensors& inputs) { return run_graph(*executor, inputs); };
    };
    require_passes(verdict_of(test, [&](const Invocation& call) { return run_as_graph(call, options, prepare); }));
  }
  CHECK(chains > programs().size() / 2);
}

TEST_CASE("passes for a compiler keep the meaning of each random program that can be made to fit") {
  // The accelerator has no 64-bit dtypes, and no room for a size that has no bound.
  const auto [name, least_percent] =
      GENERATE(table<const char*, size_t>({{"accelerator", 70}, {"explicit", 95}, {"stablehlo", 95}}));
  const Target target = load_target(name);
  INFO(target.name);
  const Subject subject = decomposed_subject(reference_backend(), {.target = target, .verifies_each_pass = true});
  size_t fitted = 0;
  for (const Case& test : programs()) {
    INFO(test.name << "\n" << to_text(*test.call.program));
    // Its asserts become one bool, which has no kind.
    const Verdict verdict = verdict_of(test, subject, false);
    if (verdict.status == Verdict::Status::skipped) continue;
    ++fitted;
    require_passes(verdict);
  }
  CHECK(100 * fitted >= least_percent * programs().size());
}

}  // namespace
}  // namespace primref
