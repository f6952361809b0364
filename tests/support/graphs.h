// Small graphs and tensors for tests, which run from the repository's root.
#pragma once

#include <primref/api/array.h>
#include <primref/decomp/decompose.h>
#include <primref/io/graph_io.h>
#include <primref/runtime/executor.h>

#include "support/catch.h"

namespace primref {

/// A graph file from its lists' items, and any further members.
inline Graph graph_of(std::string_view inputs, std::string_view nodes, std::string_view outputs,
                      std::string_view more = "") {
  return graph_from_json(
      fmt::format(R"({{"format":"primref.graph","version":1,"inputs":[{}],"nodes":[{}],"outputs":[{}]{}}})", inputs,
                  nodes, outputs, more));
}

inline Graph traced(llvm::ArrayRef<TracedInput> inputs, llvm::function_ref<Array(llvm::ArrayRef<Array>)> program) {
  return trace(inputs, [&](llvm::ArrayRef<Array> in) { return std::vector{program(in)}; });
}

/// The nodes' ops without their overloads: "ge lt index".
inline std::string ops_of(const Graph& graph) {
  return joined(graph.nodes, " ", [](const Node& node) { return node.op->signature.base; });
}

inline int64_t count_of(const Graph& graph, std::string_view base) {
  return llvm::count_if(graph.nodes, [&](const Node& node) { return node.op->signature.base == base; });
}

inline DecomposeOptions for_target(std::string_view example) {
  return {.target = load_target(fmt::format("targets/{}.json", example))};
}

inline std::vector<Value> run(const Graph& graph, const Arguments& arguments) {
  return Executor(graph, reference_backend()).run(arguments);
}

/// 0, 1, 2 and so on.
inline Tensor counting(const Shape& shape, DType dtype = DType::float32) {
  const Ints values = iota(product(shape).value());
  return make_tensor(dtype, shape, std::vector<Scalar>(values.begin(), values.end()));
}

inline Tensor vector_of(DType dtype, llvm::ArrayRef<Scalar> values) {
  return make_tensor(dtype, Size(std::ssize(values)), values);
}

using Numbers = std::vector<double>;
inline Numbers numbers(const Value& tensor) { return values_of<double>(tensor.tensor()); }

inline constexpr auto kExampleTargets =
    std::to_array<std::string_view>({"int64_only", "int32_only", "no_masks", "fast_rows", "strict"});

}  // namespace primref
