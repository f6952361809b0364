// Adds many float32 terms into few elements without a sort. Integer additions give the same sum in any order, so they
// may be atomic.
//
// The exponents are cut into windows, and each target has a 64-bit integer, a *limb*, for each window. A term's
// significand, shifted by its exponent's place in the window, is added to that limb. No bit is lost.
#pragma once

#include "atomics.h"
#include "lookup.h"

namespace primref::cuda {

struct Limbs {
  /// With more keys, the limbs could not be numbered in 32 bits.
  static constexpr int64_t kMostKeys = int64_t{1} << 27;

  /// Windows are as wide as lets the sum of `terms` significands fit. There must be fewer than 2^31.
  Limbs(int64_t keys, uint64_t terms)
      : keys(keys), window(40 - std::bit_width(terms)), last(253 / window.value() + 1) {}

  int64_t count() const { return int64_t{last + 1} * keys; }

  uint32_t keys;
  Divisor<uint32_t> window;
  /// The limb that counts positive infinities in its low half, and negative ones in its high half. A NaN is both.
  uint32_t last;
  /// [limb, key], and zero at first.
  uint64_t* sums = nullptr;
  /// A bit for each limb that has been added to, for any key.
  uint32_t* in_use = nullptr;
};

struct AddToLimbs {
  static constexpr uint32_t kSlots = 4096;
  static constexpr uint32_t kFree = UINT32_MAX;
  /// A block keeps the first limbs that it meets in shared memory. These are likely to include the limbs of the busiest
  /// targets, whose atomic additions in device memory would be serialized.
  struct Shared {
    std::array<uint32_t, kSlots> owners;
    /// Shared memory adds 32 bits at a time.
    std::array<uint32_t, kSlots> low_halves;
    std::array<uint32_t, kSlots> high_halves;
  };

  Limbs limbs;
  uint32_t count;
  uint32_t blocks;
  const float* source;
  OffsetMap<uint32_t> in_source;
  Lookup<uint32_t> key_of;

  PRIMREF_DEVICE void prepare(Thread thread, Shared& shared) const {
    for (uint32_t slot = thread.lane; slot < kSlots; slot += kBlockThreads) {
      shared.owners[slot] = kFree;
      shared.low_halves[slot] = shared.high_halves[slot] = 0;
    }
  }

  PRIMREF_DEVICE void operator()(Thread thread, Shared& shared) const {
    uint32_t in_use = 0;
    PRIMREF_KEEP_LOOP
    for (Thread turn = thread; turn.batch_item<uint32_t>(0) < count; turn.block += blocks) {
      const Batch<uint32_t> items = turn.batch(count);
      const Batch<uint32_t> offsets = in_source(items);
      Batch<float> terms;
      for (int k = 0; k < kBatchItems; ++k) terms[k] = source[offsets[k]];
      const Batch<uint32_t> keys = key_of(items).offsets;
      for (int k = 0; k < kBatchItems; ++k) {
        if (turn.batch_item<uint32_t>(k) >= count || terms[k] == 0) continue;
        const Share share = share_of(terms[k]);
        in_use |= 1U << share.limb;
        add(shared, thread.block, keys[k], share);
      }
    }
    if ((in_use & ~load_atomically(limbs.in_use)) != 0) set_bits_atomically(limbs.in_use, in_use);
  }

  PRIMREF_DEVICE void finish(Thread thread, const Shared& shared) const {
    for (uint32_t slot = thread.lane; slot < kSlots; slot += kBlockThreads) {
      const uint64_t sum = uint64_t{shared.high_halves[slot]} << 32 | shared.low_halves[slot];
      if (sum != 0) fetch_and_add(limbs.sums + shared.owners[slot], sum);
    }
  }

  struct Share {
    uint32_t limb;
    uint64_t amount;
  };

  PRIMREF_DEVICE Share share_of(float term) const {
    const auto bits = std::bit_cast<uint32_t>(term);
    const uint32_t exponent = bits >> 23 & 0xff;
    if (exponent == 0xff) return {limbs.last, uint64_t{!(term > 0)} << 32 | uint64_t{!(term < 0)}};
    // In units of the least subnormal, the term is `significand << place`.
    const uint64_t significand = (bits & 0x7fffff) | (exponent > 0 ? 1U << 23 : 0);
    const uint32_t place = exponent > 0 ? exponent - 1 : 0;
    const uint32_t limb = limbs.window.divide(place);
    const uint64_t magnitude = significand << (place - limb * limbs.window.value());
    return {limb, bits >> 31 != 0 ? -magnitude : magnitude};
  }

  PRIMREF_DEVICE void add(Shared& shared, uint32_t block, uint32_t key, Share share) const {
    const uint32_t number = share.limb * limbs.keys + key;
    // Neighbouring keys never want one slot, and other pairs that do so differ from block to block.
    const uint32_t slot = (key + ((key / kSlots * 32 + share.limb) * ((2 * block + 1) * 0x9e3779b1) >> 20)) % kSlots;
    uint32_t owner = load_atomically(&shared.owners[slot]);
    if (owner == kFree) owner = compare_and_swap(&shared.owners[slot], kFree, number);
    if (owner != kFree && owner != number) {
      fetch_and_add(limbs.sums + number, share.amount);
      return;
    }
    const auto low = static_cast<uint32_t>(share.amount);
    const uint32_t carry = fetch_and_add(&shared.low_halves[slot], low) + low < low ? 1 : 0;
    if (const uint32_t high = (share.amount >> 32) + carry; high != 0) fetch_and_add(&shared.high_halves[slot], high);
  }

  void launch(auto run) const { run(*this, blocks); }
};

/// Adds each key's limbs to its element, in double. An element whose limbs are all zero is not touched.
struct AddLimbsToTargets {
  Limbs limbs;
  Alarm alarm;
  float* target;
  uint32_t key_stride;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto key = thread.item<uint32_t>();
    if (key >= limbs.keys || alarm.is_raised()) return;
    double total = 0;
    bool has_terms = false;
    for (uint32_t left = *limbs.in_use; left != 0; left &= left - 1) {
      const uint32_t limb = count_ones((left - 1) & ~left);
      const uint64_t sum = limbs.sums[limb * limbs.keys + key];
      has_terms |= sum != 0;
      total += value_of(limb, sum);
    }
    if (has_terms) target[key * key_stride] = static_cast<float>(total + target[key * key_stride]);
  }

  PRIMREF_DEVICE double value_of(uint32_t limb, uint64_t sum) const {
    const double infinity = functors::infinity();
    if (limb == limbs.last) return (static_cast<uint32_t>(sum) != 0 ? infinity : 0) - (sum >> 32 != 0 ? infinity : 0);
    const auto unit = std::bit_cast<double>(uint64_t{1023 - 149 + limb * limbs.window.value()} << 52);
    return static_cast<double>(static_cast<int64_t>(sum)) * unit;
  }

  void launch(auto run) const { run(*this, blocks_for(limbs.keys)); }
};

}  // namespace primref::cuda
