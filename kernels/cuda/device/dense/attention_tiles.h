// Flash attention with float32's accuracy. A block keeps a tile of queries in shared memory, and streams the keys and
// values past it. Each warp has rows of its own, and keeps their weighted sums in registers, so no score reaches
// memory.
#pragma once

#include "attention_results.h"

namespace primref::cuda {

/// The loop is unrolled, so that the arrays that it subscripts stay in registers.
template <int kCount, class Visit>
PRIMREF_DEVICE void repeat(Visit visit) {
  PRIMREF_UNROLL
  for (int i = 0; i < kCount; ++i) visit(i);
}

/// One lane's share of its warp's queries. The order of a sum's terms and of the value's columns is free, and is chosen
/// so that a lane reads whole quads, and so that the scores are already where `multiply_tiles` wants its left operand.
template <class Sizes>
class WarpRows {
 public:
  static constexpr int kRows = Sizes::kBands * 16;

  PRIMREF_DEVICE WarpRows() {
    for_each_row([&](int band, int half) { weights_[band][half] = {-functors::infinity(), 0}; });
  }

  /// Within the tile.
  PRIMREF_DEVICE static int first_row() { return static_cast<int>(thread_number() / kWarpLanes) * kRows; }

  PRIMREF_DEVICE void take_step(const Attend& call, const QueryTile& tile, int32_t first_key, const Quad* queries,
                                const Quad* keys, const Quad* values) {
    Scores scores = products(queries, keys, call.scale);
    const int32_t warp_row = tile.first_row + first_row();
    if (call.bias.first.data != nullptr) {
      const HeadMatrix bias = call.bias.of(tile.batch, tile.head);
      for_each_score(scores, [&](float& score, int row, int key) {
        score += bias.load(std::min(warp_row + row, bias.rows - 1), std::min(first_key + key, bias.columns - 1));
      });
    }
    const int32_t last_key = call.key.first.rows - 1;
    if (first_key + Sizes::kKeys - 1 > (call.is_causal ? std::min(warp_row, last_key) : last_key)) {
      for_each_score(scores, [&](float& score, int row, int key) {
        if (first_key + key > (call.is_causal ? std::min(warp_row + row, last_key) : last_key))
          score = -functors::infinity();
      });
    }
    const EachRow<float> kept = turn_into_weights(scores);
    add_values(scores, kept, values);
  }

  /// Writes each row as `Attend::partial_row` has it.
  PRIMREF_DEVICE void write(Quad* tile) const {
    for_each_row([&](int band, int half) {
      Quad* row = tile + (first_row() + row_of(band, half)) * Sizes::kKeyPitch;
      PRIMREF_UNROLL
      for (int quad = 0; quad < 2 * kColumnGroups; ++quad) {
        const auto& group = sums_[band][quad / 2];
        const int i = 2 * half + quad % 2;
        row[quad / 2 * 8 + 2 * t() + quad % 2] = {{group[0][i], group[1][i], group[2][i], group[3][i]}};
      }
      const float total = over_row(weights_[band][half].total, [](float a, float b) { return a + b; });
      if (t() == 0) row[Sizes::kWidth / 4] = {{weights_[band][half].largest, total}};
    });
  }

 private:
  static constexpr int kKeyGroups = Sizes::kKeys / 8;
  /// Of 32 columns, which are four tiles of `multiply_tiles`.
  static constexpr int kColumnGroups = Sizes::kWidth / 32;

  using Tile = std::array<float, 4>;
  template <class T>
  using EachBand = std::array<T, Sizes::kBands>;
  /// A lane has a share of two rows of each band.
  template <class T>
  using EachRow = EachBand<std::array<T, 2>>;
  using Scores = EachBand<std::array<Tile, kKeyGroups>>;

  // A lane's coordinates, as `multiply_tiles` names them.
  PRIMREF_DEVICE static int g() { return static_cast<int>(thread_number() % kWarpLanes / 4); }
  PRIMREF_DEVICE static int t() { return static_cast<int>(thread_number() % 4); }
  PRIMREF_DEVICE static int row_of(int band, int half) { return 16 * band + 8 * half + g(); }

