#pragma once

#include <primref/core/storage.h>

#include <optional>

#include "device/launch.h"
#include "generated.h"

namespace primref::cuda {

class Libraries;

/// An alarm, and the host's way to learn whether it was raised.
class Signal {
 public:
  virtual ~Signal() = default;

  virtual Alarm alarm() const = 0;
  /// No kernel that is queued after this raises the alarm unless an earlier one has. The mark goes on the calling
  /// thread's stream, and may be recorded.
  virtual void mark() = 0;
  /// In place of a mark, if it gives anything: the next kernel must give the answer, which reaches the host sooner.
  virtual std::optional<Answer> ask() { return std::nullopt; }
  /// Waits for the answer, or for the work before the mark, and for no more unless the answer is yes.
  virtual bool was_raised() = 0;
};

/// While a SharedAlarm lives, all of the calling thread's kernels raise and check the same alarm, and no call waits for
/// the outcome.
class SharedAlarm {
 public:
  explicit SharedAlarm(Alarm alarm);
  SharedAlarm(const SharedAlarm&) = delete;
  ~SharedAlarm();

 private:
  Alarm alarm_;
  const Alarm* outer_;
};

/// The sizes at which launch plans change their ways.
struct Thresholds {
  /// Counts and offsets from here on need 64 bits.
  int64_t wide_offset = int64_t{1} << 31;
  /// A gather of this many bytes takes long enough for the host to prefer not to wait for it.
  int64_t long_gather = int64_t{32} << 20;
  /// Attention with this many scores is worth the time that cuDNN takes to compile a kernel for its sizes.
  int64_t many_scores = int64_t{1} << 23;
};

/// All that the launch plans need of a GPU, so that tests can stand in for one. Work is queued on the calling thread's
/// stream, and memory may be let go as soon as the last work that uses it has been queued.
class Machine {
 public:
  explicit Machine(Device device, Thresholds thresholds = {}) : device(device), thresholds(thresholds) {}
  virtual ~Machine() = default;

  /// Aligned to 256 bytes.
  virtual Storage allocate(int64_t bytes) = 0;
  virtual void release_memory() {}
  virtual void upload(void* target, const void* host, int64_t bytes) = 0;
  /// Waits for the stream.
  virtual void download(void* host, const void* source, int64_t bytes) = 0;

  virtual void run(const Launch& launch) = 0;
  /// A stable sort by the low `bits` of the keys. Returns whichever of the two buffers holds the result.
  virtual Entries<uint32_t> sort(Entries<uint32_t> entries, Entries<uint32_t> spare, int64_t count, int bits) = 0;
  virtual Entries<uint64_t> sort(Entries<uint64_t> entries, Entries<uint64_t> spare, int64_t count, int bits) = 0;
  /// Replaces each value by the sum up to and including it.
  virtual void running_sum(int64_t* values, int64_t count) = 0;
  /// Within a `SharedAlarm`, the signal uses the shared alarm and never waits.
  std::shared_ptr<Signal> new_signal();
  virtual std::shared_ptr<Signal> new_own_signal() = 0;
  virtual Libraries& libraries() = 0;

  /// The kernel of each generated source. They are compiled side by side, and kept in memory and on disk.
  virtual std::vector<std::shared_ptr<const Function>> compile(llvm::ArrayRef<std::string> sources) = 0;
  /// What `work` queues is recorded, and not run. Null if it cannot be recorded: if it waits for the stream, as
  /// `upload`, `download` and `was_raised` do, if it throws an `Error`, or if a recording is under way.
  virtual std::unique_ptr<Recording> record(llvm::function_ref<void()> work) = 0;

  virtual void* stream() { return nullptr; }
  virtual void set_stream(void* /*stream*/) {}
  virtual void make_wait(void* /*consumer_stream*/) {}

  /// Calls `work` with a value of the narrowest offset type that can count to `largest`.
  template <class Work>
  void with_offset_type(int64_t largest, Work work) const {
    largest < thresholds.wide_offset ? work(uint32_t{}) : work(uint64_t{});
  }

  const Device device;
  const Thresholds thresholds;
};

/// Uninitialised device memory for the length of one plan.
template <class T>
class Scratch {
 public:
  Scratch(Machine& machine, int64_t count) : storage_(machine.allocate(count * sizeof(T))) {}
  T* data() const { return reinterpret_cast<T*>(storage_.data.get()); }

 private:
  Storage storage_;
};

/// An error that says what is missing, if there is no such GPU to be had.
std::unique_ptr<Machine> open_gpu(int index);

}  // namespace primref::cuda
