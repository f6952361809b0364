// Loads and stores that widen the 16-bit floats, and round them as `half.h` does. Highway's own conversions treat
// ties and infinities differently from target to target, so they serve only where x86 has instructions for them.
#if defined(PRIMREF_CPU_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PRIMREF_CPU_FLOATS_INL_H
#undef PRIMREF_CPU_FLOATS_INL_H
#else
#define PRIMREF_CPU_FLOATS_INL_H
#endif

#include <hwy/highway.h>
#include <primref/core/half.h>

#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace primref::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Accumulator = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

template <class T>
constexpr bool kHasInstructions = std::is_same_v<T, Float16>&& HWY_ARCH_X86&& HWY_TARGET <= HWY_AVX2;

template <class D, class T>
HWY_INLINE hn::Vec<D> load_widened(D d, const T* from) {
  if constexpr (std::is_arithmetic_v<T>) {
    return hn::LoadU(d, from);
  } else if constexpr (kHasInstructions<T>) {
    return hn::PromoteTo(
        d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), hn::LoadU(hn::Rebind<uint16_t, D>(), &from->bits)));
  } else {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::PromoteTo(di, hn::LoadU(hn::Rebind<uint16_t, D>(), &from->bits));
    const auto on_top = hn::BitCast(d, hn::ShiftLeft<16>(bits));
    if constexpr (std::is_same_v<T, BFloat16>) return on_top;
    const auto magnitude = hn::And(bits, hn::Set(di, 0x7fff));
    const auto bias =
        hn::IfThenElse(hn::Gt(magnitude, hn::Set(di, 0x7bff)), hn::Set(di, 224 << 23), hn::Set(di, 112 << 23));
    const auto normal = hn::BitCast(d, hn::Add(hn::ShiftLeft<13>(magnitude), bias));
    const auto subnormal = hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F));
    const auto is_subnormal = hn::RebindMask(d, hn::Lt(magnitude, hn::Set(di, 0x400)));
    return hn::CopySignToAbs(hn::IfThenElse(is_subnormal, subnormal, normal), on_top);
  }
}

/// Drops the low bits, to nearest with ties to even.
template <int kBits, class D>
HWY_INLINE hn::Vec<D> round_off(D du, hn::Vec<D> bits) {
  const auto is_odd = hn::And(hn::ShiftRight<kBits>(bits), hn::Set(du, 1));
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, hn::Set(du, (1U << (kBits - 1)) - 1)), is_odd));
}

template <class D, class T>
HWY_INLINE void store_rounded(D d, hn::Vec<D> value, T* to) {
  if constexpr (std::is_arithmetic_v<T>) {
    hn::StoreU(value, d, to);
  } else if constexpr (kHasInstructions<T>) {
    // The instruction would keep some of a NaN's payload.
    const auto plain = hn::IfThenElse(hn::IsNaN(value), hn::CopySign(hn::Set(d, NAN), value), value);
    const hn::Rebind<uint16_t, D> narrow;
    hn::StoreU(hn::BitCast(narrow, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), plain)), narrow, &to->bits);
  } else {
    const hn::RebindToUnsigned<D> du;
    const auto is_nan = hn::RebindMask(du, hn::IsNaN(value));
    auto bits = hn::BitCast(du, value);
    if constexpr (std::is_same_v<T, BFloat16>) {
      bits = hn::IfThenElse(is_nan, hn::Set(du, 0x7fc0), round_off<16>(du, bits));
    } else {
      const auto sign = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 0x8000));
      const auto magnitude = hn::Min(hn::Abs(value), hn::Set(d, 0x1p16F));
      const auto normal = round_off<13>(du, hn::Sub(hn::BitCast(du, magnitude), hn::Set(du, 112U << 23)));
      const auto half = hn::Set(d, 0.5F);
      const auto subnormal = hn::Sub(hn::BitCast(du, hn::Add(magnitude, half)), hn::BitCast(du, half));
      bits = hn::IfThenElse(hn::RebindMask(du, hn::Lt(magnitude, hn::Set(d, 0x1p-14F))), subnormal, normal);
      bits = hn::Or(hn::IfThenElse(is_nan, hn::Set(du, 0x7e00), bits), sign);
    }
    const hn::Rebind<uint16_t, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<D>(), bits)), narrow, &to->bits);
  }
}

}  // namespace primref::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
