// The errors of the prims that add: pairs, reductions, scans, products and convolutions.
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/prims/convolution_terms.h>
#include <primref/prims/prims.h>

#include "error_tracker.h"

namespace primref {
namespace {

using namespace rounding;

/// A value of the reference, as a double or a Complex, and how far a backend's value may lie from it.
template <class T>
struct Estimate {
  T value;
  double error;
};

/// The terms of one result element, and the error that the element inherits from the terms' errors.
template <class T>
class Terms {
 public:
  explicit Terms(Sum sum) : sum_(std::move(sum)) {}

  void clear() {
    sum_.clear();
    errors_ = {};
  }

  void add(Estimate<T> term) {
    sum_.add(term.value);
    errors_.at_worst += term.error;
    errors_.may_cancel = false;
  }

  void add(Estimate<T> x, Estimate<T> y) {
    const T product = x.value * y.value;
    sum_.add(product);
    if (!is_finite(product) && is_finite(x.value) && is_finite(y.value)) errors_.at_worst = kAnything;
    if (x.error <= kComputed && y.error <= kComputed) return;
    const double error = magnitude(x.value) * y.error + x.error * (magnitude(y.value) + y.error);
    errors_.at_worst += error;
    errors_.squares += error * error;
    errors_.if_scaled += std::copysign(error, std::real(product));
    errors_.if_left_shifted += std::copysign(x.error * magnitude(y.value), std::real(y.value));
    errors_.if_right_shifted += std::copysign(y.error * magnitude(x.value), std::real(x.value));
  }

  Sum& sum() { return sum_; }

  /// A factor's errors may all have the same sign, or follow the factor's own signs, but they do not follow the other
  /// factor's signs. So in a long product of mixed signs the errors mostly cancel.
  double inherited() const {
    if (!std::isfinite(errors_.at_worst)) return kAnything;
    if (!errors_.may_cancel || errors_.squares < std::numeric_limits<double>::min()) return errors_.at_worst;
    const double shifted = std::abs(errors_.if_left_shifted) + std::abs(errors_.if_right_shifted);
    return std::min(errors_.at_worst, std::max(std::abs(errors_.if_scaled), shifted) + 3 * std::sqrt(errors_.squares));
  }

 private:
  Sum sum_;
  struct {
    double at_worst = 0;
    double squares = 0;
    double if_scaled = 0;
    double if_left_shifted = 0;
    double if_right_shifted = 0;
    bool may_cancel = !kIsComplex<T>;
  } errors_;
};

/// The same window with these dims last.
Tensor with_dims_last(const Tensor& tensor, const Ints& last) {
  Ints order = iota(tensor.rank());
  std::stable_partition(order.begin(), order.end(), [&](int64_t dim) { return !llvm::is_contained(last, dim); });
  Shape shape, strides;
  for (const int64_t dim : order) {
    shape.push_back(tensor.size(dim));
    strides.push_back(tensor.stride(dim));
  }
  return tensor.view(shape, strides, tensor.offset());
}

int64_t flat_place(Position at, const Ints& shape) {
  int64_t place = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) place = place * shape[dim] + at[dim];
  return place;
}

}  // namespace

template <class T>
class ErrorTracker::SumTracker {
 public:
  SumTracker(ErrorTracker& tracker, const Call& call)
      : tracker_(tracker),
        call_(call),
        result_(call.results[0].tensor()),
        dtype_(result_.dtype()),
        step_dtype_(is_complex(dtype_) ? dtype_ : tracker.step_dtype_.value_or(accumulator(dtype_))),
        terms_(Sum(step_dtype_, tracker.order_)) {}

  void track() {
    if (&call_.op == &aten().convolution) return track_convolution();
    if (&call_.op == &aten().mm || &call_.op == &aten().bmm) return track_product();
    track_lines();
  }

 private:
  using Estimates = std::vector<Estimate<T>>;

