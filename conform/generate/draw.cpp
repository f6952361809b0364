#include "draw.h"

#include <cstring>

#include "check/rounding.h"

namespace primref {

Draw::Draw(const GeneratorOptions& options, uint64_t number, std::string_view bytes)
    : options_(options), state_(options.seed) {
  state_ = next() + number;
  state_ = next();
  bytes_ = bytes;
  is_sloppy_ = chance(0.3);
}

void Draw::restart(int64_t longest) {
  has_extremes_ = chance(0.15);
  has_fractions_ = chance(0.5);
  has_layouts_ = chance(0.5);
  const auto around = [&](int64_t low, int64_t high) { return (INT64_C(1) << between(low, high)) + between(-1, 1); };
  const double scale = uniform();
  long_sizes_.clear();
  if (scale < 0.002) {
    long_sizes_ = chance(0.5) ? Ints{around(15, 17)} : Ints{around(8, 10), around(6, 7)};
  } else if (scale < 0.03) {
    long_sizes_ = {around(7, 11)};
  } else if (scale < 0.3) {
    long_sizes_ = chance(0.7) ? Ints{around(3, 6)} : Ints{around(3, 5), around(3, 4)};
  }
  if (surely(product(to_shape(long_sizes_)) > longest)) long_sizes_ = {std::min(long_sizes_.front(), longest)};
  is_large_ = scale < 0.03;
}

void Draw::restart_at(Tensor anchor, llvm::ArrayRef<Tensor> pool) {
  is_sloppy_ = has_extremes_ = false;
  has_layouts_ = options_.strided && chance(0.25);
  owes_shape_ = owes_dtype_ = static_cast<bool>(anchor);
  anchor_ = std::move(anchor);
  pool_ = pool;
}

/// SplitMix64.
uint64_t Draw::next() {
  if (!bytes_.empty()) {
    state_ = static_cast<uint8_t>(bytes_.front());
    bytes_.remove_prefix(1);
  }
  uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

Ints Draw::permutation(int64_t count) {
  Ints order = iota(count);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
  return order;
}

int64_t Draw::small_size() {
  if (is_large_) return between(1, 2);
  return chance(0.04) ? 0 : one_of({1, 1, 2, 2, 2, 3, 3, 3, 4, 5});
}

int64_t Draw::size() { return !long_sizes_.empty() && chance(0.45) ? long_sizes_.pop_back_val() : small_size(); }

Ints Draw::shape(int64_t least, int64_t most) {
  if (std::exchange(owes_shape_, false) && anchor_.rank() >= least && anchor_.rank() <= most + (least < most ? 1 : 0))
    return sizes_of(anchor_);
  Ints sizes(least == 0 && chance(0.08) ? 0 : between(std::min(std::max<int64_t>(least, 1), most), most));
  for (int64_t& each : llvm::reverse(sizes)) each = size();
  return sizes;
}

Ints Draw::near(Ints shape) {
  if (!slips()) return shape;
  if (shape.empty() || chance(0.25)) {
    shape.push_back(between(1, 2));
  } else if (chance(0.3)) {
    shape.erase(shape.begin());
  } else {
    ++shape[between(0, std::ssize(shape) - 1)];
  }
  return shape;
}

Ints Draw::narrower(const Ints& shape) {
  Ints kept(shape.begin() + (chance(0.25) ? between(0, std::ssize(shape)) : 0), shape.end());
  for (int64_t& size : kept) size = chance(0.15) ? 1 : size;
  return near(kept);
}

int64_t Draw::dim(int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  return slips() ? one_of({count, -count - 1}) : between(-count, count - 1);
}

Ints Draw::dims(int64_t rank) {
  Ints dims = permutation(rank);
  dims.resize(between(0, rank));
  for (int64_t& each : dims) each -= chance(0.3) ? rank : 0;
  if (slips()) dims.push_back(dim(rank));
  return dims;
}

DType Draw::dtype(Category lowest, Category highest) {
  if (std::exchange(owes_dtype_, false) && category(anchor_.dtype()) >= lowest && category(anchor_.dtype()) <= highest)
    return anchor_.dtype();
  llvm::SmallVector<DType, 24> allowed;
  llvm::SmallVector<DType, 24> suited;
  for (const DType each : all_dtypes()) {
    if (options_.dtypes.empty() ? !has_arithmetic(each) : !options_.dtypes.contains(each)) continue;
    allowed.append(each == DType::float32 ? 4 : 1, each);
    if (category(each) >= lowest && category(each) <= highest) suited.append(each == DType::float32 ? 4 : 1, each);
  }
  const auto& pool = suited.empty() || slips() ? allowed : suited;
  return pool[between(0, std::ssize(pool) - 1)];
}

DType Draw::precise() {
  const DType drawn = floating();
  const DType wider = accumulator(drawn);
  return options_.dtypes.empty() || options_.dtypes.contains(wider) ? wider : drawn;
}

double Draw::real(DType dtype) {
  if (has_extremes_ && has_arithmetic(dtype) && chance(0.2)) {
    const double least = std::ldexp(1.0, rounding::format_of(dtype).least_exponent);
    const double sign = one_of({-1.0, 1.0});
    // Complex arithmetic overflows at different points in different libraries.
    if (is_complex(dtype)) return sign * one_of({0.0, 0.0, 1024.0, 0x1p-10});
    // The last two overflow only on the way, in a square or an exponential.
    const double largest = largest_finite(dtype);
    return sign * one_of<double>({0, 0, INFINITY, NAN, largest, least, least / 4, 1000.25, 2 * std::sqrt(largest), 90});
  }
  return has_fractions_ ? 8 * uniform() - 4 : static_cast<double>(between(-8, 8)) / 2;
}

Scalar Draw::element(DType dtype) {
  if (dtype == DType::boolean) return chance(0.5);
  if (is_complex(dtype)) return Complex{real(dtype), real(dtype)};
  if (is_floating(dtype)) return real(dtype);
  const auto [low, high] = integer_range(dtype);
  return has_extremes_ && chance(0.2) ? one_of({low, low + 1, high - 1, high, high / 2})
                                      : between(std::max<int64_t>(low, -9), 9);
}

Scalar Draw::number(DType dtype) {
  if (slips()) return one_of<Scalar>({300, 70000, -3, 2.5, true, is_half(dtype) ? Scalar(1e6) : Complex(1, 2)});
  return is_exact(dtype) || chance(0.6) ? element(dtype) : Scalar(between(-3, 3));
}

Tensor Draw::filled(const Ints& shape, DType dtype, bool may_repeat, llvm::function_ref<Scalar()> element) {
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
  const Elements elements(tensor);
  for_each_position(tensor.shape(), [&](Position at) { store_scalar(elements.at(at), dtype, element()); });
  return tensor;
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

Tensor Draw::tensor(const Ints& shape, DType dtype) {
  if (Tensor known = existing(shape, dtype, 0.8)) return known;
  return filled(shape, dtype, true, [&] { return element(dtype); });
}

Tensor Draw::target(const Ints& shape, DType dtype) {
  if (Tensor known = existing(shape, dtype, 0.8)) return known;
  return filled(shape, dtype, false, [&] { return element(dtype); });
}

Tensor Draw::within(const Ints& shape, DType dtype, double low, double high) {
  return filled(shape, dtype, true, [&] { return low + (high - low) * static_cast<double>(between(0, 32)) / 32; });
}

Tensor Draw::image(const Ints& shape, DType dtype) {
  if (shape.size() < 3 || anchor_ || !has_layouts_ || chance(0.5)) return tensor(shape, dtype);
  Ints order = iota(std::ssize(shape));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  const Tensor values = tensor(shape, dtype);
  Tensor image = Tensor::on_host(dtype, values.shape()).view(values.shape(), dense_strides(values.shape(), order), 0);
  copy_elements(image, values);
  return image;
}

Tensor Draw::mask(const Ints& shape) {
  if (Tensor known = existing(shape, DType::boolean, 0.9)) return known;
  const double density = one_of({0.0, 0.1, 0.5, 0.5, 0.5, 0.9, 1.0});
  return filled(shape, DType::boolean, true, [&] { return Scalar(chance(density)); });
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
  // Spread evenly, rising, crowded into two places, or at the ends.
  const int64_t pattern = one_of({0, 0, 0, 0, 1, 2, 3});
  const int64_t hot = between(0, last);
  int64_t position = -1;
  return filled(shape, dtype, true, [&]() -> Scalar {
    if (++position == wrong) {
      // The last is in range only once it has been cut to 32 bits.
      return one_of<int64_t>({extent, extent, -extent - 1, wraps ? extent + 1 : -1, wraps ? extent : -extent, INT32_MAX,
                              dtype == DType::int64 ? INT64_C(1) << 32 : INT32_MIN});
    }
    const int64_t value = pattern == 0   ? between(0, last)
                          : pattern == 1 ? position % (last + 1)
                          : pattern == 2 ? std::min(hot + between(0, 1), last)
                                         : last * between(0, 1);
    return chance(negatives) ? value - extent : value;
  });
}

}  // namespace primref
