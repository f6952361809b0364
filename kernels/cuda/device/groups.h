// Reads and writes tensors whose dtype and strides are known only at run time.
//
// A thread takes a *group* of neighbouring elements of one line. Where they are contiguous and aligned they move as
// whole words, and the choice of a dtype or an operation is made once for all of them.
#pragma once

#include <cstring>

#include "numbers.h"
#include "offset_map.h"

namespace primref::cuda {

template <class T, int kWidth>
using Group = std::array<T, kWidth>;

/// How lines of one length are cut into groups.
struct Grouping {
  Grouping() = default;
  Grouping(int64_t length, int width)
      : per_line((length + width - 1) / width), width(width), last_width(static_cast<int>((length - 1) % width) + 1) {}

  /// How many elements a group has.
  PRIMREF_DEVICE int size_of(uint64_t group) const {
    if (last_width == width) return width;
    return per_line.divide(group + 1) * per_line.value() == group + 1 ? last_width : width;
  }

  Divisor<uint64_t> per_line;
  int width = 1;
  int last_width = 1;
};

/// The elements of one group.
struct Place {
  std::byte* first;
  /// In bytes.
  uint64_t step;
  int size;

  template <class T, int kWidth>
  PRIMREF_DEVICE bool is_pack() const {
    return size == kWidth && step == sizeof(T) && reinterpret_cast<uintptr_t>(first) % alignof(Pack<T, kWidth>) == 0;
  }
};

/// nvcc splits a load of a pack of narrow elements, but not a load of a pack of 32-bit words.
template <class T, int kWidth>
using WordsOf = std::conditional_t<(kWidth > 1 && sizeof(T) * kWidth >= 4), Pack<uint32_t, sizeof(T) * kWidth / 4>,
                                   Pack<T, kWidth>>;

template <class T, int kWidth>
PRIMREF_DEVICE Group<T, kWidth> load_pack(const std::byte* first) {
  const auto words = *reinterpret_cast<const WordsOf<T, kWidth>*>(first);
  return std::bit_cast<Group<T, kWidth>>(words);
}

/// The last element stands in for those that a short group lacks.
template <class T, int kWidth>
PRIMREF_DEVICE Group<T, kWidth> load_group(Place place) {
  if (kWidth > 1 && place.is_pack<T, kWidth>()) return load_pack<T, kWidth>(place.first);
  Group<T, kWidth> group;
  for (int i = 0; i < kWidth; ++i)
    group[i] = *reinterpret_cast<const T*>(place.first + std::min(i, place.size - 1) * place.step);
  return group;
}

template <class T, size_t kWidth>
PRIMREF_DEVICE void store_group(Place place, const std::array<T, kWidth>& group) {
  if (kWidth > 1 && place.is_pack<T, kWidth>()) {
    *reinterpret_cast<WordsOf<T, kWidth>*>(place.first) = std::bit_cast<WordsOf<T, kWidth>>(group);
    return;
  }
  for (int i = 0; i < int{kWidth}; ++i) {
    if (i < place.size) *reinterpret_cast<T*>(place.first + i * place.step) = group[i];
  }
}

/// Converts to a T, and from there to a `To`.
template <class To, class T, class From, size_t kWidth>
PRIMREF_DEVICE std::array<To, kWidth> converted(const std::array<From, kWidth>& group) {
  std::array<To, kWidth> result;
  for (size_t i = 0; i < kWidth; ++i) result[i] = functors::convert<To>(functors::convert<T>(group[i]));
  return result;
}

/// `dtype` must be one of the `Choices`, here and in `write_group`.
template <class Choices, class Work, int kWidth>
PRIMREF_DEVICE Group<Work, kWidth> read_group(Place place, DType dtype) {
  Group<Work, kWidth> group{};
  Choices::with(dtype, [&]<class T>(T) { group = converted<Work, T>(load_group<Stored<T>, kWidth>(place)); });
  return group;
}

template <class Choices, class Work, size_t kWidth>
PRIMREF_DEVICE void write_group(Place place, DType dtype, const std::array<Work, kWidth>& group) {
  Choices::with(dtype, [&]<class T>(T) { store_group(place, converted<Stored<T>, T>(group)); });
}

/// A tensor, as numbered groups.
struct Operand {
  std::byte* data = nullptr;
  DType dtype = DType::boolean;
  /// The bytes between the elements of a group.
  uint64_t step = 0;
  OffsetMap<uint64_t> in_bytes;

  PRIMREF_DEVICE Place place(uint64_t group, int size) const { return {data + in_bytes(group), step, size}; }
};

/// A tensor, or without data one element that travels with the launch.
struct Input : Operand {
  WidestWord constant{};

  template <class T, int kWidth>
  PRIMREF_DEVICE Group<T, kWidth> repeated() const {
    Group<T, kWidth> group;
    for (T& element : group) memcpy(&element, &constant, sizeof(T));
    return group;
  }
};

/// A load behind a run-time branch would not start until the previous load had finished, so its address is prefetched.
PRIMREF_DEVICE void prefetch([[maybe_unused]] Place place) {
#ifdef __CUDACC__
  if (place.first != nullptr) asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(place.first)));
#endif
}

}  // namespace primref::cuda
