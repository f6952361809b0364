// Whether rounding could change a choice that a program makes. An error bound says nothing beyond such a choice.
#include "error_tracker.h"
#include "programs/program.h"
#include "rounding.h"

namespace primref {
namespace {

using namespace rounding;

struct Estimate {
  double value;
  double error;
};

/// Whether every backend finds the same order among the values, and the same ties.
bool has_one_order(std::vector<Estimate>& estimates) {
  std::ranges::sort(estimates, {}, &Estimate::value);
  const auto could_meet = [](const Estimate& low, const Estimate& high) {
    return std::max(low.error, high.error) > kComputed && high.value - low.value <= low.error + high.error;
  };
  return std::ranges::adjacent_find(estimates, could_meet) == estimates.end();
}

}  // namespace

bool ErrorTracker::is_well_conditioned(const Invocation& call, const Results& results) {
  const auto is_discrete = [](const Value& result) {
    return result.get_if<Tensor>() == nullptr || is_exact(result.tensor().dtype());
  };
  const bool chooses = results.empty() || llvm::any_of(results, is_discrete);
  std::vector<Estimate> estimates{{0, 0}};
  for (const Value& arg : call.flattened()) {
    if (const auto* number = arg.get_if<Scalar>()) estimates.push_back({number->as<Complex>().real(), 0});
  }
  for (const Tensor& operand : call.tensors()) {
    const std::vector<double> errors = values_of<double>(errors_of(operand));
    const std::vector<Complex> values = values_of<Complex>(operand);
    for (size_t i = 0; i < errors.size(); ++i) {
      // With so large an error, a function's values at the ends of the interval no longer bound the function within the
      // interval.
      const double most = is_exact(operand.dtype()) ? 0 : std::max(magnitude(values[i]), 1.0) / 8;
      if (errors[i] < 0 || errors[i] > most) return false;
      // The sign of a computed zero is open, and picks the side of a branch cut.
      if (is_complex(operand.dtype()) && errors[i] > 0 && values[i].real() * values[i].imag() == 0) return false;
      if (chooses && !std::isnan(values[i].real())) estimates.push_back({values[i].real(), errors[i]});
    }
  }
  return !chooses || has_one_order(estimates);
}

bool ErrorTracker::uses_doubtful_positions(const Invocation& call) {
  const Op& op = *call.definition();
  const bool carries_errors = op.kind == OpKind::view || op.kind == OpKind::move || op.kind == OpKind::copy;
  for (const auto& [tensor, is_index] : llvm::zip(call.tensors(), call.index_roles())) {
    if (!is_integer(tensor.dtype()) || (carries_errors && !is_index)) continue;
    for (const double error : values_of<double>(errors_of(tensor))) {
      if (error < 0 ? contenders[static_cast<size_t>(-error) - 1].size() > 1 : is_index && error > kComputed)
        return true;
    }
  }
  return false;
}

/// The rule of an op such as `argmax` compares each value with the extreme, which would leave every position in doubt.
/// So the op is rerun with each value moved to an end of its error interval. Each bit of an element's row-major
/// position picks the end in one pair of trials, so any two elements move both towards and away from each other.
void ErrorTracker::track_positions(const Invocation& call, const Tensor& positions) {
  const Tensor self = call.tensors().front();
  if (!is_floating(self.dtype())) return;
  const std::vector<double> shifts = values_of<double>(errors_of(self));
  if (llvm::none_of(shifts, [](double error) { return error > kComputed; })) return;
  const Tensor errors = errors_of(positions);
  update(errors, [](Position, double error) { return std::min(error, 0.0); });
  const Elements expected(positions);
  for (int trial = 0; trial < 2 * static_cast<int>(std::bit_width(shifts.size())); ++trial) {
    const Tensor moved = contiguous_copy(self, DType::float64);
    for (size_t place = 0; place < shifts.size(); ++place) {
      const bool rises = (place >> trial / 2 & 1) == static_cast<size_t>(trial % 2);
      moved.data_as<double>()[place] += (rises ? 1 : -1) * std::clamp(shifts[place], 0.0, largest_finite(self.dtype()));
    }
    const Invocation again = call.map([&](const Tensor& tensor) {
      if (tensor.id() == self.id()) return moved;
      return is_floating(tensor.dtype()) ? widened(tensor, 0) : tensor;
    });
    const Tensor found = again.apply(plain_).back().tensor();
    if (!same(found.shape(), positions.shape())) {
      has_held = false;
      return;
    }
    const Elements actual(found);
    update(errors, [&](Position at, double error) {
      return actual.get<int64_t>(at) == expected.get<int64_t>(at) ? error : kAnything;
    });
  }
}

bool is_well_conditioned(const Invocation& program) {
  ErrorTracker tracker;
  try {
    tracker.run(program.on_storages(copy_of));
  } catch (const Error& error) {
    if (!error.is_refusal()) throw;
  }
  return tracker.has_held;
}

}  // namespace primref
