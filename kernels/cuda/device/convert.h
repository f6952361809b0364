// Conversions between any two dtypes, through one of three wide types.
#pragma once

#include "groups.h"

namespace primref::cuda {

/// The types that a conversion reads into a `Work` without loss.
template <class Work>
using HeldBy = std::conditional_t<
    std::is_same_v<Work, float>,
    Types<float, BFloat16, Float16, bool, uint8_t, int8_t, int16_t, uint16_t, functors::Float8E4M3FN,
          functors::Float8E5M2, functors::Float8E4M3FNUZ, functors::Float8E5M2FNUZ, functors::Float8E8M0FNU>,
    std::conditional_t<std::is_same_v<Work, int64_t>, Types<int64_t, int32_t, uint32_t, uint64_t>,
                       Types<double, uint64_t, ComplexOf<float>, ComplexOf<double>, ComplexOf<Float16>>>>;

/// Calls `work` with a value of the type through which one dtype is converted to another.
template <class Work>
void with_converting_type(DType from, DType to, Work work) {
  if (HeldBy<float>::has(from)) return work(float{});
  if (HeldBy<int64_t>::has(from) && (from != DType::uint64 || is_exact(to))) return work(int64_t{});
  work(ComplexOf<double>{});
}

template <class Work>
inline constexpr int kConvertedWidth = 32 / sizeof(Work);

struct Convert {
  uint64_t groups;
  Grouping grouping;
  Operand result;
  Operand source;

  void launch(auto run) const;
};

template <class Work>
struct ConvertThrough {
  Convert plan;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto group = thread.item<uint64_t>();
    if (group >= plan.groups) return;
    const int size = plan.grouping.size_of(group);
    write_group<EveryType>(
        plan.result.place(group, size), plan.result.dtype,
        read_group<HeldBy<Work>, Work, kConvertedWidth<Work>>(plan.source.place(group, size), plan.source.dtype));
  }
};

void Convert::launch(auto run) const {
  with_converting_type(source.dtype, result.dtype,
                       [&]<class Work>(Work) { run(ConvertThrough<Work>{*this}, blocks_for(groups)); });
}

}  // namespace primref::cuda
