// Calls of grid sampling, patches, shuffles and the detection ops.
#include <primref/conform/subject.h>
#include <primref/refs/refs.h>

#include "calls.h"
#include "thrifty_reference.h"

namespace primref {
namespace {

Ints images(Draw& d, int64_t axes) {
  Ints shape = d.shape(axes + 2, axes + 2);
  for (int64_t& size : shape) size = std::max<int64_t>(size, 1);
  return shape;
}

Args grid_sample(Draw& d, const Op& op) {
  d.tame();
  // Cubic weights near 0 have an absolute error, for which a backend can declare only one `atol`.
  d.keep_plain();
  const int64_t axes = op.family().ends_with("3d") ? 3 : op.family().ends_with("2d") ? 2 : d.between(2, 3);
  const Tensor input = d.image(images(d, axes), d.precise());
  Ints points{input.size(0).value()};
  for (int64_t axis = 0; axis < axes; ++axis) points.push_back(d.between(1, 3));
  points.push_back(axes);
  // Coordinates are multiples of 1/64, so that every backend finds the same nearest pixel.
  const Tensor grid =
      d.filled(d.near(points), input.dtype(), true, [&] { return static_cast<double>(d.between(-200, 200)) / 64; });
  return {input, grid, d.between(0, 4 - axes), d.between(0, 2), d.chance(0.5)};
}

Args affine_grid(Draw& d, const Op& /*op*/) {
  d.tame();
  const int64_t axes = d.between(2, 3);
  const Ints size = images(d, axes);
  return {d.tensor(d.near({size[0], axes, axes + 1}), d.precise()), size, d.chance(0.5)};
}

Args patches(Draw& d, const Op& op) {
  Ints shape = images(d, 2);
  const auto pair = [&](int64_t least, int64_t most) { return Ints{d.between(least, most), d.between(least, most)}; };
  const std::array settings{pair(1, 2), pair(1, 2), pair(0, 2), pair(1, 3)};
  const DType dtype = d.chance(0.8) ? d.floating() : d.dtype();
  if (d.chance(0.2)) shape.erase(shape.begin());
  Args args{d.tensor(shape, dtype)};
  llvm::append_range(args, settings);
  if (op.family() == "im2col") return args;
  args[0] = d.tensor(d.near(shape_of_result({"aten.im2col.default", args}).value_or(Ints{4, 1})), dtype);
  args.insert(args.begin() + 1, Ints(shape.end() - 2, shape.end()));
  return args;
}

Args shuffle(Draw& d, const Op& op) {
  const int64_t factor = d.between(1, 3);
  Ints shape = images(d, 2);
  if (op.family() == "pixel_unshuffle") {
    shape = {shape[0], shape[1], shape[2] * factor, shape[3] * factor};
  } else {
    shape[1] *= op.family() == "pixel_shuffle" ? factor * factor : factor;
  }
  if (op.family().starts_with("pixel") && d.chance(0.2)) shape.erase(shape.begin());
  return {d.image(d.near(shape), d.dtype()), factor};
}

Args max_unpool(Draw& d, const Op& op) {
  const int64_t axes = op.family().ends_with("3d") ? 3 : 2;
  Ints shape = images(d, axes);
  Ints size(shape.end() - axes, shape.end());
  size.back() += d.between(0, 3);
  if (d.chance(0.2)) shape.erase(shape.begin());
  return by_signature(d, op,
                      {{"self", d.image(shape, d.floating())},
                       {"indices", d.index(d.near(shape), product(to_shape(size)).value(), op.indices)},
                       {"output_size", size},
                       {"stride", Ints(3, 1)},
                       {"padding", Ints(3, 0)}});
}

/// Each row ends in the corners of a box. These are multiples of 1/8, so that no rounding moves a sample across an
/// edge.
Tensor boxes(Draw& d, int64_t count, DType dtype, std::optional<int64_t> images) {
  const Tensor rows = Tensor::on_host(dtype, {count, images ? 5 : 4});
  const Elements elements(rows);
  for (int64_t row = 0; row < count; ++row) {
    const int64_t first = images ? 1 : 0;
    if (images) elements.set<int64_t>({row, 0}, d.between(0, *images - 1));
    for (const int64_t column : {first, first + 1}) {
      const double start = static_cast<double>(d.between(-16, 40)) / 8;
      elements.set({row, column}, start);
      elements.set({row, column + 2}, start + static_cast<double>(d.between(0, 60)) / 8);
    }
  }
  return rows;
}

/// For a backward op, the saved channels or positions come from running the forward op.
Args box_pooling(Draw& d, const Op& op) {
  d.be_careful();
  d.tame();
  llvm::StringRef name = op.family();
  const bool is_gradient = name.consume_back("_backward") && name.consume_front("_");
  const Op& forward = builtin_ops().at(fmt::format("torchvision.{}", name.str()));
  const Ints bins{d.one_of({1, 2, 4}), d.one_of({1, 2})};
  Ints shape = images(d, 2);
  if (name.take_front(3) == "ps_") shape[1] = bins[0] * bins[1] * d.between(1, 2);
  const Tensor input = d.tensor(shape, d.precise());
  Kwargs chosen{{"input", input},
                {"rois", boxes(d, d.between(0, 3), input.dtype(), shape[0])},
                {"spatial_scale", d.one_of({1.0, 0.5})},
                {"pooled_height", bins[0]},
                {"pooled_width", bins[1]},
                {"sampling_ratio", d.one_of({-1, 0, 1, 2})},
                {"aligned", d.chance(0.5)}};
  Args args = by_signature(d, forward, chosen);
  if (!is_gradient) return args;
  const std::vector<ExpectedOutput> results = thrifty_answer("", Invocation::of(forward, args)).outputs;
  // The forward op refuses the dtypes that are no floats.
  if (results.empty()) return by_signature(d, op, chosen);
  chosen.insert(chosen.end(), {{"grad", d.tensor(sizes_of(results.front().values), input.dtype())},
                               {"argmax", results.back().values},
                               {"channel_mapping", results.back().values},
                               {"batch_size", shape[0]},
                               {"channels", shape[1]},
                               {"height", shape[2]},
                               {"width", shape[3]}});
  return by_signature(d, op, chosen);
}

Args nms(Draw& d, const Op& /*op*/) {
  d.tame();
  const int64_t count = d.between(0, 14);
  const DType dtype = d.precise();
  return {boxes(d, count, dtype, std::nullopt), d.tensor(d.near({count}), dtype), d.one_of({0.0, 0.13, 0.37, 0.5})};
}

Args deform_conv(Draw& d, const Op& /*op*/) {
  d.be_careful();
  d.tame();
  const DType dtype = d.precise();
  const std::array<int64_t, 2> groups{d.between(1, 2), d.between(1, 2)};
  const Ints shape{d.between(1, 2), 2 * d.between(1, 2), d.between(3, 5), d.between(3, 5)};
  const Ints weight{groups[0] * d.between(1, 2), shape[1] / groups[0], d.between(1, 2), d.between(1, 2)};
  // Strides, then padding, then dilation, each for both axes.
  const Ints settings{d.between(1, 2), d.between(1, 2), d.between(0, 1),
                      d.between(0, 1), d.between(1, 2), d.between(1, 2)};
  Ints mask{shape[0], groups[1] * weight[2] * weight[3]};
  for (const int axis : {0, 1})
    mask.push_back((shape[axis + 2] + 2 * settings[axis + 2] - settings[axis + 4] * (weight[axis + 2] - 1) - 1) /
                       settings[axis] +
                   1);
  Args args{d.tensor(shape, dtype), d.tensor(weight, dtype), d.tensor(with_extent(mask, 1, 2 * mask[1]), dtype),
            d.tensor(mask, dtype), d.tensor({weight[0]}, dtype)};
  llvm::append_range(args, joined_sizes(settings, groups));
  args.emplace_back(d.chance(0.5));
  return args;
}

}  // namespace

DrawArguments vision_arguments(const Op& op) {
  return llvm::StringSwitch<DrawArguments>(op.family())
      .Cases("grid_sampler", "grid_sampler_2d", "grid_sampler_3d", grid_sample)
      .Case("affine_grid_generator", affine_grid)
      .Cases("im2col", "col2im", patches)
      .Cases("pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "native_channel_shuffle", shuffle)
      .Cases("max_unpool2d", "max_unpool3d", max_unpool)
      .Cases("roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool", box_pooling)
      .Cases("_roi_align_backward", "_roi_pool_backward", "_ps_roi_align_backward", "_ps_roi_pool_backward",
             box_pooling)
      .Case("nms", nms)
      .Case("deform_conv2d", deform_conv)
      .Default(nullptr);
}

}  // namespace primref
