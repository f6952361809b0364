// Moves a batch norm with running statistics into the convolution before it.
//
//   before   y = batch_norm(conv2d(x, w, bias), gain, shift, mean, variance)
//   after    s = gain / sqrt(variance + eps);  y = conv2d(x, w * s, (bias - mean) * s + shift)
#include <llvm/ADT/StringExtras.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "analysis/storage_uses.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

llvm::DenseSet<const Op*> ops_named(llvm::StringRef names) {
  llvm::DenseSet<const Op*> ops;
  for (const llvm::StringRef name : llvm::split(names, ' ')) ops.insert(&builtin_ops().at(name));
  return ops;
}

bool is_set(const Node& node, std::string_view flag) { return node.arg<std::optional<bool>>(flag).value_or(false); }

bool uses_running_statistics(const Node& node) {
  static const auto kNorms =
      ops_named("batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training");
  return kNorms.contains(node.op.get()) && !is_set(node, "training");
}

/// The dim of a convolution's weight that has all its output channels, if there is one.
std::optional<int64_t> channel_dim(const Node& node) {
  static const auto kPlain = ops_named("convolution conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding");
  static const auto kTransposed = ops_named("conv_transpose1d conv_transpose2d.input conv_transpose3d.input");
  if (!kPlain.contains(node.op.get()) && !kTransposed.contains(node.op.get())) return std::nullopt;
  const int64_t dim = kTransposed.contains(node.op.get()) || is_set(node, "transposed") ? 1 : 0;
  const Tensor weight = node.named("weight").tensor();
  const Tensor& result = node.result();
  return result.rank() == weight.rank() && same(result.size(1), weight.size(dim)) ? std::optional(dim) : std::nullopt;
}

/// Maps each convolution to the batch norm that goes into it, and that batch norm to null.
using Merges = llvm::DenseMap<const Node*, const Node*>;

Merges find_merges(const Graph& graph) {
  const StorageUses uses = storage_uses(graph);
  llvm::DenseSet<const void*> fixed;
  for (const Input& input : graph.inputs) {
    const bool has_data = input.role != Role::input && input.weights && !input.weights->is_blank;
    if (has_data && uses.lookup(input.value.tensor().storage().get()).last_write < 0)
      fixed.insert(input.value.tensor().id());
  }
  const auto has_fixed_weights = [&](const Node& node) {
    return llvm::all_of(llvm::drop_begin(node.args), [&](const Value& arg) {
      return arg.get_if<Tensor>() == nullptr || fixed.contains(arg.tensor().id());
    });
  };
  llvm::DenseMap<const void*, int> readers;
  for (const Node& node : graph.nodes) node.for_each_operand([&](const Tensor& operand) { ++readers[operand.id()]; });
  llvm::DenseMap<const void*, const Node*> convolutions;
  Merges merges;
  for (const Node& node : graph.nodes) {
    if (channel_dim(node) && has_fixed_weights(node)) convolutions[node.result().id()] = &node;
    if (!uses_running_statistics(node) || !has_fixed_weights(node)) continue;
    const Tensor& between = node.self();
    const bool is_private = readers.lookup(between.id()) == 1 && !uses.lookup(between.storage().get()).escapes;
    if (const Node* convolution = convolutions.lookup(between.id()); convolution && is_private) {
      merges[convolution] = &node;
      merges[&node] = nullptr;
    }
  }
  return merges;
}

Results merged(Replacer& b, Node convolution, const Node& norm) {
  const auto weight = convolution.arg<Tensor>("weight");
  const auto wide = [&](const Value& value) {
    return value.is_none() ? Tensor() : cast(b, value.tensor(), accumulator(weight.dtype()));
  };
  const auto own = [&](std::string_view name) { return wide(b.mapped(norm.named(name))); };
  Tensor scale = b("rsqrt", {add(b, own("running_var"), norm.named("eps"))});
  if (const Tensor gain = own("weight")) scale = mul(b, scale, gain);
  Tensor bias = b("neg", {own("running_mean")});
  if (const Tensor given = wide(convolution.named("bias"))) bias = add(b, bias, given);
  bias = mul(b, bias, scale);
  if (const Tensor shift = own("bias")) bias = add(b, bias, shift);
  const Tensor scaled = mul(b, wide(weight), along_dim(b, scale, channel_dim(convolution).value_or(0), weight.rank()));
  convolution.set("weight", cast(b, scaled, weight.dtype()));
  convolution.set("bias", cast(b, bias, weight.dtype()));
  return b.append(std::move(convolution));
}

}  // namespace

Outcome with_batch_norms_merged(const Graph& graph) {
  const Merges merges = find_merges(graph);
  const auto is_merged = [&](const Node& node) { return merges.count(&node) != 0; };
  return replace_nodes(graph, is_merged, [&](Replacer& r, const Node& old) {
    if (const Node* norm = merges.lookup(&old)) return merged(r, r.mapped(old), *norm);
    // Without training, the saved statistics are empty.
    Results results{r.mapped(old.self())};
    for (const Value& saved : llvm::drop_begin(old.results))
      results.emplace_back(full(r, saved.tensor().shape(), 0, saved.tensor().dtype()));
    return results;
  });
}

}  // namespace primref
