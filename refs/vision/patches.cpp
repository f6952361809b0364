// Ops that move pixels between the channels and the spatial dims.
#include <primref/prims/convolution.h>

#include "elementwise/formula.h"
#include "families.h"
#include "layers/positions.h"
#include "layers/windows.h"

namespace primref {
namespace {

/// A window that slides over two dims. It is made from a call that ends in kernel_size, dilation, padding and stride.
struct Patches {
  Patches(const Call& call, Sizes plane) : plane(to_shape(plane)) {
    const auto pair = [&](std::string_view name, int64_t least) {
      auto values = unpack<Ints>(call.named(name));
      if (values.size() != 2 || std::ranges::min(values) < least)
        fail("{} is [{}], but must be two numbers of at least {}", name, joined(values), least);
      return values;
    };
    kernel = pair("kernel_size", 1);
    dilation = pair("dilation", 1);
    padding = pair("padding", 0);
    stride = pair("stride", 1);
    for (const int64_t axis : {0, 1})
      counts.push_back(floor_div(padded(axis) - Size(dilation[axis]) * (kernel[axis] - 1) - 1, stride[axis]) + 1);
  }

  Size padded(int64_t axis) const { return plane[axis] + Size(padding[axis]) * 2; }
  Size taps() const { return Size(kernel[0]) * kernel[1]; }
  void require_some(Checker& m) const {
    m.require(counts[0] > 0 && counts[1] > 0, "no window of [{}] fits in {}", joined(kernel), plane);
  }

  /// For an image of `rank` dims with its padding. They broadcast to the taps of both axes, then the windows of both.
  Tensors indices(Builder& b, int64_t rank) const {
    Tensors all(rank - 2);
    for (const int64_t axis : {0, 1}) {
      const DType dtype = position_dtype(b, padded(axis));
      const Tensor within = along_dim(b, mul(b, arange(b, kernel[axis], dtype), dilation[axis]), axis, 4);
      all.push_back(add(b, within, along_dim(b, mul(b, arange(b, counts[axis], dtype), stride[axis]), axis + 2, 4)));
    }
    return all;
  }

