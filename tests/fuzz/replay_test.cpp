#include "support/catch.h"
#include "targets.h"

namespace primref::fuzz {
namespace {

TEST_CASE("the fuzzers' corpus gives results or errors, and no defect") {
  for (const FuzzTarget& target : targets()) {
    size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(Path("tests/fuzz/corpus") / target.name)) {
      INFO(entry.path());
      CHECK_NOTHROW(target.run(read_file(entry.path())->getBuffer()));
      ++count;
    }
    CHECK(count > 0);
  }
}

}  // namespace
}  // namespace primref::fuzz
