#include <primref/conform/checker.h>
#include <primref/conform/compare.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/overlap.h>
#include <primref/meta/promotion.h>
#include <primref/prims/rewrite.h>
#include <primref/refs/refs.h>

#include "distribution.h"
#include "generate/open_calls.h"
#include "memory.h"
#include "rounding.h"

namespace primref {
namespace {

/// Larger results are not kept for reports.
constexpr int64_t kMostElementsShown = 256;

/// One run of a case on guarded copies of its arguments.
struct Attempt {
  Attempt(const Case& test, const Subject& subject) : call(memory.copy(test.call)) {
    try {
      results = with_written_arguments(call, subject(call));
    } catch (const RefusalOutsideBackend& thrown) {
      const bool is_to_blame = test.error.empty() && thrown.follows_backend;
      if (is_to_blame) fault.emplace(Check::values, fmt::format("a later node refuses its result: {}", thrown.what()));
      if (!is_to_blame)
        error.emplace(ErrorKind::unsupported, "primref itself refuses the call, before the backend could");
    } catch (const Error& thrown) {
      error = thrown;
    } catch (const Fault& thrown) {
      fault = thrown;
    }
  }

  GuardedMemory memory;
  Invocation call;
  Results results;
  std::optional<Error> error;
  std::optional<Fault> fault;
};

/// Without data, a size may be a symbol whose range holds the expected value.
Tensor at_expected_sizes(const Tensor& actual, const Tensor& expected) {
  if (actual.is_concrete() || actual.rank() != expected.rank()) return actual;
  Shape unknown;
  for (int64_t dim = 0; dim < actual.rank(); ++dim) {
    if (!possibly(actual.size(dim) == expected.size(dim))) return actual;
    if (!actual.size(dim).is_concrete()) unknown.push_back(actual.size(dim));
  }
  return with_sizes_of(actual, expected, unknown);
}

/// The values of `actual` in the dtype and the shape of `expected`, which has as many elements.
Tensor made_like(const Tensor& expected, const Tensor& actual) {
  if (actual.dtype() == expected.dtype() && same(actual.shape(), expected.shape())) return actual;
  Tensor like = Tensor::on_host(expected.dtype(), expected.shape());
  copy_elements(like.view(actual.shape(), contiguous_strides(actual.shape()), 0), actual);
  return like;
}

/// Whether the call indexes an empty tensor. PyTorch then checks no index, so a valid call may have indices out of
/// range.
bool indexes_nothing(const Invocation& call) {
  const Tensors tensors = call.tensors();
  if (tensors.empty() || !same(tensors.front().numel(), 0)) return false;
  return llvm::any_of(llvm::zip(tensors, call.index_roles()),
                      [](const auto& pair) { return std::get<1>(pair) && !same(std::get<0>(pair).numel(), 0); });
}

/// Without views as another dtype, neither the parts of a complex number that is not finite nor the sign of a NaN can
/// be read.
bool needs_bit_views(const Case& test) {
  Tensors tensors = test.call.tensors();
  for (const ExpectedOutput& output : test.outputs) tensors.push_back(output.values);
  const auto is_finite = [](const Tensor& tensor) {
    return llvm::all_of(values_of<Complex>(tensor), [](Complex value) { return std::isfinite(std::abs(value)); });
  };
  const auto has_nan = [](const Tensor& tensor) {
    return llvm::any_of(values_of<double>(tensor), [](double value) { return std::isnan(value); });
  };
  const bool reads_signs = llvm::any_of(std::array{"signbit", "copysign.Tensor", "copysign.Scalar"}, [&](auto name) {
    return test.call.definition() != nullptr && test.call.definition()->is_form_of(builtin_ops().at(name));
  });
  if (!test.error.empty()) return false;
  if (reads_signs) return llvm::any_of(tensors, has_nan);
  return !llvm::all_of(tensors, is_finite) &&
         llvm::any_of(tensors, [](const Tensor& tensor) { return is_complex(tensor.dtype()); });
}

Tolerance within_ulps(double ulps, DType dtype) { return {ulps * rounding::ulp(1, dtype), 0}; }

class Judge {
 public:
  Judge(const Case& test, const Subject& subject, const CheckOptions& options)
      : test_(test), subject_(subject), options_(options), first_(test, subject) {}

