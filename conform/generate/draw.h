// Random tensors and arguments for one case.
#pragma once

#include <primref/conform/generate.h>
#include <primref/core/elements.h>

namespace primref {

class Draw {
 public:
  /// The kinds of floating values that real models have, and that kernels get wrong.
  enum class Style : uint8_t { plain, large, large_mean, tiny, positive, duplicates, padded };

  /// The first choices are made by `bytes`, for as long as they last.
  Draw(const GeneratorOptions& options, uint64_t number, std::string_view bytes = {});

  /// Starts on another call. `rarity`, from 0 to 1, scales how often it is large or has huge strides.
  void restart(double rarity);
  /// The seeds of the call's large tensors.
  const std::vector<SeededData>& seeds() const { return seeds_; }
  /// Starts on a step of a program. Its first shape, dtype and tensor are those of `anchor` where the op allows, and
  /// its other tensors often come from `pool`. Nothing slips.
  void restart_at(Tensor anchor, llvm::ArrayRef<Tensor> pool);
  /// Whether the case is one of those that may be invalid.
  bool is_sloppy() const { return is_sloppy_; }
  /// Stops drawing invalid arguments, for calls that PyTorch does not check.
  void be_careful() { is_sloppy_ = false; }

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(next() % (high - low + 1)); }
  bool chance(double probability) { return uniform() < probability; }
  template <class T>
  T one_of(std::initializer_list<T> items) {
    return items.begin()[between(0, std::ssize(items) - 1)];
  }
  template <class Range>
  const auto& among(const Range& items) {
    return items[between(0, std::ssize(items) - 1)];
  }
  /// Whether to get this detail wrong. Most cases get none wrong.
  bool slips() { return is_sloppy_ && chance(0.2); }
  Ints permutation(int64_t count);

  /// Mostly tiny. In some cases, up to three lie around a power of two.
  int64_t size();
  int64_t small_size();
  /// On or next to a power of two with an exponent from `low` to `high`, or sometimes between two.
  int64_t size_around(int64_t low, int64_t high);
  Ints shape(int64_t least = 0, int64_t most = 3);
  /// The shape, unless it slips.
  Ints near(Ints shape);
  /// A shape that broadcasts to the given one.
  Ints narrower(const Ints& shape);
  int64_t dim(int64_t rank);
  /// Some of the dims, in any order.
  Ints dims(int64_t rank);

  DType dtype(Category lowest = Category::boolean, Category highest = Category::complex);
  DType floating() { return dtype(Category::floating, Category::floating); }
  /// float32 or float64.
  DType precise();
  /// The same, unless it slips.
  DType like(DType same) { return slips() ? dtype() : same; }
  /// No extreme values from here on.
  void tame() { has_extremes_ = false; }
  /// No large or tiny floating operands from here on.
  void keep_plain() { style_ = Style::plain; }
  /// From here on, floating values lie on a grid so coarse that their sums are exact in any order.
  void keep_sums_exact() { has_fractions_ = false; }
  Scalar number(DType dtype);

  Tensor tensor(const Ints& shape, DType dtype) { return operand(shape, dtype, true); }
  /// A tensor that can be written, because no element repeats.
  Tensor target(const Ints& shape, DType dtype) { return operand(shape, dtype, false); }
  /// What a softmax takes: often large, or padded with minus infinity.
  Tensor logits(const Ints& shape, DType dtype);
  /// Values from a range, in 32 even steps.
  Tensor within(const Ints& shape, DType dtype, double low, double high);
  /// Often with its channels last.
  Tensor image(const Ints& shape, DType dtype);
  Tensor mask(const Ints& shape);
  /// Positions in a dim of `extent`, in a dtype that the op takes.
  Tensor index(const Ints& shape, int64_t extent, const IndexArgument& takes);
  /// A tensor in any of the layouts that views give. A large one is made of a few dozen of the elements.
  Tensor filled(const Ints& shape, DType dtype, bool may_repeat, llvm::function_ref<Scalar()> element);
  /// The same for elements that depend on those before them.
  Tensor in_order(const Ints& shape, DType dtype, bool may_repeat, llvm::function_ref<Scalar()> element);
  Tensor seeded(const Ints& shape, DType dtype, bool may_repeat, SeededData data);
  /// Floating values of the case's style.
  SeededData reals(const Ints& shape, DType dtype) { return reals(shape, dtype, style_); }
  SeededData reals(const Ints& shape, DType dtype, Style style);

 private:
  uint64_t next();
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  Ints long_sizes(double rarity);
  Scalar element(DType dtype);
  double extreme(DType dtype);
  Tensor operand(const Ints& shape, DType dtype, bool may_repeat);
  /// Full of zeros.
  Tensor laid_out(const Ints& shape, DType dtype, bool may_repeat);
  /// A few cases have one small tensor whose elements lie more than 2^31 apart.
  Tensor maybe_spread_out(const Tensor& tensor);
  double real(DType dtype);
  /// A value of the program that has this type, or nothing.
  Tensor existing(const Ints& shape, DType dtype, double probability);

  const GeneratorOptions& options_;
  uint64_t state_;
  std::string_view bytes_;
  bool is_sloppy_;
  bool has_extremes_ = false;
  bool has_fractions_ = true;
  bool has_layouts_ = false;
  /// The long sizes that are still to be used.
  Ints long_sizes_;
  bool is_large_ = false;
  bool owes_huge_stride_ = false;
  /// The style of the first floating operand, or with `styles_all_` of every operand.
  Style style_ = Style::plain;
  bool styles_all_ = false;
  std::vector<SeededData> seeds_;
  /// False in a program.
  bool is_call_ = false;

  Tensor anchor_;
  bool owes_shape_ = false;
  bool owes_dtype_ = false;
  llvm::ArrayRef<Tensor> pool_;
};

/// The position of a dim in a shape, even of one that is out of range.
inline int64_t place_of(int64_t dim, const Ints& shape) {
  return mod(dim, std::max<int64_t>(std::ssize(shape), 1)).value();
}
inline int64_t extent_of(int64_t dim, const Ints& shape) { return shape.empty() ? 1 : shape[place_of(dim, shape)]; }
inline Ints with_extent(Ints shape, int64_t dim, int64_t extent) {
  if (!shape.empty()) shape[place_of(dim, shape)] = extent;
  return shape;
}
inline Ints sizes_of(const Tensor& tensor) { return concrete(tensor.shape()); }
inline Ints joined_sizes(Ints front, llvm::ArrayRef<int64_t> back) {
  front.append(back.begin(), back.end());
  return front;
}

}  // namespace primref
