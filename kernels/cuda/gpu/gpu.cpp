// A real GPU as a Machine.
#include <llvm/ADT/ScopeExit.h>

#include <cstring>
#include <mutex>

#include "../machine.h"
#include "calls.h"
#include "compiled.h"
#include "functions.h"
#include "nvidia/nvidia.h"
#include "recording.h"

namespace primref::cuda {
namespace {

constexpr int kMostGpus = 64;

/// Where one thread's work for one GPU goes.
struct Queue {
  cudaStream_t stream = nullptr;
  /// While the thread records, its work goes to `captured`, since the default stream cannot be captured.
  GpuRecording* recording = nullptr;
  cudaStream_t captured = nullptr;

  cudaStream_t current() const { return recording != nullptr ? captured : stream; }
};

/// Memory may be freed while a thread ends, so the queues have no destructor that could have run by then.
Queue& queue_of(int gpu) {
  thread_local std::array<Queue, kMostGpus> by_gpu;
  return by_gpu[gpu];
}

/// Makes `waiter` wait for the work that `awaited` has so far. Both streams must belong to the current GPU.
void order(cudaStream_t awaited, cudaStream_t waiter) {
  const auto named = [](cudaStream_t stream) { return stream == nullptr ? cudaStreamLegacy : stream; };
  if (named(awaited) == named(waiter)) return;
  Event done;
  done.record(awaited);
  done.hold(waiter);
}

/// A signal's memory is never freed, since signals are few and are reused.
class GpuSignal final : public Signal {
 public:
  explicit GpuSignal(int index) : index_(index) {
    check(cudaMalloc(reinterpret_cast<void**>(&alarm_.on_device), kBytes), "allocating an alarm");
    check(cudaHostAlloc(reinterpret_cast<void**>(&alarm_.on_host), kBytes, cudaHostAllocMapped), "allocating an alarm");
    std::memset(alarm_.on_host, 0, kBytes);
  }

  void arm() {
    cudaStream_t stream = queue_of(index_).stream;
    if (alarm_.ticket == 0) check(cudaMemsetAsync(alarm_.on_device, 0, kBytes, stream), "clearing an alarm");
    ++alarm_.ticket;
    answer_.reset();
  }

  Alarm alarm() const override { return alarm_; }
  void mark() override {
    const CurrentGpu current(index_);
    const Queue& queue = queue_of(index_);
    // Only an external event becomes a node of the graph, for which the host can wait after a replay.
    marked_.record(queue.current(), queue.recording != nullptr ? cudaEventRecordExternal : cudaEventRecordDefault);
  }
  std::optional<Answer> ask() override {
    // A recording gets no answer, because a replay would read the answer of the previous run.
    if (queue_of(index_).recording == nullptr) answer_ = {alarm_.on_device + 1, alarm_.on_host + 1, alarm_.ticket};
    return answer_;
  }
  bool was_raised() override {
    const CurrentGpu current(index_);
    const Queue& queue = queue_of(index_);
    if (queue.recording != nullptr) fail(ErrorKind::system, "the host cannot wait for work that is being recorded");
    if (!answer_) marked_.wait();
    if (answer_ ? !is_answer_a_refusal(queue.stream) : *alarm_.on_host != alarm_.ticket) return false;
    // The queued kernels must have seen the raised alarm before the signal's next user can overwrite it.
    check(cudaStreamSynchronize(queue.stream), "waiting for the GPU");
    return true;
  }

 private:
  /// On each side, a word for the alarm and one for an answer.
  static constexpr size_t kBytes = 2 * sizeof(uint64_t);

