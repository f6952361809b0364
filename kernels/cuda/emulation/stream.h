// The calling thread's stream in the emulation. Work runs as soon as it is queued, unless it is being recorded.
#pragma once

#include <primref/core/storage.h>

#include <functional>

#include "../generated.h"

namespace primref::cuda {

/// `work` may run later and many times, so it must hold its arguments by value.
void queue_on_host(std::function<void()> work);
/// Stands for a wait of the host, which is an error during a recording, as it is on a GPU.
void wait_for_stream();
/// Gives the memory to the recording that is under way, if there is one.
void keep_for_recording(const Storage& storage);

std::unique_ptr<Recording> record_on_host(llvm::function_ref<void()> work);

}  // namespace primref::cuda
