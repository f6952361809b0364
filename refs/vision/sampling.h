// Reading images between their pixels.
#pragma once

#include "steps.h"

namespace primref {

/// One of the pixels along an axis that a point reads.
struct Tap {
  /// A whole number in a floating dtype. Outside the image, the tap reads 0.
  Term position;
  /// Absent for a weight of 1.
  Term weight;
};
using Taps = llvm::SmallVector<Tap, 4>;

Taps linear_taps(const Term& at);
/// The weights of the four neighbours, for a point that lies `t` past the second. The cubic is Keys's, with a = -3/4.
Terms cubic_weights(const Term& t);

/// `images` has a batch dim, channels, and a dim for each of `axes`. `batch` and the taps broadcast to the shape of the
/// points, and the result has that shape and then the channels.
Term sampled(const Term& images, const Tensor& batch, llvm::ArrayRef<Taps> axes);

}  // namespace primref
