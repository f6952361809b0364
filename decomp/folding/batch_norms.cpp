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

/// None if this overload has no such parameter.
Value argument(const Node& node, std::string_view name) {
  const auto position = node.op->signature.position_of(name);
  return position ? node.args[*position] : Value();
}

bool is_set(const Node& node, std::string_view flag) {
  return unpack<std::optional<bool>>(argument(node, flag)).value_or(false);
}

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
  const Tensor weight = argument(node, "weight").tensor();
  const Tensor& result = node.results.front().tensor();
  return result.rank() == weight.rank() && same(result.size(1), weight.size(dim)) ? std::optional(dim) : std::nullopt;
}

/// For each convolution that can take one in, its batch norm.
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
    if (channel_dim(node) && has_fixed_weights(node)) convolutions[node.results.front().tensor().id()] = &node;
    if (!uses_running_statistics(node) || !has_fixed_weights(node)) continue;
    const Tensor& between = node.args[0].tensor();
    const bool is_private = readers.lookup(between.id()) == 1 && !uses.lookup(between.storage().get()).escapes;
    if (const Node* convolution = convolutions.lookup(between.id()); convolution && is_private)
      merges[convolution] = &node;
  }
  return merges;
}

class BatchNormMerger : GraphBuilder, public Rewriter {
 public:
  BatchNormMerger(const Graph& graph, const Merges& merges)
      : GraphBuilder(ops_for(graph)), Rewriter(graph, *this), merges_(merges) {}

 private:
  Results rewrite(const Node& old) override {
    if (const Node* norm = merges_.lookup(&old)) return merged(mapped(old), *norm);
    if (!merged_.contains(&old)) return append(carried(old));
    // Without training, the saved statistics are empty.
    Results results{mapped(old.args[0])};
    for (const Value& saved : llvm::drop_begin(old.results))
      results.emplace_back(full(*this, saved.tensor().shape(), 0, saved.tensor().dtype()));
    return results;
  }

  Results merged(Node convolution, const Node& norm) {
    merged_.insert(&norm);
    Builder& b = *this;
    const Tensor weight = argument(convolution, "weight").tensor();
    const auto wide = [&](const Value& value) {
      return value.is_none() ? Tensor() : cast(b, value.tensor(), accumulator(weight.dtype()));
    };
    const auto own = [&](std::string_view name) { return wide(mapped(argument(norm, name))); };
    Tensor scale = b("rsqrt", {add(b, own("running_var"), argument(norm, "eps"))});
    if (const Tensor gain = own("weight")) scale = mul(b, scale, gain);
    Tensor bias = b("neg", {own("running_mean")});
    if (const Tensor given = wide(argument(convolution, "bias"))) bias = add(b, bias, given);
    bias = mul(b, bias, scale);
    if (const Tensor shift = own("bias")) bias = add(b, bias, shift);
    const Tensor scaled =
        mul(b, wide(weight), along_dim(b, scale, channel_dim(convolution).value_or(0), weight.rank()));
    const auto replace = [&](std::string_view parameter, const Tensor& value) {
      convolution.args[*convolution.op->signature.position_of(parameter)] = cast(b, value, weight.dtype());
    };
    replace("weight", scaled);
    replace("bias", bias);
    return append(std::move(convolution));
  }

  const Merges& merges_;
  llvm::DenseSet<const Node*> merged_;
};

}  // namespace

std::optional<Graph> with_batch_norms_merged(const Graph& graph) {
  const Merges merges = find_merges(graph);
  return merges.empty() ? std::nullopt : std::optional(BatchNormMerger(graph, merges).run());
}

}  // namespace primref
