#include "parallel.h"

#include <llvm/Support/SaveAndRestore.h>
#include <omp.h>
#include <primref/core/error.h>
#include <primref/kernels/cpu/backend.h>
#include <pthread.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <exception>
#include <vector>

#include "sharing.h"
#include "simd/batch.h"

namespace primref::cpu {
namespace {

constexpr int64_t kBytesPerThread = 256 << 10;
constexpr int64_t kPartsPerThread = 8;

/// OpenMP's threads are gone after a fork, and a parallel region would wait for them for ever.
std::atomic<bool> is_forked = false;

/// The kernels that a task calls stay on its thread.
thread_local bool is_in_task = false;

thread_local ThreadLedger ledger;

std::atomic<int>& thread_limit() {
  static std::atomic<int> limit = [] {
    const bool is_given = std::getenv("OMP_NUM_THREADS") != nullptr;  // NOLINT(concurrency-mt-unsafe)
    const auto quota = is_given ? std::nullopt : processor_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return std::min(omp_get_max_threads(), quota.value_or(INT_MAX));
  }();
  return limit;
}

}  // namespace

void set_num_threads(int count) {
  if (count < 1) fail(ErrorKind::value, "the number of threads is {}, but must be at least 1", count);
  thread_limit() = count;
  ledger = {};
}

int num_threads() { return is_forked ? 1 : thread_limit().load(); }

void use_one_thread_after_fork() {
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

int threads_for(int64_t bytes) {
  if (is_in_task) return 1;
  return static_cast<int>(std::clamp<int64_t>(bytes / kBytesPerThread, 1, num_threads()));
}

int64_t parts_for(int64_t bytes) {
  const int64_t threads = threads_for(bytes);
  return threads == 1 ? 1 : threads * std::min(bytes / threads / kBytesPerThread, kPartsPerThread);
}

void run_tasks(int64_t count, int threads, llvm::function_ref<void(int64_t)> task) {
  using Clock = ThreadLedger::Clock;
  const bool is_alone = threads == 1 || count <= 1;
  const Clock::time_point start = is_alone ? Clock::time_point() : Clock::now();
  if (is_alone || !ledger.allows_threads(start)) {
    const llvm::SaveAndRestore<bool> in_task(is_in_task, is_in_task || !is_alone);
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  use_one_thread_after_fork();
  // A thread starts on its own stretch of the tasks, whose data the last kernel is likely to have left in its cache.
  struct alignas(kCacheLine) Worker {
    std::atomic<int64_t> taken_from_stretch;
    /// The mean time of the tasks that it has run.
    Clock::duration pace = Clock::duration::max();
  };
  std::vector<Worker> workers(threads);
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  {
    const Clock::time_point arrival = Clock::now();
    int64_t done = 0;
    for (int turn = 0; turn < threads; ++turn) {
      const int owner = (omp_get_thread_num() + turn) % threads;
      const Range tasks = Range{0, count}.part(owner, threads);
      try {
        const llvm::SaveAndRestore<bool> in_task(is_in_task, true);
        for (int64_t i = 0; (i = tasks.begin + workers[owner].taken_from_stretch++) < tasks.end; ++done) task(i);
      } catch (...) {
#pragma omp critical(primref_task_failure)
        failure = std::current_exception();
      }
    }
    if (done > 0) workers[omp_get_thread_num()].pace = (Clock::now() - arrival) / done;
  }
  if (failure) std::rethrow_exception(failure);
  // The quickest thread is the least likely to have been interrupted.
  ledger.record(start, Clock::now(), count * std::ranges::min_element(workers, {}, &Worker::pace)->pace);
}

void parallel_for(int64_t count, int64_t bytes_each, llvm::function_ref<void(Range)> work) {
  const int64_t bytes = count * bytes_each;
  const int64_t parts = std::min(count, parts_for(bytes));
  run_tasks(parts, threads_for(bytes), [&](int64_t i) { work(Range{0, count}.part(i, parts)); });
}

}  // namespace primref::cpu
