#include "stream.h"

#include <llvm/Support/SaveAndRestore.h>
#include <primref/core/error.h>

namespace primref::cuda {
namespace {

struct HostRecording final : Recording {
  void replay() override {
    for (const auto& work : queued) queue_on_host(work);
  }

  std::vector<std::function<void()>> queued;
  std::vector<Storage> memory;
  bool has_waited = false;
};

thread_local HostRecording* under_way = nullptr;

}  // namespace

void queue_on_host(std::function<void()> work) {
  under_way != nullptr ? under_way->queued.push_back(std::move(work)) : work();
}

void wait_for_stream() {
  if (under_way == nullptr) return;
  under_way->has_waited = true;
  fail(ErrorKind::system, "the host cannot wait for work that is being recorded");
}

void keep_for_recording(const Storage& storage) {
  if (under_way != nullptr) under_way->memory.push_back(storage);
}

std::unique_ptr<Recording> record_on_host(llvm::function_ref<void()> work) {
  if (under_way != nullptr) return nullptr;
  auto recording = std::make_unique<HostRecording>();
  const llvm::SaveAndRestore<HostRecording*> recorded(under_way, recording.get());
  try {
    work();
  } catch (const Error&) {
    return nullptr;
  }
  return recording->has_waited ? nullptr : std::move(recording);
}

}  // namespace primref::cuda
