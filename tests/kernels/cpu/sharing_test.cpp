#include "support/sharing.h"

#include <llvm/ADT/ScopeExit.h>
#include <unistd.h>

#include <fstream>

#include "harness.h"

namespace primref::cpu::testing {

using namespace std::chrono_literals;

TEST_CASE("cpu: the least quota of a process's control groups limits its threads", "[cpu]") {
  const auto root = std::filesystem::temp_directory_path() / fmt::format("primref-groups-{}", getpid());
  const auto clean = llvm::make_scope_exit([&] { std::filesystem::remove_all(root); });
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota = [&] { return processor_quota(root / "memberships", root).value_or(0); };
  CHECK(quota() == 0);
  write("memberships", "0::/pod/job\n");
  write("pod/job/cpu.max", "max 100000\n");
  CHECK(quota() == 0);
  write("pod/cpu.max", "250000 100000\n");
  CHECK(quota() == 3);

  write("memberships", "5:cpuset:/pod\n4:cpu,cpuacct:/docker/job\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  CHECK(quota() == 0);
  write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  CHECK(quota() == 1);
}

TEST_CASE("cpu: threads that keep losing time are left out for a while", "[cpu]") {
  ThreadLedger ledger;
  auto now = ThreadLedger::Clock::now();
  const auto step = [&](auto taken, auto alone) {
    ledger.record(now, now + taken, alone);
    now += taken;
    return ledger.allows_threads(now);
  };
  for (int i = 0; i < 100; ++i) REQUIRE(step(1ms, 2ms));
  CHECK(step(8ms, 100us));
  CHECK_FALSE(step(8ms, 100us));
  CHECK(ledger.allows_threads(now + 1s));
}

}  // namespace primref::cpu::testing
