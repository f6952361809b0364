#include <llvm/ADT/StringExtras.h>
#include <primref/conform/report.h>

namespace primref {
namespace {

/// A report with at most this many failures lists each of them.
constexpr int64_t kFewFailures = 20;
constexpr size_t kLongestLine = 400;
constexpr size_t kMostReasonsForSkips = 5;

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
  const auto line = [&](std::string_view first, auto cell, const auto& dim, const auto& elements) {
    std::string text = fmt::format("{:{}}", first, first_width);
    for (const auto& [dtype, width] : widths) text += fmt::format(" {:>{}}", cell(dtype), width);
    return fmt::format("{} {:>12} {:>14}\n", text, dim, elements);
  };
  if (matrix.empty()) return "";
  std::string text = line(
      "passed/run", [](DType dtype) { return describe(dtype); }, "longest dim", "most elements");
  for (auto& row : matrix) {
    LargestSizes largest;
    for (const auto& [dtype, tally] : row.second) largest.include(tally.largest);
    text += line(
        row.first, [&](DType dtype) { return cell_text(row.second[dtype]); }, largest.dim, largest.elements);
  }
  return text + "\n";
}

std::string cause_text(const Cause& cause) {
  std::string text = fmt::format("{}, in {}\n", cause.title(), counted(cause.failures, "case"));
  text += indented(cause.message()) + "\n" +
          indented(cause.script.empty() ? pytorch_script(cause.smallest.call) : cause.script);
  if (!cause.lowered.empty()) text += "\n" + indented("lowered to:\n" + cause.lowered);
  return text + (cause.replay.empty() ? "\n" : fmt::format("\n    {}\n\n", cause.replay));
}

std::string checks_text(const Report& report) {
  const auto is_graver = [](Check a, Check b) { return rank_of(a) < rank_of(b); };
  std::map<Check, int64_t, decltype(is_graver)> counts;
  for (const Outcome& outcome : report.outcomes) {
    for (const Finding& finding : outcome.verdict.findings) counts[finding.check] += outcome.is_news() ? 1 : 0;
  }
  std::erase_if(counts, [](const auto& count) { return count.second == 0; });
  if (counts.empty()) return "";
  const auto entry = [](const auto& count) { return fmt::format("{} {}", count.first, count.second); };
  return fmt::format("Failed checks: {}. --no-check switches one off.\n", joined(counts, ", ", entry));
}

/// The commonest reasons for skips. Reasons that differ only in the op's name are counted together.
std::string skips_text(const Report& report) {
  std::map<std::string, int64_t> counts;
  for (const Outcome& outcome : report.outcomes) {
    if (outcome.verdict.status != Verdict::Status::skipped || outcome.verdict.is_inconclusive()) continue;
    std::string reason = headline(outcome.verdict.reason);
    const size_t place = outcome.op.find('.') != std::string::npos ? reason.find(outcome.op) : std::string::npos;
    ++counts[place != std::string::npos ? reason.replace(place, outcome.op.size(), "the op") : reason];
  }
  std::vector<std::pair<std::string, int64_t>> reasons(counts.begin(), counts.end());
  llvm::stable_sort(reasons, [](const auto& a, const auto& b) { return a.second > b.second; });
  std::string text;
  int64_t rest = 0;
  for (size_t i = 0; i < reasons.size(); ++i) {
    if (i < kMostReasonsForSkips) {
      text += fmt::format("Skipped {}: {:.{}}\n", reasons[i].second, reasons[i].first, kLongestLine);
    } else {
      rest += reasons[i].second;
    }
  }
  return rest == 0 ? text : text + fmt::format("Skipped {} for other reasons, which -v lists.\n", rest);
}

std::string advice_text(const Report& report, int64_t failures) {
  const std::optional<Advice> advice = advice_for(report);
  if (!advice) return "";
  return fmt::format("If the backend makes no such promises, declaring {} ends {} of {}.\n", advice->declaration,
                     advice->failures_ended, counted(failures, "failure"));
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
  const auto is_inconclusive = [](const Outcome& outcome) { return outcome.verdict.is_inconclusive(); };
  if (const auto count = llvm::count_if(report.outcomes, is_inconclusive); count > 0)
    text += fmt::format("Counted as skipped: {}, which zeros would pass.\n", counted(count, "inconclusive case"));
  text += skips_text(report);
  if (!report.stopped.empty()) text += report.stopped + "\n";
  if (report.is_interrupted) text += "The run was interrupted.\n";
  return text + checks_text(report) + advice_text(report, total.failed) +
         fmt::format("{} passed, {} failed, {} skipped\n", total.passed, total.failed, total.skipped + total.known);
}

}  // namespace primref
