// Plans the sums of a convolution whose groups have too few filters to repay a matrix product. A *tile* is some vectors
// of outputs, one above the other where the lines allow, so that taps one above the other share their loads.
#pragma once

#include "grid.h"
#include "simd/stores.h"

namespace primref::cpu {

/// For float and double.
template <class T>
class DepthwisePlan {
 public:
  /// `offsets` has the place of each tap in the grids of a group.
  DepthwisePlan(const Axes& axes, const Grid& grid, llvm::ArrayRef<int64_t> offsets);

  /// Computes all outputs of one filter. `upcoming` is what the next call will need.
  void run(const Finish<T>& finish, T bias, const T* weights, const T* grids, llvm::ArrayRef<T> upcoming) const {
    loop_.run(finish, {bias, weights, grids, taps_, tiles_, pitch_, output_pitch_, upcoming});
  }

 private:
  FilterLoop<T> loop_;
  std::vector<FilterTile> tiles_;
  std::vector<TapColumn> taps_;
  int64_t pitch_;
  int64_t output_pitch_;
};

}  // namespace primref::cpu