  Verdict verdict() && {
    if (first_.error && first_.error->kind() == ErrorKind::unsupported) return Verdict::skip(first_.error->what());
    note(Check::guards, first_.memory.breach());
    if (first_.fault) {
      if (!is_on(first_.fault->check))
        return verdict_.findings.empty() ? Verdict::skip(first_.fault->what()) : verdict_;
      note(first_.fault->check, first_.fault->what());
    } else if (first_.error) {
      if (test_.error.empty() && !is_on(Check::support)) return Verdict::skip(first_.error->what());
      if (options_.computes_parts && needs_bit_views(test_)) return Verdict::skip(first_.error->what());
      judge_refusal(*first_.error);
    } else {
      test_.error.empty() ? judge_results() : judge_acceptance();
      if (verdict_.find(Check::values) != nullptr) measure_deviation();
      if (!verdict_.findings.empty()) keep_results();
      if (is_inconclusive()) return Verdict::inconclusive();
    }
    return std::move(verdict_);
  }

 private:
  bool is_on(Check check) const { return !options_.off.contains(check); }

  void note(Check check, std::optional<std::string> problem, std::optional<size_t> result = std::nullopt) {
    if (problem && is_on(check))
      verdict_.add(check, result ? fmt::format("result {}: {}", *result, *problem) : *problem);
  }

  bool has_data() const {
    return llvm::all_of(first_.call.tensors(), [](const Tensor& tensor) { return tensor.has_data(); }) &&
           llvm::all_of(first_.results, [](const Value& result) {
             const auto* tensor = result.get_if<Tensor>();
             return tensor != nullptr ? tensor->has_data() : result.get<Scalar>().is_concrete();
           });
  }

  /// An `out` that may have been resized can lie anywhere in its storage.
  Tensors writable() const {
    const Tensor target = first_.call.written();
    if (!target) return first_.call.all_written();
    const Op* op = test_.call.definition();
    const bool keeps_shape = op == nullptr || !op->signature.has_out() ||
                             (!test_.outputs.empty() && same(test_.outputs[0].values.shape(), target.shape()));
    return {keeps_shape ? target : all_of_storage(target)};
  }

  void judge_refusal(const Error& error) {
    if (test_.error.empty() || !error.is_refusal())
      return note(Check::support, fmt::format("refused: {}", error.what()));
    const auto stray = stray_write(test_.call, first_.call, writable());
    note(Check::inputs, stray);
    if (!stray) note(Check::atomicity, stray_write(test_.call, first_.call, {}));
  }

  void judge_acceptance() {
    if (!test_.needs_data || has_data())
      note(Check::refusals, fmt::format("accepted, where PyTorch raises {}", test_.error));
  }

  void judge_results() {
    const Results& results = first_.results;
    if (results.size() < test_.outputs.size()) {
      return verdict_.add(
          Check::shape, fmt::format("{}, where {} expected", counted(results.size(), "result"),
                                    test_.outputs.size() == 1 ? "1 is" : fmt::format("{} are", test_.outputs.size())));
    }
    for (size_t i = 0; i < test_.outputs.size(); ++i) judge_output(i);
    if (!has_data()) return;
    note(Check::inputs, stray_write(test_.call, first_.call, writable()));
    if (is_on(Check::repeatability) && verdict_.find(Check::guards) == nullptr) judge_repetition();
  }

  void judge_output(size_t i) {
    const ExpectedOutput& expected = test_.outputs[i];
    const Tensor& values = expected.values;
    if (const auto* number = first_.results[i].get_if<Scalar>()) {
      if (number->is_concrete()) judge_values(i, make_tensor(values.dtype(), {}, *number));
      return;
    }
    const Tensor actual = at_expected_sizes(first_.results[i].tensor(), values);
    const bool has_shape = same(actual.shape(), values.shape());
    if (!has_shape || actual.dtype() != values.dtype()) {
      const std::string problem = fmt::format("it is {}, where {} is expected", actual, values);
      if (actual.dtype() != values.dtype()) note(Check::dtype, problem, i);
      // With fewer or more elements, the values cannot be right either.
      const bool is_comparable = same(actual.numel(), values.numel());
      if (!has_shape) note(is_on(Check::shape) || is_comparable ? Check::shape : Check::values, problem, i);
      if (!is_comparable || !verdict_.findings.empty()) return;
    }
    if (same(values.numel(), 0)) return;
    if (actual.has_data()) judge_values(i, made_like(values, actual));
    if (has_shape && !has_strides(actual, expected.strides) && !has_open_layout(test_.call.completed()))
      note(Check::strides, fmt::format("its strides are {}, where {} are expected", actual.strides(), expected.strides),
           i);
    judge_aliasing(i, actual);
  }

