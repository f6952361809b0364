#include <primref/conform/checker.h>

#include "host_machine.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

void check_cases(const Subject& subject) {
  for (const Path& file : case_files("../shared/cases")) {
    for (const Case& test : load_cases(file)) {
      const Verdict verdict = check_case(test, subject);
      if (verdict.status != Verdict::Status::passed) FAIL_CHECK(test.name << ": " << verdict.reason);
    }
  }
}

TEST_CASE("cuda on the host: eager", "[cuda]") {
  CudaBackend backend(host_machine());
  check_cases(eager_subject(backend));
}
TEST_CASE("cuda on the host: wide", "[cuda]") {
  CudaBackend backend(host_machine(kEverythingIsLarge));
  check_cases(eager_subject(backend));
}
TEST_CASE("cuda on the host: lowered", "[cuda]") {
  CudaBackend backend(host_machine());
  check_cases(decomposed_subject(backend));
}

}  // namespace
}  // namespace primref::cuda
