#include <llvm/Support/SaveAndRestore.h>
#include <primref/decomp/decompose.h>

#include "expr.h"

namespace primref::emit {

Ssa Function::filled(const Scalar& number, DType dtype, Sizes shape) {
  Ssa element = constant(number, dtype);
  element.fill = number;
  Ssa tensor = broadcast(element, shape, {});
  tensor.fill = number;
  return tensor;
}

Ssa Function::convert(const Ssa& x, DType dtype) {
  if (x.dtype == dtype) return x;
  const Expr from(*this, x);
  if (dtype == DType::boolean) return from.is_not(0);
  if (is_complex(x.dtype) != is_complex(dtype)) {
    if (is_complex(x.dtype)) return convert(basic(Basic::real, x, real_dtype(x.dtype)), dtype);
    const Expr real = from.to(real_dtype(dtype));
    return basic(Basic::complex, {real, real.of(0)}, dtype);
  }
  // PyTorch wraps a float that is too large for a short integer, where compilers saturate.
  const bool wraps = is_floating(x.dtype) && is_integer(dtype) && size_of(dtype) < 4;
  return basic(Basic::convert, wraps ? convert(x, DType::int64) : x, dtype);
}

/// What is no tensor and no number keeps its place as a tensor without elements.
Ssa Function::output_value(const Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) return value_of(*tensor);
  const auto* scalar = value.get_if<Scalar>();
  if (scalar == nullptr) return filled(false, DType::boolean, Size(0));
  return scalar->category() == Category::boolean ? convert(number(*scalar), DType::boolean) : number(*scalar);
}

void Function::add_node(const Node& node) {
  const bool has_own_place = source_ == nullptr || (node.origin && !node.origin->source.empty());
  const llvm::SaveAndRestore<const Node*> source(source_, has_own_place ? &node : source_);
  const Ssas results = emit(node);
  const Ssa* next = results.begin();
  for (const Value& result : node.results) {
    result.for_each_tensor([&](const Tensor& tensor) {
      Ssa value = *next++;
      // Two symbolic sizes may be equal without having one spelling.
      const auto agree = [](const Size& x, const Size& y) {
        return same(x, y) || !(x.is_concrete() || y.is_concrete());
      };
      if (!std::ranges::equal(value.shape, tensor.shape(), agree)) value = reshape(value, tensor.shape());
      value.shape = tensor.shape();
      tensors_[tensor.id()] = finished(tensor, value);
    });
  }
}

Ssas Function::add_graph(const Graph& graph, llvm::ArrayRef<Ssa> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i)
    graph.inputs[i].value.for_each_tensor([&](const Tensor& tensor) { tensors_[tensor.id()] = inputs[i]; });
  for (const Node& node : graph.nodes) {
    try {
      add_node(node);
    } catch (const Error& error) {
      throw error.within(describe(node));
    }
  }
  Ssas results;
  for (const Output& output : graph.outputs) results.push_back(output_value(output.value));
  for (const Mutation& mutation : graph.mutations) results.push_back(value_of(mutation.value));
  return results;
}

Ssa Function::add_lowered(const Graph& graph, const Target& target, llvm::ArrayRef<Ssa> inputs) {
  const llvm::SaveAndRestore<llvm::DenseSet<const Op*>> none_kept(kept, {});
  return add_graph(decompose(graph, {.target = target, .checks = false}), inputs).front();
}

}  // namespace primref::emit