  bool leaves_values_open() const {
    const Op* op = builtin_ops().find(test_.call.op);
    return op != nullptr && op->leaves_values_unset;
  }

  void judge_values(size_t i, const Tensor& actual) {
    if (!is_on(Check::values) || leaves_values_open()) return;
    if (draws_random_numbers(test_.call)) {
      const DistributionVerdict draws = judge_distribution(test_.call, i, actual);
      has_unlikely_zeros_ = has_unlikely_zeros_ || draws.is_inconclusive;
      return note(Check::values, draws.problem, i);
    }
    const DType dtype = actual.dtype();
    const Tolerance tolerance = test_.outputs[i].tolerance.value_or(Tolerance{test_.rtol, test_.atol});
    const bool has_tolerance = tolerance.rtol != 0 || tolerance.atol != 0 || !options_.derives_bounds;
    std::optional<double> first_bound;
    bool has_needed_bounds = false;
    const auto agrees = [&](Position at, const std::byte* want, const std::byte* got) {
      if (is_same_element(want, got, dtype)) return true;
      if (has_tolerance && is_close(want, got, dtype, tolerance)) return true;
      if (!options_.derives_bounds || bounds() == nullptr) return false;
      has_needed_bounds = true;
      rests_on_bounds_ = rests_on_bounds_ || (!is_exact(dtype) && !is_close(want, got, dtype, within_ulps(4, dtype)));
      if (bounds()->admits(i, at, want, got, dtype)) return true;
      if (!first_bound) first_bound = bounds()->distance(i, at);
      return false;
    };
    const Tensor& expected = test_.outputs[i].values;
    std::optional<std::string> problem = difference(expected, actual, agrees);
    if (problem && first_bound > rounding::kLeastError) *problem += fmt::format("; the bound is {:.2g}", *first_bound);
    if (!problem && has_needed_bounds && !has_tolerance) problem = bounds()->spread_problem(i, expected, actual);
    note(Check::values, problem, i);
  }

  /// Whether the results have passed only by bounds that zeros would pass too.
  bool is_inconclusive() {
    if (!verdict_.findings.empty()) return false;
    if (!rests_on_bounds_) return has_unlikely_zeros_;
    for (size_t i = 0; i < test_.outputs.size(); ++i) {
      if (!bounds()->admits_zeros(i, test_.outputs[i].values)) return false;
    }
    return true;
  }

  /// Null if the reference has no answer to the call.
  Bounds* bounds() {
    try {
      if (!std::exchange(has_sought_bounds_, true))
        bounds_.emplace(Accuracy{options_.overrides, options_.flushes_subnormals, options_.uses_tf32}, test_.call);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::system) throw;
    }
    return bounds_ ? &*bounds_ : nullptr;
  }

  void judge_aliasing(size_t i, const Tensor& actual) {
    const std::string& place = test_.outputs[i].alias_of;
    const auto shares = [&](const Tensor& argument) {
      return actual.has_data() ? may_overlap(actual, argument) : actual.shares_storage(argument);
    };
    if (place.empty()) {
      if (llvm::any_of(first_.call.tensors(), shares)) note(Check::aliasing, "it shares memory with an argument", i);
      return;
    }
    // The result of `as_strided` may lie outside its argument's elements, so compare with the whole storage.
    const auto shares_storage = [&](const Tensor& base) {
      return shares(base.has_data() ? all_of_storage(base) : base);
    };
    Tensors bases;
    first_.call.argument(place).for_each_tensor([&](const Tensor& base) { bases.push_back(base); });
    if (llvm::any_of(bases, shares_storage)) return;
    if (options_.computes_parts && !bases.empty() && bases.front().dtype() != actual.dtype()) return;
    if (place != "out" || bases.empty() || same(bases.front().shape(), actual.shape()))
      return note(Check::aliasing, fmt::format("it does not share memory with argument {}", place), i);
    // A resized `out` may come back as a new tensor. If the old `out` was large enough, its memory must still hold the
    // result.
    const Tensor& out = bases.front();
    if (llvm::any_of(first_.call.tensors(), shares)) {
      note(Check::aliasing, "the resized out shares memory with another argument", i);
    } else if (actual.has_data() && surely(out.numel() >= actual.numel()) && dense_order(out)) {
      const Tensor window = out.view(actual.shape(), test_.outputs[i].strides, out.offset());
      const bool is_inside = window.bytes_needed() <= out.storage()->bytes;
      if (is_inside && difference(actual, window))
        note(Check::aliasing, "out had room, and does not hold the result", i);
    }
  }

