#include "sharing.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>

namespace primref::cpu {
namespace {

/// Version 2 has both numbers in one file, with "max" for no limit. Version 1 has two files, and -1.
std::optional<double> quota_in(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<int> processor_quota(const std::filesystem::path& memberships, const std::filesystem::path& mount) {
  double least = HUGE_VAL;
  std::ifstream lines(memberships);
  // A line reads "4:cpu,cpuacct:/a/b", or in version 2 "0::/a/b". The groups above the process's own limit it too.
  for (std::string line; std::getline(lines, line);) {
    const auto [controllers, name] = llvm::StringRef(line).split(':').second.split(':');
    if (!controllers.empty() && !llvm::StringRef("," + controllers.str() + ",").contains(",cpu,")) continue;
    std::filesystem::path group = mount / controllers.str();
    least = std::min(least, quota_in(group).value_or(HUGE_VAL));
    for (const auto& part : std::filesystem::path(name.str()).relative_path())
      least = std::min(least, quota_in(group /= part).value_or(HUGE_VAL));
  }
  return least < INT32_MAX ? std::optional(static_cast<int>(std::ceil(least))) : std::nullopt;
}

void ThreadLedger::record(Clock::time_point start, Clock::time_point end, Clock::duration alone) {
  // The time alone is so many times the debt, which bounds the share of all time that is lost to trying again.
  constexpr int kPenalty = 16;
  constexpr std::chrono::milliseconds kLongestAlone{500};
  credit_ = std::min<Clock::duration>(credit_ + alone - (end - start), kMostCredit);
  if (credit_.count() >= 0) return;
  alone_until_ = end + std::min<Clock::duration>(-credit_ * kPenalty, kLongestAlone);
  credit_ = {};
}

}  // namespace primref::cpu
