// One pass of a reduction, and one of a running sum. A thread folds a few dozen groups in a fixed order, and where that
// is not all of them, the next pass folds the threads' totals.
#pragma once

#include <limits>

#include "groups.h"

namespace primref::cuda {

enum class Reducer : uint8_t { sum, prod, amax, amin };

/// The width of the groups in which elements of that size are reduced.
constexpr int reduced_width(int64_t element_bytes) { return std::min<int>(16 / element_bytes, 8); }

/// The folded positions are dealt out in turn to `shares.value()` threads.
struct Reduce {
  Reducer reducer;
  /// Whether groups lie along a folded dim, and neighbouring threads take the shares of one result. If not, they lie
  /// along a kept dim, and neighbouring threads take neighbouring results.
  bool folds_lines;
  Grouping grouping;
  Divisor<uint64_t> kept;
  uint64_t folded;
  Divisor<uint64_t> shares;
  /// Both are numbered by the kept positions.
  Operand source;
  Operand result;
  OffsetMap<uint64_t> folded_in_source;
  /// The bytes between the totals of consecutive shares.
  uint64_t share_stride;

  void launch(auto run) const;
};

template <class T>
struct ReduceFrom {
  using Total = std::conditional_t<std::is_integral_v<T>, int64_t, Carried<T>>;
  using Results = std::conditional_t<
      std::is_integral_v<T>, ExactTypes,
      std::conditional_t<std::is_same_v<Total, float>, Types<float, BFloat16, Float16>, Types<Total>>>;
  static constexpr int kWidth = reduced_width(sizeof(T));
  using Totals = Group<Total, kWidth>;

  Reduce plan;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<uint64_t>();
    if (item >= plan.kept.value() * plan.shares.value()) return;
    const Divisor<uint64_t>& inner = plan.folds_lines ? plan.shares : plan.kept;
    const uint64_t outer = inner.divide(item);
    const uint64_t rest = item - outer * inner.value();
    const uint64_t kept = plan.folds_lines ? outer : rest;
    const uint64_t share = plan.folds_lines ? rest : outer;

    const int size = plan.folds_lines ? 1 : plan.grouping.size_of(kept);
    Totals totals = totals_of(plan.source.place(kept, size), share);
    if (plan.folds_lines) {
      with_reducer([&](auto fold) {
        for (int i = 1; i < kWidth; ++i) totals[0] = fold(totals[0], totals[i]);
      });
    }
    Place target = plan.result.place(kept, size);
    target.first += share * plan.share_stride;
    write_group<Results>(target, plan.result.dtype, totals);
  }

  PRIMREF_DEVICE Totals totals_of(Place start, uint64_t share) const {
    const auto place_of = [&](uint64_t position, uint64_t offset) {
      return Place{start.first + offset, start.step, plan.folds_lines ? plan.grouping.size_of(position) : start.size};
    };
    const uint64_t stride = plan.shares.value();
    Totals totals;
    for (Total& total : totals) total = identity();
    uint64_t at = share;
    // Several loads are in flight while the groups are whole and aligned. The order of the terms is the same without.
    PRIMREF_KEEP_LOOP
    for (; at + (kBatchItems - 1) * stride < plan.folded; at += kBatchItems * stride) {
      Batch<uint64_t> positions;
      for (int k = 0; k < kBatchItems; ++k) positions[k] = at + k * stride;
      const Batch<uint64_t> offsets = plan.folded_in_source(positions);
      bool are_packs = true;
      for (int k = 0; k < kBatchItems; ++k)
        are_packs &= place_of(positions[k], offsets[k]).template is_pack<Stored<T>, kWidth>();
      if (!are_packs) break;
      Batch<Group<Stored<T>, kWidth>> groups;
      for (int k = 0; k < kBatchItems; ++k) groups[k] = load_pack<Stored<T>, kWidth>(start.first + offsets[k]);
      with_reducer([&](auto fold) {
        for (int k = 0; k < kBatchItems; ++k) take(totals, groups[k], kWidth, fold);
      });
    }
    PRIMREF_KEEP_LOOP
    for (; at < plan.folded; at += stride) {
      const Place place = place_of(at, plan.folded_in_source(at));
      const auto group = load_group<Stored<T>, kWidth>(place);
      with_reducer([&](auto fold) { take(totals, group, place.size, fold); });
    }
    return totals;
  }

