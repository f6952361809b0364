#pragma once

#include <primref/conform/bounds.h>
#include <primref/runtime/eager_builder.h>

#include <map>
#include <set>

#include "memory.h"

namespace primref {

/// The reference, with an error beside each element of each storage. `Bounds` says what an error's value means.
class ErrorTracker : public ZeroingReference {
 public:
  explicit ErrorTracker(llvm::ArrayRef<BoundOverride> overrides = {}, bool flushes_subnormals = false);

  /// Makes the call on its own tensors. A program's nodes go one by one.
  Results run(const Invocation& call);
  /// False if the operands' errors could change a choice that the call makes: an index, a shape or a comparison. Of
  /// `results`, only the dtypes count.
  bool is_well_conditioned(const Invocation& call, const Results& results);
  /// If the backend flushes subnormals, each of those in the tensor may be zero.
  void allow_flushing(const Tensor& tensor);

  void run_plain_loop(Call& call) override;

  /// float64, in the tensor's own layout.
  Tensor errors_of(const Tensor& tensor);

  /// Whether every node so far was well conditioned.
  bool has_held = true;
  std::vector<std::vector<Bounds::Element>> contenders;

 private:
  // In error_tracker.cpp.
  /// Adds the backend's own allowance for an op, or else so many ulps of each element.
  void add_rounding(std::string_view op, const Tensor& result, double ulps);
  std::optional<DType> step_dtype_for(const Invocation& call) const;
  void track(Call& call);
  void track_move(const Call& call);
  void track_conversion(const Tensor& target, const Tensor& source);
  void track_sum(const Call& call, int64_t terms);
  void track_transform(const Call& call);
  /// For a storage that is seen both as complex numbers and as their parts: gives both parts the error of the pair.
  void share_between_parts(const Tensor& tensor);
  void track_function(const Call& call);
  void open_overflows(const Call& call);
  void track_ties(const Call& call);
  /// In float64 or complex128, with so many times its error added.
  Tensor widened(const Tensor& tensor, bool as_magnitude, Complex errors);
  Tensor zeroed_within_error(const Tensor& tensor);
  bool has_errors(const Call& call);
  // In tracked_writes.cpp. It runs before the loop.
  void track_writes(const Call& call);

  llvm::ArrayRef<BoundOverride> overrides_;
  bool flushes_subnormals_;
  /// Whether a sort must keep equal values in their order.
  bool is_stable_ = false;
  /// What the backend rounds each step of the current op to, if it has declared that.
  std::optional<DType> step_dtype_;
  struct Block {
    Storage values;
    /// By the size of the numbers that the bytes are seen as.
    std::map<int64_t, std::shared_ptr<Storage>> errors;
  };
  /// By address, the highest first, since the executor makes new storages of another's bytes or of a part of them.
  std::map<intptr_t, Block, std::greater<>> blocks_;
  std::set<const Storage*> paired_;
  EagerBuilder plain_{reference_backend()};
};

}  // namespace primref
