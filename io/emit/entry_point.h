// The calling convention of an emitted program, and its weights.
#pragma once

#include <primref/decomp/decompose.h>
#include <primref/io/safetensors.h>
#include <primref/io/weight_pieces.h>

#include "function.h"

namespace primref::emit {

/// The graph itself, if it has been lowered with these options already.
Graph lowered_for(const Graph& graph, const DecomposeOptions& options);

/// The weight's elements, in row-major order.
Storage packed_weights(const Input& weight);
/// The same bytes in pieces. Only a weight that is not stored in that order is held in memory.
void write_packed_weights(const Input& weight, ByteSink sink);

/// Writes a lowered graph as the body of a function. That takes the inputs and then the key, and returns the outputs,
/// the new values of the written inputs and then the verdict.
class EntryPoint {
 public:
  struct Options {
    /// The weights that are only read become constants, and are no arguments.
    bool embeds_weights = false;
    bool takes_key = false;
    /// For a graph without a verdict, receives the conditions on the arguments' sizes. May be null.
    Require require;
  };
  struct Argument {
    std::string name;
    Ssa value;
    /// Null for the key.
    const Input* input = nullptr;
    /// The position among the results of its new value, if the program writes it.
    std::optional<size_t> new_value;
  };
  struct Result {
    std::string name;
    Ssa value;
  };

  /// The graph must outlive this.
  EntryPoint(const Graph& graph, Function& f, Options options);

  /// The weights that are arguments.
  std::vector<StoredTensor> stored_weights() const;

  std::vector<Argument> arguments;
  std::vector<Result> results;

 private:
  Ssa add_input(const Input& input);
  Ssa constant_for(const Input& weight);
  void start_generator();

  const Graph& graph_;
  Function& f_;
  Options options_;
  std::vector<std::pair<const Input*, Ssa>> constants_;
};

}  // namespace primref::emit
