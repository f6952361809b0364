#include <llvm/ADT/StringExtras.h>
#include <primref/conform/report.h>

namespace primref {
namespace {

/// Up to so many failures are always listed one by one.
constexpr int64_t kFewFailures = 20;
constexpr size_t kLongestLine = 400;

std::string indented(std::string_view text) {
  std::string result;
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(text).rtrim('\n'), '\n'))
    result += fmt::format("    {}{}\n", line.take_front(kLongestLine).str(), line.size() > kLongestLine ? " ..." : "");
  return result;
}

/// The first line, with the first item of the list that it introduces.
std::string headline(llvm::StringRef text) {
  const auto [first, rest] = text.split('\n');
  return std::string_view(first).ends_with(':') ? (first + " " + rest.split('\n').first.ltrim()).str() : first.str();
}

std::string cell_text(const Tally& tally) {
  const int64_t run = tally.passed + tally.failed + tally.known;
  if (run == 0) return tally.skipped == 0 ? "" : "-";
  return run == tally.passed ? std::to_string(run)
                             : fmt::format("{}/{}{}", tally.passed, run, tally.failed > 0 ? "!" : "");
}

/// Ops of which nothing ran are left out.
std::string matrix_text(const Report& report) {
  auto matrix = report.by_op_and_dtype();
  const auto has_run = [](const auto& cell) { return cell.second.passed + cell.second.failed + cell.second.known > 0; };
  std::erase_if(matrix, [&](const auto& row) { return llvm::none_of(row.second, has_run); });
  size_t first_width = std::size("passed/run");
  std::map<DType, size_t> widths;
  for (const auto& [op, row] : matrix) {
    first_width = std::max(first_width, op.size());
    for (const auto& cell : llvm::make_filter_range(row, has_run))
      widths[cell.first] = std::max({widths[cell.first], describe(cell.first).size(), cell_text(cell.second).size()});
  }
  const auto line = [&](std::string_view first, auto cell) {
    std::string text = fmt::format("{:{}}", first, first_width);
    for (const auto& [dtype, width] : widths) text += fmt::format(" {:>{}}", cell(dtype), width);
    return llvm::StringRef(text).rtrim().str() + "\n";
  };
  if (matrix.empty()) return "";
  std::string text = line("passed/run", [](DType dtype) { return describe(dtype); });
  for (auto& row : matrix) text += line(row.first, [&](DType dtype) { return cell_text(row.second[dtype]); });
  return text + "\n";
}

std::string cause_text(const Cause& cause) {
  std::string text = fmt::format("{}, in {}\n", cause.title(), counted(cause.failures, "case"));
  text += indented(cause.message()) + "\n" + indented(pytorch_script(cause.smallest.call));
  if (!cause.lowered.empty()) text += "\n" + indented("lowered to:\n" + cause.lowered);
  return text + (cause.replay.empty() ? "\n" : fmt::format("\n    {}\n\n", cause.replay));
}

std::string checks_text(const Report& report) {
  std::map<Check, int64_t> counts;
  for (const Outcome& outcome : report.outcomes) {
    for (const Finding& finding : outcome.verdict.findings) counts[finding.check] += outcome.is_news() ? 1 : 0;
  }
  std::erase_if(counts, [](const auto& count) { return count.second == 0; });
  if (counts.empty()) return "";
  const auto entry = [](const auto& count) { return fmt::format("{} {}", count.first, count.second); };
  return fmt::format("Failed checks: {}. --no-check switches one off.\n", joined(counts, ", ", entry));
}

}  // namespace

std::string failure_line(const Outcome& outcome) {
  return fmt::format("FAILED {} ({}): {}\n", outcome.name, outcome.op, headline(outcome.verdict.reason));
}

std::string report_text(const Report& report, bool lists_all) {
  const Tally total = report.total();
  std::string text = matrix_text(report);
  std::string list;
  for (const Outcome& outcome : report.outcomes) {
    const std::string reason = headline(outcome.verdict.reason);
    if (outcome.is_news() && (lists_all || total.failed <= kFewFailures)) list += failure_line(outcome);
    if (!outcome.is_news() && lists_all && outcome.verdict.status != Verdict::Status::passed)
      list += fmt::format("{} {} ({}): {}\n", outcome.is_known ? "known" : "skipped", outcome.name, outcome.op, reason);
  }
  if (!list.empty()) text += list + "\n";
  for (const Cause& cause : report.causes) text += cause_text(cause);
  for (const std::string& entry : report.mended) text += fmt::format("This known failure now passes: {}\n", entry);
  if (total.known > 0) text += fmt::format("Counted as skipped: {}.\n", counted(total.known, "known failure"));
  if (total.passed + total.failed == 0 && total.skipped > 0 && !lists_all) text += "Nothing ran; -v says why.\n";
  if (report.is_interrupted) text += "The run was interrupted.\n";
  return text + checks_text(report) +
         fmt::format("{} passed, {} failed, {} skipped\n", total.passed, total.failed, total.skipped + total.known);
}

}  // namespace primref
