// A case that is a whole graph, and what generating, running and shrinking one have in common.
#pragma once

#include <primref/conform/case.h>

namespace primref {

class Backend;

/// The positions of the inputs that the graph writes.
llvm::SmallVector<size_t, 4> written_inputs(const Graph& graph);

/// From a graph's inputs to its outputs.
using GraphRunner = std::function<Results(const Tensors&)>;

GraphRunner runner_on(Backend& backend, const Graph& graph);

/// A program's results: for each run its outputs, and then the inputs that it has written.
Results each_run(const Invocation& program, llvm::function_ref<Results(const Tensors&)> run);

/// What a graph's tensors and symbols stand for, in one run of it or in a copy.
class Bindings {
 public:
  void bind(const Value& declared, const Value& actual);
  void bind(const Results& declared, const Results& actual);
  Value operator()(const Value& value) const;
  Args operator()(const Args& args) const;

 private:
  llvm::DenseMap<const void*, Tensor> tensors_;
  SizeMap symbols_;
};

/// An input of a program that is being made from another.
struct ProgramInput {
  /// The value of the old graph that it stands for. Its symbolic sizes stay so.
  Tensor old;
  std::string name;
  /// One for each run.
  Tensors values;
};

std::vector<ProgramInput> inputs_of(const Invocation& program);

/// A program of some of a graph's nodes, with every shape inferred again from the inputs' values. An error if a node
/// refuses the new shapes.
Invocation retraced(llvm::ArrayRef<ProgramInput> inputs, llvm::ArrayRef<const Node*> nodes, const Args& outputs,
                    bool keeps_symbols = true);

/// False if rounding could change an index, a comparison or a shape on which a later node depends. No bound holds then.
bool is_well_conditioned(const Invocation& program);

}  // namespace primref
