// The things that cases can be run on.
#pragma once

#include <primref/conform/case.h>
#include <primref/decomp/decompose.h>
#include <primref/runtime/executor.h>

namespace primref {

/// Performs a call on host tensors, which it may write to, and returns host tensors; or, if it computes no data,
/// tensors without data on the arguments' storages or on new ones. It refuses by throwing.
using Subject = std::function<Results(const Invocation&)>;

/// A subject's refusal that is primref's own, and not that of the backend under test.
struct RefusalOutsideBackend : Error {
  RefusalOutsideBackend(const Error& refusal, bool follows_backend)
      : Error(refusal), follows_backend(follows_backend) {}
  /// The backend has computed an earlier node, so its result may be to blame.
  bool follows_backend;
};

Subject eager_subject(Backend& backend);
/// The meta evaluator.
Subject meta_subject();
/// The call as a graph, through the pass, out to JSON and back, and then on a backend.
Subject decomposed_subject(Backend& backend, DecomposeOptions options = {});

/// A graph of the one call, with inputs "arg_0", "arg_1" and so on for `call.tensors()`.
Graph trace_call(const Invocation& call);
/// The same through the pass, and out to JSON and back. A program keeps its graph's inputs and symbolic sizes, unless
/// the target needs static shapes: then the sizes are those of its first run.
Graph lower_call(const Invocation& call, const DecomposeOptions& options);
/// Refuses the call if the graph's last output is a verdict that is false.
Results without_verdict(const Graph& graph, Results results);
/// Runs such a graph on the call's tensors.
Results run_call(Executor& executor, const Invocation& call);
/// The same on one tensor for each input.
Results run_graph(Executor& executor, const Tensors& inputs);

/// Lowers the call if there are options for that, has `prepare` make a function of the graph, and gives that the
/// inputs. A program is prepared once for all its runs, unless the target needs static shapes.
Results run_as_graph(const Invocation& call, const std::optional<DecomposeOptions>& lowering,
                     llvm::function_ref<std::function<Results(const Tensors&)>(const Graph&)> prepare);

}  // namespace primref
