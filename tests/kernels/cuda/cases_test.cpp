#include <primref/conform/checker.h>

#include "host_machine.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

const std::vector<Case>& golden_cases() {
  static const std::vector<Case> cases = [] {
    std::vector<Case> all;
    for (const Path& file : case_files("golden")) llvm::append_range(all, load_cases(file));
    return all;
  }();
  return cases;
}

void check_cases(const Subject& subject) {
  REQUIRE(golden_cases().size() > 1000);
  for (const Case& test : golden_cases()) {
    const Verdict verdict = check_case(test, subject);
    if (verdict.status != Verdict::Status::passed) FAIL_CHECK(test.name << ": " << verdict.reason);
  }
}

TEST_CASE("the CUDA kernels, run on the host, pass the golden cases", "[cuda]") {
  CudaBackend backend(host_machine());
  SECTION("as they are") { check_cases(eager_subject(backend)); }
  SECTION("lowered to prims") { check_cases(decomposed_subject(backend)); }
  SECTION("with 64-bit offsets") {
    CudaBackend wide(host_machine(kEverythingIsLarge));
    check_cases(eager_subject(wide));
  }
}

}  // namespace
}  // namespace primref::cuda
