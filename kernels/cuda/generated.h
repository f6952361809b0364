// What a machine gives for generated source and for work that is to be repeated.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLExtras.h>

#include <cstdint>
#include <memory>

namespace primref::cuda {

/// The kernel of one generated source, which has this form:
///
///     #include "device/generated.h"
///     PRIMREF_KERNEL(256, 3) { static_cast<float*>(pointer(arguments, 0))[thread_number()] = 0; }
///
/// The two numbers are the threads of a block and the count of the arguments, each of which has 64 bits.
class Function {
 public:
  virtual ~Function() = default;
  /// Queues it on the calling thread's stream.
  virtual void launch(uint32_t blocks, uint32_t threads, llvm::ArrayRef<uint64_t> arguments) const = 0;
};

/// Work that was queued once, with its addresses and arguments. It owns the memory that the work allocated.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Queues all of it on the calling thread's stream.
  virtual void replay() = 0;
};

}  // namespace primref::cuda
