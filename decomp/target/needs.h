// What a graph needs and a target lacks.
#pragma once

#include <primref/decomp/check.h>

namespace primref {

struct Need : Misfit {
  /// The same for the nodes that need the same of the target.
  std::string subject;
  /// If it is an op: its name in a target file, and that of the op which it was lowered from, if that is known.
  std::string op;
  std::string source;
};

/// What `check` finds, but for the nodes that the pass leaves in a graph without an error, such as unknown ops.
std::vector<Need> unmet_needs(const Graph& graph, const Target& target);
/// Those that concern dtypes, ranks, sizes and layouts. A region leaves the sizes of the graph around it to that graph.
std::vector<Need> needs_of_values(const Graph& graph, const Target& target, bool is_region);

/// Lowers the source graph again for the target with these ops added, and tells what is still needed.
using Trial = llvm::function_ref<std::vector<Need>(llvm::ArrayRef<std::string> additions)>;
/// One error lists every need, and the fewest ops that would meet those for ops.
void refuse_unmet_needs(const Graph& graph, const Target& target, Trial trial);

void leave_misfits_to_host(Graph& graph, const Target& target);

}  // namespace primref
