// Non-maximum suppression: each box that is kept is compared with all later ones, in one vector loop.
#include <primref/prims/prims.h>
#include <primref/refs/overlap_bound.h>

#include "kernels.h"
#include "support/packed.h"
#include "support/widest.h"

namespace primref::cpu {
namespace {

/// The boxes have a row for each coordinate.
template <class T>
void suppress_later(uint32_t* is_gone, const T* boxes, int64_t count, int64_t best, T threshold) {
  const T* lefts = boxes;
  const T* tops = lefts + count;
  const T* rights = tops + count;
  const T* bottoms = rights + count;
  const T left = lefts[best], top = tops[best], right = rights[best], bottom = bottoms[best];
  const T area = (right - left) * (bottom - top);
  const auto common_length = [](T start, T end, T other_start, T other_end) {
    const T length = (other_end < end ? other_end : end) - (other_start > start ? other_start : start);
    return length > 0 ? length : 0;
  };
#pragma omp simd
  for (int64_t i = best + 1; i < count; ++i) {
    const T shared = common_length(left, right, lefts[i], rights[i]) * common_length(top, bottom, tops[i], bottoms[i]);
    const T other_area = (rights[i] - lefts[i]) * (bottoms[i] - tops[i]);
    is_gone[i] |= shared / (area + other_area - shared) > threshold ? 1 : 0;
  }
}

template <class T>
Ints kept_boxes(const Tensor& boxes, const int64_t* order, double threshold) {
  const int64_t count = boxes.size(1).value();
  const auto bound = static_cast<T>(overlap_bound(threshold, boxes.dtype()));
  const auto suppress = widest<T, suppress_later<T>>();
  std::vector<uint32_t> is_gone(count);
  Ints kept;
  for (int64_t i = 0; i < count; ++i) {
    if (is_gone[i] != 0) continue;
    kept.push_back(order[i]);
    suppress(is_gone.data(), boxes.data_as<T>(), count, i, bound);
  }
  return kept;
}

Tensor nms_kernel(Builder& b, const Tensor& dets, const Tensor& scores, double iou_threshold) {
  const Tensor order = packed(b, b("argsort", {scores, 0, true}), DType::int64);
  const Tensor boxes = packed(b, transpose(b, b("index_select", {dets, 0, order}), 0, 1), dets.dtype());
  const Ints kept =
      (dets.dtype() == DType::float32 ? kept_boxes<float> : kept_boxes<double>)(boxes, order.data_as<int64_t>(),
                                                                                iou_threshold);
  Tensor result = Tensor::on_host(DType::int64, Size(std::ssize(kept)));
  std::ranges::copy(kept, result.data_as<int64_t>());
  return result;
}

}  // namespace

void add_suppression(AddKernel add) { add("torchvision.nms", {.run = nms_kernel, .accepts = has_elements}); }

}  // namespace primref::cpu