  bool is_answer_a_refusal(cudaStream_t stream) const {
    constexpr int kLooksBetweenQueries = 1 << 16;
    const std::atomic_ref word(*answer_->on_host);
    for (bool is_idle = false;;) {
      for (int look = 0; look < kLooksBetweenQueries; ++look) {
        const uint64_t seen = word.load(std::memory_order_acquire);
        if (seen == answer_->word_for(false) || seen == answer_->word_for(true)) return seen == answer_->word_for(true);
      }
      if (is_idle) fail(ErrorKind::defect, "a kernel has ended without its answer");
      // If the GPU has failed, no answer will come.
      const cudaError_t status = cudaStreamQuery(stream);
      is_idle = status == cudaSuccess;
      status == cudaErrorNotReady ? dismiss(status) : check(status, "waiting for the GPU");
    }
  }

  int index_;
  Alarm alarm_;
  std::optional<Answer> answer_;
  Event marked_;
};

/// A Gpu lives as long as the process.
class Gpu final : public Machine {
 public:
  explicit Gpu(int index) : Machine({Device::Type::cuda, index}) {
    const CurrentGpu current(index);
    const cudaMemPoolProps properties{.allocType = cudaMemAllocationTypePinned,
                                      .location = {cudaMemLocationTypeDevice, index}};
    check(cudaMemPoolCreate(&pool_, &properties), "creating a memory pool");
    uint64_t kept_bytes = UINT64_MAX;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes), "creating a memory pool");
  }

  Storage allocate(int64_t bytes) override {
    GpuRecording* recording = queue_of(device.index).recording;
    return recording != nullptr ? recording->allocate(bytes, [&] { return from_pool(bytes); }) : from_pool(bytes);
  }

  void release_memory() override {
    const CurrentGpu current(device.index);
    check(cudaDeviceSynchronize(), "waiting for the GPU");
    check(cudaMemPoolTrimTo(pool_, 0), "releasing memory");
  }

  void upload(void* target, const void* host, int64_t bytes) override { copy(target, host, bytes); }
  void download(void* host, const void* source, int64_t bytes) override { copy(host, source, bytes); }

  void run(const Launch& launch) override {
    const CurrentGpu current(device.index);
    check(std::visit([&](const auto& plan) { return queue(plan, own_stream()); }, launch), "launching a kernel");
  }

  Entries<uint32_t> sort(Entries<uint32_t> entries, Entries<uint32_t> spare, int64_t count, int bits) override {
    return sorted(entries, spare, count, bits);
  }
  Entries<uint64_t> sort(Entries<uint64_t> entries, Entries<uint64_t> spare, int64_t count, int bits) override {
    return sorted(entries, spare, count, bits);
  }

  void running_sum(int64_t* values, int64_t count) override {
    with_scratch("summing", [&](void* scratch, size_t& bytes) {
      return queue_running_sum(scratch, bytes, values, count, own_stream());
    });
  }

  std::shared_ptr<Signal> new_own_signal() override {
    const CurrentGpu current(device.index);
    std::unique_ptr<GpuSignal> signal = idle_signal();
    signal->arm();
    return {signal.release(), [this](GpuSignal* used) {
              const std::lock_guard lock(mutex_);
              idle_signals_.emplace_back(used);
            }};
  }

  Libraries& libraries() override { return *libraries_; }

  std::vector<std::shared_ptr<const Function>> compile(llvm::ArrayRef<std::string> sources) override {
    return functions_.compile(sources);
  }

  std::unique_ptr<Recording> record(llvm::function_ref<void()> work) override {
    Queue& queue = queue_of(device.index);
    if (queue.recording != nullptr) return nullptr;
    const CurrentGpu current(device.index);
    auto recording = std::make_unique<GpuRecording>(*this);
    queue.captured = idle_stream();
    queue.recording = recording.get();
    const auto restore = llvm::make_scope_exit([&] {
      queue.recording = nullptr;
      const std::lock_guard lock(mutex_);
      idle_streams_.push_back(queue.captured);
    });
    return recording->capture(queue.captured, work) ? std::move(recording) : nullptr;
  }

