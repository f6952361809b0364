#pragma once

#include <primref/graph/registry.h>

namespace primref {

/// What a reader knows of ops besides the built-in ones.
struct ReadOptions {
  /// For ops of your own, a registry that extends `builtin_ops()`. It must outlive the graph.
  const Registry* ops = nullptr;
  /// Of ops that are to pass through, as PyTorch prints them: "mylib::swirl(Tensor x) -> Tensor". They say what such an
  /// op writes and aliases. An op of PyTorch's own needs none.
  std::vector<std::string> schemas;
  /// Is asked for the schema of any other unknown op, by a name such as "mylib.swirl.default". It may return nothing.
  std::function<std::string(std::string_view op)> find_schema;
  /// Which of an archive's programs to read. By default it is the only one, or the one named "model".
  std::string program;
  /// An export records neither PyTorch's default dtype nor autocast around the export. The reader infers both from the
  /// nodes' dtypes, and falls back on these two members where no node shows them.
  DType default_dtype = DType::float32;
  /// For each type of device, such as "cpu", the dtype to which autocast lowers.
  std::vector<std::pair<std::string, DType>> autocast;
  /// For a graph that goes back to PyTorch: marks the edges of the submodules in `preserve_module_call_signature`, so
  /// that passes keep them. Such a graph cannot run.
  bool keeps_submodules = false;
  /// Receives a warning for each unknown key of a graph file. By default the warnings go to standard error.
  std::function<void(const std::string& message)> warn;
};

}  // namespace primref
