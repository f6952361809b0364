// Lowers a function, runs it with tiny blocks, and notes which chains it has formed.
#pragma once

#include "harness.h"
#include "support/graphs.h"

namespace primref::cpu::testing {

using In = llvm::ArrayRef<Array>;
using Body = llvm::function_ref<Array(In)>;

inline constexpr int64_t kSmallBlock = 1024;

struct Outcome {
  /// The output, and then the inputs as the run has left them.
  Tensors tensors;
  std::string error;
  /// The ops of each chain, without its views.
  std::vector<std::string> chains;
  int64_t largest_result = 0;
  int64_t largest_scratch = 0;
};

Graph lowered(const Tensors& inputs, Body body, bool functional = false);
Outcome outcome_of(const Graph& graph, Backend& on, const Tensors& inputs, Fusion fusion = {true, kSmallBlock});
void compare(const Outcome& wanted, const Outcome& actual, double within);

}  // namespace primref::cpu::testing
