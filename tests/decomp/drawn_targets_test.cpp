// Generated calls and programs keep their meaning on generated targets, or are refused.
#include <primref/conform/checker.h>
#include <primref/conform/generate.h>
#include <primref/conform/targets.h>
#include <primref/decomp/check.h>

#include "support/environment.h"
#include "support/graphs.h"

namespace primref {
namespace {

uint64_t seed() { return number_from("PRIMREF_SEED", 31); }

/// Nothing if not even the prims can take the call.
std::optional<std::string> target_for(const Case& test, uint64_t number) {
  try {
    return draw_target(test.call.program ? *test.call.program : trace_call(test.call), seed(), number);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::defect) throw;
    return std::nullopt;
  }
}

Verdict verdict_on(const Case& test, const Target& target) {
  CheckOptions options = for_lowered_graphs(target, {.derives_bounds = true});
  // The host widens an int64 output into a new tensor, which has no gaps or repeats.
  const auto is_widened = [](const ExpectedOutput& output) { return output.values.dtype() == DType::int64; };
  if (!target.holds(DType::int64) && llvm::any_of(test.outputs, is_widened)) options.off.insert(Check::strides);
  return check_case(test, decomposed_subject(reference_backend(), {.target = target}), options);
}

/// A valid call may overflow int32. With asserts the graph says so, and the case is skipped. A verdict can only be
/// false, and without asserts it is for the caller to keep integers within int32.
bool is_excused_by_overflow(const Case& test, Target target, const Verdict& verdict) {
  if (target.asserts == Asserts::keep || (target.asserts == Asserts::output && !verdict.reason.starts_with("refused")))
    return false;
  target.asserts = Asserts::keep;
  const Verdict checked = verdict_on(test, target);
  return checked.status == Verdict::Status::skipped && checked.reason.find("fit in int32") != std::string::npos;
}

template <class Source>
void check_on_drawn_targets(const Source& source, uint64_t count) {
  uint64_t passed = 0;
  const uint64_t first = number_from("PRIMREF_FIRST", 0);
  for (uint64_t number = first; number < first + count; ++number) {
    const Case test = source.generate(number);
    const std::optional<std::string> text = target_for(test, number);
    if (!text) continue;
    const Target target = target_from_json(*text);
    const Verdict verdict = verdict_on(test, target);
    if (verdict.status == Verdict::Status::failed && !is_excused_by_overflow(test, target, verdict))
      FAIL_CHECK(number << " " << test.call.op << ": " << verdict.reason << "\n"
                        << *text << "\n"
                        << (test.call.program ? to_text(*test.call.program) : ""));
    passed += verdict.status == Verdict::Status::passed ? 1 : 0;
  }
  CHECK(passed > count / 3);
}

TEST_CASE("drawn targets keep the meaning of calls") {
  check_on_drawn_targets(Generator({.seed = seed(), .max_elements = 256}), number_from("PRIMREF_CALLS", 1000));
}

TEST_CASE("drawn targets keep the meaning of programs") {
  check_on_drawn_targets(ProgramGenerator({.seed = seed()}), number_from("PRIMREF_PROGRAMS", 100));
}

Graph without_origins(Graph graph) {
  for (Node& node : graph.nodes) {
    node.origin = nullptr;
    for (Value& arg : node.args) {
      if (const auto* region = arg.get_if<Value::Subgraph>())
        arg = Value::Subgraph(std::make_shared<Graph>(without_origins(**region)));
    }
  }
  return graph;
}

TEST_CASE("origins decide no result and no verdict") {
  const ProgramGenerator generator({.seed = seed()});
  for (uint64_t number = 0; number < number_from("PRIMREF_PROGRAMS", 100); ++number) {
    const Case test = generator.generate(number);
    const std::optional<std::string> text = target_for(test, number);
    if (!text) continue;
    const Target target = target_from_json(*text);
    const auto outcome = [&](const Graph& graph) {
      const std::string misfits =
          joined(check(graph, target), " ", [](const Misfit& one) { return std::to_string(one.node); });
      try {
        return misfits + to_json(without_origins(decompose(graph, {.target = target})));
      } catch (const Error&) {
        return misfits + "refused";
      }
    };
    // Lowering fills in the origins.
    const Graph lowered = lower(*test.call.program);
    INFO(*text << "\n" << to_text(lowered));
    REQUIRE(outcome(lowered) == outcome(without_origins(lowered)));
  }
}

}  // namespace
}  // namespace primref
