#include "sum.h"

namespace primref {

using namespace rounding;

void Sum::clear() {
  std::vector<double> room = std::move(terms_);
  room.clear();
  *this = Sum(dtype_, order_);
  terms_ = std::move(room);
}

double Sum::largest_partial_sum() const {
  return is_complex(dtype_) ? magnitudes_ : magnitudes_ / 2 + std::abs(total_) / 2;
}

bool Sum::is_exact() {
  const double size = largest_partial_sum();
  while (sums_exactly(size, quantum_, dtype_)) {
    if (quantized_ == terms_.size()) return true;
    quantum_ = std::min(quantum_, quantum(terms_[quantized_++]));
  }
  return false;
}

double Sum::rounding() {
  const int64_t steps = std::max<int64_t>(count() - 1, 0);
  double size = largest_partial_sum();
  const double worst = after_steps(steps, size, dtype_);
  if (steps <= 4 || size * (1 + 2 * ulp(std::sqrt(steps), dtype_)) > largest_finite(dtype_)) return worst;
  if (order_ == Order::usual && steps > kFewTerms && !is_complex(dtype_))
    size = std::min(size, largest_prefix_ + std::sqrt(squares_) + size / kMostNarrowing);
  // A rounding error has a standard deviation of at most ulp / sqrt(12), so this is seven standard deviations of the
  // sum's error.
  const double scatter = 2 * std::sqrt(steps) * after_steps(1, size, dtype_);
  return std::min(worst, scatter + (steps > kFewTerms ? 2 * drift(size) : 0));
}

double Sum::drift(double size) {
  const auto [digits, least_exponent] = format_of(dtype_);
  if (size >= std::ldexp(losses_.spacing, digits))
    losses_ = {.spacing = std::ldexp(1.0, std::max(std::ilogb(size), least_exponent) + 1 - digits)};
  // Doubles in [base, 2 * base) are `spacing` apart, so adding a term to `base` rounds the term to that spacing.
  const double base = losses_.spacing * 0x1p52;
  for (; losses_.counted < terms_.size(); ++losses_.counted) {
    const double term = std::abs(terms_[losses_.counted]);
    double start = base;
    for (double& lost : terms_[losses_.counted] < 0 ? losses_.of_negative : losses_.of_positive) {
      lost += start + term - start - term;
      start /= 2;
    }
  }
  // A kernel may scale equal terms before adding them. Their rounding errors are then unknown, but all have the same
  // sign.
  double most = repeats_ > changes_ ? static_cast<double>(repeats_) * losses_.spacing / 4 : 0;
  for (size_t i = 0; i < losses_.of_positive.size(); ++i)
    most = std::max(most, std::abs(losses_.of_positive[i]) + std::abs(losses_.of_negative[i]));
  return most;
}

}  // namespace primref
