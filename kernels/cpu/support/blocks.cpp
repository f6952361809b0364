#include "blocks.h"

#include <primref/core/error.h>

#include "simd/halves.h"

namespace primref::cpu {
namespace {

template <class To, class From>
To converted(From x) {
  if constexpr (functors::kHasParts<To> && !functors::kHasParts<From>) {
    return {convert<decltype(To::real)>(x), 0};
  } else if constexpr (functors::kHasParts<From> && kIsHalf<To>) {
    return convert<To>(x.real);
  } else if constexpr (functors::kHasParts<From> || functors::kIsNarrowFloat<From> || functors::kIsNarrowFloat<To>) {
    return functors::convert<To>(x);
  } else if constexpr (std::is_same_v<From, float> && llvm::is_one_of<To, int8_t, uint8_t, int32_t>::value) {
    // The same as `convert` gives, but without an int64, which only AVX-512 can make in vectors. The lowest byte of a
    // float beyond int32 is 0.
    return static_cast<To>(static_cast<int32_t>(std::fabs(x) < 0x1p31F ? x : -0x1p31F));
  } else {
    return convert<To>(x);
  }
}

template <class To, class From>
void convert_run(To* to, const From* from, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = converted<To>(from[i]);
}

template <class Work, class To, class From>
void convert_line(To* to, int64_t to_stride, const From* from, int64_t from_stride, int64_t count) {
  if (to_stride != 1 || from_stride != 1) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = converted<To>(from[i * from_stride]);
    return;
  }
  if constexpr (std::is_same_v<To, From>) return static_cast<void>(std::copy_n(from, count, to));
  if constexpr (requires { convert_halves(to, from, count); }) return convert_halves(to, from, count);
  if constexpr (sizeof(Work) == 4 && !std::is_same_v<To, From>)
    return widest<Work, convert_run<To, From>>()(to, from, count);
  convert_run(to, from, count);
}

template <class T, class Work>
void load_block(const std::byte* data, int64_t offset, int64_t stride, int64_t count, Work* block, int64_t step) {
  const T* first = reinterpret_cast<const T*>(data) + offset;
  if (stride != 0 || step != 1) return convert_line<Work>(block, step, first, stride, count);
  const auto value = converted<Work>(*first);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) block[i] = value;
}

template <class T, class Work>
void store_block(std::byte* data, int64_t offset, int64_t stride, int64_t count, const Work* block, int64_t step) {
  convert_line<Work>(reinterpret_cast<T*>(data) + offset, stride, block, step, count);
}

template <class Work, class Function>
void with_stored_type(DType dtype, Function work) {
  if (is_real(dtype)) return with_real_type(dtype, work);
  if constexpr (functors::kHasParts<Work>) {
    if (dtype == DType::complex64) return work(Complex64{});
    if (dtype == DType::complex128) return work(Complex128{});
  } else if constexpr (std::is_same_v<Work, int64_t>) {
    if (dtype == DType::uint16) return work(uint16_t{});
    if (dtype == DType::uint32) return work(uint32_t{});
    if (dtype == DType::uint64) return work(int64_t{});
  } else if constexpr (std::is_same_v<Work, float>) {
    if (dtype == DType::float8_e4m3fn) return work(functors::Float8E4M3FN{});
    if (dtype == DType::float8_e5m2) return work(functors::Float8E5M2{});
    if (dtype == DType::float8_e4m3fnuz) return work(functors::Float8E4M3FNUZ{});
    if (dtype == DType::float8_e5m2fnuz) return work(functors::Float8E5M2FNUZ{});
    if (dtype == DType::float8_e8m0fnu) return work(functors::Float8E8M0FNU{});
  }
  fail(ErrorKind::defect, "a kernel reads {} as a type that does not suit it", dtype);
}

/// Covers an operand's part of a stretch with as few runs as can be. `move(offset, stride, count, first, step)` gets
/// the place of each in the operand, and then in a block.
template <class Move>
void for_each_run(const Stretch& at, size_t operand, Move move) {
  if (at.is_flat(operand)) return move(at.offsets[operand], at.strides[operand], at.count(), 0, 1);
  for (int64_t j = 0; at.is_short() && j < at.length; ++j)
    move(at.column_offset(operand, j), at.pitches[operand], at.lines, j, at.length);
  for (int64_t i = 0; !at.is_short() && i < at.lines; ++i)
    move(at.offsets[operand] + i * at.pitches[operand], at.strides[operand], at.length, i * at.length, 1);
}

}  // namespace

template <class Work>
BlockAccess<Work>::BlockAccess(const Tensor& tensor) : data_(tensor.data()) {
  with_stored_type<Work>(tensor.dtype(), [&]<class T>(T) {
    holds_work_ = std::is_same_v<T, Work>;
    load_ = load_block<T, Work>;
    store_ = tensor.dtype() == DType::boolean ? store_block<bool, Work> : store_block<T, Work>;
  });
}

template <class Work>
const Work* BlockAccess<Work>::read(const Stretch& at, size_t operand, Block<Work>& room) const {
  if (is_direct(at, operand)) return reinterpret_cast<const Work*>(data_) + at.offsets[operand];
  for_each_run(at, operand, [&](int64_t offset, int64_t stride, int64_t count, int64_t first, int64_t step) {
    load_(data_, offset, stride, count, room.data() + first, step);
  });
  return room.data();
}

template <class Work>
Work* BlockAccess<Work>::place(const Stretch& at, size_t operand, Block<Work>& room) const {
  return is_direct(at, operand) ? reinterpret_cast<Work*>(data_) + at.offsets[operand] : room.data();
}

template <class Work>
void BlockAccess<Work>::write(const Stretch& at, size_t operand, const Work* block) const {
  if (is_direct(at, operand)) return write(at.offsets[operand], 1, at.count(), block);
  for_each_run(at, operand, [&](int64_t offset, int64_t stride, int64_t count, int64_t first, int64_t step) {
    store_(data_, offset, stride, count, block + first, step);
  });
}

template <class Work>
Lines<Work> BlockAccess<Work>::read_lines(const Stretch& at, size_t operand, Block<Work>& room) const {
  const bool repeats = at.strides[operand] == 0;
  if (has_direct_lines(at, operand))
    return {reinterpret_cast<const Work*>(data_) + at.offsets[operand], at.pitches[operand], repeats};
  if (repeats) return {read(at.offsets[operand], at.pitches[operand], at.lines, room), 1, true};
  return {read(at, operand, room), at.length, false};
}

template class BlockAccess<uint8_t>;
template class BlockAccess<int32_t>;
template class BlockAccess<int64_t>;
template class BlockAccess<float>;
template class BlockAccess<double>;
template class BlockAccess<Complex64>;
template class BlockAccess<Complex128>;

}  // namespace primref::cpu
