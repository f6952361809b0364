#include "sampling.h"

#include <primref/core/elements.h>

#include "layers/positions.h"

namespace primref {
namespace {

/// Visits each choice of one tap for each axis, with its indices into images of `shape`, and its weight if it has one.
/// One more pixel after each axis stands for all that is outside.
void for_each_corner(Sizes shape, const Tensor& batch, llvm::ArrayRef<Taps> axes,
                     llvm::function_ref<void(const Tensors& indices, const Term& weight)> visit) {
  Builder& b = *axes[0][0].position.b;
  Shape counts;
  std::vector<Tensors> pixels(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Size& length = shape[axis + 2];
    counts.push_back(std::ssize(axes[axis]));
    for (const Term& at : llvm::map_range(axes[axis], [](const Tap& tap) { return tap.position; }))
      pixels[axis].push_back(((at >= 0) & (at < length)).pick(at.to(position_dtype(b, length)), length));
  }
  for_each_position(counts, [&](Position corner) {
    Tensors indices{batch, {}};
    Term weight(b, {});
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      indices.push_back(pixels[axis][corner[axis]]);
      const Term& factor = axes[axis][corner[axis]].weight;
      weight = weight ? weight * factor : factor;
    }
    visit(indices, weight ? weight.unsqueezed(-1) : weight);
  });
}

}  // namespace

Taps linear_taps(const Term& at) {
  const Term before = at("floor");
  const Term after = before + 1;
  return {{before, after - at}, {after, at - before}};
}

Terms cubic_weights(const Term& t) {
  const Term rest = 1 - t;
  const auto near = [](const Term& x) { return (x * 1.25 - 2.25) * x * x + 1; };
  const auto far = [](const Term& x, const Term& other) { return x * other * other * -0.75; };
  return {far(t, rest), near(t), near(rest), far(rest, t)};
}

Terms linear_slopes(const Term& at) { return {at.constant(-1), at.constant(1)}; }

Terms cubic_slopes(const Term& t) {
  const Term rest = 1 - t;
  const auto near = [](const Term& x) { return (x * 3.75 - 4.5) * x; };
  const auto far = [](const Term& x, const Term& other) { return other * (other - x * 2) * -0.75; };
  return {far(t, rest), near(t), -near(rest), -far(rest, t)};
}

Term sampled(const Term& images, const Tensor& batch, llvm::ArrayRef<Taps> axes) {
  // With the channels last, each pixel that is read is one run of memory.
  Ints border{0, 0};
  for (size_t axis = 0; axis < axes.size(); ++axis) border.append({0, 1});
  const Term padded = images("movedim.int", 1, -1).dense()("constant_pad_nd", border)("movedim.int", -1, 1);
  Term total = images.of({});
  for_each_corner(images.shape(), batch, axes, [&](const Tensors& indices, const Term& weight) {
    const Term values = images.of(index(*images.b, padded, indices));
    const Term share = weight ? values * weight : values;
    total = total ? total + share : share;
  });
  return total;
}

Term gradient_by_images(const Term& grad, Sizes shape, const Tensor& batch, llvm::ArrayRef<Taps> axes) {
  Builder& b = *grad.b;
  Shape padded = to_shape(shape);
  for (Size& length : llvm::drop_begin(padded, 2)) length = length + 1;
  const Tensor sums = full(b, padded, 0, grad.dtype());
  for_each_corner(shape, batch, axes, [&](const Tensors& indices, const Term& weight) {
    index_put_(b, sums, indices, weight ? grad * weight : grad, Accumulate::yes);
  });
  return grad.of(corner(b, sums, shape)).dense();
}

Term gradient_by_position(const Term& grad, const Term& images, const Tensor& batch, llvm::ArrayRef<Taps> axes,
                          size_t axis, const Terms& slopes) {
  llvm::SmallVector<Taps, 3> differentiated(axes.begin(), axes.end());
  for (auto [tap, slope] : llvm::zip(differentiated[axis], slopes)) tap.weight = slope;
  return (sampled(images, batch, differentiated) * grad).summed({-1});
}

}  // namespace primref
