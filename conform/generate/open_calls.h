// The calls to which PyTorch has no one answer, so that a backend cannot be held to any. See docs/corner_cases.md.
#pragma once

#include <primref/conform/case.h>

namespace primref {

/// Whether the call's values, or its being refused, depend on which of PyTorch's kernels runs.
bool has_open_result(const Invocation& call);
/// Whether only the strides of its results do. Such a call is drawn, and all else is checked.
bool has_open_layout(const Invocation& call);

/// A step of a program needs this, since a later step may depend on its layout.
inline bool has_one_answer(const Invocation& call) { return !has_open_result(call) && !has_open_layout(call); }

}  // namespace primref
