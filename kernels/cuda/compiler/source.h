// Writes the kernel of a group. It names each op's functor, and has no code for any one op.
#pragma once

#include "code.h"
#include "fusion.h"

namespace primref::cuda::compiler {

KernelSource source_of(const Group& group, const SourceOptions& options);

}  // namespace primref::cuda::compiler
