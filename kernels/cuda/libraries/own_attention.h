#pragma once

#include "libraries.h"

namespace primref::cuda {

/// A call of primref's own kernel, which takes any strides. Null if a width is over 128.
std::shared_ptr<const LibraryCall> own_attention(Libraries& libraries, const AttentionProblem& given);

}  // namespace primref::cuda
