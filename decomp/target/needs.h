// What a graph needs and a target lacks.
#pragma once

#include <primref/decomp/check.h>

namespace primref {

struct Need : Misfit {
  /// Misfits that the same change to the target would remove have the same subject, and are reported together.
  std::string subject;
  /// If an op is needed: its name in a target file, and the name of the model's op that it was lowered from.
  std::string op;
  std::string source;
};

/// The misfits that `check` finds, except for nodes that `decompose` tolerates, such as unknown ops.
std::vector<Need> unmet_needs(const Graph& graph, const Target& target);
/// The needs that concern dtypes, ranks, sizes and layouts. A symbol that a region captures is reported for the
/// enclosing graph only.
std::vector<Need> needs_of_values(const Graph& graph, const Target& target, bool is_region);

/// Lowers the source graph again for the target with these ops added, and tells what is still needed.
using Trial = llvm::function_ref<std::vector<Need>(llvm::ArrayRef<std::string> additions)>;
/// One error lists every need, and the fewest ops that the target would have to add.
void refuse_unmet_needs(const Graph& graph, const Target& target, Trial trial);

void leave_misfits_to_host(Graph& graph, const Target& target);

}  // namespace primref
