#include "movers.h"

#include <cstring>

#include "support/element_types.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

constexpr int64_t kSmallestStreamed = 16 << 20;
/// From here on the C library's copy is the fastest.
constexpr int64_t kLongRow = 16 << 10;

constexpr auto kSecond = [](auto /*old*/, auto value) { return value; };

/// Calls `move` for each row, and fetches what the next batch needs along the way.
template <class Move>
void for_each_row(const Batch& batch, Move move) {
  constexpr int64_t kUnrolled = 4;
  const int64_t count = batch.count;
  const int64_t slice_rows = count / Upcoming::kSlices / kUnrolled * kUnrolled;
  int64_t i = 0;
  for (int64_t slice = 0; slice < Upcoming::kSlices && slice_rows > 0; ++slice) {
    if (batch.upcoming != nullptr) batch.upcoming->fetch(slice);
    for (const int64_t end = i + slice_rows; i < end; i += kUnrolled) move(i), move(i + 1), move(i + 2), move(i + 3);
  }
  for (; i < count; ++i) move(i);
}

/// The loop for single elements, and for rows with any strides.
template <class To, class From, const auto& kCombine>
void move_elements(const Batch& batch) {
  const Rows to = batch.to;
  const Rows from = batch.from;
  const auto move = [](To& target, const From& value) { target = kCombine(target, static_cast<To>(value)); };
  if (batch.width > 1) {
    const int64_t ahead = rows_ahead(batch.width * sizeof(To));
    for (int64_t i = 0, width = batch.width; i < batch.count; ++i) {
      const int64_t next = std::min(i + ahead, batch.count - 1);
      prefetch(to.at<To>(next));
      prefetch(from.at<From>(next));
      To* targets = to.at<To>(i);
      const From* values = from.at<From>(i);
      for (int64_t j = 0; j < width; ++j) move(targets[j * to.step], values[j * from.step]);
    }
  } else if (from.is_packed) {
    for_each_row(batch, [=](int64_t i) { move(*to.at<To>(i), reinterpret_cast<const From*>(from.data)[i]); });
  } else {
    for_each_row(batch, [=](int64_t i) { move(*to.at<To>(i), *from.at<From>(i)); });
  }
}

template <class T>
void gather_elements(const Batch& batch) {
  for_each_row(batch,
               [to = reinterpret_cast<T*>(batch.to.data), from = batch.from](int64_t i) { to[i] = *from.at<T>(i); });
}

/// Each row of `from` is one element, repeated.
template <class T>
void fill_rows(const Batch& batch) {
  constexpr int64_t kEach = kCacheLine / sizeof(T);
  for (int64_t i = 0; i < batch.count; ++i) {
    std::array<T, kEach> line;
    line.fill(*batch.from.at<T>(i));
    T* to = batch.to.at<T>(i);
    if (*batch.from.at<T>(i) == T{}) {
      std::memset(to, 0, batch.width * sizeof(T));
      continue;
    }
    T* last = to + batch.width - kEach;
    for (; to < last; to += kEach) std::memcpy(to, line.data(), kCacheLine);
    std::memcpy(last, line.data(), kCacheLine);
  }
}

void copy_long_rows(const Batch& batch, int64_t size) {
  for (int64_t i = 0; i < batch.count; ++i) {
    std::memcpy(batch.to.data + batch.to.offsets[i] * size, batch.from.data + batch.from.offsets[i] * size,
                batch.width * size);
  }
}

/// Keeps the larger, or else the smaller, of 16-bit floats in contiguous rows. It compares their bits.
template <bool kLargest, int16_t kInfinity>
void keep_extreme_halves(const Batch& batch) {
  const auto is_nan = [](int16_t bits) { return static_cast<int16_t>(bits & INT16_MAX) > kInfinity; };
  const auto rank = [](int16_t bits) { return static_cast<int16_t>(bits < 0 ? INT16_MIN - bits : bits); };
  const int64_t width = batch.width;
  for (int64_t i = 0; i < batch.count; ++i) {
    auto* to = batch.to.at<int16_t>(i);
    const int16_t* from = batch.from.at<int16_t>(i);
#pragma omp simd
    for (int64_t j = 0; j < width; ++j) {
      const bool wins = kLargest ? rank(to[j]) > rank(from[j]) : rank(to[j]) < rank(from[j]);
      const int16_t among_numbers = wins ? to[j] : from[j];
      to[j] = is_nan(to[j]) ? to[j] : is_nan(from[j]) ? from[j] : among_numbers;
    }
  }
}

template <int16_t kInfinity>
Mover half_extreme_keeper(Combine combine) {
  return combine == Combine::amax ? widest<int16_t, keep_extreme_halves<true, kInfinity>>()
                                  : widest<int16_t, keep_extreme_halves<false, kInfinity>>();
}

/// Single precision is multiplied in double, where a step on the way cannot overflow.
constexpr auto kComplexProduct = []<class T>(T total, T term) {
  return functors::convert<T>(kTimes(functors::convert<Complex128>(total), functors::convert<Complex128>(term)));
};

Mover element_combiner(Combine combine, DType dtype) {
  if (dtype == DType::boolean && combine == Combine::sum) combine = Combine::amax;
  if (is_complex(dtype)) {
    if (combine == Combine::prod) {
      return dtype == DType::complex64 ? move_elements<Complex64, Complex64, kComplexProduct>
                                       : move_elements<Complex128, Complex128, kComplexProduct>;
    }
    if (combine != Combine::sum) return nullptr;
    using Narrow = std::complex<float>;
    return dtype == DType::complex64 ? move_elements<Narrow, Narrow, kPlus> : move_elements<Complex, Complex, kPlus>;
  }
  return with_real_type(dtype, [&]<class T>(T) -> Mover {
    if (combine == Combine::amax) return move_elements<T, T, kLarger>;
    if (combine == Combine::amin) return move_elements<T, T, kSmaller>;
    if constexpr (!kIsHalf<T>) {
      if (combine == Combine::prod) return move_elements<T, T, kTimes>;
    }
    return combine == Combine::sum ? move_elements<Widened<T>, T, kPlus> : nullptr;
  });
}

}  // namespace

void copy_batch(const Batch& batch, int64_t element_size, Stores stores) {
  const int64_t row_bytes = batch.width * element_size;
  if (batch.to.step == 1 && batch.from.step == 1) {
    if (row_bytes >= kLongRow && stores == Stores::cached) return copy_long_rows(batch, element_size);
    if (row_bytes >= kSmallestVector) return copy_rows(batch, element_size, stores);
  }
  with_size_of(element_size, [&]<class T>(T) {
    if (batch.width == 1 && batch.to.is_packed) return gather_elements<T>(batch);
    const bool fills = batch.to.step == 1 && batch.from.step == 0 && row_bytes >= kCacheLine;
    fills ? fill_rows<T>(batch) : move_elements<T, T, kSecond>(batch);
  });
}

Stores stores_for(int64_t result_bytes) {
  return result_bytes >= kSmallestStreamed ? Stores::streamed : Stores::cached;
}

Mover combiner(Combine combine, DType dtype, bool has_long_contiguous_rows) {
  if (has_long_contiguous_rows && is_half(dtype) && (combine == Combine::amax || combine == Combine::amin))
    return dtype == DType::float16 ? half_extreme_keeper<0x7C00>(combine) : half_extreme_keeper<0x7F80>(combine);
  const Mover in_vectors = has_long_contiguous_rows ? row_combiner(combine, dtype) : nullptr;
  return in_vectors != nullptr ? in_vectors : element_combiner(combine, dtype);
}

}  // namespace primref::cpu
