// ThreadSanitizer runs this too.
#include <primref/api/backends.h>
#include <primref/conform/compare.h>
#include <primref/decomp/check.h>
#include <primref/io/safetensors.h>
#include <primref/kernels/cpu/backend.h>

#include <future>

#include "support/graphs.h"

namespace primref {
namespace {

/// Reads, lowers, checks, prints and runs a model, and indexes tensors that are large enough for the block cache.
std::string do_everything(const Graph& shared, int thread) {
  const std::array targets{Target::prims(), Target::core_aten(), Target::accelerator()};
  const Target& target = targets[thread % targets.size()];
  const Graph lowered = decompose(thread % 2 == 0 ? shared : load_graph("examples/gin_int32.pt2"), {.target = target});
  if (!check(graph_from_json(to_json(lowered)), target).empty()) return "a misfit";
  const TensorMap inputs = load_tensors("examples/gin_int32.inputs.safetensors");
  const Tensor expected = load_tensors("examples/gin_int32.outputs.safetensors").begin()->second;
  for (const char* backend : {"reference", "cpu"}) {
    const Value output = Executor(lowered, backend_named(backend)).run({inputs.begin(), inputs.end()}).front();
    if (const auto problem = difference(expected, output.tensor(), Tolerance::for_models(DType::float32)))
      return *problem;
  }
  const Graph sums = traced({{"x", DType::float32, {4, 20000}}, {"at", DType::int32, {4}}}, [](auto in) {
    return in[0].call("index_add", {0, in[1], in[0]});
  });
  const Value sum = Executor(sums, backend_named("cpu"))
                        .run({{"x", counting({4, 20000})}, {"at", vector_of(DType::int32, {0, 0, 0, 0})}})
                        .front();
  cpu::release_cache();
  return numbers(sum).front() == 120000 ? "" : "a wrong sum";
}

TEST_CASE("threads use their own graphs and tensors, and read a shared graph, at once") {
  const Graph shared = load_graph("examples/gin_int32.pt2");
  std::vector<std::future<std::string>> threads;
  for (int thread = 0; thread < 12; ++thread)
    threads.push_back(std::async(std::launch::async, do_everything, std::cref(shared), thread));
  for (auto& thread : threads) CHECK(thread.get().empty());
}

}  // namespace
}  // namespace primref
