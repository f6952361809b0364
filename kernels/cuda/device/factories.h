// The kernels that make a fresh tensor from the numbers of its elements: ramps and random draws.
#pragma once

#include "groups.h"

namespace primref::cuda {

inline constexpr int kMadeAtOnce = 4;

/// Contiguous.
struct Fresh {
  std::byte* data;
  DType dtype;
  uint64_t element_bytes;
  uint64_t count;

  uint64_t blocks() const { return blocks_for((count + kMadeAtOnce - 1) / kMadeAtOnce); }
  PRIMREF_DEVICE Place place(uint64_t first) const {
    const auto size = static_cast<int>(std::min<uint64_t>(count - first, uint64_t{kMadeAtOnce}));
    return {data + first * element_bytes, element_bytes, size};
  }
};

/// `Wide` is int64_t or double.
template <class Wide>
struct Ramp {
  Fresh result;
  Wide start;
  Wide step;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const uint64_t first = thread.item<uint64_t>() * kMadeAtOnce;
    if (first >= result.count) return;
    Group<Wide, kMadeAtOnce> values;
    for (int i = 0; i < kMadeAtOnce; ++i) values[i] = plus(start, functors::mul(static_cast<Wide>(first + i), step));
    using Results = std::conditional_t<std::is_integral_v<Wide>, ExactTypes, FloatingTypes>;
    write_group<Results>(result.place(first), result.dtype, values);
  }
  void launch(auto run) const { run(*this, result.blocks()); }
};

/// Philox4x32-10, of Salmon and others (2011): 128 random bits for each counter under a key.
PRIMREF_DEVICE std::array<uint32_t, 4> philox(uint64_t key, uint64_t counter) {
  std::array<uint32_t, 4> words{static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), 0, 0};
  auto low_key = static_cast<uint32_t>(key);
  auto high_key = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
    const uint64_t first = uint64_t{0xd2511f53} * words[0];
    const uint64_t second = uint64_t{0xcd9e8d57} * words[2];
    words = {static_cast<uint32_t>(second >> 32) ^ words[1] ^ low_key, static_cast<uint32_t>(second),
             static_cast<uint32_t>(first >> 32) ^ words[3] ^ high_key, static_cast<uint32_t>(first)};
  }
  return words;
}

/// Real draws. `Work` is float or double.
template <class Work>
struct Draw {
  Fresh result;
  uint64_t key;
  /// The standard deviation of normal draws, or 0 for uniform ones.
  Work deviation;
  /// A uniform draw is a multiple of 2^-digits, so that the dtype holds it without rounding up to 1.
  int digits;

  using Bits = std::conditional_t<std::is_same_v<Work, float>, uint32_t, uint64_t>;
  static constexpr int kBits = 8 * sizeof(Bits);
  static constexpr Work kUnit = kBits == 32 ? 0x1p-32 : 0x1p-64;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto item = thread.item<uint64_t>();
    if (item * kMadeAtOnce >= result.count) return;
    const Group<Bits, kMadeAtOnce> bits = bits_for(item);
    Group<Work, kMadeAtOnce> values;
    for (int i = 0; i < kMadeAtOnce; ++i)
      values[i] = static_cast<Work>(bits[i] >> (kBits - digits) << (kBits - digits)) * kUnit;
    if (deviation != 0) {
      // The Box-Muller transform. The logarithm's operand is never 0.
      for (int i = 0; i < kMadeAtOnce; i += 2) {
        const Work radius = functors::sqrt(-2 * functors::log((static_cast<Work>(bits[i]) + Work{0.5}) * kUnit));
        const ComplexOf<Work> direction = on_circle(static_cast<Work>(bits[i + 1]) * (2 * kUnit));
        values[i] = deviation * radius * direction.real;
        values[i + 1] = deviation * radius * direction.imag;
      }
    }
    write_group<FloatingTypes>(result.place(item * kMadeAtOnce), result.dtype, values);
  }

  PRIMREF_DEVICE Group<Bits, kMadeAtOnce> bits_for(uint64_t item) const {
    if constexpr (kBits == 32) {
      return philox(key, item);
    } else {
      return std::bit_cast<Group<Bits, kMadeAtOnce>>(std::array{philox(key, 2 * item), philox(key, 2 * item + 1)});
    }
  }

  static PRIMREF_DEVICE ComplexOf<Work> on_circle(Work half_turns) {
    const Work angle = (half_turns - 1) * static_cast<Work>(3.141592653589793);
    return {functors::cos(angle), functors::sin(angle)};
  }

  void launch(auto run) const { run(*this, result.blocks()); }
};

}  // namespace primref::cuda
