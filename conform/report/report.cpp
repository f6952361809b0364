#include <primref/conform/report.h>
#include <primref/conform/shrink.h>

namespace primref {

Outcome::Outcome(Case test, Verdict verdict)
    : name(test.name),
      op(test.call.op),
      family(test.call.family()),
      dtype(test.call.dtype()),
      verdict(std::move(verdict)) {
  if (this->verdict.status == Verdict::Status::failed) failed = std::make_shared<Case>(std::move(test));
}

std::string Cause::title() const {
  const std::vector<std::string> traits = is_shrunk ? traits_of(smallest.call) : std::vector<std::string>();
  return fmt::format("{}: {}{}", smallest.call.family(), check, traits.empty() ? "" : " (" + joined(traits) + ")");
}

void Tally::count(const Outcome& outcome) {
  ++(outcome.failed                                      ? (outcome.is_known ? known : failed)
     : outcome.verdict.status == Verdict::Status::passed ? passed
                                                         : skipped);
}

Tally Report::total() const {
  Tally tally;
  for (const Outcome& outcome : outcomes) tally.count(outcome);
  return tally;
}

std::map<std::string, std::map<DType, Tally>> Report::by_op_and_dtype() const {
  std::map<std::string, std::map<DType, Tally>> matrix;
  for (const Outcome& outcome : outcomes) matrix[outcome.family][outcome.dtype].count(outcome);
  return matrix;
}

}  // namespace primref
