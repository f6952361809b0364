#include "checks.h"

#include <primref/prims/rewrite.h>

#include "families.h"

namespace primref::cuda {

void PendingChecks::add(const Call& call, std::shared_ptr<Signal> signal) {
  std::unique_lock lock(mutex_);
  std::deque<Check>& own = checks_[std::this_thread::get_id()];
  own.push_back({&call.op, call.checks.ranges().vec(), std::move(signal)});
  if (own.size() <= kMost) return;
  const Check oldest = std::move(own.front());
  own.pop_front();
  lock.unlock();
  within("an earlier call was refused", [&] { settle(oldest); });
}

void PendingChecks::settle_all() {
  std::unique_lock lock(mutex_);
  const auto own = checks_.extract(std::this_thread::get_id());
  lock.unlock();
  if (own.empty()) return;
  for (const Check& check : own.mapped()) settle(check);
}

void PendingChecks::settle(const Check& check) {
  if (!check.signal->was_raised()) return;
  const Op& op = *check.op;
  for (const IndexRange& range : check.ranges) {
    if (const auto failure = RangeCheck::of(op, range).first_failure(backend_.to_host(range.index)))
      throw failure->within(op.signature.base);
  }
  fail(op.indices.range_error, "{}: an offset was invalid, or an index was and has been overwritten since",
       op.signature.base);
}

void report(Call& call, std::shared_ptr<Signal> signal) {
  CudaBackend& backend = cuda_of(call.builder);
  if (backend.options.defer_errors) return backend.pending_checks().add(call, std::move(signal));
  if (!signal->was_raised()) return;
  backend.check_ranges(call);
  // What is wrong is not an index, and the op's rule has the words for it.
  if (call.op.rule) apply_rule(call, call.op.rule);
  fail(ErrorKind::defect, "a kernel refused arguments that are valid");
}

}  // namespace primref::cuda
