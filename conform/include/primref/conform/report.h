// What a run has found, and the forms in which it is told.
#pragma once

#include <primref/conform/worker.h>

#include <map>

namespace primref {

/// The greatest sizes among the arguments and the results of some calls, which need not be those of one tensor.
struct LargestSizes {
  void include(const LargestSizes& other);

  int64_t dim = 0;
  int64_t elements = 0;
};

struct Outcome {
  Outcome(const Case& test, Verdict verdict);

  bool is_news() const { return failed && !is_known; }

  std::string name;
  std::string op;
  std::string family;
  DType dtype;
  bool is_valid;
  LargestSizes largest;
  Verdict verdict;
  /// The case, if it failed.
  std::shared_ptr<const Case> failed;
  /// The known-failures file lists every finding of this outcome.
  bool is_known = false;
  /// Places in the report's causes.
  llvm::SmallVector<size_t, 1> causes;
};

/// Failures that look like one fault.
struct Cause {
  Check check;
  Case smallest;
  Verdict verdict;
  bool is_shrunk = false;
  int64_t failures = 0;
  /// Where the case has been saved, and the command that runs it again.
  std::string file;
  std::string replay;
  /// The graph that the backend got, as text, if the case was lowered.
  std::string lowered;
  /// Python that shows the failure on the backend's own system, if its adapter can write that.
  std::string script;

  /// "index_add: values (int32 index, strided)".
  std::string title() const;
  const std::string& message() const { return verdict.find(check)->message; }
};

struct Tally {
  void count(const Outcome& outcome);

  int64_t passed = 0;
  int64_t failed = 0;
  int64_t known = 0;
  int64_t skipped = 0;
  /// Of the valid calls that ran.
  LargestSizes largest;
};

struct Report {
  Tally total() const;
  std::map<std::string, std::map<DType, Tally>> by_op_and_dtype() const;

  std::string backend;
  std::vector<Outcome> outcomes;
  /// The gravest first.
  std::vector<Cause> causes;
  /// Entries of the known-failures file whose cases have all passed.
  std::vector<std::string> mended;
  /// The run was stopped before its last case, or before each cause was shrunk.
  bool is_interrupted = false;
  /// If the run stopped at one of its own limits, a sentence that says which.
  std::string stopped;
};

/// 0 for the gravest check. What goes wrong in silence comes before what a user would notice.
size_t rank_of(Check check);

struct Advice {
  /// Keys for the backend's declaration, as a JSON object.
  std::string declaration;
  int64_t failures_ended = 0;
};

/// Nothing unless most failures are of promises that a backend need not make.
std::optional<Advice> advice_for(const Report& report);

struct CauseOptions {
  /// Causes past this many keep their smallest failure as it is.
  size_t most_shrunk = 100;
  /// How the worker lowers each case. If set, a cause is sought among the lowered graph's calls.
  std::optional<DecomposeOptions> lowering;
  std::function<void()> on_failure_placed;
  /// Once this is true, the backend is asked nothing more.
  std::function<bool()> is_interrupted;
  /// Once this is true, no case is made smaller.
  std::function<bool()> is_out_of_time;
};

/// Groups the new failures, and shrinks one of each group.
void find_causes(Report& report, Worker& worker, const CauseOptions& options = {});

/// A known-failures file, and what has become of its entries.
class KnownFailures {
 public:
  explicit KnownFailures(std::string_view json);
  KnownFailures(const KnownFailures&) = delete;
  ~KnownFailures();

  /// Sets the outcome's `is_known`.
  void mark(Outcome& outcome, const Invocation& call);
  /// The entries whose cases have all passed so far.
  std::vector<std::string> mended() const;

 private:
  struct Entry;
  std::vector<Entry> entries_;
};

/// A file that lists each failure.
std::string known_failures_json(const Report& report);

/// A script that makes the call in PyTorch, and prints its results.
std::string pytorch_script(const Invocation& call);
/// Python that defines `program`, which makes the call, and `runs()`, which gives new inputs for each of its runs.
std::string pytorch_definitions(const Invocation& call);
/// Python that defines `program`, a function from the graph's inputs to its outputs and its mutations' values.
std::string pytorch_function(const Graph& graph);
/// A case file with the cause's case, its replay command and its script.
std::string cause_file_text(const Cause& cause);

/// "FAILED name (op): why".
std::string failure_line(const Outcome& outcome);
/// Its last line is "N passed, N failed, N skipped". With `lists_all` it has a line for each failed or skipped case.
std::string report_text(const Report& report, bool lists_all);
std::string report_json(const Report& report);
std::string report_junit(const Report& report);
std::string report_html(const Report& report);

}  // namespace primref
