// From attention's weighted sums to its result.
#pragma once

#include "attention.h"
#include "tensor_cores.h"

namespace primref::cuda {

/// Of some keys, for one query: the largest score, and the sum of `exp(score - largest)`.
struct RowWeights {
  float largest;
  float total;
};

/// What is subtracted from a row's scores. A row that has seen no key yet must not become NaN.
PRIMREF_DEVICE float shift_for(float largest) { return largest == -functors::infinity() ? 0 : largest; }
PRIMREF_DEVICE float weight_of(float score, float shift) { return power_of_two((score - shift) * 1.442695041F); }

/// Writes the result of one tile.
class TileResult {
 public:
  PRIMREF_DEVICE TileResult(const Attend& call, const QueryTile& tile) : call_(call), tile_(tile) {}

  /// Divides four sums over all keys by their weights, and stores them.
  PRIMREF_DEVICE void write(int32_t row, int32_t column, Quad sums, float total) const {
    const HeadMatrix target = own(call_.result);
    const float factor = total == 0 ? 1 : 1 / total;
    bool is_finite = true;
    for (float& sum : sums.values) {
      sum *= factor;
      is_finite = is_finite && functors::libm::fabs(sum) < functors::infinity();
    }
    if (target.has_quads && target.dtype == DType::float32 && is_finite) {
      *target.quad<Quad>(row, column) = sums;
      return;
    }
    PRIMREF_KEEP_LOOP
    for (int i = 0; i < 4 && column + i < target.columns; ++i) {
      const float sum = sums.values.front();
      sums = {{sums.values[1], sums.values[2], sums.values[3]}};
      const bool is_right = functors::libm::fabs(sum) < functors::infinity();
      target.store(row, column + i, is_right ? sum : by_the_formula(row, column + i));
    }
  }

 private:
  PRIMREF_DEVICE HeadMatrix own(const HeadMatrices& matrices) const { return matrices.of(tile_.batch, tile_.head); }

  /// Tensor cores turn every infinite or huge operand into NaN, so an element that is not finite is computed again.
  PRIMREF_DEVICE float by_the_formula(int32_t row, int32_t column) const {
    const HeadMatrix values = own(call_.value);
    float largest = -functors::infinity();
    PRIMREF_KEEP_LOOP
    for (int32_t k = 0; k < values.rows; ++k) {
      const float score = score_of(row, k);
      if (!(score < functors::infinity())) return functors::not_a_number();
      largest = larger(largest, score);
    }
    float total = 0;
    float sum = 0;
    PRIMREF_KEEP_LOOP
    for (int32_t k = 0; k < values.rows && !functors::is_nan(sum); ++k) {
      const float weight = functors::libm::exp(score_of(row, k) - shift_for(largest));
      total += weight;
      sum += weight * values.load(k, column);
    }
    return total == 0 ? sum : sum / total;
  }

  PRIMREF_DEVICE float score_of(int32_t row, int32_t k) const {
    if (call_.is_causal && k > row) return -functors::infinity();
    const HeadMatrix queries = own(call_.query);
    const HeadMatrix keys = own(call_.key);
    float score = 0;
    PRIMREF_KEEP_LOOP
    for (int32_t d = 0; d < keys.columns; ++d) score += queries.load(row, d) * call_.scale * keys.load(k, d);
    return call_.bias.first.data == nullptr ? score : score + own(call_.bias).load(row, k);
  }

  const Attend& call_;
  QueryTile tile_;
};

/// Finishes the tiles that blocks have shared. Each is merged at the first boundary between blocks that lies inside it.
struct MergeTiles {
  static constexpr int kThreads = 256;
  static constexpr int kSharedQuads = 0;
  static constexpr int kResidentBlocks = 2;

  Attend call;

  constexpr int32_t blocks_per_tile() const { return call.schedule.tile_rows * call.width / 4 / kThreads; }
  constexpr int64_t blocks() const { return (call.schedule.blocks() - 1) * blocks_per_tile(); }

  PRIMREF_DEVICE void operator()(Quad* /*shared*/) const {
    const int64_t quota = call.schedule.quota;
    const int64_t first = block_number() / blocks_per_tile();
    const QueryTile tile = call.schedule.tile_at((first + 1) * quota);
    if (tile.begin < first * quota || tile.begin == (first + 1) * quota) return;
    const int32_t quads = call.width / 4;
    const auto item = static_cast<int32_t>(block_number() % blocks_per_tile() * kThreads + thread_number());
    const int32_t row = item / quads;
    const int32_t quad = item % quads;
    if (tile.first_row + row >= call.result.first.rows || 4 * quad >= call.result.first.columns) return;

    RowWeights merged{-functors::infinity(), 0};
    Quad sums{};
    for (int64_t block = first; block * quota < tile.end; ++block) {
      const Quad* partial = call.partial_row(block, tile, row);
      const RowWeights weights{partial[quads].values[0], partial[quads].values[1]};
      const Quad terms = partial[quad];
      const float largest = larger(merged.largest, weights.largest);
      const float kept = weight_of(merged.largest, shift_for(largest));
      const float added = weight_of(weights.largest, shift_for(largest));
      merged = {largest, multiply_add(merged.total, kept, weights.total * added)};
      for (int i = 0; i < 4; ++i) sums.values[i] = multiply_add(sums.values[i], kept, terms.values[i] * added);
    }
    TileResult(call, tile).write(tile.first_row + row, 4 * quad, sums, merged.total);
  }
};

}  // namespace primref::cuda
