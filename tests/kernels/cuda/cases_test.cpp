#include <primref/conform/checker.h>

#include "host_machine.h"
#include "support/catch.h"
#include "support/golden.h"

namespace primref::cuda {
namespace {

void check_cases(const Subject& subject, size_t step = 1) {
  REQUIRE(golden_cases().size() > 1000);
  for (size_t i = 0; i < golden_cases().size(); i += step) {
    const Case& test = golden_cases()[i];
    const Verdict verdict = check_case(test, subject);
    if (verdict.status != Verdict::Status::passed) FAIL_CHECK(test.name << ": " << verdict.reason);
  }
}

TEST_CASE("the CUDA kernels, run on the host, pass the golden cases", "[cuda]") {
  CudaBackend backend(host_machine());
  CudaBackend wide(host_machine(kEverythingIsLarge));
  SECTION("as they are") { check_cases(eager_subject(backend)); }
  // Each graph goes through two compilers, so only a sample is quick enough.
  SECTION("as planned graphs") { check_cases(decomposed_subject(backend), 97); }
  SECTION("with 64-bit offsets") { check_cases(eager_subject(wide)); }
}

}  // namespace
}  // namespace primref::cuda
