#include <cstring>

#include "error_tracker.h"
#include "memory.h"

namespace primref {
namespace {

/// Gives a computation's calls to the tracker one by one, as a program's nodes go.
class TrackingBuilder : public EagerBuilder {
 public:
  explicit TrackingBuilder(ErrorTracker& tracker) : EagerBuilder(tracker), tracker_(tracker) {}

  Results call(const Op& op, Args args) override {
    op.signature.complete(args, op.takes_numbers);
    return tracker_.run_step(Invocation::of(op, std::move(args)));
  }

 private:
  ErrorTracker& tracker_;
};

}  // namespace

bool is_same_element(const std::byte* a, const std::byte* b, DType dtype) {
  if (std::memcmp(a, b, size_of(dtype)) == 0) return true;
  if (is_exact(dtype)) return false;
  if (!is_complex(dtype)) return std::isnan(load<double>(a, dtype)) && std::isnan(load<double>(b, dtype));
  const DType part = real_dtype(dtype);
  return is_same_element(a, b, part) && is_same_element(a + size_of(part), b + size_of(part), part);
}

Bounds::Bounds(const Invocation& call, llvm::ArrayRef<BoundOverride> overrides, bool flushes_subnormals)
    : Bounds(Accuracy{overrides.vec(), flushes_subnormals}, call) {}

Bounds::Bounds(Accuracy accuracy, Invocation call) : accuracy_(std::move(accuracy)) {
  run_ = [call = std::move(call)](ErrorTracker& tracker) {
    const Invocation copy = call.on_storages(copy_of);
    for (const Tensor& tensor : copy.tensors()) tracker.allow_flushing(tensor);
    return with_written_arguments(copy, tracker.run(copy));
  };
  derive();
}

Bounds::Bounds(Accuracy accuracy, Computation computation) : accuracy_(std::move(accuracy)) {
  run_ = [computation = std::move(computation)](ErrorTracker& tracker) {
    TrackingBuilder builder(tracker);
    return computation(builder);
  };
  derive();
}

Tensors Bounds::errors_of_results(ErrorTracker& tracker) const {
  Tensors errors;
  for (const Value& result : run_(tracker)) {
    const auto* tensor = result.get_if<Tensor>();
    errors.push_back(tensor != nullptr ? tracker.errors_of(*tensor) : make_tensor(DType::float64, {}, {0}));
  }
  return errors;
}

void Bounds::derive() {
  for (const auto trusts : {ErrorTracker::TrustsExactSums::yes, ErrorTracker::TrustsExactSums::no}) {
    ErrorTracker tracker(accuracy_, Sum::Order::any, trusts);
    errors_ = errors_of_results(tracker);
    contenders_ = std::move(tracker.contenders);
    is_well_conditioned_ = tracker.has_held;
    has_long_sum_ = tracker.has_long_sum;
    if (!tracker.has_trusted_wrongly) break;
  }
}

std::optional<double> Bounds::error_at(size_t result, Position at) const {
  if (result >= errors_.size() || errors_[result].rank() != std::ssize(at)) return std::nullopt;
  const Tensor& errors = errors_[result];
  int64_t offset = 0;
  for (size_t dim = 0; dim < at.size(); ++dim) {
    if (at[dim] >= errors.shape()[dim].value()) return std::nullopt;
    offset += at[dim] * errors.strides()[dim].value();
  }
  return errors.data_as<double>()[offset];
}

double Bounds::distance(size_t result, Position at) const { return std::max(error_at(result, at).value_or(0), 0.0); }

std::optional<std::string> Bounds::spread_problem(size_t result, const Tensor& expected, const Tensor& actual) {
  // With fewer elements, the spread of the errors is too noisy to judge.
  constexpr int64_t kFewestElements = 64;
  const int64_t count = expected.numel().value();
  if (!has_long_sum_ || count < kFewestElements || !is_floating(expected.dtype()) || result >= errors_.size() ||
      !same(errors_[result].shape(), expected.shape()))
    return std::nullopt;
  const Elements want(expected);
  const Elements got(actual);
  const auto count_beyond = [&](const Tensor& errors, double share) {
    const Elements bounds(errors);
    int64_t beyond = 0;
    for_each_position(expected.shape(), [&](Position at) {
      const auto bound = bounds.get<double>(at);
      beyond += bound > 0 && std::abs(got.get<double>(at) - want.get<double>(at)) > share * bound ? 1 : 0;
    });
    return beyond;
  };
  // The usual bound is at least this share of the full bound. So most results pass here, without a second run of the
  // tracker.
  if (2 * count_beyond(errors_[result], 1 / Sum::kMostNarrowing) <= count) return std::nullopt;
  if (usual_errors_.empty()) {
    ErrorTracker tracker(accuracy_, Sum::Order::usual);
    usual_errors_ = errors_of_results(tracker);
  }
  const int64_t beyond = count_beyond(usual_errors_[result], 1);
  if (2 * beyond <= count) return std::nullopt;
  return fmt::format(
      "{} of {} elements are further off than sums in {} usually are, so it may work in a lower precision", beyond,
      count, accumulator(expected.dtype()));
}

bool Bounds::admits_zeros(size_t result, const Tensor& expected) {
  const Tensor zeros = ZeroingReference().allocate_for(Tensor::fresh(expected.dtype(), expected.shape()));
  const Elements want(expected);
  const DType dtype = expected.dtype();
  bool admits_all = true;
  for_each_position(expected.shape(), [&](Position at) {
    admits_all = admits_all && (is_same_element(want.at(at), zeros.data(), dtype) ||
                                admits(result, at, want.at(at), zeros.data(), dtype));
  });
  return admits_all && !spread_problem(result, expected, zeros);
}

bool Bounds::admits(size_t result, Position at, const std::byte* expected, const std::byte* actual, DType dtype) const {
  const double error = error_at(result, at).value_or(0);
  if (error < 0) {
    return llvm::any_of(contenders_[static_cast<size_t>(-error) - 1],
                        [&](const Element& rival) { return is_same_element(rival.data(), actual, dtype); });
  }
  if (error == 0) return false;
  const auto want = load<Complex>(expected, dtype);
  // Libraries disagree on what complex arithmetic makes of an infinity or a NaN.
  const bool is_open = !std::isfinite(error) || (is_complex(dtype) && !std::isfinite(std::abs(want)));
  return is_open || rounding::modulus(load<Complex>(actual, dtype) - want) <= error;
}

}  // namespace primref
