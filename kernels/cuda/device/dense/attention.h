// The arguments of primref's own attention kernel, and how its work is shared out.
#pragma once

#include <primref/core/dtype.h>
#include <primref/functors/functors.h>

#include "../thread.h"

namespace primref::cuda {

inline constexpr int kWarpLanes = 32;

using Quad = Pack<float, 4>;

/// One head's matrix, of float32 or of half precision. Strides count elements.
struct HeadMatrix {
  void* data = nullptr;
  DType dtype = DType::float32;
  /// Whether each row is whole groups of four contiguous elements, which are aligned as a group.
  bool has_quads = false;
  int32_t rows = 0;
  int32_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t offset = 0;

  PRIMREF_DEVICE float load(int32_t row, int32_t column) const {
    const int64_t at = offset + row * row_stride + column * column_stride;
    if (dtype == DType::float32) return static_cast<const float*>(data)[at];
    return value_of(static_cast<const uint16_t*>(data)[at]);
  }

  PRIMREF_DEVICE float value_of(uint16_t bits) const {
    return dtype == DType::float16 ? widened(functors::Float16{bits}) : widened(functors::BFloat16{bits});
  }

  PRIMREF_DEVICE void store(int32_t row, int32_t column, float value) const {
    const int64_t at = offset + row * row_stride + column * column_stride;
    if (dtype == DType::float32) {
      static_cast<float*>(data)[at] = value;
    } else {
      static_cast<uint16_t*>(data)[at] = dtype == DType::float16 ? functors::narrowed<functors::Float16>(value).bits
                                                                 : functors::narrowed<functors::BFloat16>(value).bits;
    }
  }

  /// A `Four` has the size of four elements.
  template <class Four>
  PRIMREF_DEVICE Four* quad(int32_t row, int32_t column) const {
    const int64_t at = offset + row * row_stride + column;
    return reinterpret_cast<Four*>(static_cast<std::byte*>(data) + at * (sizeof(Four) / 4));
  }
};

struct HeadMatrices {
  HeadMatrix first;
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  /// How many of the query's heads share each of these.
  int32_t group = 1;

  PRIMREF_DEVICE HeadMatrix of(int32_t batch, int32_t head) const {
    HeadMatrix matrix = first;
    matrix.offset = batch * batch_stride + head / group * head_stride;
    return matrix;
  }
};

/// A tile is some consecutive queries of one head. A step takes it through some consecutive keys.
struct QueryTile {
  int32_t batch;
  int32_t head;
  int32_t first_row;
  /// The tile's range of steps, among the steps of all tiles.
  int64_t begin;
  int64_t end;
};

/// The steps of all tiles stand in one line, and each block takes `quota` of them. So all blocks have the same work,
/// although causal tiles do not. A tile that two or more blocks share is merged from their partial sums.
struct AttentionSchedule {
  int32_t tile_rows = 0;
  int32_t step_keys = 0;
  int32_t heads = 0;
  int32_t tiles_per_head = 0;
  /// The steps of a tile that sees all keys.
  int32_t most_steps = 0;
  /// So many tiles at the start of each head end at the causal diagonal.
  int32_t short_tiles = 0;
  int64_t all_steps = 0;
  int64_t quota = 0;

  /// Within one head.
  constexpr int64_t steps_before(int32_t tile) const {
    const int64_t growing = std::min(tile, short_tiles);
    return growing * (growing + 1) / 2 * (tile_rows / step_keys) + (tile - growing) * most_steps;
  }
  constexpr int64_t blocks() const { return (all_steps + quota - 1) / quota; }
  constexpr bool shares_tiles() const { return blocks() > 1 && (short_tiles > 0 || quota % most_steps != 0); }

  PRIMREF_DEVICE QueryTile tile_at(int64_t step) const {
    const int64_t head_steps = steps_before(tiles_per_head);
    const auto head = static_cast<int32_t>(step / head_steps);
    const int64_t first = head * head_steps;
    int32_t tile = 0;
    for (int32_t beyond = tiles_per_head; beyond - tile > 1;) {
      const int32_t middle = (tile + beyond) / 2;
      const bool has_begun = first + steps_before(middle) <= step;
      tile = has_begun ? middle : tile;
      beyond = has_begun ? beyond : middle;
    }
    return {head / heads, head % heads, tile * tile_rows, first + steps_before(tile), first + steps_before(tile + 1)};
  }
};

/// Rows are padded to `kWidth`. A warp has `kBands` bands of 16 queries, and takes `kKeys` keys in a step.
template <int kPaddedWidth, int kBandsPerWarp, int kStepKeys>
struct Tiling {
  static constexpr int kWarps = 4;
  static constexpr int kWidth = kPaddedWidth;
  static constexpr int kBands = kBandsPerWarp;
  static constexpr int kKeys = kStepKeys;
  static constexpr int kThreads = kWarps * kWarpLanes;
  static constexpr int kRows = kWarps * kBands * 16;
  /// How many blocks share a multiprocessor.
  static constexpr int kResidentBlocks = 2;

  // The distances between rows, in quads, put the eight quads that are read together into different banks.
  static constexpr int kKeyPitch = kWidth / 4 + 4;
  static constexpr int kValuePitch = kWidth / 4 + 1;
  static constexpr int kStepQuads = kKeys * (kKeyPitch + kValuePitch);
  /// The queries, which lie as keys do, and two steps: one is computed while the next arrives.
  static constexpr int kSharedQuads = kRows * kKeyPitch + 2 * kStepQuads;
};

enum class TileShape : uint8_t { short_and_narrow, tall_and_narrow, wide };

/// These sizes fill a thread's registers without spilling, and fit the 99 KiB of shared memory that every GPU allows.
template <class Work>
void with_tiling(TileShape shape, Work work) {
  if (shape == TileShape::short_and_narrow) return work(Tiling<64, 1, 32>());
  if (shape == TileShape::tall_and_narrow) return work(Tiling<64, 2, 32>());
  work(Tiling<128, 1, 16>());
}

/// Far below what a model learns, and above the least float16.
inline constexpr float kMaskingBias = -0x1p15;

struct Attend {
  HeadMatrices result;
  HeadMatrices query;
  HeadMatrices key;
  HeadMatrices value;
  /// Without data if there is none.
  HeadMatrices bias;
  float scale = 1;
  bool is_causal = false;
  /// Whether to leave alone each tile in which every query has a key whose bias is above `kMaskingBias`.
  bool only_masked_tiles = false;
  AttentionSchedule schedule;
  TileShape tiling = TileShape::wide;
  /// The width to which that tiling pads the rows.
  int32_t width = 0;
  /// Each block has room for two tiles: the one in which it starts, and the one in which it ends.
  Quad* partials = nullptr;

  constexpr int32_t quads_per_partial_row() const { return width / 4 + 1; }
  constexpr int64_t partial_quads() const {
    return schedule.shares_tiles() ? schedule.blocks() * 2 * schedule.tile_rows * quads_per_partial_row() : 0;
  }

  /// A row's weighted sums, followed by a quad that starts with its `RowWeights`.
  PRIMREF_DEVICE Quad* partial_row(int64_t block, const QueryTile& tile, int32_t row) const {
    const int64_t slot = 2 * block + (tile.begin > block * schedule.quota ? 1 : 0);
    return partials + (slot * schedule.tile_rows + row) * quads_per_partial_row();
  }
};

}  // namespace primref::cuda
