#include <primref/api/backends.h>
#include <primref/conform/checker.h>
#include <primref/conform/generate.h>
#include <primref/conform/shrink.h>
#include <primref/refs/refs.h>

#include <set>

#include "support/graphs.h"

namespace primref {
namespace {

TEST_CASE("every prim has generated cases that are valid, and that shrink") {
  for (const Op& op : builtin_ops().all()) {
    if (!op.is_prim() || !op.regions.empty()) continue;  // A case holds no graph.
    INFO(op.name());
    const Generator generator({.wants = [&](std::string_view name) { return name == op.name(); }});
    std::optional<Case> largest;
    for (uint64_t number = 0; number < 12; ++number) {
      const Case test = generator.generate(number);
      const int64_t size = test.call.element_count();
      if (test.error.empty() && size < 200 && (!largest || size > largest->call.element_count())) largest = test;
    }
    REQUIRE(largest);
    CHECK(shrink(*largest, [](const Case&) { return true; }).call.element_count() <= 8);
  }
}

TEST_CASE("generated cases hold on the CPU backend, lowered, and without data") {
  const Generator generator({.seed = 1});
  std::set<std::string> traits;
  int refused = 0;
  for (uint64_t number = 0; number < 2000; ++number) {
    const Case test = generator.generate(number);
    for (const std::string& trait : traits_of(test.call)) traits.insert(trait);
    refused += test.error.empty() ? 0 : 1;
    for (const Subject& subject :
         {eager_subject(backend_named("cpu")), decomposed_subject(backend_named("cpu")), meta_subject()}) {
      const Verdict verdict = check_case(test, subject, {.derives_bounds = true});
      if (verdict.status != Verdict::Status::passed) FAIL_CHECK(test.name << ": " << verdict.reason);
    }
  }
  CHECK((refused > 100 && refused < 800));
  for (const char* trait :
       {"int32 index", "negative index", "bool mask", "strided", "offset", "empty", "long", "bfloat16", "out"})
    CHECK(traits.contains(trait));
}

TEST_CASE("a written case reads back as it was") {
  const Generator generator({.seed = 2});
  for (uint64_t number = 0; number < 500; ++number) {
    const std::string text = case_json(generator.generate(number)).text();
    const Case read = cases_from_json(case_file_text(text)).front();
    CHECK(case_json(read).text() == text);
    if (read.call.family() != "empty_strided") CHECK(check_case(read, eager_subject(reference_backend())).reason == "");
  }
}

}  // namespace
}  // namespace primref