  template <class Visit>
  PRIMREF_DEVICE static void for_each_row(Visit visit) {
    repeat<2 * Sizes::kBands>([&](int i) { visit(i / 2, i % 2); });
  }
  template <class Visit>
  PRIMREF_DEVICE static void for_each_score(Scores& scores, Visit visit) {
    for_each_row([&](int band, int half) {
      repeat<2 * kKeyGroups>([&](int i) {
        visit(scores[band][i / 2][2 * half + i % 2], row_of(band, half), i / 2 * 8 + 2 * t() + i % 2);
      });
    });
  }

  /// Combines the values of the four lanes that share a row.
  template <class Combine>
  PRIMREF_DEVICE static float over_row(float value, Combine combine) {
    repeat<2>(
        [&](int bit) { value = combine(value, functors::float_of(shuffle_xor(functors::bits_of(value), 1 << bit))); });
    return value;
  }

  PRIMREF_DEVICE static Scores products(const Quad* queries, const Quad* keys, float scale) {
    // The corrections are summed apart, so that the scores are rounded toward zero a third as often.
    Scores scores{};
    Scores corrections{};
    repeat<Sizes::kWidth / 16>([&](int part) {
      EachBand<std::array<SplitShare<4>, 2>> left;
      repeat<Sizes::kBands>([&](int band) {
        const Quad upper = queries[(first_row() + row_of(band, 0)) * Sizes::kKeyPitch + 4 * part + t()];
        const Quad lower = queries[(first_row() + row_of(band, 1)) * Sizes::kKeyPitch + 4 * part + t()];
        repeat<2>([&](int k) {
          left[band][k] =
              split<4>({upper.values[2 * k], lower.values[2 * k], upper.values[2 * k + 1], lower.values[2 * k + 1]});
        });
      });
      repeat<kKeyGroups>([&](int group) {
        const Quad key = keys[(8 * group + g()) * Sizes::kKeyPitch + 4 * part + t()];
        repeat<2>([&](int k) {
          const SplitShare<2> right = split<2>({key.values[2 * k], key.values[2 * k + 1]});
          repeat<Sizes::kBands>(
              [&](int band) { multiply_tiles(corrections[band][group], left[band][k].low, right.high); });
          repeat<Sizes::kBands>([&](int band) { multiply_tiles(scores[band][group], left[band][k].high, right.high); });
          repeat<Sizes::kBands>(
              [&](int band) { multiply_tiles(corrections[band][group], left[band][k].high, right.low); });
        });
      });
    });
    repeat<Sizes::kBands>([&](int band) {
      repeat<4 * kKeyGroups>([&](int i) {
        float& score = scores[band][i / 4][i % 4];
        score = (score + corrections[band][i / 4][i % 4]) * scale;
      });
    });
    return scores;
  }

  /// Returns the factor by which each row's earlier sums shrink, now that its largest score may have grown.
  PRIMREF_DEVICE EachRow<float> turn_into_weights(Scores& scores) {
    EachRow<float> kept;
    for_each_row([&](int band, int half) {
      RowWeights& row = weights_[band][half];
      const auto score = [&](int i) -> float& { return scores[band][i / 2][2 * half + i % 2]; };
      float largest = row.largest;
      repeat<2 * kKeyGroups>([&](int i) { largest = larger(largest, score(i)); });
      largest = over_row(largest, [](float a, float b) { return larger(a, b); });
      float total = 0;
      repeat<2 * kKeyGroups>([&](int i) { total += score(i) = weight_of(score(i), shift_for(largest)); });
      kept[band][half] = weight_of(row.largest, shift_for(largest));
      row = {largest, multiply_add(row.total, kept[band][half], total)};
    });
    return kept;
  }