  void* stream() override { return own_stream(); }
  void set_stream(void* stream) override {
    // A tensor does not record which stream made it, so the new stream waits for all the work on the old stream.
    make_wait(stream);
    queue_of(device.index).stream = static_cast<cudaStream_t>(stream);
  }
  void make_wait(void* consumer_stream) override {
    cudaStream_t own = queue_of(device.index).stream;
    if (consumer_stream == own) return;
    const CurrentGpu current(device.index);
    order(own, static_cast<cudaStream_t>(consumer_stream));
  }

 private:
  cudaStream_t own_stream() const { return queue_of(device.index).current(); }

  Storage from_pool(int64_t bytes) {
    const CurrentGpu current(device.index);
    cudaStream_t home = queue_of(device.index).stream;
    void* block = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&block, std::max<int64_t>(bytes, 1), pool_, home);
    if (status != cudaSuccess) check(status, fmt::format("allocating {} bytes", bytes));
    const auto give_back = [index = device.index, home](std::byte* data) {
      try {
        const CurrentGpu owner(index);
        // The thread may have gone on to another stream, and used the memory there.
        order(queue_of(index).stream, home);
        dismiss(cudaFreeAsync(data, home));
      } catch (const Error&) {
        // The runtime has shut down, and taken the memory with it.
      }
    };
    return {.data = {static_cast<std::byte*>(block), give_back}, .bytes = bytes, .device = device};
  }

  void copy(void* target, const void* source, int64_t bytes) {
    const CurrentGpu current(device.index);
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, own_stream()), "copying");
    check(cudaStreamSynchronize(own_stream()), "waiting for the GPU");
  }

  template <class CubCall>
  void with_scratch(std::string_view doing, CubCall call) {
    const CurrentGpu current(device.index);
    size_t bytes = 0;
    check(call(nullptr, bytes), doing);
    check(call(allocate(static_cast<int64_t>(bytes)).data.get(), bytes), doing);
  }

  template <class Offset>
  Entries<Offset> sorted(Entries<Offset> entries, Entries<Offset> spare, int64_t count, int bits) {
    with_scratch("sorting", [&](void* scratch, size_t& bytes) {
      return queue_sort(scratch, bytes, entries, spare, count, bits, own_stream());
    });
    return entries;
  }

  std::unique_ptr<GpuSignal> idle_signal() {
    const std::lock_guard lock(mutex_);
    if (idle_signals_.empty()) return std::make_unique<GpuSignal>(device.index);
    std::unique_ptr<GpuSignal> signal = std::move(idle_signals_.back());
    idle_signals_.pop_back();
    return signal;
  }

  /// A stream for recording. A library's handle remembers its last stream, so these streams are never destroyed.
  cudaStream_t idle_stream() {
    const std::lock_guard lock(mutex_);
    if (!idle_streams_.empty()) return idle_streams_.pop_back_val();
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    return stream;
  }

  cudaMemPool_t pool_ = nullptr;
  GpuFunctions functions_{*this};
  std::unique_ptr<Libraries> libraries_ = nvidia_libraries(*this);
  std::mutex mutex_;
  std::vector<std::unique_ptr<GpuSignal>> idle_signals_;
  llvm::SmallVector<cudaStream_t> idle_streams_;
};

}  // namespace

std::unique_ptr<Machine> open_gpu(int index) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "looking for a driver");
  if (driver == 0) fail(ErrorKind::system, "the cuda backend needs an NVIDIA driver, and this machine has none");
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  count = std::min(count, kMostGpus);
  if (index < 0 || index >= count) fail(ErrorKind::system, "there is no GPU {}; the driver knows of {}", index, count);
  int generation = 0;
  check(cudaDeviceGetAttribute(&generation, cudaDevAttrComputeCapabilityMajor, index), "looking at the GPU");
  if (generation < 8)
    fail(ErrorKind::system, "the cuda backend needs compute capability 8.0, which GPU {} lacks", index);
  return std::make_unique<Gpu>(index);
}

}  // namespace primref::cuda
