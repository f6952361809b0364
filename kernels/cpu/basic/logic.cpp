// Comparisons, and ops on the bits of integers.
#include <primref/core/elements.h>

#include "maps.h"

namespace primref::cpu {
namespace {

template <class Function>
void add_binary(AddKernel add, std::string_view name, Function /*function*/) {
  add_overloads(add, name, binary_kernel<Function>);
}

template <class Function>
void add_shift(AddKernel add, std::string_view side, Function /*function*/) {
  for (const char* overload : {"Tensor", "Tensor_Scalar"}) {
    add(fmt::format("bitwise_{}_shift.{}", side, overload),
        {.run = binary_kernel<Function>, .accepts = has_arithmetic_operands});
  }
}

template <class T>
constexpr T kBits = 8 * sizeof(T);

/// A count that is negative or too large shifts every bit out.
template <class T>
bool keeps_bits(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) < kBits<T>;
}

// Vectors have no shift of bytes, so those are multiplied.

constexpr auto kLeftShift = []<std::integral T>(T x, T count) {
  const auto places = static_cast<T>(count & (kBits<T> - 1));
  if constexpr (sizeof(T) == 1) return static_cast<T>(x * static_cast<T>(keeps_bits(count) ? 1 << places : 0));
  return keeps_bits(count) ? static_cast<T>(functors::wrapping(x) << places) : T{0};
};

constexpr auto kRightShift = []<std::integral T>(T x, T count) {
  if constexpr (sizeof(T) == 1) {
    const auto factor = static_cast<uint16_t>(256 >> std::min(count, T{9}));
    return static_cast<T>(static_cast<uint16_t>(x * factor) >> 8);
  }
  return static_cast<T>(x >> (keeps_bits(count) ? count : kBits<T> - 1));
};

constexpr auto kExclusiveOr = []<std::integral T>(T x, T y) { return functors::bitwise_xor(x, y); };

void inversion_kernel(const Result& out, const Tensor& self) {
  map_pairs(Operands(out, self, make_tensor(out.dtype(), {}, Scalar(-1))), kExclusiveOr);
}

}  // namespace

void add_logic(AddKernel add) {
  add_binary(add, "eq", [](auto x, auto y) { return functors::eq(x, y); });
  add_binary(add, "ne", [](auto x, auto y) { return functors::ne(x, y); });
  add_binary(add, "lt", []<Real T>(T x, T y) { return functors::lt(x, y); });
  add_binary(add, "le", []<Real T>(T x, T y) { return functors::le(x, y); });
  add_binary(add, "gt", []<Real T>(T x, T y) { return functors::gt(x, y); });
  add_binary(add, "ge", []<Real T>(T x, T y) { return functors::ge(x, y); });
  add_binary(add, "bitwise_and", []<std::integral T>(T x, T y) { return functors::bitwise_and(x, y); });
  add_binary(add, "bitwise_or", []<std::integral T>(T x, T y) { return functors::bitwise_or(x, y); });
  add_binary(add, "bitwise_xor", kExclusiveOr);
  add("bitwise_not", {.run = inversion_kernel, .accepts = gives_arithmetic});
  add_shift(add, "left", kLeftShift);
  add_shift(add, "right", kRightShift);
}

}  // namespace primref::cpu
