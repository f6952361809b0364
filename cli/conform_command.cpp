#include <llvm/ADT/StringSet.h>
#include <llvm/Support/xxhash.h>
#include <primref/conform/generate.h>
#include <primref/conform/report.h>
#include <primref/io/graph_io.h>
#include <primref/refs/refs.h>

#include <chrono>

#include "backend_spec.h"
#include "case_source.h"
#include "progress.h"

namespace primref::cli {
namespace {

/// An install and a wheel keep it at a fixed place from the program, and a build finds it in the source tree.
Path golden_folder() {
  const bool is_build = std::filesystem::exists(program_folder() / "primref.p");
  return (program_folder() / (is_build ? PRIMREF_GOLDEN_FROM_BUILD : PRIMREF_GOLDEN_FROM_BIN)).lexically_normal();
}

/// What `--op`, `--dtype` and `--shard` choose.
class Selection {
 public:
  explicit Selection(const Options& options) {
    for (const std::string& name : options.ops) {
      if (name == "getitem" || name == "setitem") {
        ops_.insert(name);
        continue;
      }
      for (const Op* op : builtin_ops().matching(name)) ops_.insert(op->name());
    }
    for (const std::string& name : options.dtypes) dtypes.insert(parse_dtype(name));
    const auto [which, count] = llvm::StringRef(options.shard).split('/');
    if (which.getAsInteger(10, shard_) || count.getAsInteger(10, shards_) || shards_ == 0 || shard_ > shards_)
      fail(ErrorKind::value, "--shard is '{}', but must be I/N with I from 1 to N", options.shard);
  }

  bool has_op(std::string_view name) const { return ops_.empty() || ops_.count(name) != 0; }
  size_t shards() const { return shards_; }
  bool has_number(size_t number) const { return (number + 1) % shards_ == shard_ % shards_; }
  bool has(const Invocation& call) const {
    if (call.program) {
      const auto is_chosen = [&](const Node& node) { return has_op(node.op->name()); };
      return llvm::all_of(call.program->nodes, is_chosen) && (dtypes.empty() || dtypes.contains(call.dtype()));
    }
    return has_op(call.definition() != nullptr ? call.definition()->name() : call.op) &&
           (dtypes.empty() || dtypes.contains(call.dtype()));
  }

  DTypeSet dtypes;

 private:
  llvm::StringSet<> ops_;
  size_t shard_ = 1;
  size_t shards_ = 1;
};

/// A lowered case may be of any op, whatever the backend declares.
GeneratorOptions generator_options(const Options& options, const Selection& selection, const Declaration& declared,
                                   bool is_lowered) {
  return {
      .seed = options.seed,
      .wants =
          [&, is_lowered](std::string_view op) { return selection.has_op(op) && (is_lowered || declared.has_op(op)); },
      .dtypes = selection.dtypes.empty() ? declared.dtypes : selection.dtypes,
      .index_dtypes = is_lowered ? DTypeSet() : declared.index_dtypes,
      .strided = declared.strided,
      // A pipe carries no storages, and the cuda backend would be sent the whole of one.
      .huge_strides =
          declared.huge_strides && !options.backend.starts_with("run:") && !options.backend.starts_with("cuda"),
      .max_elements = options.max_elements,
      .model = options.shapes_from.empty() ? nullptr : std::make_shared<Graph>(load_graph(options.shapes_from)),
  };
}

/// Counts down `--seconds` from when it is made.
class Timer {
 public:
  explicit Timer(const Options& options) : limit_(options.seconds.value_or(INFINITY)) {}

