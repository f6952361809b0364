#pragma once

#include <primref/functors/platform.h>

namespace primref::cuda {

/// How a kernel tells later kernels, and the host, that a call is refused. Each use has a new ticket, so the two words
/// never need to be cleared.
struct Alarm {
  uint64_t* on_device = nullptr;
  uint64_t* on_host = nullptr;
  uint64_t ticket = 0;

  PRIMREF_FUNCTOR bool is_raised() const { return on_device != nullptr && *on_device == ticket; }
  /// The test keeps a tensor full of bad indices from flooding the bus.
  PRIMREF_FUNCTOR void raise() const {
    if (!is_raised()) *on_device = *on_host = ticket;
  }
};

}  // namespace primref::cuda