  /// The tensor's values and their errors, in row-major order.
  Estimates estimates_of(const Tensor& tensor) {
    Estimates all;
    all.reserve(tensor.numel().value());
    const Elements values(tensor);
    const Elements errors(tracker_.errors_of(tensor));
    for_each_position(tensor.shape(), [&](Position at) {
      all.push_back({values.get<T>(at), std::max(error_at(errors, at), 0.0)});
    });
    return all;
  }

  /// `estimates_of`, with the error from a matrix unit's rounding of its factors added.
  Estimates factors_of(const Tensor& tensor) {
    Estimates all = estimates_of(tensor);
    if (!tracker_.accuracy_.uses_tf32 || real_dtype(dtype_) != DType::float32) return all;
    // TF32 keeps ten bits after the point, and may cut off the others.
    for (auto& [value, error] : all) {
      const double size = magnitude(value);
      if (error > kComputed || quantum(value) < size * 0x1p-11) error += size * 0x1p-10;
    }
    return all;
  }

  /// Half-precision attention rounds its weights, so that a matrix unit can multiply them by the values.
  void allow_rounded_weights(Estimates& factors) const {
    const std::optional<DType> half = tracker_.half_dtype_;
    const auto is_negative = [](const Estimate<T>& factor) { return std::real(factor.value) < 0; };
    if (!half || dtype_ != DType::float32 || llvm::any_of(factors, is_negative)) return;
    for (auto& [value, error] : factors) error += error > kComputed ? ulp(magnitude(value), *half) / 2 : 0;
  }

  /// The error of an element whose terms have been added.
  double error_of(T value) {
    Sum& sum = terms_.sum();
    const double inherited = terms_.inherited();
    const bool is_long = sum.count() > Sum::kFewTerms;
    const bool is_exact = is_long && tracker_.trusts_exact_sums_ && inherited < kLeastError && sum.is_exact();
    tracker_.has_trusted_a_sum_ |= is_exact;
    tracker_.has_long_sum |= is_long && !is_exact;
    // The terms may be rounded products, or be scaled before they are added.
    double error = inherited + after_steps(2, sum.magnitudes() + inherited, step_dtype_);
    if (!is_exact) error += sum.rounding();
    if (tracker_.accuracy_.flushes_subnormals)
      error += static_cast<double>(sum.count() + 1) * least_normal(accumulator(dtype_));
    if (!is_half(dtype_)) return error;
    // If the reference has overflowed, a backend that keeps a wider result may not, so any value passes.
    const bool has_overflowed = !is_finite(value) && sum.magnitudes() > largest_finite(dtype_);
    return has_overflowed ? kAnything : error + after_steps(2, magnitude(value) + error, dtype_);
  }

  /// `add_terms` is told the element's place in the row-major order of `result`.
  void for_each_element(const Tensor& result, llvm::function_ref<void(Position, int64_t)> add_terms) {
    const Elements values(result);
    const Elements errors(tracker_.errors_of(result));
    int64_t place = 0;
    for_each_position(result.shape(), [&](Position at) {
      add_terms(at, place++);
      error_at(errors, at) = error_of(values.get<T>(at));
    });
  }

  /// A sum over dims, or a running sum along one.
  void track_lines() {
    const Tensor& self = call_.args[0].tensor();
    const bool is_scan = &call_.op == &aten().cumsum;
    const Ints dims = is_scan ? Ints{wrap_dim(call_.arg<int64_t>(1), self)} : reduced_dims(self, call_.arg<Dims>(1));
    Estimates all = estimates_of(with_dims_last(self, dims));
    // A backend may or may not convert the terms to the result's dtype before adding, so allow for that rounding.
    if (self.dtype() != dtype_ && accumulator(self.dtype()) != dtype_) {
      for (auto& [value, error] : all) error += after_steps(1, magnitude(value), dtype_);
    }
    const int64_t length = call_.op.error.terms(call_);
    if (is_scan) {
      return for_each_element(with_dims_last(result_, dims), [&](Position, int64_t place) {
        if (place % length == 0) terms_.clear();
        terms_.add(all[place]);
      });
    }
    for_each_element(result_, [&](Position, int64_t place) {
      terms_.clear();
      for (int64_t k = 0; k < length; ++k) terms_.add(all[place * length + k]);
    });
  }

