// The launches of a scatter that repeats: make entries, sort them, find the runs, fold the chunks, fold the runs.
// Many single float32 terms for few targets are added exactly instead.
#include <numeric>

#include "access_plans.h"
#include "entry_buffers.h"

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

/// `fold` has every member set, except those that differ between its launches.
template <class Offset>
void fold_by_levels(Machine& machine, Fold<Offset> fold, int64_t count, const Run<Offset>* runs, int64_t run_slots,
                    int64_t words) {
  const auto run_on = [&](int64_t slots) {
    fold.slots = Divisor<Offset>(slots);
    fold.threads = slots * words;
    machine.run(fold);
  };
  const int64_t total_bytes =
      fold.words_at_once() * fold.word_bytes * size_of(accumulator(fold.dtype)) / size_of(fold.dtype);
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

  const EntryBuffers<Offset> buffers(machine, count);
  Entries<Offset> entries = buffers.first();
  machine.run(MakeEntries<Offset>{.count = static_cast<Offset>(count),
                                  .entries = entries,
                                  .source = carries_values ? reinterpret_cast<const Offset*>(access.plain) : nullptr,
                                  .in_source = offset_map<Offset>(in_plain(entry_dims), word_bytes),
                                  .key_of = access.lookup<Offset>(entry_dims, key_unit, signal.alarm())});
  signal.mark();

  entries = buffers.sort(entries, std::bit_width(static_cast<uint64_t>(key_count - 1)));
  const int64_t slots = std::min(key_count, count);
  const Scratch<Run<Offset>> runs(machine, slots);
  machine.run(FindRuns<Offset>{entries.keys, static_cast<Offset>(count), runs.data(), static_cast<Offset>(slots)});

  Fold<Offset> fold{
      .combine = combine,
      .include_self = include_self,
      .dtype = access.dtype,
      .word_bytes = word_bytes,
      .alarm = signal.alarm(),
      .source = carries_values ? static_cast<const void*>(entries.payloads) : access.plain,
      .target = access.indexed,
      .key_stride = static_cast<Offset>(key_unit / word_bytes),
      .entries = {entries.keys, carries_values ? nullptr : entries.payloads},
      .slice_words = static_cast<Offset>(words),
      .slots_are_inner = !slice_dims.empty() && key_unit < slice_dims.back().indexed,
      .in_source_slice = offset_map<Offset>(in_plain(slice_dims), word_bytes),
      .in_target_slice = offset_map<Offset>(in_indexed(slice_dims), word_bytes),
  };
  fold.words = Divisor<Offset>((words + fold.words_at_once() - 1) / fold.words_at_once());
  fold_by_levels(machine, fold, count, runs.data(), slots, fold.words.value());
}

/// Each target's limbs must be cleared, which pays if it gets several terms.
bool suits_exact_sums(const Machine& machine, const Access& access, const Division& division) {
  constexpr int64_t kManyTermsPerTarget = 8;
  return access.dtype == DType::float32 && division.slice_dims.empty() && division.word_bytes == sizeof(float) &&
         division.key_count <=
             std::min(count_of(in_plain(division.entry_dims)) / kManyTermsPerTarget, Limbs::kMostKeys) &&
         access.largest_number(sizeof(float)) < machine.thresholds.wide_offset;
}

void add_exactly(Machine& machine, const Access& access, const Division& division, Signal& signal) {
  // About as many as a large GPU runs at once. More would only add up their shared limbs more often.
  constexpr uint64_t kMostBlocks = 512;
  const StridedDims in_source = in_plain(division.entry_dims);
  const auto count = static_cast<uint32_t>(count_of(in_source));
  Limbs limbs(division.key_count, count);
  const Scratch<uint64_t> memory(machine, limbs.count() + 1);
  limbs.sums = memory.data();
  limbs.in_use = reinterpret_cast<uint32_t*>(limbs.sums + limbs.count());
  machine.run(Fill{.target = memory.data(), .bytes = (limbs.count() + 1) * sizeof(uint64_t)});
  machine.run(AddToLimbs{.limbs = limbs,
                         .count = count,
                         .blocks = static_cast<uint32_t>(std::min(blocks_for_batches(count), kMostBlocks)),
                         .source = reinterpret_cast<const float*>(access.plain),
                         .in_source = offset_map<uint32_t>(in_source, sizeof(float)),
                         .key_of = access.lookup<uint32_t>(division.entry_dims, division.key_unit, signal.alarm())});
  signal.mark();
  machine.run(AddLimbsToTargets{limbs, signal.alarm(), reinterpret_cast<float*>(access.indexed),
                                static_cast<uint32_t>(division.key_unit / sizeof(float))});
}

/// Bools are bytes that are 0 or 1, and their sums and products must stay so.
Combine on_bools(Combine combine) {
  if (combine == Combine::sum) return Combine::amax;
  return combine == Combine::prod ? Combine::amin : combine;
}

}  // namespace

void scatter_repeatably(Machine& machine, Access access, Combine combine, bool include_self, Signal& signal) {
  if (access.dtype == DType::boolean) combine = on_bools(combine);
  const Division division(access, combine);
  if (combine == Combine::sum && include_self && suits_exact_sums(machine, access, division))
    return add_exactly(machine, access, division, signal);
  machine.with_offset_type(access.largest_number(division.word_bytes), [&]<class Offset>(Offset) {
    plan<Offset>(machine, access, division, combine, include_self, signal);
  });
}

}  // namespace primref::cuda
