#include "host_machine.h"

#include <cstring>
#include <numeric>

#include "host_libraries.h"

namespace primref::cuda {
namespace {

class HostSignal final : public Signal {
 public:
  Alarm alarm() const override { return {&on_device_, &on_host_, 1}; }
  void mark() override { at_mark_ = on_host_; }
  /// A real host sees only what came before the mark.
  bool was_raised() override { return at_mark_.value() == 1; }

 private:
  mutable uint64_t on_device_ = 0;
  mutable uint64_t on_host_ = 0;
  std::optional<uint64_t> at_mark_;
};

/// Leaves the result in the spare buffer and spoils the other, as CUB may.
template <class Offset>
Entries<Offset> sorted(Entries<Offset> entries, Entries<Offset> spare, int64_t count, int bits) {
  std::vector<std::pair<uint64_t, int64_t>> order(count);
  for (int64_t i = 0; i < count; ++i) order[i] = {entries.keys[i] & ((uint64_t{1} << bits) - 1), i};
  std::sort(order.begin(), order.end());
  for (int64_t i = 0; i < count; ++i) {
    spare.keys[i] = std::exchange(entries.keys[order[i].second], ~Offset{0});
    spare.payloads[i] = std::exchange(entries.payloads[order[i].second], ~Offset{0});
  }
  return spare;
}

class HostMachine final : public Machine {
 public:
  HostMachine(Thresholds thresholds, std::vector<Launch>* log) : Machine({Device::Type::cuda}, thresholds), log_(log) {}

  /// Without slack, so that ASan sees the first byte out of bounds, and full of junk.
  Storage allocate(int64_t bytes) override {
    auto* block = new std::byte[bytes];
    std::memset(block, 0xa5, bytes);
    return {.data = {block, std::default_delete<std::byte[]>()}, .bytes = bytes, .device = device};
  }
  void upload(void* target, const void* host, int64_t bytes) override { std::memcpy(target, host, bytes); }
  void download(void* host, const void* source, int64_t bytes) override { std::memcpy(host, source, bytes); }

  /// Backwards, so that a kernel that counts on the threads' order fails.
  void run(const Launch& launch) override {
    if (log_ != nullptr) log_->push_back(launch);
    const auto each_thread = [](const auto& body, uint64_t blocks) {
      for (uint32_t block = blocks; block-- > 0;) {
        for (uint32_t lane = kBlockThreads; lane-- > 0;) body(Thread{block, lane});
      }
    };
    std::visit([&](const auto& plan) { plan.launch(each_thread); }, launch);
  }

  Entries<uint32_t> sort(Entries<uint32_t> entries, Entries<uint32_t> spare, int64_t count, int bits) override {
    return sorted(entries, spare, count, bits);
  }
  Entries<uint64_t> sort(Entries<uint64_t> entries, Entries<uint64_t> spare, int64_t count, int bits) override {
    return sorted(entries, spare, count, bits);
  }
  void running_sum(int64_t* values, int64_t count) override {
    std::partial_sum(values, values + count, values, plus<int64_t>);
  }
  std::shared_ptr<Signal> new_signal() override { return std::make_shared<HostSignal>(); }
  Libraries& libraries() override { return *libraries_; }

 private:
  std::vector<Launch>* log_;
  std::unique_ptr<Libraries> libraries_ = host_libraries(*this);
};

}  // namespace

std::unique_ptr<Machine> host_machine(Thresholds thresholds, std::vector<Launch>* log) {
  return std::make_unique<HostMachine>(thresholds, log);
}

}  // namespace primref::cuda
