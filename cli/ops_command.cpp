#include <primref/conform/subject.h>
#include <primref/io/graph_io.h>
#include <primref/io/op_reference.h>
#include <primref/refs/refs.h>

#include "commands.h"

namespace primref::cli {
namespace {

/// How well a recorded call shows what its op does: it succeeds, on plain matrices.
int merit(const Case& test) {
  int score = test.error.empty() ? 100 : -100;
  for (const Tensor& tensor : test.call.tensors()) {
    score -= (is_contiguous(tensor) ? 0 : 4) + (tensor.numel().value() > 1 ? 0 : 8) + (tensor.rank() > 2 ? 2 : 0);
    score -=
        tensor.dtype() == DType::float32 || tensor.dtype() == DType::int32 || tensor.dtype() == DType::int64 ? 0 : 1;
  }
  return score;
}

/// A rule depends on its arguments, so it is shown on a call from the golden set.
std::string decomposition(const Op& op, const std::vector<Case>& golden) {
  const Case* best = nullptr;
  for (const Case& test : golden) {
    if (test.call.op == op.name() && merit(test) > (best != nullptr ? merit(*best) : 0)) best = &test;
  }
  if (op.is_prim() || best == nullptr) return "";
  Graph graph = decompose(trace_call(best->call));
  for (Node& node : graph.nodes) node.origin = nullptr;
  const std::string text = to_text(graph);
  llvm::SmallVector<llvm::StringRef> lines;
  llvm::StringRef(text).split(lines, '\n', -1, false);
  return "  For example:\n" + joined(lines, "", [](llvm::StringRef line) { return "    " + line.str() + "\n"; });
}

}  // namespace

int ops_command(const Options& options) {
  std::vector<const Op*> ops;
  for (const Op& op : builtin_ops().all()) ops.push_back(&op);
  if (!options.op.empty()) ops = builtin_ops().matching(options.op);
  if (options.json || options.markdown || options.op.empty()) {
    fmt::print("{}", options.json       ? ops_json(ops)
                     : options.markdown ? ops_markdown(ops) + explicit_reference(ops)
                                        : ops_table(ops));
    return kSuccess;
  }
  const std::vector<Case> golden = load_all_cases({});
  fmt::print("{}", joined(ops, "\n", [&](const Op* op) { return op_details(*op) + decomposition(*op, golden); }));
  return kSuccess;
}

}  // namespace primref::cli
