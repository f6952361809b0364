#pragma once

#include <primref/conform/bounds.h>
#include <primref/runtime/eager_builder.h>

#include <map>

#include "memory.h"

namespace primref {

/// The reference, with an error beside each element of each storage. `Bounds` says what an error's value means.
class ErrorTracker : public ZeroingReference {
 public:
  explicit ErrorTracker(llvm::ArrayRef<BoundOverride> overrides);

  void run_plain_loop(Call& call) override;

  /// float64, in the tensor's own layout.
  Tensor errors_of(const Tensor& tensor);
  /// Adds the backend's own allowance for an op, or else so many ulps of each element.
  void add_rounding(std::string_view op, const Tensor& result, double ulps);

  /// Whether a sort must keep equal values in their order.
  bool is_stable = false;
  std::vector<std::vector<Bounds::Element>> contenders;

 private:
  // In error_tracker.cpp.
  void track_move(const Call& call);
  void track_conversion(const Tensor& target, const Tensor& source);
  void track_sum(const Call& call, int64_t terms);
  void track_function(const Call& call);
  void open_overflows(const Call& call);
  void track_ties(const Call& call);
  /// In float64 or complex128, with so many times its error added.
  Tensor widened(const Tensor& tensor, bool as_magnitude, double errors);
  bool has_errors(const Call& call);
  // In tracked_writes.cpp. It runs before the loop.
  void track_writes(const Call& call);

  llvm::ArrayRef<BoundOverride> overrides_;
  std::map<std::shared_ptr<Storage>, std::shared_ptr<Storage>> errors_;
  EagerBuilder plain_{reference_backend()};
};

}  // namespace primref
