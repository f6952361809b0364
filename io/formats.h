// What the readers and writers of graphs share.
#pragma once

#include <primref/io/graph_io.h>

namespace primref {

inline constexpr std::string_view kGraphFormat = "primref.graph";
/// The latest. A file has the earliest version that holds its graph.
inline constexpr int64_t kGraphVersion = 2;

Graph read_pt2(std::shared_ptr<llvm::MemoryBuffer> file, const ReadOptions& options = {});

void write_pt2(const Graph& graph, const Path& path);

/// Without "aten." and ".default".
std::string_view short_name(const Op& op);

/// An error unless the input's window lies within its weights.
void require_within_weights(const Input& input);

}  // namespace primref
