// A real GPU as a Machine.
#include <mutex>

#include "../machine.h"
#include "calls.h"
#include "compiled.h"
#include "nvidia/nvidia.h"

namespace primref::cuda {
namespace {

/// Its two words are never freed: signals are few, and are used again and again.
class GpuSignal final : public Signal {
 public:
  explicit GpuSignal(int index) : index_(index) {
    check(cudaMalloc(reinterpret_cast<void**>(&alarm_.on_device), sizeof(uint64_t)), "allocating an alarm");
    check(cudaHostAlloc(reinterpret_cast<void**>(&alarm_.on_host), sizeof(uint64_t), cudaHostAllocMapped),
          "allocating an alarm");
    *alarm_.on_host = 0;
  }

  void arm(cudaStream_t stream) {
    stream_ = stream;
    if (alarm_.ticket == 0) check(cudaMemsetAsync(alarm_.on_device, 0, sizeof(uint64_t), stream), "clearing an alarm");
    ++alarm_.ticket;
  }

  Alarm alarm() const override { return alarm_; }
  void mark() override {
    const CurrentGpu current(index_);
    marked_.record(stream_);
  }
  bool was_raised() override {
    const CurrentGpu current(index_);
    marked_.wait();
    if (*alarm_.on_host != alarm_.ticket) return false;
    // The kernels that the alarm holds back must have seen it before its next user can overwrite it.
    check(cudaStreamSynchronize(stream_), "waiting for the GPU");
    return true;
  }

 private:
  int index_;
  Alarm alarm_;
  Event marked_;
  cudaStream_t stream_ = nullptr;
};

/// It lives as long as the process.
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
    const CurrentGpu current(device.index);
    void* block = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&block, std::max<int64_t>(bytes, 1), pool_, own_stream());
    if (status != cudaSuccess) check(status, fmt::format("allocating {} bytes", bytes));
    const auto give_back = [index = device.index, stream = own_stream()](std::byte* data) {
      try {
        const CurrentGpu owner(index);
        dismiss(cudaFreeAsync(data, stream));
      } catch (const Error&) {
        // The runtime has shut down, and taken the memory with it.
      }
    };
    return {.data = {static_cast<std::byte*>(block), give_back}, .bytes = bytes, .device = device};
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
    check(queue(launch, own_stream()), "launching a kernel");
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

  std::shared_ptr<Signal> new_signal() override {
    const CurrentGpu current(device.index);
    std::unique_ptr<GpuSignal> signal = idle_signal();
    signal->arm(own_stream());
    return {signal.release(), [this](GpuSignal* used) {
              const std::lock_guard lock(mutex_);
              idle_signals_.emplace_back(used);
            }};
  }

  Libraries& libraries() override { return *libraries_; }

  void* stream() override { return own_stream(); }
  void set_stream(void* stream) override {
    // A tensor doesn't know which stream made it, so the latest one has to stand for all before it.
    make_wait(stream);
    own_stream() = static_cast<cudaStream_t>(stream);
  }
  void make_wait(void* consumer_stream) override {
    const auto named = [](void* stream) { return stream == nullptr ? cudaStreamLegacy : stream; };
    if (named(consumer_stream) == named(own_stream())) return;
    const CurrentGpu current(device.index);
    Event done;
    done.record(own_stream());
    done.hold(static_cast<cudaStream_t>(consumer_stream));
  }

 private:
  cudaStream_t& own_stream() const {
    thread_local std::vector<cudaStream_t> by_gpu;
    if (std::ssize(by_gpu) <= device.index) by_gpu.resize(device.index + 1);
    return by_gpu[device.index];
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

  cudaMemPool_t pool_ = nullptr;
  std::unique_ptr<Libraries> libraries_ = nvidia_libraries(*this);
  std::mutex mutex_;
  std::vector<std::unique_ptr<GpuSignal>> idle_signals_;
};

}  // namespace

std::unique_ptr<Machine> open_gpu(int index) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "looking for a driver");
  if (driver == 0) fail(ErrorKind::system, "the cuda backend needs an NVIDIA driver, and this machine has none");
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  if (index < 0 || index >= count) fail(ErrorKind::system, "there is no GPU {}; the driver knows of {}", index, count);
  int generation = 0;
  check(cudaDeviceGetAttribute(&generation, cudaDevAttrComputeCapabilityMajor, index), "looking at the GPU");
  if (generation < 8)
    fail(ErrorKind::system, "the cuda backend needs compute capability 8.0, which GPU {} lacks", index);
  return std::make_unique<Gpu>(index);
}

}  // namespace primref::cuda
