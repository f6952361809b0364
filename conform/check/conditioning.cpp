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
      // Where the error is that large, a function's values at the interval's ends no longer bound it.
      const double most = is_exact(operand.dtype()) ? 0 : std::max(magnitude(values[i]), 1.0) / 8;
      if (errors[i] < 0 || errors[i] > most) return false;
      // The sign of a computed zero is open, and picks the side of a branch cut.
      if (is_complex(operand.dtype()) && errors[i] > 0 && values[i].real() * values[i].imag() == 0) return false;
      if (chooses && !std::isnan(values[i].real())) estimates.push_back({values[i].real(), errors[i]});
    }
  }
  return !chooses || has_one_order(estimates);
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