  Shape plane;
  Ints kernel, dilation, padding, stride;
  Shape counts;
};

Shape joined_shape(Sizes front, Sizes back) {
  Shape shape = to_shape(front);
  shape.append(back.begin(), back.end());
  return shape;
}

void require_patch_dtype(const Tensor& self) {
  if (self.dtype() != DType::boolean) require_arithmetic(self.dtype(), Category::floating);
}

Tensor im2col_meta(Call& call, Checker& m, const Tensor& self) {
  check_pool_input(m, self, 2);
  require_patch_dtype(self);
  const Sizes shape = self.shape();
  const Patches p(call, shape.take_back(2));
  p.require_some(m);
  return Tensor::fresh(self.dtype(), joined_shape(shape.drop_back(3), {shape.end()[-3] * p.taps(), product(p.counts)}));
}

Tensor im2col(Call& call, Builder& b, const Result& out, const Term& self) {
  const Patches p(call, Sizes(self.shape()).take_back(2));
  const Term padded = p.padding == Ints{0, 0}
                          ? self
                          : self("constant_pad_nd", Ints{p.padding[1], p.padding[1], p.padding[0], p.padding[0]});
  return reshape(b, index(b, padded, p.indices(b, self.rank())), out.shape());
}

Tensor col2im_meta(Call& call, Checker& m, const Tensor& self, const Shape& output_size) {
  check_pool_input(m, self, 1);
  require_patch_dtype(self);
  if (output_size.size() != 2) fail("output_size {} must have two entries", output_size);
  const Patches p(call, output_size);
  p.require_some(m);
  const Sizes shape = self.shape();
  m.require(mod(shape.end()[-2], p.taps()) == 0 && shape.back() == product(p.counts) &&
                min(output_size[0], output_size[1]) >= 0,
            "{} must have a multiple of {} rows, and a column for each of {} windows", self, p.taps(), p.counts);
  return Tensor::fresh(self.dtype(), joined_shape(shape.drop_back(2), {floor_div(shape.end()[-2], p.taps()),
                                                                       output_size[0], output_size[1]}));
}

Tensor col2im(Call& call, Builder& b, const Result& out, const Term& self, const Shape& output_size) {
  const Patches p(call, output_size);
  const Sizes channels = Sizes(out.shape()).drop_back(2);
  const Term image = self.of(full(b, joined_shape(channels, {p.padded(0), p.padded(1)}), 0, self.dtype()));
  const Shape windows{p.kernel[0], p.kernel[1], p.counts[0], p.counts[1]};
  index_put_(b, image, p.indices(b, out.rank()), self.reshaped(joined_shape(channels, windows)), Accumulate::yes);
  return image.sliced(-2, p.padding[0], output_size[0] + p.padding[0])
      .sliced(-1, p.padding[1], output_size[1] + p.padding[1]);
}

/// The last three dims are split as `split` says, put in another order, and joined as `joined` says.
Tensor rearranged(const Term& self, Sizes split, const Ints& order, Sizes joined) {
  Builder& b = *self.b;
  const Sizes batch = Sizes(self.shape()).drop_back(3);
  Ints dims = iota(std::ssize(batch));
  for (const int64_t dim : order) dims.push_back(dim + std::ssize(batch));
  const Term moved =
      self.reshaped(joined_shape(batch, split))("permute", dims).copied().reshaped(joined_shape(batch, joined));
  return b("contiguous", {moved, suggested_format(self)});
}

Sizes checked_image(const Tensor& self, int64_t factor) {
  if (self.rank() < 3 || factor <= 0)
    fail("{} must have at least 3 dims, and the factor {} must be positive", self, factor);
  return Sizes(self.shape()).take_back(3);
}

Tensor pixel_shuffle(Builder& b, const Term& self, int64_t factor) {
  const Sizes image = checked_image(self, factor);
  const Size area = Size(factor) * factor;
  require(b, mod(image[0], area) == 0, "the channels of {} are no multiple of {}", self, area);
  const Size channels = floor_div(image[0], area);
  return rearranged(self, {channels, factor, factor, image[1], image[2]}, {0, 3, 1, 4, 2},
                    {channels, image[1] * factor, image[2] * factor});
}

Tensor pixel_unshuffle(Builder& b, const Term& self, int64_t factor) {
  const Sizes image = checked_image(self, factor);
  require(b, mod(image[1], factor) == 0 && mod(image[2], factor) == 0, "the sides of {} are no multiples of {}", self,
          factor);
  const Size height = floor_div(image[1], factor);
  const Size width = floor_div(image[2], factor);
  return rearranged(self, {image[0], height, factor, width, factor}, {0, 2, 4, 1, 3},
                    {image[0] * factor * factor, height, width});
}

Tensor channel_shuffle(Builder& b, const Term& self, const Size& groups) {
  if (self.rank() < 3) fail("{} must have at least 3 dims", self);
  require(b, groups > 0 && mod(self.size(1), max(groups, 1)) == 0, "{} groups do not divide the channels of {}", groups,
          self);
  const Shape split = with_new_dim(with_size(self.shape(), 1, floor_div(self.size(1), groups)), 1, groups);
  const Term mixed = self.reshaped(split).transposed(1, 2).copied().reshaped(self.shape());
  return b("contiguous", {mixed, suggested_format(self)});
}

template <int64_t kAxes>
Tensor max_unpool_meta(Checker& m, const Tensor& self, const Tensor& indices, const Shape& output_size) {
  check_pool_input(m, self, kAxes);
  require_floats(self);
  m.require_index_dtype(indices);
  m.require(equal_sizes(indices.shape(), self.shape()), "indices {} must have the shape of {}", indices, self);
  if (std::ssize(output_size) != kAxes) fail("output_size {} must have {} entries", output_size, kAxes);
  for (const Size& size : output_size) m.require(size >= 0, "output_size {} must not be negative", output_size);
  const Tensor result = pooled_result(self, output_size);
  m.require_in_range(indices, Tensor::fresh(self.dtype(), output_size), std::nullopt, result.numel() > 0);
  return kAxes == 3 ? contiguous_result(result) : result;
}

Tensor max_unpool(Builder& b, const Result& out, const Term& self, const Term& indices, const Shape& output_size) {
  if (same(out.numel(), 0)) return full(b, out.shape(), 0, out.dtype());
  const Size planes = product(Sizes(self.shape()).drop_back(output_size.size()));
  const Shape rows{planes, product(Sizes(self.shape()).take_back(output_size.size()))};
  const Term result = self.of(full(b, {planes, product(output_size)}, 0, self.dtype()));
  index_put_(b, result, {result.positions(0), indices.reshaped(rows)}, self.reshaped(rows));
  return result.reshaped(out.shape());
}

}  // namespace

void define_patches(Registry& ops) {
  add_planned(ops, "im2col", "Each window of an image as a column.", im2col_meta, im2col);
  add_planned(ops, "col2im", "Adds each column to its window of an image.", col2im_meta, col2im);
  add_declared(ops, "pixel_shuffle", "Spreads groups of channels over squares of pixels.", pixel_shuffle);
  add_declared(ops, "pixel_unshuffle", "The inverse of `pixel_shuffle`.", pixel_unshuffle);
  add_each(ops, {"channel_shuffle", "native_channel_shuffle"}, "Interleaves groups of channels.", channel_shuffle);
  constexpr const char* kUnpool = "Puts each maximum back where its index says, among zeros.";
  constexpr IndexArgument kPlaces{"indices", {DType::int64}, Negatives::refused, ErrorKind::runtime};
  add_planned(ops, "max_unpool2d", kUnpool, max_unpool_meta<2>, max_unpool).indices = kPlaces;
  add_planned(ops, "max_unpool3d", kUnpool, max_unpool_meta<3>, max_unpool).indices = kPlaces;
}

}  // namespace primref