  template <class Fold>
  static PRIMREF_DEVICE void take(Totals& totals, const Group<Stored<T>, kWidth>& group, int size, Fold fold) {
    const Totals terms = converted<Total, T>(group);
    for (int i = 0; i < kWidth; ++i) {
      if (i < size) totals[i] = fold(totals[i], terms[i]);
    }
  }

  /// Products are taken only of the types that totals have.
  template <class Work>
  PRIMREF_DEVICE void with_reducer(Work work) const {
    if constexpr (std::is_same_v<T, Total>) {
      if (plan.reducer == Reducer::prod) return work([](Total a, Total b) { return functors::mul(a, b); });
    }
    if constexpr (!kHasParts<T>) {
      if (plan.reducer == Reducer::amax) return work([](Total a, Total b) { return functors::maximum(a, b); });
      if (plan.reducer == Reducer::amin) return work([](Total a, Total b) { return functors::minimum(a, b); });
    }
    work([](Total a, Total b) { return plus(a, b); });
  }

  PRIMREF_DEVICE Total identity() const {
    if constexpr (!kHasParts<T>) {
      using Limits = std::numeric_limits<Total>;
      if (plan.reducer == Reducer::amax) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
      if (plan.reducer == Reducer::amin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    }
    return functors::convert<Total>(plan.reducer == Reducer::prod);
  }
};

void Reduce::launch(auto run) const {
  const auto from = [&]<class T>(T) { run(ReduceFrom<T>{*this}, blocks_for(kept.value() * shares.value())); };
  ExactTypes::with(source.dtype, from);
  FloatingTypes::with(source.dtype, from);
  ComplexTypes::with(source.dtype, from);
}

/// How many elements of a line one thread adds up.
inline constexpr uint64_t kScanChunk = 32;

/// Running sums along the middle dim of a contiguous [outer, length, inner]. `Total` is int64_t, double or
/// ComplexOf<double>: in float, the sums of positive terms could fall where two chunks meet.
template <class Total>
struct Scan {
  using Elements = std::conditional_t<std::is_integral_v<Total>, ExactTypes,
                                      std::conditional_t<kHasParts<Total>, ComplexTypes, FloatingTypes>>;
  static constexpr int kWidth = kHasParts<Total> ? 2 : 8;

  /// Contiguous.
  struct Lines {
    std::byte* data;
    DType dtype;
    uint64_t element_bytes;
  };

  uint64_t threads;
  uint64_t length;
  Divisor<uint64_t> chunks;
  Divisor<uint64_t> inner;
  Lines source;
  /// If `result` has no data, the pass only writes each chunk's total. Otherwise the pass reads the running sums of the
  /// totals.
  Lines result;
  /// [outer, chunks, inner]. Null if a line is one chunk.
  Total* totals;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<uint64_t>();
    if (item >= threads) return;
    const uint64_t row = inner.divide(item);
    const uint64_t outer = chunks.divide(row);
    const uint64_t begin = (row - outer * chunks.value()) * kScanChunk;
    const uint64_t end = std::min<uint64_t>(begin + kScanChunk, length);
    const uint64_t line = outer * length * inner.value() + (item - row * inner.value());
    Total total = result.data != nullptr && begin > 0 ? totals[item - inner.value()] : Total{};
    PRIMREF_KEEP_LOOP
    for (uint64_t at = begin; at < end; at += kWidth) {
      const auto size = static_cast<int>(std::min<uint64_t>(end - at, uint64_t{kWidth}));
      const auto place_in = [&](const Lines& lines) {
        return Place{lines.data + (line + at * inner.value()) * lines.element_bytes,
                     inner.value() * lines.element_bytes, size};
      };
      Group<Total, kWidth> values = read_group<Elements, Total, kWidth>(place_in(source), source.dtype);
      for (int i = 0; i < kWidth; ++i) {
        if (i < size) values[i] = total = plus(total, values[i]);
      }
      if (result.data != nullptr) write_group<Elements>(place_in(result), result.dtype, values);
    }
    if (result.data == nullptr) totals[item] = total;
  }
  void launch(auto run) const { run(*this, blocks_for(threads)); }
};

}  // namespace primref::cuda
