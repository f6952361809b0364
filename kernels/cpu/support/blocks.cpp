#include "blocks.h"

namespace primref::cpu {
namespace {

/// A shorter line does not repay the setting up of a block.
constexpr int64_t kShortLine = 8;

template <class To, class From>
void convert_line(To* to, int64_t to_stride, const From* from, int64_t from_stride, int64_t count) {
  if (to_stride == 1 && from_stride == 1) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
  }
}

template <class T, class Work>
void load_block(const std::byte* data, int64_t offset, int64_t stride, int64_t count, Work* block) {
  const T* first = reinterpret_cast<const T*>(data) + offset;
  if (stride != 0) return convert_line(block, 1, first, stride, count);
  const auto value = convert<Work>(*first);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) block[i] = value;
}

template <class T, class Work>
void store_block(std::byte* data, int64_t offset, int64_t stride, int64_t count, const Work* block) {
  convert_line(reinterpret_cast<T*>(data) + offset, stride, block, 1, count);
}

}  // namespace

template <class Work>
BlockAccess<Work>::BlockAccess(const Tensor& tensor) : data_(tensor.data()) {
  with_real_type(tensor.dtype(), [&]<class T>(T) {
    holds_work_ = std::is_same_v<T, Work>;
    load_ = load_block<T, Work>;
    store_ = tensor.dtype() == DType::boolean ? store_block<bool, Work> : store_block<T, Work>;
  });
}

template class BlockAccess<uint8_t>;
template class BlockAccess<int32_t>;
template class BlockAccess<int64_t>;
template class BlockAccess<float>;
template class BlockAccess<double>;

void for_each_block(llvm::ArrayRef<Tensor> operands, llvm::function_ref<void(const Stretch&)> visit) {
  Walk walk = Walk::over(operands.front().shape(), operands);
  walk.follow(0);
  walk.collapse();
  walk.pad_to(2);
  const size_t above = walk.dims.size() - 2;
  if (walk.dims.back().size < std::min(kShortLine, walk.dims[above].size)) walk.make_innermost(above);
  int64_t bytes_each = 0;
  for (const Tensor& operand : operands) bytes_each += same(operand.numel(), 1) ? 0 : size_of(operand.dtype());
  parallel_parts(walk, bytes_each, [&](const Walk& part) {
    const Dim& line = part.dims.back();
    Ints offsets;
    part.for_each(1, [&](const Ints& start) {
      offsets = start;
      for (int64_t done = 0; done < line.size; done += kBlock) {
        visit({offsets, line.strides, std::min(kBlock, line.size - done)});
        for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += kBlock * line.strides[i];
      }
    });
  });
}

}  // namespace primref::cpu
