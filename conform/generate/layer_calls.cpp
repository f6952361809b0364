// Calls of convolutions, pools, pads, upsampling, normalizations and attention.
#include "calls.h"
#include "check/memory.h"

namespace primref {
namespace {

/// The number of spatial dims in the op's name, as 2 for "conv2d". It is drawn if the name has no digit.
int64_t axes_of(Draw& d, const Op& op) {
  const size_t place = op.family().find_first_of("123");
  return place != std::string_view::npos ? op.family()[place] - '0' : d.one_of({1, 2, 2, 3});
}

/// A batch, channels and spatial dims. Only the batch may be empty.
Ints image_shape(Draw& d, int64_t axes) {
  Ints shape = d.shape(axes + 2, axes + 2);
  for (size_t dim = 0; dim < shape.size(); ++dim) shape[dim] = std::max<int64_t>(shape[dim], dim > 0 ? 1 : 0);
  if (shape[0] == 0) d.be_careful();
  return shape;
}

Ints maybe_without_batch(Draw& d, Ints shape) {
  if (shape[0] > 0 && d.chance(0.15)) shape.erase(shape.begin());
  return shape;
}

Ints per_axis(Draw& d, int64_t axes, int64_t least, int64_t most) {
  Ints values(axes);
  for (int64_t& value : values) value = d.between(least, most);
  return values;
}

/// Sometimes shortens a list of equal values to one entry, which ATen repeats for each axis.
Ints abridged(Draw& d, const Ints& values) {
  if (d.slips() && d.chance(0.3)) return joined_sizes(values, {1});
  return llvm::count(values, values.front()) == std::ssize(values) && d.chance(0.3) ? Ints{values.front()} : values;
}

Args convolution(Draw& d, const Op& op) {
  const int64_t axes = axes_of(d, op);
  const bool is_general = op.signature.position_of("transposed").has_value();
  const bool is_transposed = is_general ? d.chance(0.3) : op.signature.position_of("output_padding").has_value();
  const Ints shape = image_shape(d, axes);
  const DType dtype = d.chance(0.9) ? d.floating() : d.dtype(Category::integer);
  const int64_t groups = shape[1] % 2 == 0 && d.chance(0.5) ? 2 : shape[1] <= 5 && d.chance(0.2) ? shape[1] : 1;
  const int64_t outputs = std::max<int64_t>(d.size(), 1);
  Ints weight = is_transposed ? Ints{shape[1], outputs} : Ints{outputs * groups, shape[1] / groups};
  weight[is_transposed ? 0 : 1] += d.slips() ? 1 : 0;
  Ints stride = per_axis(d, axes, 1, 2);
  const Ints dilation = per_axis(d, axes, 1, d.between(1, 2));
  Ints padding, extra;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t fits = is_transposed || d.slips() ? 3 : (shape[axis + 2] - 1) / dilation[axis] + 1;
    weight.push_back(d.between(1, std::min<int64_t>(fits, 3)));
    padding.push_back(d.between(0, (weight.back() - 1) / 2));
    extra.push_back(is_transposed ? d.between(0, stride[axis] - 1) : 0);
  }
  Value padded = abridged(d, padding);
  if (op.signature.overload == "padding") {
    padded = d.slips() ? "full" : d.one_of({"same", "same", "valid"});
    if (!d.slips()) stride.assign(axes, 1);
  }
  return by_signature(d, op,
                      {{"input", d.image(is_general ? shape : maybe_without_batch(d, shape), dtype)},
                       {"weight", d.image(weight, dtype)},
                       {"bias", d.chance(0.6) ? d.tensor({outputs * groups}, dtype) : Tensor()},
                       {"stride", abridged(d, stride)},
                       {"padding", padded},
                       {"dilation", abridged(d, dilation)},
                       {"transposed", is_transposed},
                       {"output_padding", extra},
                       {"groups", groups}});
}

Tensor pooled(Draw& d, const Ints& shape) {
  const DType dtype = d.chance(0.9) ? d.floating() : d.dtype();
  return d.image(maybe_without_batch(d, shape), dtype);
}

Args pool(Draw& d, const Op& op) {
  const int64_t axes = axes_of(d, op);
  const Ints shape = image_shape(d, axes);
  Ints kernel, padding, dilation;
  for (const int64_t size : llvm::drop_begin(shape, 2)) {
    kernel.push_back(d.between(1, std::min<int64_t>(size + 1, axes == 3 ? 2 : 3)));
    padding.push_back(d.between(kernel.back() > size ? 1 : 0, kernel.back() / 2 + (d.slips() ? 1 : 0)));
    dilation.push_back(size > 2 * kernel.back() - 2 ? d.between(1, 2) : 1);
  }
  return by_signature(d, op,
                      {{"self", pooled(d, shape)},
                       {"kernel_size", abridged(d, kernel)},
                       {"stride", d.chance(0.3) ? Ints() : abridged(d, per_axis(d, axes, 1, 3))},
                       {"padding", abridged(d, padding)},
                       {"dilation", abridged(d, dilation)},
                       {"divisor_override", d.slips() ? Value(0) : d.one_of<Value>({{}, {}, 3, -2})}});
}

Args adaptive_pool(Draw& d, const Op& op) {
  const int64_t axes = axes_of(d, op);
  const Tensor self = pooled(d, image_shape(d, axes));
  return {self, d.near(per_axis(d, axes, 1, d.chance(0.2) ? 1 : axes == 3 ? 2 : 4))};
}

Args fractional_pool(Draw& d, const Op& op) {
  const int64_t axes = axes_of(d, op);
  Ints shape = image_shape(d, axes);
  d.be_careful();
  Ints kernel, counts;
  for (int64_t& size : llvm::drop_begin(shape, 2)) {
    size += 1;
    kernel.push_back(d.between(1, std::min<int64_t>(size - 1, 3)));
    counts.push_back(d.between(1, size - kernel.back() + (axes == 2 ? 1 : 0)));
  }
  // A window's start is computed in the input's dtype, and half precision cannot count far.
  const DType dtype = std::ranges::max(llvm::drop_begin(shape, 2)) > 64 ? d.precise() : d.floating();
  const Ints given = maybe_without_batch(d, shape);
  return {d.image(given, dtype), kernel, counts, d.within({shape[0], shape[1], axes}, dtype, 0, 0.96875)};
}

Args pad(Draw& d, const Op& op) {
  const int64_t axes = axes_of(d, op);
  const Ints shape = maybe_without_batch(d, image_shape(d, axes));
  const Tensor self = d.image(shape, d.dtype());
  const std::string_view mode = d.slips() ? "mirror" : d.one_of({"constant", "reflect", "replicate", "circular"});
  Ints amounts;
  for (int64_t side = 0; side < 2 * axes; ++side) {
    const int64_t size = shape.end()[-1 - side / 2];
    const int64_t most = std::min<int64_t>(d.slips() ? size + 1 : size - (d.chance(0.8) ? 1 : 0), 2);
    amounts.push_back(d.between(size > 2 && mode != "circular" ? -1 : 0, most));
  }
  amounts = d.near(amounts);
  Kwargs chosen{{"self", self}, {"pad", amounts}, {"padding", amounts}, {"mode", mode}};
  if (op.signature.position_of("mode"))
    chosen.emplace_back("value", mode == "constant" || d.slips() ? d.one_of<Value>({{}, 1.0, 2.5}) : Value());
  return by_signature(d, op, chosen);
}

Args upsample(Draw& d, const Op& op) {
  const int64_t axes = axes_of(d, op);
  const Ints shape = image_shape(d, axes);
  const bool interpolates = op.signature.position_of("align_corners").has_value();
  const DType dtype = (!interpolates || axes == 2) && d.chance(0.2) ? DType::uint8 : d.floating();
  const Tensor self = d.image(d.near(shape), dtype);
  const bool is_scaled = d.chance(0.5);
  Value::List factors;
  Ints sizes;
  for (const int64_t size : llvm::drop_begin(shape, 2)) {
    const double factor = d.one_of({0.5, 0.7, 1.0, 1.2, 1.5, 1.7, 2.0, 2.2});
    factors.emplace_back(is_scaled ? Value(factor) : Value());
    sizes.push_back(is_scaled ? static_cast<int64_t>(static_cast<double>(size) * factor) : d.between(1, 5));
  }
  const bool takes_list = op.signature.position_of("scale_factors").has_value();
  Args args{self, takes_list && is_scaled ? Value() : Value(d.near(sizes))};
  if (interpolates) args.emplace_back(d.chance(0.5));
  llvm::append_range(args, takes_list ? Args{is_scaled ? Value(factors) : Value()} : factors);
  return args;
}

Args normalization(Draw& d, const Op& op) {
  const bool is_over_last_dims = op.signature.position_of("normalized_shape").has_value();
  const Ints shape = is_over_last_dims ? d.shape(1, 4) : image_shape(d, d.between(0, 2));
  // Only the outermost op checks the lengths of its parameters, and only if there are elements.
  if (llvm::is_contained(shape, 0) || op.signature.position_of("momentum") || op.family() == "_fused_rms_norm")
    d.be_careful();
  const Tensor input = d.image(shape, d.floating());
  const DType dtype = is_half(input.dtype()) && d.chance(0.3) ? DType::float32 : input.dtype();
  const Ints last(shape.end() - d.between(1, std::min<int64_t>(std::ssize(shape), 2)), shape.end());
  const Ints each = is_over_last_dims ? last : Ints{shape[1]};
  const auto scale = [&] { return d.chance(0.7) ? d.tensor(d.near(each), dtype) : Tensor(); };
  const auto statistic = [&] {
    return d.filled(each, dtype, false, [&] { return static_cast<double>(d.between(1, 12)) / 4; });
  };
  const bool trains = d.chance(0.4) && op.family() != "_batch_norm_no_update";
  const auto running = op.signature.position_of("running_mean");
  const bool has_running = running && (!trains || !op.signature.parameters[*running].is_optional || d.chance(0.5));
  const int64_t groups = d.slips() ? each[0] + 1 : d.one_of<int64_t>({1, each[0], each[0] % 2 == 0 ? 2 : 1});
  return by_signature(d, op,
                      {{"input", input},
                       {"normalized_shape", d.near(last)},
                       {"weight", scale()},
                       {"bias", scale()},
                       {"running_mean", has_running ? statistic() : Tensor()},
                       {"running_var", has_running ? statistic() : Tensor()},
                       {"training", trains || !running},
                       {"use_input_stats", trains},
                       {"num_groups", groups},
                       {"group", groups},
                       {"N", shape[0]},
                       {"C", each[0]},
                       {"HxW", product(Sizes(input.shape()).drop_front(std::min<size_t>(2, shape.size())))}});
}

Tensor attention_mask(Draw& d, Ints shape, DType dtype) {
  shape.erase(shape.begin(), shape.begin() + d.between(0, std::ssize(shape) - 2));
  for (int64_t& size : shape) size = d.chance(0.2) ? 1 : size;
  if (d.chance(0.5)) return d.mask(shape);
  return d.filled(shape, dtype, true,
                  [&] { return d.chance(0.3) ? -HUGE_VAL : static_cast<double>(d.between(-4, 4)) / 2; });
}

Args attention(Draw& d, const Op& op) {
  const bool is_kernel = !op.signature.position_of("enable_gqa");
  if (is_kernel) {
    d.be_careful();
    d.tame();
  }
  // The keys are drawn first, since kernels go through them in blocks.
  const int64_t keys = d.chance(0.6) ? std::max<int64_t>(d.size(), 1) : 0;
  Ints query = d.shape(is_kernel ? 4 : 2, 4);
  for (int64_t& size : query) size = std::max<int64_t>(size, 1);
  const DType dtype = d.floating();
  Ints key = keys > 0 ? with_extent(query, -2, keys) : query;
  const bool has_groups = query.size() > 2 && d.chance(0.3);
  if (has_groups) query.end()[-3] *= d.one_of({1, 2, 2, 3});
  const Ints value = is_kernel || d.chance(0.8) ? key : with_extent(key, -1, d.between(1, 3));
  key.back() += d.slips() ? 1 : 0;
  Args args{d.tensor(query, dtype), d.tensor(key, dtype), d.tensor(value, dtype)};
  const Tensor mask = d.chance(0.5) ? attention_mask(d, with_extent(query, -1, key.end()[-2]), dtype) : Tensor();
  if (is_kernel) {
    for (Value& operand : args) operand = contiguous_copy(operand.tensor());
    args.insert(args.end(),
                {0.0, !mask && d.chance(0.5), mask && mask.rank() != 3 && mask.dtype() == dtype ? mask : Tensor(),
                 d.one_of<Value>({{}, 0.3})});
    return args;
  }
  args.insert(args.end(),
              {mask, 0.0, mask ? d.slips() : d.chance(0.5), d.one_of<Value>({{}, {}, 0.3, 1.0}), has_groups});
  return args;
}

/// A mask for scores of this shape, and its `mask_type`.
std::pair<Tensor, int64_t> hiding_mask(Draw& d, const Ints& scores) {
  const int64_t type = d.between(0, 2);
  return {d.mask(type == 2 ? scores : Ints{scores[type == 0 ? 2 : 0], scores[3]}), type};
}

Args masked_softmax(Draw& d, const Op& /*op*/) {
  d.be_careful();
  d.tame();
  Ints shape = image_shape(d, 2);
  shape[3] = shape[2];
  const auto [mask, type] = hiding_mask(d, shape);
  return {d.tensor(shape, d.floating()), mask, type == 2 ? d.dim(4) : 3, type};
}

Args fused_encoder(Draw& d, const Op& op) {
  d.be_careful();
  const DType dtype = d.precise();
  // The batch, the heads and the length.
  const Ints sizes{d.between(1, 2), d.between(1, 2), d.between(1, 4)};
  const int64_t width = sizes[1] * d.between(2, 3);
  const auto tensor = [&](const Ints& shape) { return d.within(shape, dtype, -1, 1); };
  const auto [mask, type] = hiding_mask(d, joined_sizes(sizes, {sizes[2]}));
  const bool has_mask = d.chance(0.6);
  Kwargs chosen{{"embed_dim", width},
                {"num_head", sizes[1]},
                {"num_heads", sizes[1]},
                {"qkv_weight", tensor({3 * width, width})},
                {"qkv_bias", tensor({3 * width})},
                {"mask", has_mask ? mask : Tensor()},
                {"mask_type", has_mask ? Value(type) : Value()}};
  for (const Parameter& parameter : op.signature.parameters) {
    if (parameter.type != Parameter::Type::tensor) continue;
    const llvm::StringRef name = parameter.name;
    const bool is_vector = name.contains("bias") || name.contains("norm");
    chosen.emplace_back(name, tensor(is_vector                 ? Ints{width}
                                     : name.contains("weight") ? Ints{width, width}
                                                               : Ints{sizes[0], sizes[2], width}));
  }
  return by_signature(d, op, chosen);
}

}  // namespace

DrawArguments layer_arguments(const Op& op) {
  const std::string_view family = op.family();
  const auto has = [&](std::string_view part) { return family.find(part) != std::string_view::npos; };
  if (family.starts_with("conv") && family != "convert_element_type") return convolution;
  if (has("fractional")) return fractional_pool;
  if (op.signature.position_of("qkv_weight")) return fused_encoder;
  if (family == "_masked_softmax") return masked_softmax;
  if (has("_pool")) return has("adaptive") ? adaptive_pool : pool;
  if (has("pad") && family != "pad_sequence") return pad;
  if (has("upsample")) return upsample;
  if (has("batch_norm") || has("layer_norm") || has("group_norm") || has("instance_norm") || has("rms_norm"))
    return normalization;
  return has("attention") ? attention : nullptr;
}

}  // namespace primref
