#include <hwy/cache_control.h>

#include <cstring>

#include "rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/copy_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kWidestPiece = std::clamp<int64_t>(HWY_MAX_BYTES, kSmallestVector, kCacheLine);

template <Stores kStores, int64_t kPiece>
HWY_INLINE void copy_piece(const std::byte* from, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
  std::memcpy(to, from, kPiece);
#else
  const hn::CappedTag<uint8_t, kPiece> d;
  const auto piece = hn::LoadU(d, reinterpret_cast<const uint8_t*>(from));
  if constexpr (kStores == Stores::streamed) {
    const hn::Repartition<uint32_t, decltype(d)> words;
    hn::Stream(hn::BitCast(words, piece), words, reinterpret_cast<uint32_t*>(to));
  } else {
    hn::StoreU(piece, d, reinterpret_cast<uint8_t*>(to));
  }
#endif
}

/// Moves pieces of `kPiece` bytes. The last overlaps the one before it if need be, so no row has a scalar tail.
template <Stores kStores, int64_t kPiece>
void copy_in_pieces(const Batch batch, int64_t size) {
  const int64_t bytes = batch.width * size;
  const int64_t ahead = rows_ahead(bytes);
  const bool straddles = straddles_lines(batch.from.data + batch.from.offsets[0] * size, bytes);
  for (int64_t i = 0; i < batch.count; ++i) {
    const int64_t next = std::min(i + ahead, batch.count - 1);
    const std::byte* from = batch.from.data + batch.from.offsets[i] * size;
    const std::byte* next_from = batch.from.data + batch.from.offsets[next] * size;
    std::byte* to = batch.to.data + batch.to.offsets[i] * size;
    const std::byte* next_to = batch.to.data + batch.to.offsets[next] * size;
    const auto fetch = [&](int64_t j) {
      prefetch(next_from + j);
      if (kStores == Stores::cached) prefetch(next_to + j);
    };
    int64_t j = 0;
    for (; j + kCacheLine <= bytes; j += kCacheLine) {
      fetch(j);
#pragma GCC unroll 4
      for (int64_t k = 0; k < kCacheLine; k += kPiece) copy_piece<kStores, kPiece>(from + j + k, to + j + k);
    }
    if (straddles) fetch(bytes - 1);
    if (j == bytes) continue;
    fetch(j);
    for (; j + kPiece < bytes; j += kPiece) copy_piece<kStores, kPiece>(from + j, to + j);
    copy_piece<kStores, kPiece>(from + bytes - kPiece, to + bytes - kPiece);
  }
}

template <Stores kStores, int64_t kBytes>
void copy_short_rows(const Batch batch, int64_t size) {
  constexpr int64_t kPiece = std::min(kBytes, kWidestPiece);
  const int64_t ahead = rows_ahead(kBytes);
  // The processor itself fetches rows that follow one another.
  const bool fetches_to = kStores == Stores::cached &&
                          batch.to.offsets[batch.count - 1] - batch.to.offsets[0] != (batch.count - 1) * batch.width;
  for (int64_t i = 0; i < batch.count; ++i) {
    const std::byte* from = batch.from.data + batch.from.offsets[i] * size;
    std::byte* to = batch.to.data + batch.to.offsets[i] * size;
    if (HWY_LIKELY(i + ahead < batch.count)) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < kBytes; j += kCacheLine) {
        prefetch(batch.from.data + batch.from.offsets[i + ahead] * size + j);
        if (fetches_to) prefetch(batch.to.data + batch.to.offsets[i + ahead] * size + j);
      }
    }
#pragma GCC unroll 8
    for (int64_t j = 0; j < kBytes; j += kPiece) copy_piece<kStores, kPiece>(from + j, to + j);
  }
}

/// False if the rows have no loop of their own.
template <Stores kStores>
bool copy_usual_rows(const Batch& batch, int64_t size) {
  return !straddles_lines(batch.from.data + batch.from.offsets[0] * size, batch.width * size) &&
         with_usual_row_bytes(batch.width * size, [&](auto bytes) { copy_short_rows<kStores, bytes()>(batch, size); });
}

/// Whether each row of `to` starts and ends on a multiple of `bytes`.
inline bool is_aligned(const Batch& batch, int64_t size, uint64_t bytes) {
  int64_t offsets = batch.width;
  for (int64_t i = 0; i < batch.count; ++i) offsets |= batch.to.offsets[i];
  return (reinterpret_cast<uintptr_t>(batch.to.data) | offsets * size) % bytes == 0;
}

void copy_rows(const Batch& batch, int64_t size, Stores stores) {
  using enum Stores;
  if (stores == streamed) {
    if (is_aligned(batch, size, kWidestPiece))
      return copy_usual_rows<streamed>(batch, size) ? void() : copy_in_pieces<streamed, kWidestPiece>(batch, size);
    if (is_aligned(batch, size, kSmallestVector)) return copy_in_pieces<streamed, kSmallestVector>(batch, size);
  }
  if (copy_usual_rows<cached>(batch, size)) return;
  if (batch.width * size >= kWidestPiece) return copy_in_pieces<cached, kWidestPiece>(batch, size);
  copy_in_pieces<cached, kSmallestVector>(batch, size);
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primref::cpu {

HWY_EXPORT(copy_rows);

void copy_rows(const Batch& batch, int64_t element_size, Stores stores) {
  HWY_DYNAMIC_DISPATCH(copy_rows)(batch, element_size, stores);
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace primref::cpu
#endif
