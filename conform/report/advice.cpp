// Finds the declaration that would remove most of a run's failures, where they break promises that a backend need not
// make.
#include <llvm/ADT/DenseSet.h>
#include <primref/conform/report.h>

namespace primref {
namespace {

/// The checks that a useful backend may turn off. `support` comes last, since declaring fewer dtypes may remove its
/// failures.
constexpr std::array kPromises{Check::refusals, Check::strides,       Check::aliasing, Check::atomicity,
                               Check::output,   Check::repeatability, Check::support};
/// With fewer failures, the cause is more likely a bug in a corner case than a promise that the backend never made.
constexpr int64_t kLeastFailures = 8;

/// The dtypes in which the backend has answered a valid call with elements.
DTypeSet answered_dtypes(const Report& report) {
  DTypeSet dtypes;
  for (const Outcome& outcome : report.outcomes) {
    const bool has_answer = outcome.verdict.status != Verdict::Status::skipped && outcome.is_valid &&
                            outcome.verdict.find(Check::support) == nullptr;
    if (has_answer && outcome.largest.elements > 0) dtypes.insert(outcome.dtype);
  }
  return dtypes;
}

/// The findings that are left as the declaration grows.
class Remainder {
 public:
  explicit Remainder(const Report& report) {
    for (const Outcome& outcome : report.outcomes) {
      if (!outcome.is_news()) continue;
      for (const Finding& finding : outcome.verdict.findings) findings_.push_back({&outcome, finding.check});
    }
  }

  using Filter = llvm::function_ref<bool(const Case&, Check)>;

  int64_t count(Filter holds) const {
    return llvm::count_if(findings_, [&](const auto& each) { return holds(*each.first->failed, each.second); });
  }

  /// Removes the findings that match, and returns whether there were any.
  bool end(Filter holds) {
    return std::erase_if(findings_, [&](const auto& each) { return holds(*each.first->failed, each.second); }) > 0;
  }

  int64_t failures() const {
    llvm::DenseSet<const Outcome*> outcomes;
    for (const auto& [outcome, check] : findings_) outcomes.insert(outcome);
    return outcomes.size();
  }

 private:
  std::vector<std::pair<const Outcome*, Check>> findings_;
};

bool is_strided(const Case& test) { return !test.call.program && !llvm::all_of(test.call.tensors(), is_contiguous); }

}  // namespace

std::optional<Advice> advice_for(const Report& report) {
  Remainder left(report);
  const int64_t failures = left.failures();
  JsonObject declaration;

  const Declaration narrower{.dtypes = answered_dtypes(report)};
  const auto has_other_dtype = [&](const Case& test, Check) { return narrower.why_not(test.call).has_value(); };
  const auto is_refused_dtype = [&](const Case& test, Check check) {
    return check == Check::support && has_other_dtype(test, check);
  };
  if (left.count(is_refused_dtype) > 0 && left.end(has_other_dtype)) {
    const auto answered =
        llvm::make_filter_range(all_dtypes(), [&](DType each) { return narrower.dtypes.contains(each); });
    declaration.raw("dtypes",
                    json_list(llvm::to_vector<8>(answered), [](DType each) { return json_string(describe(each)); }));
  }

  // A kernel that reads every tensor as contiguous is wrong on strided calls alone.
  const auto wrong_results = [&](bool strided) {
    return left.count(
        [&](const Case& test, Check check) { return check == Check::values && is_strided(test) == strided; });
  };
  if (wrong_results(true) >= kLeastFailures && wrong_results(false) == 0) {
    left.end([](const Case& test, Check check) {
      return check == Check::strides || check == Check::aliasing || (check == Check::values && is_strided(test));
    });
    declaration.boolean("strided", false);
  }

  std::vector<Check> off;
  for (const Check promise : kPromises) {
    const auto is_of_promise = [&](const Case& test, Check check) {
      return check == promise || (promise == Check::refusals && !test.error.empty());
    };
    // A backend that refuses most calls would pass by doing nothing.
    if (promise == Check::support && left.count(is_of_promise) > report.total().passed) continue;
    if (left.end(is_of_promise)) off.push_back(promise);
  }
  if (!off.empty())
    declaration.raw("without_checks", json_list(off, [](Check each) { return json_string(describe(each)); }));

  const int64_t ended = failures - left.failures();
  return ended >= kLeastFailures && 2 * ended > failures ? std::optional(Advice{declaration.text(), ended})
                                                         : std::nullopt;
}

}  // namespace primref