  PRIMREF_DEVICE void add_values(const Scores& weights, const EachRow<float>& kept, const Quad* values) {
    EachBand<std::array<SplitShare<4>, kKeyGroups>> left;
    repeat<Sizes::kBands * kKeyGroups>([&](int i) {
      const Tile& tile = weights[i / kKeyGroups][i % kKeyGroups];
      left[i / kKeyGroups][i % kKeyGroups] = split<4>({tile[0], tile[2], tile[1], tile[3]});
    });
    repeat<kColumnGroups>([&](int columns) {
      // A step's terms are summed from zero, and the corrections first, while little is lost by rounding toward zero.
      EachBand<std::array<Tile, 4>> added{};
      std::array<std::array<SplitShare<2>, 4>, kKeyGroups> right;
      const auto each_tile = [&](auto visit) {
        repeat<4 * Sizes::kBands>([&](int i) { visit(i % Sizes::kBands, i / Sizes::kBands); });
      };
      repeat<kKeyGroups>([&](int group) {
        const Quad even = values[(8 * group + 2 * t()) * Sizes::kValuePitch + 8 * columns + g()];
        const Quad odd = values[(8 * group + 2 * t() + 1) * Sizes::kValuePitch + 8 * columns + g()];
        repeat<4>([&](int j) { right[group][j] = split<2>({even.values[j], odd.values[j]}); });
        each_tile(
            [&](int band, int j) { multiply_tiles(added[band][j], left[band][group].low, right[group][j].high); });
        each_tile(
            [&](int band, int j) { multiply_tiles(added[band][j], left[band][group].high, right[group][j].low); });
      });
      repeat<kKeyGroups>([&](int group) {
        each_tile(
            [&](int band, int j) { multiply_tiles(added[band][j], left[band][group].high, right[group][j].high); });
      });
      each_tile([&](int band, int j) {
        Tile& sums = sums_[band][columns][j];
        repeat<4>([&](int i) { sums[i] = multiply_add(sums[i], kept[band][i / 2], added[band][j][i]); });
      });
    });
  }

  /// Until `write`, a total has only this lane's keys.
  EachRow<RowWeights> weights_;
  EachBand<std::array<std::array<Tile, 4>, kColumnGroups>> sums_{};
};

template <class Sizes>
struct AttendTiles : Sizes {
  Attend call;

  PRIMREF_DEVICE void operator()(Quad* shared) const {
    const AttentionSchedule& schedule = call.schedule;
    const int64_t end = std::min((block_number() + int64_t{1}) * schedule.quota, schedule.all_steps);
    for (int64_t step = block_number() * schedule.quota; step < end;) {
      const QueryTile tile = schedule.tile_at(step);
      const int64_t stop = std::min(tile.end, end);
      if (!call.only_masked_tiles || has_masked_row(tile)) {
        sum_steps(tile, static_cast<int32_t>(step - tile.begin), static_cast<int32_t>(stop - tile.begin), shared);
        barrier();
        hand_on(tile, step == tile.begin && stop == tile.end, shared);
        barrier();
      }
      step = stop;
    }
  }

 private:
  static constexpr int kRowQuads = Sizes::kWidth / 4;

  /// Each warp looks at all the rows, so that all agree without a barrier.
  PRIMREF_DEVICE bool has_masked_row(const QueryTile& tile) const {
    const HeadMatrix bias = call.bias.of(tile.batch, tile.head);
    const int32_t end = std::min(tile.first_row + Sizes::kRows, bias.rows);
    uint32_t found = 0;
    PRIMREF_KEEP_LOOP
    for (auto row = static_cast<int32_t>(tile.first_row + thread_number() % kWarpLanes); row < end; row += kWarpLanes) {
      const int32_t last = call.is_causal ? std::min(row, bias.columns - 1) : bias.columns - 1;
      const auto hides = [&](int32_t key) { return !(bias.load(row, key) > kMaskingBias); };
      // Nearly every mask shows a query its own position, or a key at one end.
      bool is_masked = hides(0) && hides(last) && hides(std::min(row, last));
      PRIMREF_KEEP_LOOP
      for (int32_t key = 1; is_masked && key < last; ++key) is_masked = hides(key);
      found |= is_masked ? 1 : 0;
    }
    repeat<5>([&](int bit) { found |= shuffle_xor(found, 1 << bit); });
    return found != 0;
  }

