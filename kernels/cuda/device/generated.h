// All that a generated source can use.
#pragma once

#include <primref/functors/functors.h>

#include "cooperation.h"

namespace primref::cuda {

template <int kCount>
PRIMREF_DEVICE void* pointer(const KernelArguments<kCount>& arguments, int i) {
  return reinterpret_cast<void*>(arguments.values[i]);
}

}  // namespace primref::cuda