  double share_used() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count() / limit_;
  }
  bool has_run_out() const { return share_used() >= 1; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double limit_;
};

/// Returns the JSON of each generated case that has run, if they are to be saved.
std::vector<std::string> run_cases(const Options& options, CaseSource& source, size_t count, Worker& worker,
                                   KnownFailures* known, Report& report) {
  constexpr int64_t kMostFailuresAnnounced = 20;
  Progress progress("checking", 100);
  const Timer timer(options);
  std::vector<std::string> saved;
  int64_t failures = 0;
  int64_t percent = 0;
  const auto note = [&](const Case& test, Verdict verdict) {
    if (!options.save.empty() && report.outcomes.size() >= source.recorded_given())
      saved.push_back(case_json(test).text());
    Outcome& outcome = report.outcomes.emplace_back(test, std::move(verdict));
    if (known != nullptr) known->mark(outcome, test.call);
    if (outcome.is_news() && ++failures <= kMostFailuresAnnounced) progress.say(failure_line(outcome));
    const double share =
        std::max(timer.share_used(), static_cast<double>(report.outcomes.size()) / static_cast<double>(count));
    const int64_t before = std::exchange(percent, static_cast<int64_t>(100 * share));
    progress.advance(percent - before);
    if (timer.has_run_out()) report.stopped = fmt::format("The run stopped after {:g} s.", *options.seconds);
    if (options.fail_fast && failures > 0) report.stopped = "The run stopped at its first failure.";
    return report.stopped.empty() && interruption() == 0;
  };
  worker.check_all([&] { return source.next(); }, note);
  return saved;
}

/// `--seconds` by itself draws calls for as long as it lasts.
Options with_default_cases(Options options) {
  if (options.seconds && options.paths.empty() && options.generate + options.programs == 0)
    options.generate = 100'000'000;
  return options;
}

void save_causes(const Options& options, const Settings& settings, Report& report) {
  if (report.causes.empty()) return;
  std::filesystem::create_directories(options.failures);
  for (Cause& cause : report.causes) {
    // Named after its case, so that a later run or another shard replaces it only with the same.
    cause.smallest.name = fmt::format("{}/{}", cause.smallest.call.family(), cause.check);
    const auto hash = static_cast<uint32_t>(llvm::xxHash64(case_json(cause.smallest).text()));
    const Path file =
        Path(options.failures) / fmt::format("{}-{}-{:08x}.json", cause.smallest.call.family(), cause.check, hash);
    cause.file = file.string();
    cause.replay = replay_command(file, options, settings);
    save_cause(cause, file);
  }
}

}  // namespace

Path program_folder() {
  const Path folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  // auditwheel moves the program into site-packages, and leaves a launcher in its place.
  return folder.filename() == "primref.scripts" ? (folder / "../../../../bin").lexically_normal() : folder;
}

std::vector<Case> load_all_cases(const std::vector<std::string>& paths) {
  std::vector<Case> cases;
  for (const std::string& path : paths.empty() ? std::vector{golden_folder().string()} : paths) {
    for (const Path& file : case_files(path)) llvm::append_range(cases, load_cases(file));
  }
  return cases;
}

int conform_command(const Options& given) {
  const Options options = with_default_cases(given);
  // Everything is read and opened first, so that a mistake stops the run before it has taken any time.
  const Selection selection(options);
  const Settings settings{options.target, options.functional, parse_optional_checks(options.checks_off),
                          !options.no_bounds};
  std::optional<DecomposeOptions> lowering = settings.lowering();
  Report report;
  std::unique_ptr<KnownFailures> known;
  if (!options.known_failures.empty()) {
    const auto text = read_file(options.known_failures);
    known = within(options.known_failures, [&] { return std::make_unique<KnownFailures>(text->getBuffer()); });
  }
  for (const std::string& path :
       {options.save, options.json_report, options.junit, options.html, options.save_known_failures}) {
    if (!path.empty()) OutputFile{path};
  }
  const std::unique_ptr<Worker> worker = start_worker(options, settings);
  if (!lowering) lowering = settings.completed_by(worker->declared()).lowering();
  std::vector<Case> recorded =
      options.paths.empty() && (options.generate + options.programs > 0 || !options.shapes_from.empty())
          ? std::vector<Case>()
          : load_all_cases(options.paths);
  std::erase_if(recorded, [&](const Case& test) { return !selection.has(test.call); });

  report.backend = worker->declared().name.empty() ? options.backend : worker->declared().name;
  CaseSource source(
      options, std::move(recorded), [&](size_t number) { return selection.has_number(number); },
      generator_options(options, selection, worker->declared(), lowering.has_value()));
  defer_interruption();
  const size_t count = std::max<size_t>(source.count() / selection.shards(), 1);
  const std::vector<std::string> saved = run_cases(options, source, count, *worker, known.get(), report);
  if (!options.save.empty()) write_file(options.save, case_file_text(saved));
  if (known) report.mended = known->mended();
  {
    Progress progress("shrinking", report.total().failed);
    const Timer timer(options);
    find_causes(report, *worker,
                {options.most_shrunk, lowering, [&] { progress.advance(); }, [] { return interruption() != 0; },
                 [&] { return timer.has_run_out(); }});
  }
  report.is_interrupted = interruption() != 0;
  save_causes(options, settings, report);
  if (!options.json_report.empty()) write_file(options.json_report, report_json(report));
  if (!options.junit.empty()) write_file(options.junit, report_junit(report));
  if (!options.html.empty()) write_file(options.html, report_html(report));
  if (!options.save_known_failures.empty()) write_file(options.save_known_failures, known_failures_json(report));
  fmt::print("{}", report_text(report, options.verbose));
  const Tally total = report.total();
  return total.failed == 0 && total.passed > 0 ? kSuccess : kCheckFailed;
}

}  // namespace primref::cli
