// The elements of a case's tensors, and their layouts.
#include <primref/meta/dims.h>

#include <cstring>

#include "check/rounding.h"
#include "check/sparse_storage.h"
#include "draw.h"

namespace primref {
namespace {

/// No drawn call needs a larger tensor.
constexpr int64_t kMostElements = 1 << 20;

bool is_listed(const Ints& shape) { return product(to_shape(shape)).value() <= SeededData::kMostElementsListed; }

}  // namespace

double Draw::extreme(DType dtype) {
  const double least = rounding::least_normal(dtype);
  const double sign = one_of({-1.0, 1.0});
  // Complex arithmetic overflows at different points in different libraries.
  if (is_complex(dtype)) return sign * one_of({0.0, 0.0, 1024.0, 0x1p-10});
  // The last two values are finite, but overflow in a square or an exponential.
  const double largest = largest_finite(dtype);
  return sign * one_of<double>({0, 0, INFINITY, NAN, largest, least, least / 4, 1000.25, 2 * std::sqrt(largest), 90});
}

double Draw::real(DType dtype) {
  if (has_extremes_ && has_arithmetic(dtype) && chance(0.2)) return extreme(dtype);
  return has_fractions_ ? 8 * uniform() - 4 : static_cast<double>(between(-8, 8)) / 2;
}

Scalar Draw::element(DType dtype) {
  if (dtype == DType::boolean) return chance(0.5);
  if (is_complex(dtype)) return Complex{real(dtype), real(dtype)};
  if (is_floating(dtype)) return real(dtype);
  const auto [low, high] = integer_range(dtype);
  if (has_extremes_ && chance(0.2)) return one_of({low, low + 1, high - 1, high, high / 2});
  if (!has_extremes_ || chance(0.7)) return between(std::max<int64_t>(low, -9), 9);
  // Draw integers of any width, to catch a backend that computes in int32 or in float64.
  const int64_t wide = between(0, high / 2) >> between(0, 4 * size_of(dtype));
  return low < 0 && chance(0.5) ? -wide : wide;
}

SeededData Draw::reals(const Ints& shape, DType dtype, Style style) {
  // Without fractions, sums are exact in any order.
  const int64_t steps = !has_fractions_ ? 16 : INT64_C(1) << (dtype == DType::float64 ? 40 : 24);
  const auto from = [&](double low, double width) {
    return SeededData{.seed = next() >> 11, .low = low, .step = width / static_cast<double>(steps), .count = steps + 1};
  };
  const int64_t count = std::max<int64_t>(product(to_shape(shape)).value(), 1);
  const auto some_length = [&] { return std::max<int64_t>(count >> between(1, 5), 1); };
  SeededData data = from(-4, 8);
  switch (style) {
    case Style::plain:
      break;
    case Style::large: {
      const double reach = one_of({32.0, 128.0, 128.0, 512.0});
      data = from(-reach, 2 * reach);
      break;
    }
    case Style::large_mean:
      data = from(one_of({-1.0, 1.0, 1.0}) * (is_half(dtype) ? 64 : one_of({128, 1024, 4096})), 4);
      break;
    case Style::tiny: {
      const double reach = one_of({0x1p-7, 0x1p-9, 0x1p-11});
      data = from(-reach, 2 * reach);
      break;
    }
    case Style::positive:
      data = from(0, one_of({1, 4}));
      break;
    case Style::duplicates:
      data.share = 1;
      data.run = some_length();
      for (int64_t left = between(1, 4); left > 0; --left) data.values.emplace_back(real(dtype));
      return data;
    case Style::padded:
      data.share = one_of({0.1, 0.3, 0.5});
      data.run = chance(0.7) ? some_length() : 1;
      data.values = {-HUGE_VAL};
      return data;
  }
  if (has_extremes_) {
    data.share = std::min(2 / static_cast<double>(count), 0.2);
    data.values = {extreme(dtype), extreme(dtype)};
  }
  return data;
}

Tensor Draw::laid_out(const Ints& shape, DType dtype, bool may_repeat) {
  if (product(to_shape(shape)).value() > kMostElements) fail(ErrorKind::unsupported, "the tensor is too large");
  const int64_t rank = std::ssize(shape);
  const Ints order = has_layouts_ && chance(0.4) ? permutation(rank) : iota(rank);
  Shape strides(rank);
  int64_t step = has_layouts_ && chance(0.12) ? 2 : 1;
  for (const int64_t dim : llvm::reverse(order)) {
    const bool repeats = has_layouts_ && may_repeat && chance(0.06);
    strides[dim] = repeats ? 0 : step;
    if (!repeats) step *= std::max<int64_t>(shape[dim], 1) + (has_layouts_ && chance(0.06) ? 1 : 0);
  }
  const int64_t offset = has_layouts_ && chance(0.12) ? between(1, 3) : 0;
  Tensor tensor(dtype, to_shape(shape), strides, offset, std::make_shared<Storage>());
  const int64_t bytes = std::max(tensor.bytes_needed(), offset * size_of(dtype));
  *tensor.storage() = Storage::on_host(bytes);
  std::memset(tensor.storage()->data.get(), 0, bytes);
  return tensor;
}

Tensor Draw::maybe_spread_out(const Tensor& tensor) {
  // A device has to hold the whole storage.
  const int64_t size = size_of(tensor.dtype());
  if (!owes_huge_stride_ || size > 4 || !is_listed(sizes_of(tensor)) || surely(tensor.numel() < 2) || chance(0.4))
    return tensor;
  Ints dims = iota(tensor.rank());
  llvm::erase_if(dims, [&](int64_t dim) { return same(tensor.size(dim), 1); });
  const int64_t dim = chance(0.6) ? dims.front() : among(dims);
  const int64_t reach = INT64_C(1) << (size < 4 && chance(0.3) ? 32 : 31);
  const int64_t stride = reach / (tensor.size(dim).value() - 1) + one_of({1, 64});
  owes_huge_stride_ = false;
  return spread_out(tensor, with_size(tensor.strides(), dim, stride));
}

Tensor Draw::seeded(const Ints& shape, DType dtype, bool may_repeat, SeededData data) {
  const Tensor tensor = laid_out(shape, dtype, may_repeat);
  data.fill(tensor);
  if (!is_listed(shape)) seeds_.push_back(std::move(data));
  return may_repeat ? maybe_spread_out(tensor) : tensor;
}

Tensor Draw::filled(const Ints& shape, DType dtype, bool may_repeat, llvm::function_ref<Scalar()> element) {
  if (is_listed(shape)) return in_order(shape, dtype, may_repeat, element);
  SeededData data{.seed = next() >> 11, .share = 1};
  std::generate_n(std::back_inserter(data.values), 64, element);
  return seeded(shape, dtype, may_repeat, std::move(data));
}

Tensor Draw::in_order(const Ints& shape, DType dtype, bool may_repeat, llvm::function_ref<Scalar()> element) {
  const Tensor tensor = laid_out(shape, dtype, may_repeat);
  const Elements elements(tensor);
  for_each_position(tensor.shape(), [&](Position at) { store_scalar(elements.at(at), dtype, element()); });
  return may_repeat ? maybe_spread_out(tensor) : tensor;
}

Tensor Draw::existing(const Ints& shape, DType dtype, double probability) {
  const auto suits = [&](const Tensor& value) { return value.dtype() == dtype && sizes_of(value) == shape; };
  if (anchor_ && suits(anchor_)) {
    owes_shape_ = owes_dtype_ = false;
    return std::exchange(anchor_, {});
  }
  const auto suited = llvm::to_vector<8>(llvm::make_filter_range(pool_, suits));
  return !suited.empty() && chance(probability) ? among(suited) : Tensor();
}

Tensor Draw::operand(const Ints& shape, DType dtype, bool may_repeat) {
  if (Tensor known = existing(shape, dtype, 0.8)) return known;
  if (is_floating(dtype) && has_arithmetic(dtype) && (style_ != Style::plain || !is_listed(shape))) {
    const Style style = styles_all_ ? style_ : std::exchange(style_, Style::plain);
    return seeded(shape, dtype, may_repeat, reals(shape, dtype, style));
  }
  return filled(shape, dtype, may_repeat, [&] { return element(dtype); });
}

Tensor Draw::logits(const Ints& shape, DType dtype) {
  if (!is_call_ || !is_floating(dtype) || !has_arithmetic(dtype) || chance(0.7)) return tensor(shape, dtype);
  return seeded(shape, dtype, true, reals(shape, dtype, one_of({Style::large, Style::padded, Style::padded})));
}

Tensor Draw::within(const Ints& shape, DType dtype, double low, double high) {
  return filled(shape, dtype, true, [&] { return low + (high - low) * static_cast<double>(between(0, 32)) / 32; });
}

Tensor Draw::image(const Ints& shape, DType dtype) {
  if (shape.size() < 3 || anchor_ || !has_layouts_ || chance(0.5)) return tensor(shape, dtype);
  Ints order = iota(std::ssize(shape));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  const Tensor values = is_listed(shape) ? tensor(shape, dtype) : target(shape, dtype);
  Tensor image = Tensor::on_host(dtype, values.shape()).view(values.shape(), dense_strides(values.shape(), order), 0);
  copy_elements(image, values);
  return image;
}

Tensor Draw::mask(const Ints& shape) {
  if (Tensor known = existing(shape, DType::boolean, 0.9)) return known;
  const double density = one_of({0.0, 0.1, 0.5, 0.5, 0.5, 0.9, 1.0});
  if (is_listed(shape)) return filled(shape, DType::boolean, true, [&] { return Scalar(chance(density)); });
  return seeded(shape, DType::boolean, true,
                {.seed = next() >> 11, .share = density, .values = {true}, .run = one_of({1, 1, 300})});
}

Tensor Draw::index(const Ints& shape, int64_t extent, const IndexArgument& takes) {
  const auto is_wanted = [&](DType each) {
    return options_.index_dtypes.empty() || options_.index_dtypes.contains(each);
  };
  const bool is_narrow =
      takes.dtypes.contains(DType::int32) && is_wanted(DType::int32) && (chance(0.5) || !is_wanted(DType::int64));
  DType dtype = is_narrow ? DType::int32 : DType::int64;
  if (slips()) dtype = one_of({DType::int32, DType::int32, DType::int16, DType::float32});

  if (Tensor known = anchor_ ? Tensor() : existing(shape, dtype, 0.5)) return known;

  const bool wraps = takes.negatives == Negatives::wrapped;
  const double negatives = wraps ? one_of({0.0, 0.3, 0.3, 1.0}) : 0;
  const int64_t last = std::max<int64_t>(extent - 1, 0);
  const int64_t count = product(to_shape(shape)).value();
  const int64_t wrong = count > 0 && (slips() || slips()) ? between(0, count - 1) : -1;
  // The indices are spread evenly, rise, crowd into two places, or lie at the ends of the range.
  const int64_t pattern = one_of({0, 0, 0, 0, 1, 2, 3});
  const int64_t hot = between(0, last);
  const auto outside = [&] {
    // The last choice, 2^32, looks in range to a backend that truncates indices to 32 bits.
    return one_of<int64_t>({extent, extent, -extent - 1, wraps ? extent + 1 : -1, wraps ? extent : -extent, INT32_MAX,
                            dtype == DType::int64 ? INT64_C(1) << 32 : INT32_MIN});
  };
  if (!is_listed(shape)) {
    SeededData data{.seed = next() >> 11,
                    .low = negatives > 0 ? -static_cast<double>(extent) : 0,
                    .count = (last + 1) * (negatives > 0 && negatives < 1 ? 2 : 1),
                    .rises = pattern == 1};
    if (wrong >= 0) {
      data.share = 2 / static_cast<double>(count);
      data.values = {outside()};
    } else if (pattern >= 2) {
      data.share = one_of({0.5, 1.0});
      data.values = {pattern == 2 ? hot : 0, last};
      data.run = one_of({1, 100, 1000});
    }
    return seeded(shape, dtype, true, std::move(data));
  }
  int64_t position = -1;
  return in_order(shape, dtype, true, [&]() -> Scalar {
    if (++position == wrong) return outside();
    const int64_t value = pattern == 0   ? between(0, last)
                          : pattern == 1 ? position % (last + 1)
                          : pattern == 2 ? std::min(hot + between(0, 1), last)
                                         : last * between(0, 1);
    return chance(negatives) ? value - extent : value;
  });
}

}  // namespace primref
