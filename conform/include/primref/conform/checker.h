// The checker, which holds every backend to the same cases.
//
//   for (const Case& test : load_cases("cases.json")) {
//     const Verdict verdict = check_case(test, eager_subject(backend), {.derives_bounds = true});
//     if (verdict.status == Verdict::Status::failed) fmt::print("{}: {}\n", test.name, verdict.reason);
//   }
#pragma once

#include <primref/conform/bounds.h>
#include <primref/conform/subject.h>
#include <primref/conform/verdict.h>

namespace primref {

struct CheckOptions {
  CheckSet off;
  /// Whether a value may differ from the expected value within the bound that is derived from the arguments. If false,
  /// only the case's own tolerance counts, which suits the reference.
  bool derives_bounds = false;
  std::vector<BoundOverride> overrides;
  /// The backend may read and write any subnormal number as zero.
  bool flushes_subnormals = false;
  /// The backend's float32 products and convolutions may cut their factors to TF32.
  bool uses_tf32 = false;
  /// The target has no views as another dtype. Such views then come as copies, and a complex number must be finite to
  /// be split or joined.
  bool computes_parts = false;
};

/// What a graph that is lowered for the target no longer promises.
CheckSet checks_waived_by(const Target& target);
/// The options, with the checks that the target waives turned off.
CheckOptions for_lowered_graphs(const Target& target, CheckOptions options = {});

/// Runs the case on guarded copies of its arguments, and compares the outcome with what it expects.
Verdict check_case(const Case& test, const Subject& subject, const CheckOptions& options = {});

}  // namespace primref
