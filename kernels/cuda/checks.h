// How an alarm on the device becomes an error on the host.
#pragma once

#include <primref/kernels/cuda/backend.h>

#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "machine.h"

namespace primref::cuda {

/// The checks whose reports have been deferred, apart for each thread. Each keeps its index tensors alive, to quote
/// from them.
class PendingChecks {
 public:
  /// With more than this many, the oldest is settled.
  static constexpr size_t kMost = 64;

  explicit PendingChecks(Backend& backend) : backend_(backend) {}

  void add(const Call& call, std::shared_ptr<Signal> signal);
  void settle_all();

 private:
  struct Check {
    const Op* op;
    std::vector<IndexRange> ranges;
    std::shared_ptr<Signal> signal;
  };
  void settle(const Check& check);

  Backend& backend_;
  std::mutex mutex_;
  std::map<std::thread::id, std::deque<Check>> checks_;
};

/// For a call whose kernels have all been queued: refuses it if the signal was raised, now or later as the options say.
void report(Call& call, std::shared_ptr<Signal> signal);

}  // namespace primref::cuda
