#include <primref/api/backends.h>
#include <primref/conform/checker.h>
#include <primref/io/graph_io.h>

#include "commands.h"

namespace primref::cli {
namespace {

/// An install and a wheel keep it at a fixed place from the program, and a build finds it in the source tree.
Path golden_folder() {
  const Path folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  const bool is_build = std::filesystem::exists(folder / "primref.p");
  return (folder / (is_build ? PRIMREF_GOLDEN_FROM_BUILD : PRIMREF_GOLDEN_FROM_BIN)).lexically_normal();
}

Subject subject_for(const Options& options) {
  const bool is_lowered = options.backend == "decomposed" || options.functional || !options.target.empty();
  if (options.backend == "meta") {
    if (is_lowered) fail(ErrorKind::value, "--target and --functional need a backend that computes, not meta");
    return meta_subject();
  }
  Backend& backend = backend_named(options.backend == "decomposed" ? "reference" : options.backend);
  if (!is_lowered) return eager_subject(backend);
  return decomposed_subject(backend, {.target = load_target(options.target.empty() ? "prims" : options.target),
                                      .functional = options.functional});
}

}  // namespace

std::vector<Case> load_all_cases(const std::vector<std::string>& paths) {
  std::vector<Case> cases;
  for (const std::string& path : paths.empty() ? std::vector{golden_folder().string()} : paths) {
    for (const Path& file : case_files(path)) llvm::append_range(cases, load_cases(file));
  }
  return cases;
}

int conform_command(const Options& options) {
  const Subject subject = subject_for(options);
  // Every file is read first, so that a bad one stops the run before it has reported anything.
  const std::vector<Case> cases = load_all_cases(options.paths);
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t skipped = 0;
  for (const Case& test : cases) {
    const auto [status, reason] = check_case(test, subject);
    ++(status == Verdict::Status::passed ? passed : status == Verdict::Status::failed ? failed : skipped);
    if (status == Verdict::Status::failed) fmt::print("FAILED {} ({}): {}\n", test.name, test.call.op, reason);
    if (status == Verdict::Status::skipped && options.verbose)
      fmt::print("skipped {} ({}): {}\n", test.name, test.call.op, reason);
  }
  fmt::print("{} passed, {} failed, {} skipped\n", passed, failed, skipped);
  return failed == 0 && passed > 0 ? kSuccess : kCheckFailed;
}

}  // namespace primref::cli
