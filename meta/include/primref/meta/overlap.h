// Which tensors may share memory with the one that an op writes.
#pragma once

#include <primref/graph/checker.h>

namespace primref {

enum class Overlap : uint8_t {
  allowed,
  identical,  ///< Only the very same elements in the same order.
  refused,
};

/// Like PyTorch, this refuses only an overlap of two dense tensors. In any other, primref reads before it writes.
void require_overlap(Checker& m, Overlap policy, const Tensor& target, std::string_view name, const Tensor& input);
/// Refuses a target with a stride of 0.
void require_unexpanded(const Tensor& target);
/// The usual policy of an op that scatters into `self`.
void require_separate(Checker& m, const Tensor& self, const Tensor& index, const Tensor& source);

/// False only if the two have no byte in common.
bool may_overlap(const Tensor& a, const Tensor& b);
/// Whether both are the same elements of the same storage.
bool same_window(const Tensor& a, const Tensor& b);

}  // namespace primref
