#include <primref/meta/dims.h>
#include <primref/meta/layout.h>

namespace primref {
namespace {

/// Positive if dim `a` belongs further out than `b`, negative if further in, and 0 if no operand says.
int compare_dims(int64_t a, int64_t b, Sizes shape, llvm::ArrayRef<Shape> operands) {
  for (const Shape& strides : operands) {
    const double of_a = strides[a].typical();
    const double of_b = strides[b].typical();
    if (of_a == 0 || of_b == 0) continue;
    if (of_a != of_b) return of_a > of_b ? 1 : -1;
    if (shape[a].typical() > shape[b].typical()) return 1;
  }
  return 0;
}

Ints channels_last_order(int64_t rank) {
  Ints order = iota(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace

Shape strides_following(Sizes shape, llvm::ArrayRef<Shape> operands) {
  // An insertion sort from the innermost dim. The comparison is no total order, so the exact steps matter.
  Ints order = iota(static_cast<int64_t>(shape.size()));
  for (size_t next = order.size(); next-- > 0;) {
    size_t moving = next;
    for (size_t inner = next + 1; inner < order.size(); ++inner) {
      const int verdict = compare_dims(order[inner], order[moving], shape, operands);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[inner], order[std::exchange(moving, inner)]);
    }
  }
  return dense_strides(shape, order);
}

Tensor elementwise_result(DType dtype, Sizes shape, llvm::ArrayRef<Tensor> operands) {
  const auto is_plain = [&](const Tensor& operand) { return same(operand.shape(), shape) && is_contiguous(operand); };
  if (shape.size() < 2 || llvm::all_of(operands, is_plain)) return Tensor::fresh(dtype, shape);
  llvm::SmallVector<Shape, 3> strides;
  for (const Tensor& operand : operands) strides.push_back(broadcast_strides(operand, shape));
  return Tensor::fresh(dtype, shape, strides_following(shape, strides));
}

Shape strides_like(const Tensor& tensor, MemoryFormat format) {
  if (format != MemoryFormat::preserve_format) return strides_in(format, tensor.shape());
  return dense_order(tensor) ? tensor.strides() : strides_following(tensor.shape(), tensor.strides());
}

Shape strides_in(MemoryFormat format, Sizes shape) {
  if (format <= MemoryFormat::preserve_format) return contiguous_strides(shape);
  const int64_t rank = format == MemoryFormat::channels_last ? 4 : 5;
  if (std::ssize(shape) != rank) fail("{} needs {} dims, but the shape is {}", format, rank, shape);
  return dense_strides(shape, channels_last_order(rank));
}

MemoryFormat suggested_format(const Tensor& tensor) {
  constexpr MemoryFormat kPlain = MemoryFormat::contiguous_format;
  if ((tensor.rank() != 4 && tensor.rank() != 5) || same(tensor.stride(1), 0)) return kPlain;
  const Ints order = channels_last_order(tensor.rank());
  double covered = 0;
  for (const int64_t dim : llvm::reverse(order)) {
    const double stride = tensor.stride(dim).typical();
    // With nothing but the batch longer than 1, both formats fit, and the contiguous one wins.
    const bool is_ambiguous = dim == 0 && covered == tensor.stride(1).typical();
    if (same(tensor.size(dim), 0) || stride < covered || is_ambiguous) return kPlain;
    covered = stride * tensor.size(dim).typical();
  }
  return tensor.rank() == 4 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d;
}

std::optional<Shape> view_strides(const Tensor& tensor, Sizes shape) {
  if (same(tensor.numel(), 0)) return same(tensor.shape(), shape) ? tensor.strides() : contiguous_strides(shape);
  if (tensor.rank() == 0) return Shape(shape.size(), 1);
  // The old dims form runs that are contiguous within themselves. Each new dim must fall inside one run.
  Shape strides(shape.size());
  size_t unplaced = shape.size();
  for (int64_t dim = tensor.rank(); dim > 0;) {
    const Size step = tensor.stride(--dim);
    Size run = tensor.size(dim);
    while (dim > 0 && (same(tensor.size(dim - 1), 1) || same(tensor.stride(dim - 1), run * step))) {
      run *= tensor.size(--dim);
    }
    Size filled = 1;
    const auto has_room = [&] { return dim == 0 || (!same(filled, run) && filled.typical() <= run.typical()); };
    while (unplaced > 0 && (has_room() || same(shape[unplaced - 1], 1))) {
      strides[--unplaced] = filled * step;
      filled *= shape[unplaced];
    }
    // The caller compares the totals, and that settles the outermost run.
    if (dim > 0 && !same(filled, run)) return std::nullopt;
  }
  return strides;
}

}  // namespace primref
