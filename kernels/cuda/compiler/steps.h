// Compiles a graph into the steps of its runs.
#pragma once

#include <primref/runtime/plan.h>

#include "../machine.h"
#include "code.h"

namespace primref::cuda::compiler {

/// A generated kernel, a library's call, or a call of ordinary kernels.
struct Step {
  std::string description;
  int64_t result_bytes = 0;

  KernelSource kernel;
  std::shared_ptr<const Function> function;

  std::shared_ptr<ExternalCall> call;
  std::shared_ptr<const LibraryCall> library;
  Buffer* workspace = nullptr;

  /// The loose buffers to allocate before this step, and to free after it.
  std::vector<Buffer*> allocates;
  std::vector<Buffer*> frees;
};

struct Steps {
  Steps(const PlanRequest& request, Machine& machine);

  std::vector<Step> all;
  /// How many of the leading steps belong to the checks. Only later steps write to the inputs.
  size_t checking = 0;
  bool draws = false;

  /// Every buffer that a step uses, already resolved. The `position` of an arena buffer or a loose buffer is its number
  /// among the buffers of its kind.
  std::deque<Buffer> buffers;
  std::vector<int64_t> arena_offsets;
  int64_t arena_bytes = 0;
};

}  // namespace primref::cuda::compiler
