#include <primref/core/shape.h>
#include <primref/core/text.h>

#include <numeric>

namespace primref {
namespace {

/// As in PyTorch, an empty dimension counts as 1. A symbolic one needn't: an empty tensor's strides lead nowhere.
Size room_for(const Size& size) { return same(size, 0) ? 1 : size; }

}  // namespace

Shape to_shape(Sizes sizes) { return {sizes.begin(), sizes.end()}; }
Shape to_shape(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }

Ints concrete(Sizes sizes) {
  Ints values;
  for (const Size& size : sizes) values.push_back(size.value());
  return values;
}

bool is_concrete(Sizes sizes) {
  return llvm::all_of(sizes, [](const Size& size) { return size.is_concrete(); });
}

Ints iota(int64_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Size product(Sizes sizes) {
  Size total = 1;
  for (const Size& size : sizes) total *= size;
  return total;
}

bool same(Sizes a, Sizes b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Size& x, const Size& y) { return same(x, y); });
}

Condition equal_sizes(Sizes a, Sizes b) {
  Condition all = a.size() == b.size();
  for (size_t dim = 0; dim < a.size() && possibly(all); ++dim) all = all && a[dim] == b[dim];
  return all;
}

Shape contiguous_strides(Sizes shape) {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * room_for(shape[dim]);
  return strides;
}

Shape dense_strides(Sizes shape, llvm::ArrayRef<int64_t> order) {
  Shape strides(shape.size());
  Size step = 1;
  for (const int64_t dim : llvm::reverse(order)) {
    strides[dim] = step;
    step *= room_for(shape[dim]);
  }
  return strides;
}

std::string describe(Sizes sizes) { return "[" + joined(sizes) + "]"; }

}  // namespace primref

template void llvm::SmallVectorTemplateBase<primref::Size>::grow(size_t);
template auto llvm::SmallVectorImpl<primref::Size>::operator=(const SmallVectorImpl&) -> SmallVectorImpl&;
template auto llvm::SmallVectorImpl<primref::Size>::operator=(SmallVectorImpl&&) -> SmallVectorImpl&;