  void judge_repetition() {
    if (leaves_values_open() || draws_random_numbers(test_.call)) return;
    const Attempt second(test_, subject_);
    note(Check::guards, second.memory.breach());
    if (second.fault) return note(second.fault->check, second.fault->what());
    if (second.error)
      return note(Check::repeatability, fmt::format("refused the second time: {}", second.error->what()));
    for (size_t i = 0; i < std::min(test_.outputs.size(), second.results.size()); ++i) {
      const Tensor before = as_tensor(first_.results[i]);
      const auto agrees = [&](Position, const std::byte* a, const std::byte* b) {
        return is_same_element(a, b, before.dtype());
      };
      const Tensor after = as_tensor(second.results[i]);
      const auto problem = difference(before, after, agrees);
      if (problem) note(Check::repeatability, fmt::format("the second time, {}", *problem), i);
      // An element that is never written may be right once by chance.
      const Tensor& expected = test_.outputs[i].values;
      if (problem && same(after.numel(), expected.numel())) judge_values(i, made_like(expected, after));
    }
  }

  static Tensor as_tensor(const Value& result) {
    const auto* number = result.get_if<Scalar>();
    return number != nullptr ? make_tensor(default_dtype(number->category()), {}, *number) : result.tensor();
  }

  void measure_deviation() {
    Deviation furthest{0, 0};
    for (const auto& [expected, result] : llvm::zip(test_.outputs, first_.results)) {
      const Tensor actual = as_tensor(result);
      if (!actual.has_data() || !same(actual.numel(), expected.values.numel())) return;
      const auto wanted = values_of<Complex>(expected.values);
      for (const auto& [want, got] : llvm::zip(wanted, values_of<Complex>(actual))) {
        const double distance = std::abs(got - want);
        if (std::isnan(std::abs(want)) != std::isnan(std::abs(got))) return;
        // A subnormal number that is flushed is no error of 100%.
        if (!(distance >= std::numeric_limits<float>::min())) continue;
        furthest = {std::max(furthest.absolute, distance),
                    std::max(furthest.relative, std::isinf(distance) ? distance : distance / std::abs(want))};
      }
    }
    verdict_.deviation = furthest;
  }

  void keep_results() {
    const auto is_small = [](const Value& result) { return surely(as_tensor(result).numel() <= kMostElementsShown); };
    if (!has_data() || !llvm::all_of(first_.results, is_small)) return;
    verdict_.actual =
        json_list(first_.results, [](const Value& result) { return tensor_json(as_tensor(result)).text(); });
  }

  const Case& test_;
  const Subject& subject_;
  const CheckOptions& options_;
  Attempt first_;
  Verdict verdict_;
  std::optional<Bounds> bounds_;
  bool has_sought_bounds_ = false;
  /// Some element differs from the expected value by more than 4 ulps, so the verdict depends on the derived bounds.
  bool rests_on_bounds_ = false;
  /// A random op has given only zeros, but too few to fail.
  bool has_unlikely_zeros_ = false;
};

}  // namespace

CheckSet checks_waived_by(const Target& target) {
  CheckSet waived;
  if (!target.layouts) waived.insert(Check::strides);
  if (!target.layouts || !target.holds(DType::int64)) waived.insert(Check::aliasing);
  if (target.asserts == Asserts::drop) waived.insert(Check::refusals);
  return waived;
}

CheckOptions for_lowered_graphs(const Target& target, CheckOptions options) {
  options.off.insert(checks_waived_by(target));
  options.computes_parts =
      !target.lists(aten().view_as_real) || !target.lists(aten().view_as_complex) || !target.lists(aten().view_dtype);
  return options;
}

Verdict check_case(const Case& test, const Subject& subject, const CheckOptions& options) {
  if (options.off.contains(Check::refusals)) {
    if (!test.error.empty()) return Verdict::skip("the call is invalid, and refusals are not checked");
    if (indexes_nothing(test.call))
      return Verdict::skip("the indices point into an empty tensor, and refusals are not checked");
  }
  if (!test.call.program) return Judge(test, subject, options).verdict();
  // A compiler chooses its outputs' layouts, and a program that is refused midway has written what came before.
  CheckOptions fewer = options;
  for (const Check check : {Check::strides, Check::aliasing, Check::atomicity}) fewer.off.insert(check);
  return Judge(test, subject, fewer).verdict();
}

}  // namespace primref
