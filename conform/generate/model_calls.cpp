// The calls of a real model, with its shapes, layouts and other arguments, and with drawn values.
#include <llvm/ADT/StringSet.h>
#include <primref/graph/regions.h>

#include "calls.h"
#include "check/memory.h"
#include "open_calls.h"

namespace primref {
namespace {

/// Gives each symbol its value in the export's example. A symbol without an example value, such as a size that depends
/// on data, gets a small value.
class ExampleSizes {
 public:
  explicit ExampleSizes(const Graph& model) {
    if (model.calling_convention.empty()) return;
    const JsonDocument convention(model.calling_convention);
    const auto hints = convention.root().find("hints");
    if (!hints) return;
    for (const auto& [name, value] : hints->members()) values_[name] = value.integer();
  }

  Size operator()(const Size& size) const {
    return size.substitute([&](const Size& symbol) -> Size {
      const auto found = values_.find(describe(symbol));
      return found != values_.end() ? found->second : std::clamp<int64_t>(8, symbol.range().low, symbol.range().high);
    });
  }

  Shape operator()(Shape sizes) const {
    for (Size& size : sizes) size = (*this)(size);
    return sizes;
  }

 private:
  llvm::StringMap<int64_t> values_;
};

/// The extents to try for integer arguments, longest first. The integers may be indices into any dim of the first
/// tensor.
Ints possible_extents(const Invocation& call) {
  const Tensors tensors = call.tensors();
  if (llvm::none_of(tensors, [](const Tensor& tensor) { return is_integer(tensor.dtype()); })) return {1};
  Ints extents = joined_sizes(sizes_of(tensors.front()), {1});
  llvm::erase_value(extents, 0);
  llvm::sort(extents, std::greater<>());
  return extents;
}

}  // namespace

std::vector<Invocation> calls_of_model(const Graph& model) {
  std::vector<Invocation> calls;
  llvm::StringSet<> seen;
  const ExampleSizes as_in_example(model);
  for_each_node(model, [&](const Node& node) {
    if (!node.op->regions.empty() || node.op->is_assert() || node.op->uses_addresses) return;
    std::string key = node.op->name();
    const auto planned = [&](const Tensor& tensor) {
      Tensor own = Tensor::fresh(tensor.dtype(), as_in_example(tensor.shape()), as_in_example(tensor.strides()));
      key += fmt::format("{}", own.strides());
      return own;
    };
    Args args = node.args;
    for (Value& arg : args) {
      arg = arg.map(planned, as_in_example);
      key += describe(arg) + ",";
    }
    Invocation call = Invocation::of(*node.op, std::move(args));
    if (call.definition() != nullptr && !call.tensors().empty() && seen.insert(key).second)
      calls.push_back(std::move(call));
  });
  return calls;
}

std::optional<Case> answer_with_drawn_values(Draw& d, const std::string& name, const Invocation& planned) {
  for (const int64_t extent : possible_extents(planned)) {
    std::vector<SeededData> seeds;
    Invocation call = planned.map([&](const Tensor& like) {
      const Tensor tensor = ZeroingReference().allocate_for(Tensor::fresh(like.dtype(), like.shape(), like.strides()));
      const auto seed = static_cast<uint64_t>(d.between(0, INT32_MAX));
      seeds.push_back(is_exact(like.dtype())
                          ? SeededData{.seed = seed, .count = like.dtype() == DType::boolean ? 2 : extent}
                          : d.reals(sizes_of(like), like.dtype()));
      seeds.back().fill(tensor);
      return tensor;
    });
    call.seeds = std::move(seeds);
    if (has_open_result(call)) continue;
    Case test = answer(name, call);
    if (test.error.empty()) return test;
  }
  return std::nullopt;
}

}  // namespace primref
