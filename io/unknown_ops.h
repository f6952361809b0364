// How the readers of graphs treat an op that the registry lacks.
#pragma once

#include <primref/graph/graph.h>
#include <primref/io/read_options.h>

namespace primref {

/// Also checks that the options' schemas can be read.
const Registry& checked_registry(const ReadOptions& options);

/// Empty if the options have none, and the op is PyTorch's own or has no known schema.
std::string given_schema(const ReadOptions& options, std::string_view op);

/// Moves each result that the op's schema calls an alias onto the storage of that argument.
void share_declared_storages(Node& node);

}  // namespace primref
