// The subcommands. Each returns the exit status, and throws on bad input.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace primref {
struct Case;
struct Graph;
struct Op;
}  // namespace primref

namespace primref::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kCheckFailed = 1;
inline constexpr int kBadInput = 2;

/// What the command line said. Each subcommand reads its own part.
struct Options {
  std::string graph;
  std::string program;
  std::string output;
  bool no_weights = false;
  bool embed_weights = false;
  bool donate = false;
  bool key = false;
  std::optional<std::string> precision;
  std::optional<std::string> compiler;
  std::optional<int64_t> opset;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::vector<std::string> dim_names;
  bool external_data = false;

  std::string target;
  std::vector<std::string> keep;
  bool functional = false;
  bool no_checks = false;
  bool partial = false;
  std::optional<std::string> fold;
  std::vector<std::string> sizes;
  std::vector<std::string> input_shapes;
  std::vector<std::string> schemas;

  std::string backend = "cpu";
  bool host_fallback = false;
  bool no_fusion = false;
  bool profile = false;
  std::string inputs;
  std::string expect;
  std::optional<double> rtol;
  std::optional<double> atol;

  std::string format;

  std::vector<std::string> paths;
  std::string python;
  std::vector<std::string> imports;
  std::optional<double> timeout;
  size_t jobs = 1;
  bool fail_fast = false;
  std::optional<double> seconds;
  size_t generate = 0;
  size_t programs = 0;
  std::string shapes_from;
  std::optional<int64_t> max_elements;
  uint64_t seed = 0;
  std::string save;
  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
  std::string shard = "1/1";
  std::vector<std::string> checks_off;
  bool no_bounds = false;
  size_t most_shrunk = 100;
  std::string failures = "primref-failures";
  std::string known_failures;
  std::string save_known_failures;
  std::string json_report;
  std::string junit;
  std::string html;
  bool verbose = false;

  std::string op;
  bool json = false;
  bool markdown = false;
};

/// From here on, a first SIGINT or SIGTERM is only noted, so that the command can leave its reports.
void defer_interruption();
/// The signal that has been noted, or 0.
int interruption();

std::filesystem::path program_folder();
/// The command's GRAPH. It warns of the guards that nothing will check.
Graph read_graph(const Options& options, bool keeps_submodules = false);
Graph read_graph_to_run(const Options& options);
/// From files and folders, or with none the golden set.
std::vector<Case> load_all_cases(const std::vector<std::string>& paths);

/// The op reference's section on those of the ops that are explicit prims.
std::string explicit_reference(const std::vector<const Op*>& ops);

int decompose_command(const Options& options);
int check_command(const Options& options);
int dump_command(const Options& options);
int run_command(const Options& options);
int conform_command(const Options& options);
int diff_command(const Options& options);
int ops_command(const Options& options);

}  // namespace primref::cli
