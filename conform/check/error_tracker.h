#pragma once

#include <primref/conform/bounds.h>
#include <primref/runtime/eager_builder.h>

#include <map>
#include <set>

#include "memory.h"
#include "sum.h"

namespace primref {

/// An element of what `errors_of` gives.
inline double& error_at(const Elements& errors, Position at) { return *reinterpret_cast<double*>(errors.at(at)); }

/// Replaces each error by `next(position, error)`.
template <class Next>
void update(const Tensor& errors, Next next) {
  const Elements elements(errors);
  for_each_position(errors.shape(), [&](Position at) { error_at(elements, at) = next(at, error_at(elements, at)); });
}

/// The reference, with an error beside each element of each storage. `Bounds` says what an error's value means.
class ErrorTracker : public ZeroingReference {
 public:
  /// A long sum that is exact in every order needs no slack, but only in a call that does nothing but add: a mean or a
  /// variance may be found without that sum. If a call goes on to round, `has_trusted_wrongly` says so.
  enum class TrustsExactSums : bool { no, yes };

  explicit ErrorTracker(Accuracy accuracy = {}, Sum::Order order = Sum::Order::any,
                        TrustsExactSums trusts = TrustsExactSums::no);

  /// Makes the call on its own tensors. A program's nodes go one by one.
  Results run(const Invocation& call);
  /// The same for one call of a computation, whose results may come back later as views that another library has made.
  /// Positions that rounding could change are left unconstrained, and `has_held` turns false if a later call uses such
  /// a position.
  Results run_step(const Invocation& call);
  /// False if the operands' errors could change a choice that the call makes: an index, a shape or a comparison. Of
  /// `results`, only the dtypes count.
  bool is_well_conditioned(const Invocation& call, const Results& results);
  /// If the backend flushes subnormals, lets each subnormal element of the tensor be zero.
  void allow_flushing(const Tensor& tensor);

  void run_plain_loop(Call& call) override;

  /// float64, in the tensor's own layout.
  Tensor errors_of(const Tensor& tensor);

  /// Whether every node so far was well conditioned.
  bool has_held = true;
  /// A sum was trusted to be exact, and a later step rounded. The errors are then incomplete, and must be derived
  /// again.
  bool has_trusted_wrongly = false;
  /// Whether the order of sums has made a difference to any error.
  bool has_long_sum = false;
  std::vector<std::vector<Bounds::Element>> contenders;

 private:
  /// A prim whose bound is at least so many ulps is approximated. The other prims are rounded.
  static constexpr double kUlpsOfFunctions = 4;

  /// A tensor or a number, at the positions of any shape that it broadcasts to.
  struct Operand {
    double size(Position at) const { return rounding::magnitude(values.get<Complex>(at)); }
    double error(Position at) const { return std::max(error_at(errors, at), 0.0); }

    /// Keeps a number's bytes alive for `values`.
    Tensor tensor;
    Elements values;
    Elements errors;
  };

  // In error_tracker.cpp.
  Operand operand(const Value& value);
  /// Adds the backend's own allowance for an op, or else so many ulps of each element.
  void add_rounding(std::string_view op, const Tensor& result, double ulps);
  void note_precision_of(const Invocation& call);
  void track(Call& call);
  void track_move(const Call& call);
  void track_conversion(const Tensor& target, const Tensor& source);
  void track_transform(const Call& call);
  /// For a storage that is seen both as complex numbers and as their parts: gives both parts the error of the pair.
  void share_between_parts(const Tensor& tensor);
  void track_ties(const Call& call);
  void allow_rounded_step(const Call& call);
  // In tracked_functions.cpp.
  void track_function(const Call& call);
  /// Propagates the operands' errors by a formula. False if the op has no formula, or the operands are outside the
  /// formula's domain.
  bool inherit_by_formula(const Call& call);
  void inherit_by_trial(const Call& call);
  void open_overflows(const Call& call);
  /// In float64 or complex128, with so many times its error added.
  Tensor widened(const Tensor& tensor, Complex errors);
  Tensor zeroed_within_error(const Tensor& tensor);
  bool has_errors(const Call& call);
  void allow_approximation(const Call& call);
  // In conditioning.cpp.
  bool uses_doubtful_positions(const Invocation& call);
  void track_positions(const Invocation& call, const Tensor& positions);
  // In tracked_sums.cpp.
  template <class T>
  class SumTracker;
  void track_sum(const Call& call);
  void track_pair(const Call& call);
  void allow_one_sum(const Call& call);
  // In tracked_writes.cpp. It runs before the loop.
  void track_writes(const Call& call);

  Accuracy accuracy_;
  Sum::Order order_;
  bool trusts_exact_sums_;
  bool has_trusted_a_sum_ = false;
  /// The half-precision dtype of the call, or of the latest of a program's nodes to have one.
  std::optional<DType> half_dtype_;
  /// Whether a sort must keep equal values in their order.
  bool is_stable_ = false;
  /// Whether the calls come from `run_step`.
  bool is_computation_ = false;
  /// The op that the case calls. The prim being tracked may be part of this op's rule.
  const Op* outer_op_ = nullptr;
  /// The dtype to which the backend rounds each step of the current op, if the backend has declared one.
  std::optional<DType> step_dtype_;
  struct Block {
    Storage values;
    /// By the size of the numbers that the bytes are seen as.
    std::map<int64_t, std::shared_ptr<Storage>> errors;
  };
  /// The keys are addresses, highest first. The executor makes new storages over all or part of another storage's
  /// bytes, so a storage is found by the block that contains it.
  std::map<intptr_t, Block, std::greater<>> blocks_;
  std::set<const Storage*> paired_;
  /// The errors' storages of the values that come from reductions and constants alone.
  std::set<const Storage*> statistics_;
  EagerBuilder plain_{reference_backend()};
};

}  // namespace primref
