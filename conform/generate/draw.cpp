#include "draw.h"

#include <primref/prims/random.h>

namespace primref {
namespace {

/// The exponent of the longest dims.
constexpr int64_t kHighest = 17;

}  // namespace

Draw::Draw(const GeneratorOptions& options, uint64_t number, std::string_view bytes)
    : options_(options), state_(options.seed) {
  state_ = next() + number;
  state_ = next();
  bytes_ = bytes;
  is_sloppy_ = chance(0.3);
}

void Draw::restart(double rarity) {
  is_call_ = true;
  seeds_.clear();
  has_extremes_ = chance(0.15);
  has_fractions_ = chance(0.5);
  has_layouts_ = chance(0.5);
  long_sizes_ = long_sizes(rarity);
  if (options_.max_elements && surely(product(to_shape(long_sizes_)) > *options_.max_elements)) long_sizes_.clear();
  is_large_ = surely(product(to_shape(long_sizes_)) > 1100);
  owes_huge_stride_ = options_.huge_strides && options_.strided && !options_.max_elements && chance(0.02 * rarity);
  const bool is_long = surely(product(to_shape(long_sizes_)) > 100);
  style_ =
      chance(is_long ? 0.5 : 0.75)
          ? Style::plain
          : one_of({Style::large, Style::large_mean, Style::tiny, Style::positive, Style::positive, Style::duplicates});
  styles_all_ = chance(0.5);
}

/// Kernels change their ways at powers of two: vectors, blocks, tiles, threads, and the limits of a grid.
int64_t Draw::size_around(int64_t low, int64_t high) {
  const int64_t exponent = between(low, high);
  const int64_t power = INT64_C(1) << exponent;
  // Sometimes fill much of the last block, so that a kernel that drops the block makes a large error.
  return power + (exponent < kHighest && chance(0.25) ? between(2, power - 2) : one_of({-1, 0, 1, 1}));
}

Ints Draw::long_sizes(double rarity) {
  if (rarity > 0) {
    // Larger sizes take longer to check, so they are drawn more rarely.
    double scale = uniform() / rarity;
    const auto falls_in = [&](double share) { return (scale -= share) < 0; };
    if (falls_in(0.007)) return {size_around(16, kHighest)};
    if (falls_in(0.007)) return {size_around(13, 15)};
    if (falls_in(0.02)) return {size_around(10, 12)};
    if (falls_in(0.06)) return {size_around(7, 9)};
    if (falls_in(0.02)) return {size_around(6, 8), size_around(6, 8)};
    if (falls_in(0.005)) return {size_around(4, 7), size_around(4, 7), size_around(4, 6)};
    if (falls_in(0.006)) {
      const int64_t first = between(3, kHighest - 3);
      return {size_around(first, first), size_around(3, kHighest - first)};
    }
  }
  if (chance(0.72)) return {};
  return chance(0.7) ? Ints{size_around(3, 6)} : Ints{size_around(3, 5), size_around(3, 4)};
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
  return split_mix(state_ += kSplitMixStep, 0);
}

Ints Draw::permutation(int64_t count) {
  Ints order = iota(count);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
  return order;
}

int64_t Draw::small_size() {
  if (is_large_) return one_of({1, 1, 2, 2, 3});
  return chance(0.04) ? 0 : one_of({1, 1, 2, 2, 2, 3, 3, 3, 4, 5});
}

int64_t Draw::size() {
  const bool is_long = !long_sizes_.empty() && chance(long_sizes_.size() > 1 ? 0.6 : 0.5);
  return is_long ? long_sizes_.pop_back_val() : small_size();
}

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

Scalar Draw::number(DType dtype) {
  if (slips()) return one_of<Scalar>({300, 70000, -3, 2.5, true, is_half(dtype) ? Scalar(1e6) : Complex(1, 2)});
  return is_exact(dtype) || chance(0.6) ? element(dtype) : Scalar(between(-3, 3));
}

}  // namespace primref
