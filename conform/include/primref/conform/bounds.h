// How far a correct backend's values may lie from the reference's.
#pragma once

#include <primref/conform/case.h>
#include <primref/core/elements.h>

namespace primref {

/// A backend's declared accuracy for an op. For a prim this replaces the default bound, also within other ops' rules.
struct BoundOverride {
  /// A family: "exp".
  std::string op;
  /// Of the result. Any, if left out.
  std::optional<DType> dtype;
  double ulps = 0;
  double atol = 0;
  /// In half precision, the op may round each step to half precision, where its rule keeps float32.
  bool rounds_each_step = false;
};

/// Where a backend has declared that it is less accurate than the default.
struct Accuracy {
  std::vector<BoundOverride> overrides;
  /// The backend may read and write any subnormal number as zero.
  bool flushes_subnormals = false;
  /// The backend's float32 products and convolutions may cut their factors to TF32.
  bool uses_tf32 = false;
  /// The backend's functions may be as rough as a GPU's fast intrinsics. An exponential may round its scaled argument,
  /// and other functions are accurate to an ulp of 1 even where the result is small.
  bool approximates_functions = false;
  /// The backend may round any computed value to this half-precision dtype, except for partial sums and statistics. A
  /// statistic is computed from reductions alone, as a mean or a log-sum-exp is.
  std::optional<DType> rounds_steps_to;
};

/// Makes calls through the builder, and returns some of their results. It is run more than once, so it must write only
/// to tensors of its own.
using Computation = std::function<Results(Builder&)>;

class ErrorTracker;

/// Works out each result element's bound from the arguments: it runs the call or the program on the reference, and
/// carries an error beside each value through every prim.
class Bounds {
 public:
  /// The call must be valid.
  explicit Bounds(const Invocation& call, llvm::ArrayRef<BoundOverride> overrides = {},
                  bool flushes_subnormals = false);
  Bounds(Accuracy accuracy, Invocation call);
  Bounds(Accuracy accuracy, Computation computation);

  /// False if rounding or a tie could change an index that a later call of a program or a computation uses.
  bool is_well_conditioned() const { return is_well_conditioned_; }
  /// Each element's `distance`, as float64. It is negative where one of several values may win: ask `admits`.
  const Tensor& distances(size_t result) const { return errors_.data()[result]; }
  size_t result_count() const { return errors_.size(); }

  /// Whether element `at` of a result may be `actual`, where `expected` was recorded and has the same dtype.
  bool admits(size_t result, Position at, const std::byte* expected, const std::byte* actual, DType dtype) const;
  /// How far that element may lie from the expected one. It is 0 if the element is not computed, but moved.
  double distance(size_t result, Position at) const;
  /// An element's bound allows for the worst order of each sum, which few elements can meet at once. So this reports a
  /// result in which most elements are further off than sums usually are.
  std::optional<std::string> spread_problem(size_t result, const Tensor& expected, const Tensor& actual);
  /// Whether a result of zeros would pass.
  bool admits_zeros(size_t result, const Tensor& expected);

  using Element = std::array<std::byte, sizeof(Complex)>;

 private:
  std::optional<double> error_at(size_t result, Position at) const;
  Tensors errors_of_results(ErrorTracker& tracker) const;
  void derive();

  Accuracy accuracy_;
  std::function<Results(ErrorTracker&)> run_;
  bool is_well_conditioned_ = true;
  /// For each result, as float64: 0 for moved data, a distance for computed data, or -1 - i for `contenders_[i]`.
  Tensors errors_;
  std::vector<std::vector<Element>> contenders_;
  bool has_long_sum_ = false;
  /// Like `errors_`, for sums in a usual order. Filled when `spread_problem` first needs them.
  Tensors usual_errors_;
};

/// Equal bits, or NaN in both.
bool is_same_element(const std::byte* a, const std::byte* b, DType dtype);

}  // namespace primref
