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

/// Neighbouring dims that are contiguous within themselves.
struct Run {
  Size length;
  Size step;
};

using Equality = llvm::function_ref<bool(const Size&, const Size&)>;

/// The innermost comes first.
llvm::SmallVector<Run, 4> runs_of(const Tensor& tensor, Equality are_equal) {
  llvm::SmallVector<Run, 4> runs;
  for (int64_t dim = tensor.rank(); dim-- > 0;) {
    const Size& size = tensor.shape()[dim];
    if (same(size, 1)) continue;
    if (!runs.empty() && are_equal(tensor.stride(dim), runs.back().length * runs.back().step)) {
      runs.back().length *= size;
    } else {
      runs.push_back({size, tensor.stride(dim)});
    }
  }
  return runs;
}

/// Gives each run the dims that fill it, working inward from both ends. The caller compares the totals, and that
/// settles one run for which there is no proof.
std::optional<Shape> strides_by_runs(const Tensor& tensor, Sizes shape, Equality are_equal) {
  const auto all_runs = runs_of(tensor, are_equal);
  llvm::ArrayRef<Run> runs = all_runs;
  Shape strides(shape.size(), 1);
  const auto place = [&](const Run& run, Sizes dims) {
    const Shape steps = contiguous_strides(dims);
    for (size_t i = 0; i < dims.size(); ++i) strides[dims.data() - shape.data() + i] = steps[i] * run.step;
  };
  Sizes open = shape;
  for (const bool is_inner : {true, false}) {
    for (size_t count = 1; runs.size() > 1 && count <= open.size(); ++count) {
      const Run& run = is_inner ? runs.front() : runs.back();
      const Sizes dims = is_inner ? open.take_back(count) : open.take_front(count);
      if (!are_equal(product(dims), run.length)) continue;
      place(run, dims);
      open = is_inner ? open.drop_back(count) : open.drop_front(count);
      runs = is_inner ? runs.drop_front() : runs.drop_back();
      count = 0;
    }
  }
  if (runs.size() > 1) return std::nullopt;
  if (!runs.empty()) place(runs.front(), open);
  return strides;
}

/// PyTorch's own steps, which also fix the strides of dims of size 1.
std::optional<Shape> strides_in_order(const Tensor& tensor, Sizes shape) {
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

std::optional<Shape> view_strides(const Tensor& tensor, Sizes shape) { return view_strides(tensor, shape, nullptr); }

std::optional<Shape> view_strides(const Tensor& tensor, Sizes shape, const SizeFacts* asserted) {
  if (same(tensor.numel(), 0)) return same(tensor.shape(), shape) ? tensor.strides() : contiguous_strides(shape);
  if (tensor.rank() == 0) return Shape(shape.size(), 1);
  if (auto strides = strides_in_order(tensor, shape)) return strides;
  if (tensor.is_concrete() && is_concrete(shape)) return std::nullopt;
  return strides_by_runs(tensor, shape, [&](const Size& a, const Size& b) {
    return same(a, b) || (asserted != nullptr && asserted->imply(a == b));
  });
}

Shape strides_if_viewable(const Tensor& tensor, Sizes shape) {
  // A dim's stride is the address of the element that is one step along it from the first.
  const auto runs = runs_of(tensor, [](const Size& a, const Size& b) { return same(a, b); });
  Shape strides = contiguous_strides(shape);
  for (Size& stride : strides) {
    Size position = std::exchange(stride, 0);
    for (const Run& run : runs) {
      const Size length = max(run.length, 1);
      stride += (&run == &runs.back() ? position : mod(position, length)) * run.step;
      position = floor_div(position, length);
    }
  }
  return strides;
}

Condition is_viewable(const Tensor& tensor, Sizes shape) {
  // Each two dims that are neighbours, apart from dims of size 1, must form one run, or lie in different new dims.
  Condition holds = true;
  for (int64_t inner = 1; inner < tensor.rank(); ++inner) {
    const Size behind = product(Sizes(tensor.shape()).drop_front(inner));
    Condition is_excused = tensor.size(inner) == 1;
    for (size_t dim = 0; dim <= shape.size(); ++dim)
      is_excused = is_excused || product(shape.drop_front(dim)) == behind;
    for (int64_t outer = inner; outer-- > 0 && !surely(is_excused);) {
      const Condition joins = tensor.stride(outer) == tensor.stride(inner) * tensor.size(inner);
      holds = holds && (is_excused || tensor.size(outer) == 1 || joins);
      is_excused = is_excused || tensor.size(outer) != 1;
    }
  }
  return holds;
}

Condition is_laid_out(const Tensor& tensor, Sizes strides) {
  Condition holds = true;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim)
    holds = holds && (tensor.size(dim) == 1 || tensor.stride(dim) == strides[dim]);
  return holds;
}

}  // namespace primref
