// `where`, which only moves elements, and so has a loop for each element size.
#include <cstring>

#include "kernels.h"
#include "support/blocks.h"

namespace primref::cpu {
namespace {

/// The operands, in the order of the walk.
enum Side : size_t { kOut, kCondition, kChosen, kOther };

template <class T, int64_t kChosenStep, int64_t kOtherStep>
void choose_line(T* out, const uint8_t* flags, const T* chosen, const T* other, int64_t length) {
  const T first_chosen = *chosen;
  const T first_other = *other;
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) {
    const T yes = kChosenStep == 0 ? first_chosen : chosen[i];
    const T no = kOtherStep == 0 ? first_other : other[i];
    out[i] = flags[i] != 0 ? yes : no;
  }
}

template <class T>
void choose_strided(T* out, const uint8_t* flags, const T* chosen, const T* other, int64_t length,
                    llvm::ArrayRef<int64_t> strides) {
  // Picking the address leaves no branch to predict.
  const std::array<const T*, 2> sides{other, chosen};
  const std::array steps{strides[kOther], strides[kChosen]};
  const int64_t out_step = strides[kOut];
  const int64_t flag_step = strides[kCondition];
  for (int64_t i = 0; i < length; ++i) {
    const size_t side = flags[i * flag_step] != 0 ? 1 : 0;
    out[i * out_step] = sides[side][i * steps[side]];
  }
}

template <class T>
void choose_columns(const std::array<std::byte*, 4>& data, const Stretch& at) {
  for (int64_t j = 0; j < at.length; ++j) {
    const auto first = [&](Side side) { return reinterpret_cast<T*>(data[side]) + at.column_offset(side, j); };
    const uint8_t* flags = reinterpret_cast<const uint8_t*>(data[kCondition]) + at.column_offset(kCondition, j);
    choose_strided(first(kOut), flags, first(kChosen), first(kOther), at.lines, at.pitches);
  }
}

template <class T>
void choose(const std::array<Tensor, 4>& operands) {
  const std::array<std::byte*, 4> data{operands[0].data(), operands[1].data(), operands[2].data(), operands[3].data()};
  const auto choose_lines = [data](const Stretch& at) {
    if (at.is_short()) return choose_columns<T>(data, at);
    const bool is_dense = at.strides[kOut] == 1 && llvm::all_of(at.strides, [](int64_t stride) { return stride <= 1; });
    for (int64_t line = 0; line < at.lines; ++line) {
      const auto start = [&](Side side) { return at.offsets[side] + line * at.pitches[side]; };
      const auto first = [&](Side side) { return reinterpret_cast<T*>(data[side]) + start(side); };
      const uint8_t* flags = reinterpret_cast<const uint8_t*>(data[kCondition]) + start(kCondition);
      if (is_dense && at.strides[kCondition] == 0) {
        const Side side = *flags != 0 ? kChosen : kOther;
        if (at.strides[side] == 0) {
          std::fill_n(first(kOut), at.length, T(*first(side)));
        } else if (first(side) != first(kOut)) {
          std::memcpy(first(kOut), first(side), at.length * sizeof(T));
        }
        continue;
      }
      if constexpr (std::is_integral_v<T>) {
        if (is_dense) {
          static const std::array kLoops{widest<T, choose_line<T, 0, 0>>(), widest<T, choose_line<T, 0, 1>>(),
                                         widest<T, choose_line<T, 1, 0>>(), widest<T, choose_line<T, 1, 1>>()};
          kLoops[2 * at.strides[kChosen] + at.strides[kOther]](first(kOut), flags, first(kChosen), first(kOther),
                                                               at.length);
          continue;
        }
      }
      choose_strided(first(kOut), flags, first(kChosen), first(kOther), at.length, at.strides);
    }
  };
  run_elementwise(operands, choose_lines, [](const Stretch&) { return true; });
}

void where_kernel(Builder& b, const Result& out, const Tensor& condition, const Tensor& self, const Tensor& other) {
  const auto converted = [&](const Tensor& side) {
    return side.dtype() == out.dtype() ? side : b("_to_copy", {side, out.dtype()});
  };
  const std::array<Tensor, 4> operands{out, condition, converted(self), converted(other)};
  // Integers get vector loops. A complex64 need not be aligned as a 64-bit integer is.
  const auto is_aligned = [](const Tensor& operand) {
    return reinterpret_cast<uintptr_t>(operand.data()) % size_of(operand.dtype()) == 0;
  };
  if (size_of(out.dtype()) == 4) return choose<uint32_t>(operands);
  if (size_of(out.dtype()) == 2) return choose<uint16_t>(operands);
  if (size_of(out.dtype()) == 1) return choose<uint8_t>(operands);
  if (size_of(out.dtype()) == 8 && llvm::all_of(operands, is_aligned)) return choose<uint64_t>(operands);
  size_of(out.dtype()) == 8 ? choose<Bytes<8>>(operands) : choose<Bytes<16>>(operands);
}

}  // namespace

void add_where(AddKernel add) { add("where.self", {.run = where_kernel}); }

}  // namespace primref::cpu
