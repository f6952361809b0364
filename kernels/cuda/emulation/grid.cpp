#include "grid.h"

#include <llvm/ADT/STLExtras.h>
#include <primref/core/error.h>

#include <mutex>
#include <numeric>
#include <random>

#include "fiber.h"

namespace primref::cuda {
namespace {

constexpr uint32_t kLanes = 32;
constexpr uint32_t kMostThreads = 1024;

/// ASan's red zones lie between the arrays.
__attribute__((no_sanitize("address"))) void fill_with_junk(char* start, char* end) {
  for (volatile char* at = start; at < end; ++at) *at = static_cast<char>(0xa5);
}

std::vector<uint32_t> numbers_below(uint32_t count) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class Scheduler final : public EmulatedThread {
 public:
  /// There is one, since a kernel's shared arrays are static variables.
  static Scheduler& only() {
    static Scheduler& scheduler = *new Scheduler;
    return scheduler;
  }

  void run(const EmulatedKernel& kernel, uint32_t blocks, uint32_t threads, const uint64_t* arguments) {
    const std::lock_guard lock(mutex_);
    kernel_ = &kernel;
    arguments_ = arguments;
    random_.seed();
    warp_order_ = numbers_below((threads + kLanes - 1) / kLanes);
    lane_order_ = numbers_below(kLanes);
    // After an error, this drops the fibers that were under way.
    threads_.clear();
    threads_.resize(threads);
    bool uses_shared_memory = true;
    for (block = blocks; block-- > 0;) {
      if (uses_shared_memory) fill_with_junk(kernel.shared_memory_start, kernel.shared_memory_end);
      uses_shared_memory = run_block() > 0;
    }
  }

  void barrier(int line) override {
    threads_[number].line = line;
    stop(State::at_barrier);
  }

  uint32_t shuffle_xor(uint32_t value, int lane_mask) override {
    Thread& own = threads_[number];
    own.given = value;
    own.partner = number ^ (lane_mask & (kLanes - 1));
    stop(State::at_shuffle);
    return own.received;
  }

  void misaligned(const char* file, int line) override {
    misaligned_at_ = fmt::format("line {} of {}", line, file);
    stop(State::faulted);
  }

 private:
  enum class State { at_barrier, at_shuffle, faulted, done };
  struct Thread {
    /// A thread holds a fiber only from its start to its end, so threads that never wait all reuse the same fiber.
    std::unique_ptr<Fiber> fiber;
    State state = State::done;
    int line = 0;
    uint32_t partner = 0;
    uint32_t given = 0;
    uint32_t received = 0;
  };

  /// Returns the number of barriers that the block has passed.
  int run_block() {
    for (int barriers = 0;; ++barriers) {
      std::shuffle(warp_order_.begin(), warp_order_.end(), random_);
      std::shuffle(lane_order_.begin(), lane_order_.end(), random_);
      for (const uint32_t warp : warp_order_) run_warp(warp * kLanes);
      const auto waiting = llvm::find_if(threads_, [](const Thread& one) { return one.state == State::at_barrier; });
      if (waiting == threads_.end()) return barriers;
      const auto absent = llvm::find_if(
          threads_, [&](const Thread& one) { return one.state != State::at_barrier || one.line != waiting->line; });
      if (absent == threads_.end()) continue;
      fail(ErrorKind::defect, "deadlock in block {}: thread {} waits at the barrier in line {}, and thread {} {}",
           block, waiting - threads_.begin(), waiting->line, absent - threads_.begin(), whereabouts(*absent));
    }
  }

  /// Runs the warp until each of its threads is at a barrier or done.
  void run_warp(uint32_t first) {
    const auto warp = llvm::MutableArrayRef<Thread>(threads_).drop_front(first).take_front(kLanes);
    const auto shuffles = [](const Thread& one) { return one.state == State::at_shuffle; };
    while (true) {
      for (const uint32_t lane : lane_order_) {
        if (lane < warp.size()) advance(first + lane);
      }
      if (llvm::none_of(warp, shuffles)) return;
      const Thread* absent = llvm::find_if_not(warp, shuffles);
      if (absent != warp.begin() + kLanes) {
        fail(ErrorKind::defect, "a shuffle in block {} lacks thread {}, which {}", block, absent - threads_.data(),
             absent == warp.end() ? "the block does not have" : whereabouts(*absent));
      }
      for (Thread& lane : warp) lane.received = threads_[lane.partner].given;
    }
  }

  void advance(uint32_t thread) {
    Thread& own = threads_[thread];
    if (!own.fiber) own.fiber = idle_.empty() ? std::make_unique<Fiber>(run_threads) : idle_.pop_back_val();
    number = thread;
    own.fiber->resume();
    if (own.state == State::done) idle_.push_back(std::move(own.fiber));
    if (own.state == State::faulted)
      fail(ErrorKind::defect, "thread {} of block {} uses a misaligned address in {}", thread, block, misaligned_at_);
  }

  static void run_threads() {
    for (Scheduler& scheduler = only();; scheduler.stop(State::done))
      scheduler.kernel_->run_thread(&scheduler, scheduler.arguments_);
  }

  void stop(State state) {
    threads_[number].state = state;
    threads_[number].fiber->suspend();
  }

  static std::string whereabouts(const Thread& thread) {
    return thread.state == State::done ? "has ended" : fmt::format("waits at the barrier in line {}", thread.line);
  }

  std::mutex mutex_;
  const EmulatedKernel* kernel_ = nullptr;
  const uint64_t* arguments_ = nullptr;
  std::minstd_rand random_;
  std::vector<uint32_t> warp_order_;
  std::vector<uint32_t> lane_order_;
  std::vector<Thread> threads_;
  llvm::SmallVector<std::unique_ptr<Fiber>, 0> idle_;
  std::string misaligned_at_;
};

}  // namespace

void run_grid(const EmulatedKernel& kernel, uint32_t blocks, uint32_t threads, llvm::ArrayRef<uint64_t> arguments) {
  if (arguments.size() != kernel.argument_count)
    fail(ErrorKind::defect, "a kernel takes {} arguments, and was given {}", kernel.argument_count, arguments.size());
  const uint32_t most_threads = std::min(kernel.most_threads, kMostThreads);
  if (threads == 0 || threads > most_threads || blocks > INT32_MAX) {
    fail(ErrorKind::defect, "a kernel for up to {} threads cannot run as {} blocks of {}", most_threads, blocks,
         threads);
  }
  const uint64_t unused = 0;
  Scheduler::only().run(kernel, blocks, threads, arguments.empty() ? &unused : arguments.data());
}

}  // namespace primref::cuda
