// What the readers and writers of graphs share.
#pragma once

#include <primref/io/graph_io.h>

namespace primref {

inline constexpr std::string_view kGraphFormat = "primref.graph";
/// The latest version of the graph format. A file gets the earliest version that can hold its graph.
inline constexpr int64_t kGraphVersion = 2;

Graph read_pt2(std::shared_ptr<llvm::MemoryBuffer> file, const ReadOptions& options = {});

void write_pt2(const Graph& graph, const Path& path);

/// Without "aten." and ".default".
std::string_view short_name(const Op& op);

/// For a weight that was exported without data. Loading it is an error that names `target`.
Weights blank_weights(int64_t bytes, std::string target);

/// Whether the input is a weight whose values the graph holds.
inline bool has_data(const Input& input) { return input.weights && !input.weights->is_blank; }

/// "model.py:7" from "/home/me/model.py:7", and from the same on Windows.
inline std::string without_folders(std::string_view source) {
  return std::string(source.substr(source.find_last_of("/\\") + 1));
}

/// An error unless the input's window lies within its weights.
void require_within_weights(const Input& input);

}  // namespace primref
