// The launches of a scatter that repeats: make entries, sort them, find the runs, fold the chunks, fold the runs.
#include <numeric>

#include "access_plans.h"

namespace primref::cuda {
namespace {

/// An access, divided into the dims that make entries and the slice that each entry carries.
struct Division {
  Division(Access& access, Combine combine);

  Access::Dims entry_dims;
  Access::Dims slice_dims;
  int64_t word_bytes;
  /// The bytes between the targets of consecutive keys.
  int64_t key_unit = 0;
  int64_t key_count = 1;
};

Division::Division(Access& access, Combine combine) {
  const bool overlaps = access.indexed_overlaps();
  const int64_t element_bytes = size_of(access.dtype);
  const int64_t piece_bytes = overlaps ? element_bytes : access.take_contiguous_bytes();
  word_bytes = access.widest_word(piece_bytes);
  if (combine != Combine::last && !(word_bytes == kWidestWord && folds_in_packs(access.dtype)))
    word_bytes = element_bytes;

  for (const Access::Dim& dim : access.dims) {
    if (dim.size > 1) (overlaps || can_collide(dim) ? entry_dims : slice_dims).push_back(dim);
  }
  llvm::sort(slice_dims, [](const Access::Dim& a, const Access::Dim& b) { return a.indexed > b.indexed; });
  if (piece_bytes > word_bytes) {
    slice_dims.push_back({piece_bytes / word_bytes, word_bytes, word_bytes});
    access.dims.push_back(slice_dims.back());
  }

  StridedDims keyed = in_indexed(entry_dims);
  for (const Access::Axis& axis : access.axes) keyed.push_back({axis.high, axis.stride});
  for (const StridedDim& dim : keyed) key_unit = std::gcd(key_unit, dim.stride);
  key_unit = std::max(key_unit, word_bytes);
  key_count += last_offset(keyed) / key_unit;
}

/// `fold` is complete but for what differs between its launches.
template <class Offset>
void fold_by_levels(Machine& machine, Fold<Offset> fold, int64_t count, const Run<Offset>* runs, int64_t run_slots,
                    int64_t words) {
  const auto run_on = [&](int64_t slots) {
    fold.slots = Divisor<Offset>(slots);
    fold.threads = slots * words;
    machine.run(fold);
  };
  const int64_t total_bytes = fold.word_bytes * size_of(accumulator(fold.dtype)) / size_of(fold.dtype);
  std::vector<Storage> chunk_totals;
  // A level pays only if a run can have several of its chunks.
  constexpr int64_t kFewChunks = 4;
  for (int64_t chunks = count >> kChunkBits;
       fold.combine != Combine::last && chunks >= kFewChunks && fold.levels < kMaxLevels; chunks >>= kChunkBits) {
    fold.chunk_totals[fold.levels] =
        chunk_totals.emplace_back(machine.allocate(chunks * words * total_bytes)).data.get();
    run_on(chunks);
    ++fold.levels;
  }
  fold.runs = runs;
  run_on(run_slots);
}

template <class Offset>
void plan(Machine& machine, const Access& access, const Division& division, Combine combine, bool include_self,
          Signal& signal) {
  const auto& [entry_dims, slice_dims, word_bytes, key_unit, key_count] = division;
  const int64_t count = count_of(in_plain(entry_dims));
  const int64_t words = count_of(in_plain(slice_dims));
  const bool carries_values = words == 1 && word_bytes == sizeof(Offset) && access.widest_word(0) >= word_bytes;

  const Scratch<Offset> keys(machine, count);
  const Scratch<Offset> payloads(machine, count);
  Entries<Offset> entries{keys.data(), payloads.data()};
  machine.run(MakeEntries<Offset>{.count = static_cast<Offset>(count),
                                  .entries = entries,
                                  .source = carries_values ? reinterpret_cast<const Offset*>(access.plain) : nullptr,
                                  .in_source = offset_map<Offset>(in_plain(entry_dims), word_bytes),
                                  .key_of = access.lookup<Offset>(entry_dims, key_unit, signal.alarm())});
  signal.mark();

  const Scratch<Offset> spare_keys(machine, count);
  const Scratch<Offset> spare_payloads(machine, count);
  if (count > 1 && key_count > 1) {
    entries = machine.sort(entries, {spare_keys.data(), spare_payloads.data()}, count,
                           std::bit_width(static_cast<uint64_t>(key_count - 1)));
  }

  const int64_t slots = std::min(key_count, count);
  const Scratch<Run<Offset>> runs(machine, slots);
  machine.run(FindRuns<Offset>{entries.keys, static_cast<Offset>(count), runs.data(), static_cast<Offset>(slots)});

  const Fold<Offset> fold{
      .combine = combine,
      .include_self = include_self,
      .dtype = access.dtype,
      .word_bytes = word_bytes,
      .alarm = signal.alarm(),
      .source = carries_values ? static_cast<const void*>(entries.payloads) : access.plain,
      .target = access.indexed,
      .key_stride = static_cast<Offset>(key_unit / word_bytes),
      .entries = {entries.keys, carries_values ? nullptr : entries.payloads},
      .words = Divisor<Offset>(words),
      .slots_are_inner = !slice_dims.empty() && key_unit < slice_dims.back().indexed,
      .in_source_slice = offset_map<Offset>(in_plain(slice_dims), word_bytes),
      .in_target_slice = offset_map<Offset>(in_indexed(slice_dims), word_bytes),
  };
  fold_by_levels(machine, fold, count, runs.data(), slots, words);
}

/// Bools are bytes that are 0 or 1, and their sums and products must stay so.
Combine on_bools(Combine combine) {
  if (combine == Combine::sum) return Combine::amax;
  return combine == Combine::prod ? Combine::amin : combine;
}

}  // namespace

void sort_and_fold(Machine& machine, Access access, Combine combine, bool include_self, Signal& signal) {
  if (access.dtype == DType::boolean) combine = on_bools(combine);
  const Division division(access, combine);
  machine.with_offset_type(access.largest_number(division.word_bytes), [&]<class Offset>(Offset) {
    plan<Offset>(machine, access, division, combine, include_self, signal);
  });
}

}  // namespace primref::cuda
