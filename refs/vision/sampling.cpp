#include "sampling.h"

#include <primref/core/elements.h>

#include "layers/positions.h"

namespace primref {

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

Term sampled(const Term& images, const Tensor& batch, llvm::ArrayRef<Taps> axes) {
  Builder& b = *images.b;
  // A border of zeros after each axis stands for all that is outside.
  Ints border;
  Shape counts;
  std::vector<Tensors> pixels(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Size length = images.size(static_cast<int64_t>(axis) + 2);
    border.append({0, 1});
    counts.push_back(std::ssize(axes[axis]));
    for (const Term& at : llvm::map_range(axes[axis], [](const Tap& tap) { return tap.position; }))
      pixels[axis].push_back(((at >= 0) & (at < length)).pick(at.to(position_dtype(b, length)), length));
  }
  const Term padded = images("constant_pad_nd", border);
  Term total = images.of({});
  for_each_position(counts, [&](Position corner) {
    Tensors indices{batch, {}};
    Term weight = images.of({});
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      indices.push_back(pixels[axis][corner[axis]]);
      const Term& factor = axes[axis][corner[axis]].weight;
      weight = weight ? weight * factor : factor;
    }
    const Term values = images.of(index(b, padded, indices));
    const Term share = weight ? values * weight.unsqueezed(-1) : values;
    total = total ? total + share : share;
  });
  return total;
}

}  // namespace primref
