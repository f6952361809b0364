// Copies of a few dozen elements, for which a call of `memcpy` would take longer than the copy.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace primref::cpu {

/// Copies at least `kPiece` elements, which lie `kStep` apart in `from`. The last piece may overlap the one before.
template <int64_t kPiece, int64_t kStep, class T>
void copy_in_pieces(T* to, const T* from, int64_t count) {
#pragma GCC unroll 1
  for (int64_t done = 0; done < count; done += kPiece) {
    const int64_t first = std::min(done, count - kPiece);
    std::array<T, kPiece> piece;
#pragma omp simd
    for (int64_t i = 0; i < kPiece; ++i) piece[i] = from[(first + i) * kStep];
    std::memcpy(to + first, piece.data(), sizeof(piece));
  }
}

}  // namespace primref::cpu
