#include <primref/decomp/decompose.h>
#include <primref/prims/prims.h>

#include "lower/index_adapter.h"
#include "rewriter.h"

namespace primref {
namespace {

class HostConverter : FactBuilder, public Rewriter {
 public:
  explicit HostConverter(const Graph& graph) : FactBuilder(ops_for(graph)), Rewriter(graph, *this, Inputs::own) {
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

  /// One cast for each value, so that an output that is an input's new value stays that.
  Tensor widened(const Tensor& value, DType dtype) {
    Tensor& known = widened_[value.id()];
    if (!known || known.dtype() != dtype) known = cast(*this, value, dtype);
    return known;
  }

  std::vector<Mutation> mutations() override {
    std::vector<Mutation> written;
    for (const auto& [input, value] : source_.mutations) {
      const Tensor host = hosts_.lookup(input.id());
      written.push_back({host ? host : input, widened(mapped(value), (host ? host : input).dtype())});
    }
    return written;
  }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    for (Output& output : results) {
      if (const auto dtype = std::exchange(output.host_dtype, std::nullopt))
        output.value = widened(output.value.tensor(), *dtype);
    }
    return results;
  }

  llvm::DenseMap<const void*, Tensor> hosts_;
  llvm::DenseMap<const void*, Tensor> widened_;
};

}  // namespace

Graph with_host_conversions(Graph graph) {
  const bool converts = llvm::any_of(graph.inputs, [](const Input& input) { return static_cast<bool>(input.host); }) ||
                        llvm::any_of(graph.outputs, [](const Output& output) { return output.host_dtype.has_value(); });
  if (!converts) return graph;
  return HostConverter(graph).run();
}

}  // namespace primref
