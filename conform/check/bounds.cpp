#include <cstring>

#include "error_tracker.h"

namespace primref {

bool is_same_element(const std::byte* a, const std::byte* b, DType dtype) {
  if (std::memcmp(a, b, size_of(dtype)) == 0) return true;
  if (is_exact(dtype)) return false;
  if (!is_complex(dtype)) return std::isnan(load<double>(a, dtype)) && std::isnan(load<double>(b, dtype));
  const DType part = real_dtype(dtype);
  return is_same_element(a, b, part) && is_same_element(a + size_of(part), b + size_of(part), part);
}

Bounds::Bounds(const Invocation& call, llvm::ArrayRef<BoundOverride> overrides) {
  ErrorTracker tracker(overrides);
  tracker.is_stable = call.op.ends_with(".stable");
  EagerBuilder builder(tracker);
  // The tracker itself gives a prim that computes its allowance.
  const Op* op = call.definition();
  const bool is_tracked = op != nullptr && op->loop && !op->mutates();
  for (const Value& result : call.on_storages(copy_of).apply(builder)) {
    const auto* tensor = result.get_if<Tensor>();
    if (tensor != nullptr && !is_tracked) tracker.add_rounding(call.family(), *tensor, 0);
    errors_.push_back(tensor != nullptr ? tracker.errors_of(*tensor) : make_tensor(DType::float64, {}, {0}));
  }
  contenders_ = std::move(tracker.contenders);
}

bool Bounds::admits(size_t result, Position at, const std::byte* expected, const std::byte* actual, DType dtype) const {
  if (result >= errors_.size() || errors_[result].rank() != std::ssize(at)) return false;
  for (size_t dim = 0; dim < at.size(); ++dim) {
    if (at[dim] >= errors_[result].shape()[dim].value()) return false;
  }
  const auto error = Elements(errors_[result]).get<double>(at);
  if (error < 0) {
    return llvm::any_of(contenders_[static_cast<size_t>(-error) - 1],
                        [&](const Element& rival) { return is_same_element(rival.data(), actual, dtype); });
  }
  if (error == 0) return false;
  const auto want = load<Complex>(expected, dtype);
  // Libraries disagree on what complex arithmetic makes of an infinity or a NaN.
  const bool is_open = !std::isfinite(error) || (is_complex(dtype) && !std::isfinite(std::abs(want)));
  return is_open || std::abs(load<Complex>(actual, dtype) - want) <= error;
}

}  // namespace primref
