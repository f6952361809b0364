#pragma once

#include "libraries.h"

namespace primref::cuda {

/// A call of primref's own kernel, which takes any strides. Null if a width is over 128. If `mended` is given, that
/// call runs first, and the kernel recomputes only the tiles in which the bias masks all of some query's keys.
std::shared_ptr<const LibraryCall> own_attention(Libraries& libraries, const AttentionProblem& given,
                                                 std::shared_ptr<const LibraryCall> mended = nullptr);

}  // namespace primref::cuda
