// Turns what a graph leaves to the host into nodes, for a runner that has no host of its own.
//
//   before   input x: int32 (host: int64);   y = neg(x)   (host: int64)
//   after    input x: int64;   a check that x fits;   y = int64(neg(int32(x)))
#include <primref/decomp/decompose.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "lower/index_adapter.h"
#include "rewriter.h"

namespace primref {
namespace {

class HostConverter : FactBuilder, public Rewriter {
 public:
  explicit HostConverter(const Graph& graph)
      : FactBuilder(ops_for(graph)), Rewriter(graph, *this, {.adds_inputs = true}) {
    for (Input input : graph.inputs) {
      if (input.host) input.value = std::exchange(input.host, {});
      add_input(std::move(input));
    }
    for (const Input& input : graph.inputs) {
      name_prefix = input.name + "_";
      stand_in(input.value, input.host ? converted(input) : input.value);
      if (input.host) hosts_[input.value.tensor().id()] = input.host;
    }
  }

 private:
  Value converted(const Input& input) {
    const Tensor& wanted = input.value.tensor();
    if (wanted.dtype() != input.host.dtype()) {
      const auto [low, high] = integer_range(wanted.dtype());
      const std::string subject = fmt::format("{}, to which the graph has been narrowed", wanted.dtype());
      emit_range_check(
          *this, {"the host", input.name, input.host, low, Size(high) + 1, subject, ErrorKind::unsupported}, true);
    }
    if (!is_expanded(wanted)) return copy_as(*this, cast(*this, input.host, wanted.dtype()), wanted);
    const Tensor once = corner(*this, input.host, unrepeated_shape(wanted));
    return expand(
        *this,
        copy_as(*this, cast(*this, once, wanted.dtype()), wanted.view(once.shape(), wanted.strides(), wanted.offset())),
        wanted.shape());
  }

  Results rewrite(const Node& old) override { return append(mapped(old)); }

  /// Casts each value once, so that an output and an input's new value stay the same tensor.
  Tensor widened(const Tensor& value, DType dtype) {
    Tensor& known = widened_[value.id()];
    if (!known || known.dtype() != dtype) known = cast(*this, value, dtype);
    return known;
  }

  /// After a false verdict, each input keeps its value.
  std::vector<Mutation> mutations() override {
    std::vector<Mutation> written;
    for (const auto& [input, value] : source_.mutations) {
      const Tensor host = hosts_.lookup(input.id()) ? hosts_.lookup(input.id()) : input;
      Tensor fresh = widened(mapped(value), host.dtype());
      if (source_.has_verdict()) {
        fresh = copy_as(*this, where(*this, mapped(source_.outputs.back().value).tensor(), fresh, host), fresh);
        new_states_[value.id()] = fresh;
      }
      written.push_back({host, fresh});
    }
    return written;
  }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    Results values;
    for (auto [output, old] : llvm::zip(results, source_.outputs)) {
      const auto dtype = std::exchange(output.host_dtype, std::nullopt);
      values.push_back(dtype ? widened(output.value.tensor(), *dtype) : output.value);
      const Tensor state =
          old.value.get_if<Tensor>() != nullptr ? new_states_.lookup(old.value.tensor().id()) : Tensor();
      if (state && state.dtype() == values.back().tensor().dtype()) values.back() = state;
    }
    values = as_host_outputs(*this, results, std::move(values));
    std::erase_if(results, [](const Output& output) { return output.is_size; });
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = {.name = results[i].name, .value = values[i], .is_verdict = results[i].is_verdict};
    return results;
  }

  llvm::DenseMap<const void*, Tensor> hosts_;
  llvm::DenseMap<const void*, Tensor> widened_;
  /// With a verdict, maps each mutation's value in the source graph to what is really written: that value, or the old
  /// input.
  llvm::DenseMap<const void*, Tensor> new_states_;
};

}  // namespace

Results as_host_outputs(Builder& b, llvm::ArrayRef<Output> outputs, Results values) {
  llvm::StringMap<Size> sizes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_size) sizes[outputs[i].name] = max(item(b, values[i].tensor()), 0);
  }
  Results results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Output& output = outputs[i];
    if (output.is_size) continue;
    Value& value = results.emplace_back(values[i]);
    if (output.host_dtype) value = cast(b, value.tensor(), *output.host_dtype);
    for (int64_t dim = 0; dim < std::ssize(output.host_sizes); ++dim) {
      if (!output.host_sizes[dim].empty())
        value = slice(b, value.tensor(), dim, 0, sizes.lookup(output.host_sizes[dim]));
    }
    if (!output.host_sizes.empty()) value = clone(b, value.tensor(), MemoryFormat::contiguous_format);
    if (!output.is_number) continue;
    const bool is_bool = value.tensor().dtype() == DType::boolean;
    value = b.call(aten().item, {value}).front();
    if (is_bool) value = Scalar::boolean(unpack<Size>(value) != 0);
  }
  return results;
}

Graph with_host_conversions(Graph graph) {
  const bool converts = llvm::any_of(graph.inputs, [](const Input& input) { return static_cast<bool>(input.host); }) ||
                        llvm::any_of(graph.outputs, [](const Output& output) {
                          return output.host_dtype || output.is_size || output.is_number;
                        });
  if (!converts && !(graph.has_verdict() && !graph.mutations.empty())) return graph;
  return HostConverter(graph).run();
}

}  // namespace primref
