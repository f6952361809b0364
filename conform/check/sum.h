// How far rounding can move a sum whose order is not known.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "rounding.h"

namespace primref {

/// Each addition rounds a partial sum, and no partial sum exceeds the larger of the positive and the negative terms'
/// totals. Independent roundings add up to about the square root of their number. Equal terms all round the same way,
/// and so do terms that are too small to count, so that drift is worked out from the terms themselves.
class Sum {
 public:
  enum class Order : uint8_t {
    any,
    /// The bound need hold only for most elements of a result, so partial sums are assumed to cancel as the total does.
    usual,
  };

  /// `dtype` is that of the partial sums.
  explicit Sum(DType dtype, Order order = Order::any) : dtype_(dtype), order_(order) {}

  void clear();
  /// An infinity or a NaN is left out, since no rounding changes it.
  void add(double term) {
    if (!std::isfinite(term)) term = 0;
    terms_.push_back(term);
    if (term != 0) ++(std::exchange(latest_, term) == term ? repeats_ : changes_);
    total_ += term;
    magnitudes_ += std::abs(term);
    squares_ += term * term;
    largest_prefix_ = std::max(largest_prefix_, std::abs(total_));
  }
  void add(Complex term) {
    add(term.real());
    if (is_complex(dtype_)) add(term.imag());
  }

  int64_t count() const { return std::ssize(terms_) / (is_complex(dtype_) ? 2 : 1); }
  double magnitudes() const { return magnitudes_; }
  /// Whether every partial sum is exact, in every order.
  bool is_exact();
  /// A bound on the rounding error of the additions so far. It takes amortized constant time, so a scan can ask after
  /// each term.
  double rounding();

  /// Up to this many terms, the worst-case bound is no wider than the probabilistic bound.
  static constexpr int64_t kFewTerms = 16;
  /// `Order::usual` narrows a bound by at most this factor, so that even a sum in sorted order mostly stays within the
  /// bound.
  static constexpr double kMostNarrowing = 10;

 private:
  double largest_partial_sum() const;
  double drift(double size);

  /// What the terms lose when they are added to a multiple of `spacing`, or of a half or a quarter of that.
  struct Losses {
    double spacing = 0;
    size_t counted = 0;
    std::array<double, 3> of_positive{};
    std::array<double, 3> of_negative{};
  };

  DType dtype_;
  Order order_;
  std::vector<double> terms_;
  double total_ = 0;
  double magnitudes_ = 0;
  double squares_ = 0;
  double largest_prefix_ = 0;
  /// Among the nonzero terms: the latest term, and how many terms equal or differ from their predecessor.
  double latest_ = 0;
  int64_t repeats_ = 0;
  int64_t changes_ = 0;
  Losses losses_;
  /// The first `quantized_` terms are multiples of `quantum_`.
  double quantum_ = rounding::kAnything;
  size_t quantized_ = 0;
};

}  // namespace primref
