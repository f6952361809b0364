#include <primref/api/backends.h>
#include <primref/conform/checker.h>
#include <primref/io/graph_io.h>

#include "commands.h"

namespace primref::cli {
namespace {

/// Installs, wheels and the build folder all keep it at a fixed place beside the program.
Path golden_folder() {
  const Path folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  return std::filesystem::exists(folder / "golden") ? folder / "golden"
                                                    : (folder / PRIMREF_GOLDEN_FROM_BIN).lexically_normal();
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

int conform_command(const Options& options) {
  const Subject subject = subject_for(options);
  // Every file is read first, so that a bad one stops the run before it has reported anything.
  std::vector<Case> cases;
  for (const std::string& path : options.paths.empty() ? std::vector{golden_folder().string()} : options.paths) {
    for (const Path& file : case_files(path)) llvm::append_range(cases, load_cases(file));
  }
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
