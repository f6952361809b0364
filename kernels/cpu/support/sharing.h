// Getting along with a machine's other jobs.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

namespace primref::cpu {

/// How many processors' time the control groups of a process allow it, rounded up. `memberships` is a file such as
/// /proc/self/cgroup, and `mount` a folder such as /sys/fs/cgroup.
std::optional<int> processor_quota(const std::filesystem::path& memberships, const std::filesystem::path& mount);

/// A parallel step ends when its last thread does. On cores that other jobs use, that thread may not be running, and a
/// step of microseconds then takes milliseconds. This keeps the balance of what threads have saved and lost. Once it is
/// negative, the caller works alone for a while.
class ThreadLedger {
 public:
  using Clock = std::chrono::steady_clock;

  bool allows_threads(Clock::time_point now) const { return now >= alone_until_; }
  /// A step with threads has taken from `start` to `end`, and would have taken `alone` without them.
  void record(Clock::time_point start, Clock::time_point end, Clock::duration alone);

 private:
  /// A single delay up to this long goes unpunished after a good stretch.
  static constexpr std::chrono::milliseconds kMostCredit{10};

  Clock::duration credit_ = kMostCredit;
  Clock::time_point alone_until_;
};

}  // namespace primref::cpu
