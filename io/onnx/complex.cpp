#include "complex.h"

#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/meta/graph_builder.h>

#include <bit>

#include "table.h"

namespace primref::onnx {
namespace {

/// The pass makes a transform a product with a matrix. Up to this length, that is faster than ONNX Runtime's DFT.
constexpr int64_t kLongestProduct = 1024;

/// `_fft_c2c` on pairs, which the pass leaves alone when it splits the complex values around it.
const Op& transform_of_pairs() {
  static const Registry kOps = [] {
    Registry ops(&builtin_ops());
    const auto rule = [](Call& call) {
      Builder& b = call.builder;
      Args args = call.args;
      args.front() = b("view_as_complex_copy", {args.front()});
      return b("view_as_real_copy", {b.call(aten().fft, args).front()});
    };
    ops.add({.signature = "primref::fft_of_pairs(Tensor self, int[] dim, int normalization, bool forward) -> Tensor",
             .meta = [](const Tensor& self) { return Tensor::fresh(self.dtype(), self.shape()); },
             .rule = rule});
    return ops;
  }();
  return kOps.at("primref.fft_of_pairs.default");
}

/// ONNX Runtime loses half of its digits unless the length is a power of 2, so this works in float64.
Ssa transform(const Step& s) {
  Function& f = s.f;
  const bool is_forward = s.arg<bool>("forward");
  Expr x = s.self().to(DType::float64);
  Size points = 1;
  for (const int64_t dim : s.arg<Ints>("dim")) {
    const Attribute direction{"inverse", int64_t{!is_forward}};
    x = f.options.opset < 20 ? f.map("DFT", {x}, {direction, {"axis", dim}})
                             : f.map("DFT", {x, Ssa(), f.constant(dim, DType::int64)}, {direction});
    points *= x.shape[dim];
  }
  // The inverse has divided by the number of points.
  const double exponent = (is_forward ? 0 : 1) - 0.5 * s.arg<double>("normalization");
  if (exponent != 0) x = x * f.expand(x.of(f.number(points)).to(x.dtype)(Basic::power, exponent), x.shape);
  return x.to(s.dtype());
}

Results with_long_transform_on_pairs(GraphBuilder& b, Node node) {
  if (node.op.get() != &aten().fft) return b.append(std::move(node));
  const Tensor z = node.args.front().tensor();
  const Ints dims = unpack<Ints>(node.args[*node.op->signature.position_of("dim")]);
  const auto is_short = [&](int64_t dim) {
    return z.size(dim).is_concrete() && surely(z.size(dim) <= kLongestProduct);
  };
  const auto is_power_of_2 = [&](int64_t dim) {
    return z.size(dim).is_concrete() && std::has_single_bit(static_cast<uint64_t>(z.size(dim).value()));
  };
  const bool keeps_its_digits = z.dtype() == DType::complex64 || llvm::all_of(dims, is_power_of_2);
  if (llvm::all_of(dims, is_short) || !keeps_its_digits) return b.append(std::move(node));
  node.args.front() = b("view_as_real_copy", {z});
  return {b("view_as_complex_copy", {b.call(transform_of_pairs(), node.args).front()})};
}

bool is_complex_tensor(const Value& value) {
  return value.get_if<Tensor>() != nullptr && is_complex(value.tensor().dtype());
}

/// The same memory.
Tensor as_pairs(const Tensor& z) {
  Shape strides;
  for (const Size& stride : z.strides()) strides.push_back(stride * 2);
  strides.push_back(1);
  return {real_dtype(z.dtype()), with_new_dim(z.shape(), z.rank(), 2), strides, z.offset() * 2,
          std::make_shared<Storage>()};
}

/// `graph` is value-only, so each of its values is contiguous and has memory of its own.
Graph with_real_edges(const Graph& graph) {
  GraphBuilder b(ops_for(graph));
  llvm::DenseMap<const void*, Tensor> own_inputs;
  Args arguments;
  for (const Output& output : graph.outputs) b.names.take(output.name);
  for (Input input : graph.inputs) {
    const Value declared = input.value;
    if (is_complex_tensor(declared)) {
      input.host = as_pairs(input.held());
      input.value = Tensor::fresh(input.host.dtype(), input.host.shape());
    }
    arguments.push_back(b.add_input(std::move(input)));
    declared.for_each_tensor([&](const Tensor& tensor) { own_inputs[tensor.id()] = arguments.back().tensor(); });
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_complex_tensor(graph.inputs[i].value)) arguments[i] = b("view_as_complex_copy", {arguments[i]});
  }
  Graph body = graph;
  for (const Mutation& mutation : std::exchange(body.mutations, {})) body.outputs.push_back({.value = mutation.value});
  Results values = b.call_region(body, arguments);
  for (Value& value : values) {
    if (is_complex_tensor(value)) value = b("view_as_real_copy", {value});
  }
  std::vector<Output> outputs = graph.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].value = values[i];
  std::vector<Mutation> mutations;
  for (const Mutation& mutation : graph.mutations)
    mutations.push_back({own_inputs.lookup(mutation.input.id()), values[outputs.size() + mutations.size()].tensor()});
  return b.finish(std::move(outputs), std::move(mutations));
}

}  // namespace

Target real_target(const OnnxProfile& profile) {
  Target target = profile.target;
  target.dtypes = {};
  for (const DType dtype : all_dtypes()) {
    if (!is_complex(dtype) && profile.target.holds(dtype)) target.dtypes.insert(dtype);
  }
  target.ops.insert(&transform_of_pairs());
  return target;
}

Graph without_complex_values(Graph graph, const OnnxOptions& options) {
  const auto is_complex_edge = [](const auto& edge) { return is_complex_tensor(edge.value); };
  if (llvm::any_of(graph.inputs, is_complex_edge) || llvm::any_of(graph.outputs, is_complex_edge))
    graph = with_real_edges(graph);
  if (!any_node(graph, [](const Node& node) { return llvm::any_of(node.results, is_complex_tensor); })) return graph;
  if (options.profile.operators.lookup("DFT").contains(DType::float64))
    graph = with_nodes_replaced(graph, with_long_transform_on_pairs);
  return decompose(graph, {.target = real_target(options.profile), .checks = options.checks});
}

void add_transforms(Table& table) {
  table.rows[&transform_of_pairs()] = [](const Step& s) { return Ssas{transform(s)}; };
}

}  // namespace primref::onnx
