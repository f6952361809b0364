#pragma once

#include <primref/graph/op.h>

namespace primref {

/// The arguments of any overload of `embedding_bag`, in one form.
struct BagCall {
  enum class Mode : uint8_t { sum, mean, max };

  static constexpr auto kOverloads = std::to_array<std::string_view>(
      {"embedding_bag", "embedding_bag.padding_idx", "_embedding_bag", "_embedding_bag_forward_only"});

  explicit BagCall(const Call& call);

  Tensor weight;
  Tensor indices;
  Tensor offsets;
  Mode mode;
  /// May be absent.
  Tensor per_sample_weights;
  /// The row that no bag counts, if any.
  std::optional<Size> padding;
  Size bags;
};

}  // namespace primref
