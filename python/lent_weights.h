// Another library's tensors as the weights of a graph. To import one takes nearly a microsecond, and a model has
// hundreds. So an import is kept for as long as its tensor has the same address and layout.
#pragma once

#include <primref/runtime/executor.h>

#include "bindings.h"

namespace primref::python {

class LentWeights {
 public:
  /// `written` names the inputs that the graph writes.
  LentWeights(const Graph& graph, const nb::dict& by_name, llvm::ArrayRef<std::string> written);

  /// The weights as they are now, at their places among the graph's inputs. Those whose imports cannot be kept are
  /// added to `arguments` instead, and none takes the place of an argument.
  Tensors current(Caller& caller, Arguments& arguments);

 private:
  struct Weight {
    std::string name;
    size_t position;
    nb::object object;
    bool is_written;
    Tensor kept;
  };
  std::vector<Weight> weights_;
  size_t input_count_;
};

}  // namespace primref::python
