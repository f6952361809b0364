// The rule of `scaled_dot_product_attention`, in the shape that suits a target.
#pragma once

#include <primref/graph/builder.h>

namespace primref {

/// The op's own rule has neither.
struct AttentionStyle {
  /// Half-precision operands go into the products as they are. The weights are rounded for that, as flash kernels do.
  bool keeps_halves = false;
  /// The weights come from `_safe_softmax`, although dividing the weighted sums instead would take fewer divisions.
  bool calls_softmax = false;
};

Stage attention_rule(AttentionStyle style);

}  // namespace primref
