#include "distribution.h"

#include <primref/conform/subject.h>
#include <primref/core/elements.h>
#include <primref/prims/random.h>

#include <numeric>
#include <set>

#include "memory.h"
#include "rounding.h"

namespace primref {
namespace {

constexpr int kDraws = 15;
constexpr double kFalseAlarms = 1e-9;

/// In row-major order, with a complex number as its two parts.
using Sample = std::vector<double>;

Sample parts_of(const Tensor& tensor) {
  Sample parts;
  for (const Complex value : values_of<Complex>(tensor)) {
    parts.push_back(value.real());
    if (is_complex(tensor.dtype())) parts.push_back(value.imag());
  }
  return parts;
}

Sample drawn(const Invocation& call, size_t result, uint64_t seed, RandomStream::Extreme extreme = {}) {
  RandomStream stream(seed);
  stream.extreme = extreme;
  const Invocation copy = call.on_storages(copy_of);
  return parts_of(with_written_arguments(copy, eager_subject(reference_backend())(copy))[result].tensor());
}

/// Where each element comes from one draw, the least and the greatest draws bound it.
std::optional<std::string> outside_range(const Invocation& call, size_t result, const Sample& actual, DType dtype) {
  const Tensors operands = call.tensors();
  if (operands.size() > 2) return std::nullopt;
  Sample least = drawn(call, result, 0, RandomStream::Extreme::least);
  Sample greatest = drawn(call, result, 0, RandomStream::Extreme::greatest);
  if (call.definition()->gives_positions) {
    least.assign(least.size(), 0);
    greatest.assign(least.size(), operands.front().shape().back().typical() - 1);
  } else if (operands.empty()) {
    least.assign(least.size(), std::ranges::min(least));
    greatest.assign(least.size(), std::ranges::max(greatest));
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(least[i]) || std::isnan(greatest[i])) continue;
    const auto [low, high] = std::minmax(least[i], greatest[i]);
    const double slack =
        is_exact(dtype) ? 0 : 4 * rounding::ulp(std::max(rounding::magnitude(low), rounding::magnitude(high)), dtype);
    if (!(actual[i] >= low - slack && actual[i] <= high + slack))
      return fmt::format("value {} in row-major order is {}, but every draw lies in [{}, {}]", i, actual[i], low, high);
  }
  return std::nullopt;
}

/// A rank test. If the backend is right, its score is equally likely to be any of the scores in a row.
class Evidence {
 public:
  /// `scores[0]` is the backend's score, and the others are the reference's.
  void add(llvm::ArrayRef<double> scores) {
    const double mean = std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(scores.size());
    total_ += scores.front() - mean;
    for (const double score : scores) variance_ += (score - mean) * (score - mean) / static_cast<double>(scores.size());
  }
  /// By Bernstein's inequality.
  bool is_conclusive() const {
    return total_ * total_ > -2 * std::log(kFalseAlarms / 4) * (variance_ + kDraws * std::abs(total_) / 3);
  }
  bool is_high() const { return total_ > 0; }

 private:
  double total_ = 0;
  double variance_ = 0;
};

/// Ranks each element among the reference's draws of the same element. Values that differ only by rounding count as
/// equal.
std::optional<std::string> out_of_rank(llvm::ArrayRef<Sample> samples, DType dtype) {
  Evidence location;
  Evidence spread;
  // Elements that share one draw, as a dropped channel's do, rank alike and count once.
  std::set<Sample> seen;
  for (size_t i = 0; i < samples.front().size(); ++i) {
    Sample ranks;
    Sample distances;
    for (const Sample& own : samples) {
      const double slack = is_exact(dtype) ? 0 : 4 * rounding::ulp(rounding::magnitude(own[i]), dtype);
      double rank = 0;
      for (const Sample& other : samples)
        rank += other[i] < own[i] - slack ? 0.5 : other[i] > own[i] + slack ? -0.5 : 0;
      ranks.push_back(rank);
      distances.push_back(std::abs(rank));
    }
    if (!seen.insert(ranks).second) continue;
    location.add(ranks);
    spread.add(distances);
  }
  if (location.is_conclusive()) return fmt::format("its draws are too {}", location.is_high() ? "large" : "small");
  if (spread.is_conclusive()) return fmt::format("its draws vary too {}", spread.is_high() ? "much" : "little");
  return std::nullopt;
}

/// For a result of zeros: how many of its elements are zero in none of the reference's draws. Elements that share their
/// draws rank alike, and count once.
int64_t unlikely_zeros(llvm::ArrayRef<Sample> samples) {
  if (!llvm::all_of(samples.front(), [](double value) { return value == 0; })) return 0;
  const llvm::ArrayRef<Sample> draws = samples.drop_front();
  std::set<Sample> seen;
  for (size_t i = 0; i < samples.front().size(); ++i) {
    if (llvm::any_of(draws, [&](const Sample& draw) { return draw[i] == 0; })) continue;
    Sample ranks;
    for (const Sample& own : draws)
      ranks.push_back(
          static_cast<double>(llvm::count_if(draws, [&](const Sample& other) { return other[i] < own[i]; })));
    seen.insert(std::move(ranks));
  }
  return std::ssize(seen);
}

}  // namespace

bool draws_random_numbers(const Invocation& call) {
  const Op* op = call.definition();
  return op != nullptr && op->is_random != nullptr && op->is_random(call.completed().flattened());
}

DistributionVerdict judge_distribution(const Invocation& call, size_t result, const Tensor& actual) {
  std::vector<Sample> samples{parts_of(actual)};
  if (auto problem = outside_range(call, result, samples.front(), actual.dtype())) return {problem};
  for (uint64_t seed = 1; seed <= kDraws; ++seed) samples.push_back(drawn(call, result, seed));
  // By chance, the backend's draw is the only zero among all draws at most once in `kDraws + 1` times.
  const int64_t zeros = unlikely_zeros(samples);
  if (std::pow(kDraws + 1, -zeros) < kFalseAlarms) return {"its draws are all zero"};
  return {out_of_rank(samples, actual.dtype()), zeros > 0};
}

}  // namespace primref
