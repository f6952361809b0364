// The element types. Device code includes this header, so it stays free of LLVM and fmt.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace primref {

enum class DType : uint8_t {
  boolean,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  // These are moved and converted, but take part in no arithmetic.
  uint16,
  uint32,
  uint64,
  float8_e4m3fn,
  float8_e5m2,
  float8_e4m3fnuz,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  complex32,
};

/// In the order in which type promotion ranks them.
enum class Category : uint8_t { boolean, integer, floating, complex };

/// Both ends included.
struct Interval {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

std::span<const DType> all_dtypes();
std::string_view describe(DType dtype);
DType parse_dtype(std::string_view name);
int64_t size_of(DType dtype);
Category category(DType dtype);

/// The values of an integer or bool dtype, as far as int64 can say them.
Interval integer_range(DType dtype);
/// The largest finite value of a floating dtype, or of a complex one's parts.
double largest_finite(DType dtype);
/// The dtype of a complex dtype's parts; any other dtype itself.
DType real_dtype(DType dtype);

inline bool is_integer(DType dtype) { return category(dtype) == Category::integer; }
inline bool is_floating(DType dtype) { return category(dtype) == Category::floating; }
inline bool is_complex(DType dtype) { return category(dtype) == Category::complex; }
inline bool is_exact(DType dtype) { return category(dtype) <= Category::integer; }
inline bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
inline bool is_mask(DType dtype) { return dtype == DType::boolean || dtype == DType::uint8; }
inline bool has_arithmetic(DType dtype) { return dtype <= DType::complex128; }

/// The dtype in which sums and products of this dtype are carried.
inline DType accumulator(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) insert(dtype);
  }

  constexpr void insert(DType dtype) { bits_ |= 1U << static_cast<unsigned>(dtype); }
  constexpr bool contains(DType dtype) const { return (bits_ >> static_cast<unsigned>(dtype) & 1U) != 0; }
  constexpr bool empty() const { return bits_ == 0; }

  friend constexpr DTypeSet operator&(DTypeSet a, DTypeSet b) {
    a.bits_ &= b.bits_;
    return a;
  }

 private:
  uint32_t bits_ = 0;
};

/// "int32 or int64".
std::string describe(DTypeSet dtypes);

}  // namespace primref