  /// Rows and columns that the matrix lacks are zeros.
  template <int kCount, int kPitch>
  PRIMREF_DEVICE static void fetch(Quad* target, const HeadMatrix& matrix, int32_t first_row) {
    constexpr int kRowsAtOnce = Sizes::kThreads / kRowQuads;
    const auto own_row = static_cast<int32_t>(thread_number() / kRowQuads);
    const auto column = static_cast<int32_t>(thread_number() % kRowQuads * 4);
    target += own_row * kPitch + column / 4;
    const auto row = [&](int turn) { return first_row + own_row + turn * kRowsAtOnce; };
    const auto is_present = [&](int turn) { return row(turn) < matrix.rows && column < matrix.columns; };
    const auto place = [&](int turn) { return target + turn * kRowsAtOnce * kPitch; };
    constexpr int kTurns = kCount / kRowsAtOnce;
    if (matrix.has_quads && matrix.dtype == DType::float32) {
      repeat<kTurns>([&](int turn) {
        const Quad* source = is_present(turn) ? matrix.quad<Quad>(row(turn), column) : matrix.quad<Quad>(0, 0);
        start_copy(place(turn), source, is_present(turn));
      });
    } else if (matrix.has_quads) {
      // All the loads are under way before the first is needed.
      std::array<uint64_t, kTurns> halves;
      repeat<kTurns>(
          [&](int turn) { halves[turn] = is_present(turn) ? *matrix.quad<uint64_t>(row(turn), column) : 0; });
      repeat<kTurns>([&](int turn) {
        Quad quad;
        repeat<4>([&](int i) { quad.values[i] = matrix.value_of(static_cast<uint16_t>(halves[turn] >> 16 * i)); });
        *place(turn) = quad;
      });
    } else {
      PRIMREF_KEEP_LOOP
      for (int turn = 0; turn < kTurns; ++turn) {
        Quad quad{};
        repeat<4>([&](int i) {
          if (is_present(turn) && column + i < matrix.columns) quad.values[i] = matrix.load(row(turn), column + i);
        });
        *place(turn) = quad;
      }
    }
  }

  /// Leaves the tile's sums where its queries were.
  PRIMREF_DEVICE void sum_steps(const QueryTile& tile, int32_t first, int32_t end, Quad* queries) const {
    const auto keys_of = [&](int32_t step) {
      return queries + Sizes::kRows * Sizes::kKeyPitch + (step & 1) * Sizes::kStepQuads;
    };
    const auto values_of = [&](int32_t step) { return keys_of(step) + Sizes::kKeys * Sizes::kKeyPitch; };
    const HeadMatrix keys = call.key.of(tile.batch, tile.head);
    const HeadMatrix values = call.value.of(tile.batch, tile.head);
    fetch<Sizes::kRows, Sizes::kKeyPitch>(queries, call.query.of(tile.batch, tile.head), tile.first_row);

    WarpRows<Sizes> rows;
    const int32_t warp_row = tile.first_row + rows.first_row();
    const int32_t seen_keys = warp_row >= call.query.first.rows ? 0
                              : call.is_causal                  ? warp_row + rows.kRows
                                                                : keys.rows;
    // The first turn only fetches.
    PRIMREF_KEEP_LOOP
    for (int32_t step = first - 1; step < end; ++step) {
      if (step + 1 < end) {
        fetch<Sizes::kKeys, Sizes::kKeyPitch>(keys_of(step + 1), keys, (step + 1) * Sizes::kKeys);
        fetch<Sizes::kKeys, Sizes::kValuePitch>(values_of(step + 1), values, (step + 1) * Sizes::kKeys);
      }
      if (step >= first && step * Sizes::kKeys < seen_keys)
        rows.take_step(call, tile, step * Sizes::kKeys, queries, keys_of(step), values_of(step));
      finish_copies();
      barrier();
    }
    rows.write(queries);
  }

  /// To the result if the sums have all the tile's keys, and otherwise to `MergeTiles`.
  PRIMREF_DEVICE void hand_on(const QueryTile& tile, bool is_whole, const Quad* sums) const {
    const int32_t rows = std::min(+Sizes::kRows, call.result.first.rows - tile.first_row);
    const auto quad = static_cast<int32_t>(thread_number() % kRowQuads);
    if (4 * quad >= call.result.first.columns) return;
    PRIMREF_KEEP_LOOP
    for (auto row = static_cast<int32_t>(thread_number() / kRowQuads); row < rows; row += Sizes::kThreads / kRowQuads) {
      const Quad* own = sums + row * Sizes::kKeyPitch;
      if (is_whole) {
        TileResult(call, tile).write(tile.first_row + row, 4 * quad, own[quad], own[kRowQuads].values[1]);
      } else {
        Quad* partial = call.partial_row(block_number(), tile, row);
        partial[quad] = own[quad];
        if (quad == 0) partial[kRowQuads] = own[kRowQuads];
      }
    }
  }
};

/// `run(body, blocks)` is to call `body(shared)` in each of `kThreads` threads, with `kSharedQuads` for each block.
template <class Run>
void launch_attention(const Attend& call, Run run) {
  with_tiling(call.tiling, [&]<class Sizes>(Sizes) { run(AttendTiles<Sizes>{{}, call}, call.schedule.blocks()); });
  if (const MergeTiles merge{call}; call.schedule.shares_tiles()) run(merge, merge.blocks());
}

}  // namespace primref::cuda
