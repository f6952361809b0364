#include "emulation.h"

#include <cstring>
#include <numeric>

#include "../libraries/libraries.h"
#include "host_compiler.h"
#include "host_libraries.h"
#include "stream.h"

namespace primref::cuda {
namespace {

class HostSignal final : public Signal {
 public:
  Alarm alarm() const override { return {&on_device_, &on_host_, 1}; }
  void mark() override {
    queue_on_host([this] { at_mark_ = on_host_; });
  }
  std::optional<Answer> ask() override { return Answer{&arrivals_, &answer_, 1}; }
  /// A real host sees only what came before the mark.
  bool was_raised() override {
    wait_for_stream();
    return answer_ != 0 ? answer_ == ask()->word_for(true) : at_mark_.value() == 1;
  }

 private:
  mutable uint64_t on_device_ = 0;
  mutable uint64_t on_host_ = 0;
  uint64_t arrivals_ = 0;
  uint64_t answer_ = 0;
  std::optional<uint64_t> at_mark_;
};

/// Leaves the result in the spare buffer and spoils the other, as CUB may.
template <class Offset>
void sort_into_spare(Entries<Offset> entries, Entries<Offset> spare, int64_t count, int bits) {
  std::vector<std::pair<uint64_t, int64_t>> order(count);
  for (int64_t i = 0; i < count; ++i) order[i] = {entries.keys[i] & (UINT64_MAX >> (64 - bits)), i};
  std::sort(order.begin(), order.end());
  for (int64_t i = 0; i < count; ++i) {
    spare.keys[i] = std::exchange(entries.keys[order[i].second], ~Offset{0});
    spare.payloads[i] = std::exchange(entries.payloads[order[i].second], ~Offset{0});
  }
}

template <class Offset>
Entries<Offset> sorted(Entries<Offset> entries, Entries<Offset> spare, int64_t count, int bits) {
  queue_on_host([=] { sort_into_spare(entries, spare, count, bits); });
  return spare;
}

void copy_and_wait(void* target, const void* source, int64_t bytes) {
  wait_for_stream();
  std::memcpy(target, source, bytes);
}

/// Threads and blocks run backwards, so that a kernel that counts on their order fails.
template <class Body>
void run_block(const Body& body, uint32_t block) {
  const auto each_thread = [&](const auto& work) {
    for (uint32_t lane = kBlockThreads; lane-- > 0;) work(Thread{block, lane});
  };
  if constexpr (SharesMemory<Body>) {
    typename Body::Shared shared;
    std::memset(&shared, 0xa5, sizeof shared);
    each_thread([&](Thread thread) { body.prepare(thread, shared); });
    each_thread([&](Thread thread) { body(thread, shared); });
    each_thread([&](Thread thread) { body.finish(thread, shared); });
  } else {
    each_thread(body);
  }
}

class HostMachine final : public Machine {
 public:
  explicit HostMachine(Emulation settings)
      : Machine(settings.device, settings.thresholds), settings_(std::move(settings)) {}

  /// Without slack, so that ASan sees the first byte out of bounds, and full of junk.
  Storage allocate(int64_t bytes) override {
    static constexpr std::align_val_t kAlignment{256};
    auto* block = static_cast<std::byte*>(operator new(bytes, kAlignment));
    const auto give_back = [](std::byte* data) { operator delete(data, kAlignment); };
    std::memset(block, 0xa5, bytes);
    Storage storage{.data = {block, give_back}, .bytes = bytes, .device = device};
    keep_for_recording(storage);
    return storage;
  }
  void upload(void* target, const void* host, int64_t bytes) override { copy_and_wait(target, host, bytes); }
  void download(void* host, const void* source, int64_t bytes) override { copy_and_wait(host, source, bytes); }

  void run(const Launch& launch) override {
    if (settings_.on_launch) settings_.on_launch(launch);
    const auto each_thread = [](const auto& body, uint64_t blocks) {
      for (uint32_t block = blocks; block-- > 0;) run_block(body, block);
    };
    queue_on_host([=] { std::visit([&](const auto& plan) { plan.launch(each_thread); }, launch); });
  }

  Entries<uint32_t> sort(Entries<uint32_t> entries, Entries<uint32_t> spare, int64_t count, int bits) override {
    return sorted(entries, spare, count, bits);
  }
  Entries<uint64_t> sort(Entries<uint64_t> entries, Entries<uint64_t> spare, int64_t count, int bits) override {
    return sorted(entries, spare, count, bits);
  }
  void running_sum(int64_t* values, int64_t count) override {
    queue_on_host([=] { std::partial_sum(values, values + count, values, plus<int64_t>); });
  }
  std::shared_ptr<Signal> new_own_signal() override { return std::make_shared<HostSignal>(); }
  Libraries& libraries() override { return *libraries_; }

  std::vector<std::shared_ptr<const Function>> compile(llvm::ArrayRef<std::string> sources) override {
    if (settings_.on_compile) settings_.on_compile(sources);
    return compile_for_host(sources);
  }
  std::unique_ptr<Recording> record(llvm::function_ref<void()> work) override { return record_on_host(work); }

 private:
  Emulation settings_;
  std::unique_ptr<Libraries> libraries_ = host_libraries(*this);
};

}  // namespace

std::unique_ptr<Machine> emulated_machine(Emulation settings) {
  return std::make_unique<HostMachine>(std::move(settings));
}

}  // namespace primref::cuda
