#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>
#include <primref/conform/report.h>
#include <primref/io/xml_text.h>

namespace primref {
namespace {

std::string escaped(llvm::StringRef text) {
  std::string result;
  llvm::raw_string_ostream stream(result);
  while (!text.empty()) llvm::printHTMLEscaped(take_xml_character(text), stream);
  return stream.str();
}

std::string details(const Report& report, const Outcome& outcome) {
  const Verdict& verdict = outcome.verdict;
  if (verdict.status == Verdict::Status::passed) return "";
  if (!outcome.is_news())
    return fmt::format(R"(<skipped message="{}{}"/>)", outcome.is_known ? "known failure: " : "",
                       escaped(verdict.reason));
  std::string text;
  for (const Finding& finding : verdict.findings) text += fmt::format("{}: {}\n", finding.check, finding.message);
  for (const size_t place : outcome.causes)
    text += fmt::format("Smallest of its kind: {}\n{}\n", report.causes[place].title(), report.causes[place].replay);
  return fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", verdict.findings.front().check,
                     escaped(verdict.reason), escaped(text));
}

}  // namespace

std::string report_junit(const Report& report) {
  const Tally total = report.total();
  const std::string counts = fmt::format(R"(tests="{}" failures="{}" errors="0" skipped="{}")", report.outcomes.size(),
                                         total.failed, total.skipped + total.known);
  std::string xml =
      fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n<testsuite name=\"{1}\" {0}>\n",
                  counts, escaped(report.backend));
  for (const Outcome& outcome : report.outcomes) {
    xml += fmt::format("<testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", escaped(outcome.op),
                       escaped(outcome.name), details(report, outcome));
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

}  // namespace primref
