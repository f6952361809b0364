#include "chained_rules.h"

#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>
#include <primref/runtime/executor.h>

#include <list>

#include "kernels.h"
#include "support/parallel.h"

namespace primref::cpu {
namespace {

/// Lowering a call takes about as long as moving so many blocks.
constexpr int64_t kBlocksPerLowering = 8;
/// How many graphs a thread keeps.
constexpr size_t kMostKept = 128;

double largest_operand(const Call& call) {
  double most = 0;
  for (const Value& arg : call.args) {
    arg.for_each_tensor([&](const Tensor& operand) {
      most = std::max(most, operand.numel().typical() * static_cast<double>(size_of(accumulator(operand.dtype()))));
    });
  }
  return most;
}

/// The first two operands are batches of matrices, and the rule pairs each row of one with each of the other.
double all_pairs(const Call& call) {
  const Tensor& left = call.args[0].tensor();
  const Tensor& right = call.args[1].tensor();
  if (left.rank() < 2 || right.rank() < 2) return 0;
  return product(Sizes(left.shape()).drop_back()).typical() * right.size(right.rank() - 2).typical() * sizeof(float);
}

/// All that the graph of a call depends on.
std::string key_of(const Call& call) {
  std::string key = call.op.name();
  for (const Value& arg : call.args) {
    key += ',' + describe(arg, [](const Tensor& operand) { return fmt::format("{}{}", operand, operand.strides()); });
  }
  return key;
}

Graph traced(const Call& call) {
  GraphBuilder tracer(call.builder.ops());
  const auto as_input = [&](const Tensor& operand) {
    const Tensor input = Tensor::fresh(operand.dtype(), operand.shape(), operand.strides());
    return tracer.add_input({.name = tracer.names.take("operand"), .value = input}).tensor();
  };
  const Args args = Value(call.args).map(as_input, [](const Size& symbol) { return symbol; }).get<Value::List>();
  const Results results = tracer.call(call.op, args);
  return tracer.finish(tracer.numbered_outputs(results));
}

/// It is shared, because a call within the graph may push it out of the list.
std::shared_ptr<Executor> executor_for(const Call& call, const DecomposeOptions& options) {
  using Entry = std::pair<std::string, std::shared_ptr<Executor>>;
  thread_local std::list<Entry> kept;
  std::string key = key_of(call);
  if (const auto found = std::ranges::find(kept, key, &Entry::first); found != kept.end()) {
    kept.splice(kept.begin(), kept, found);
  } else {
    // The op may have a kernel, but not for this call.
    DecomposeOptions own = options;
    own.target.ops.erase(&call.op);
    kept.emplace_front(std::move(key), std::make_shared<Executor>(decompose(traced(call), own), backend()));
    if (kept.size() > kMostKept) kept.pop_back();
  }
  return kept.front().second;
}

}  // namespace

ChainedRules::ChainedRules(const Backend& backend) {
  const Registry& ops = builtin_ops();
  for (const Op& op : ops.all()) {
    const bool has_rows = op.kind == OpKind::elementwise || op.kind == OpKind::reduction;
    const bool is_pure = op.signature.writes.empty() && op.aliasing == Aliasing::as_schema && op.is_random == nullptr;
    if (!has_rows || !is_pure || op.is_prim()) continue;
    if (backend.has_kernel(op)) options_.target.ops.insert(&op);
    estimates_[&op] = largest_operand;
  }
  for (const char* op :
       {"scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu", "_cdist_forward"})
    estimates_[&ops.at(op)] = all_pairs;
  // These are made of the same steps, but have no kind that says so.
  for (const char* op : {"grid_sampler_3d", "mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "soft_margin_loss",
                         "binary_cross_entropy", "binary_cross_entropy_with_logits", "kl_div", "mse_loss_backward",
                         "smooth_l1_loss_backward", "huber_loss_backward", "glu", "rms_norm", "_softmax_backward_data",
                         "_log_softmax_backward_data", "native_layer_norm_backward"})
    estimates_[&ops.at(op)] = largest_operand;
}

bool ChainedRules::takes(const Call& call, const Fusion& fusion) const {
  const Estimate estimate = estimates_.lookup(&call.op);
  return estimate != nullptr && estimate(call) >= static_cast<double>(kBlocksPerLowering * fusion.block_bytes) &&
         backend().kernel_for(call) == nullptr;
}

bool ChainedRules::run(Call& call, const Fusion& fusion) const {
  Tensors operands;
  for (const Value& arg : call.args) arg.for_each_tensor([&](const Tensor& operand) { operands.push_back(operand); });
  try {
    const std::shared_ptr<Executor> executor = executor_for(call, options_);
    executor->fusion = fusion;
    const std::vector<Value> results = executor->run({}, operands);
    call.results.assign(results.begin(), results.end());
  } catch (const Error& error) {
    // The rule refuses too, and in the op's own words.
    if (error.is_refusal()) return false;
    throw;
  }
  return true;
}

}  // namespace primref::cpu
