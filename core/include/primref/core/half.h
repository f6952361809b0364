// The two 16-bit floating formats. Conversions from float round to nearest, ties to even.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace primref {

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits = std::isnan(value) ? 0x7fc0 : static_cast<uint16_t>((wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = wide & 0x7fffffff;
    uint32_t narrow = 0;
    if (!(std::fabs(value) < 65520.0F)) {
      narrow = std::isnan(value) ? 0x7e00 : 0x7c00;
    } else if (std::fabs(value) < 0x1p-14F) {
      // Floats near 0.5 are 2^-24 apart, as subnormals are, so the addition does the rounding.
      narrow = std::bit_cast<uint32_t>(std::fabs(value) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    } else {
      narrow = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(narrow | (wide >> 16 & 0x8000));
  }
  explicit operator float() const {
    const uint32_t shifted = (bits & 0x7fffU) << 13;
    const uint32_t magnitude = (bits & 0x7c00) == 0x7c00
                                   ? shifted | 0x7f800000
                                   : std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F);
    return std::bit_cast<float>(magnitude | (bits & 0x8000U) << 16);
  }
};

}  // namespace primref
