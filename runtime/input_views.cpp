#include "input_views.h"

#include <llvm/ADT/STLExtras.h>

namespace primref {
namespace {

/// One dim of the copy and of the original, with its steps in bytes.
struct Axis {
  int64_t size;
  int64_t copy_step;
  int64_t original_step;
  /// The last position that the view reaches.
  int64_t reached = 0;
};
using Axes = llvm::SmallVector<Axis, 6>;

/// The axes from the innermost outwards. The innermost runs over the bytes of one element. Dims that are adjacent in
/// the memory of both tensors are merged.
Axes axes_of(const Tensor& original, const Tensor& copy) {
  const int64_t element = size_of(copy.dtype());
  Axes dims;
  for (int64_t dim = 0; dim < copy.rank(); ++dim) {
    const Axis axis{copy.size(dim).value(), copy.stride(dim).value() * element, original.stride(dim).value() * element};
    if (axis.size > 1 && axis.copy_step > 0) dims.push_back(axis);
  }
  llvm::sort(dims, [](const Axis& a, const Axis& b) { return a.copy_step < b.copy_step; });
  Axes axes{{element, 1, 1}};
  for (const Axis& dim : dims) {
    Axis& inner = axes.back();
    if (dim.copy_step == inner.size * inner.copy_step && dim.original_step == inner.size * inner.original_step) {
      inner.size *= dim.size;
    } else {
      axes.push_back(dim);
    }
  }
  return axes;
}

/// Converts a step in the copy, which the view takes `count` times, to the matching step in the original.
int64_t matching_step(Axes& axes, int64_t step, int64_t count) {
  int64_t matching = 0;
  for (Axis& axis : llvm::reverse(axes)) {
    const int64_t positions = step / axis.copy_step;
    step %= axis.copy_step;
    axis.reached += positions * count;
    matching += positions * axis.original_step;
  }
  return matching;
}

}  // namespace

Tensor same_view_of(const Tensor& original, const Tensor& copy, const Tensor& view) {
  if (same(view.numel(), 0) || same(copy.numel(), 0) || view.data() < copy.data()) return {};
  Axes axes = axes_of(original, copy);
  const int64_t element = size_of(view.dtype());
  const int64_t first =
      original.offset().value() * size_of(original.dtype()) + matching_step(axes, view.data() - copy.data(), 1);
  bool is_possible = first % element == 0;
  axes.front().reached += element - 1;
  Shape strides;
  for (int64_t dim = 0; dim < view.rank(); ++dim) {
    const int64_t count = view.size(dim).value() - 1;
    const int64_t step = matching_step(axes, view.stride(dim).value() * element, count);
    is_possible = is_possible && (count == 0 || step % element == 0);
    strides.push_back(step / element);
  }
  if (!is_possible || llvm::any_of(axes, [](const Axis& axis) { return axis.reached >= axis.size; })) return {};
  return {view.dtype(), view.shape(), std::move(strides), first / element, original.storage()};
}

}  // namespace primref