  void track_product() {
    const Tensor& self = call_.args[0].tensor();
    const int64_t last = self.rank() - 1;
    Estimates rows = factors_of(self);
    allow_rounded_weights(rows);
    const Estimates columns = factors_of(with_dims_last(call_.args[1].tensor(), {last - 1}));
    const int64_t length = self.size(last).value();
    const int64_t width = result_.size(last).value();
    for_each_element(result_, [&](Position at, int64_t place) {
      const int64_t row = place / width * length;
      const int64_t column = ((last == 2 ? at[0] * width : 0) + at[last]) * length;
      terms_.clear();
      for (int64_t k = 0; k < length; ++k) terms_.add(rows[row + k], columns[column + k]);
    });
  }

  void track_convolution() {
    const Convolution c(call_);
    const Estimates input = factors_of(c.input);
    const Estimates weight = factors_of(c.weight);
    const Estimates bias = c.bias ? estimates_of(c.bias) : Estimates();
    const Ints input_shape = concrete(c.input.shape());
    const Ints weight_shape = concrete(c.weight.shape());
    for_each_element(result_, [&](Position at, int64_t) {
      terms_.clear();
      if (c.bias) terms_.add(bias[at[1]], {1, 0});
      for_each_term(c, at, [&](Position in_input, Position in_weight) {
        if (!in_input.empty())
          terms_.add(input[flat_place(in_input, input_shape)], weight[flat_place(in_weight, weight_shape)]);
      });
    });
  }

  ErrorTracker& tracker_;
  const Call& call_;
  Tensor result_;
  DType dtype_;
  /// The dtype of the partial sums.
  DType step_dtype_;
  Terms<T> terms_;
};

void ErrorTracker::track_sum(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  if (call.op.kind == OpKind::elementwise) {
    track_pair(call);
  } else if (is_complex(result.dtype())) {
    SumTracker<Complex>(*this, call).track();
  } else {
    SumTracker<double>(*this, call).track();
  }
  add_rounding(call.op.family(), result, 0);
}

/// For a ref that is linear in its first argument and adds in stages, so that its prims' bounds don't cover one long
/// sum. The terms are not at hand, so this is the worst case.
void ErrorTracker::allow_one_sum(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  if (!is_floating(result.dtype()) || same(result.numel(), 0)) return;
  // The op is run again below, so give it a copy of `out` to write to.
  Args args = call.args;
  if (call.op.mutates()) args.back() = contiguous_copy(result);
  args.front() = plain_("abs", {args.front()});
  const Tensor sizes = plain_.call(call.op, std::move(args)).front().tensor();
  const Elements size(sizes);
  const int64_t steps = call.op.error.terms(call) / 2;
  update(errors_of(result), [&](Position at, double error) {
    return error + after_steps(steps, magnitude(size.get<double>(at)), accumulator(result.dtype()));
  });
}

/// A backend may scale each operand before it adds, so the roundings go by the operands' sizes and not the result's.
void ErrorTracker::track_pair(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  const DType dtype = result.dtype();
  const Operand x = operand(call.args[0]);
  const Operand y = operand(call.args[1]);
  const double alpha = magnitude(call.arg<Scalar>(2).as<Complex>());
  const DType step_dtype = step_dtype_.value_or(accumulator(dtype));
  const double flushed = accuracy_.flushes_subnormals ? 3 * least_normal(accumulator(dtype)) : 0;
  update(errors_of(result), [&](Position at, double) {
    const double inherited = x.error(at) + alpha * y.error(at);
    const double size = x.size(at) + alpha * y.size(at) + inherited;
    if (!std::isfinite(size)) return kAnything;
    return inherited + after_steps(3, size, step_dtype) + after_steps(2, size, dtype) + flushed;
  });
}

}  // namespace primref
