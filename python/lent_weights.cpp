#include "lent_weights.h"

namespace primref::python {

LentWeights::LentWeights(const Graph& graph, const nb::dict& by_name, llvm::ArrayRef<std::string> written)
    : input_count_(graph.inputs.size()) {
  for (size_t position = 0; position < input_count_; ++position) {
    const std::string& name = graph.inputs[position].name;
    if (by_name.contains(name.c_str()))
      weights_.push_back({name, position, by_name[name.c_str()], llvm::is_contained(written, name)});
  }
}

Tensors LentWeights::current(Caller& caller, Arguments& arguments) {
  Tensors tensors(input_count_);
  for (Weight& weight : weights_) {
    if (!weight.kept || !still_has(weight.object, weight.kept)) {
      const Value value = caller.convert(weight.object);
      const auto* tensor = value.get_if<Tensor>();
      // DLPack would not show that a complex tensor, or its imaginary part, has been conjugated since.
      const bool can_be_kept = tensor != nullptr && !is_complex(tensor->dtype()) && dense_order(*tensor) &&
                               !weight.is_written && !caller.has_copies();
      weight.kept = can_be_kept ? *tensor : Tensor();
      if (!can_be_kept) arguments.emplace(weight.name, value);
    }
    tensors[weight.position] = weight.kept;
  }
  // The check for overlaps that a copy hides looks only at the arguments.
  for (const Weight& weight : weights_) {
    if (caller.has_copies() && weight.kept) arguments.emplace(weight.name, weight.kept);
  }
  return tensors;
}

}  // namespace primref::python
