// Ops whose rules make values far larger than their operands and results. A large call is lowered and run as a graph,
// so that chains keep those values out of memory.
#include <primref/decomp/decompose.h>
#include <primref/meta/graph_builder.h>
#include <primref/prims/prims.h>

#include "kernels.h"

namespace primref::cpu {
namespace {

/// Lowering a call takes about as long as moving so many blocks.
constexpr int64_t kBlocksPerLowering = 8;

/// The first two operands are batches of matrices, and the rule pairs each row of one with each of the other.
bool has_many_pairs(const Call& call) {
  const Fusion& fusion = static_cast<const EagerBuilder&>(call.builder).fusion;
  const Tensor& left = call.args[0].tensor();
  const Tensor& right = call.args[1].tensor();
  if (!fusion.is_on || left.rank() < 2 || right.rank() < 2) return false;
  const double pairs = product(Sizes(left.shape()).drop_back()).typical() * right.size(right.rank() - 2).typical();
  return pairs * sizeof(float) >= static_cast<double>(kBlocksPerLowering * fusion.block_bytes);
}

void run_lowered(Call& call, Builder& b) {
  GraphBuilder tracer(b.ops());
  Args operands;
  const auto as_input = [&](const Tensor& operand) {
    const Tensor input(operand.dtype(), operand.shape(), operand.strides(), operand.offset(),
                       std::make_shared<Storage>());
    operands.emplace_back(operand);
    return tracer.add_input({.name = tracer.names.take("operand"), .value = input}).tensor();
  };
  const Args args = Value(call.args).map(as_input, [](const Size& symbol) { return symbol; }).get<Value::List>();
  const Results traced = tracer.call(call.op, args);
  call.results = b.call_region(decompose(tracer.finish(tracer.numbered_outputs(traced))), operands);
}

}  // namespace

void add_chained_rules(AddKernel add) {
  for (const char* op : {"scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu"})
    add(op, {.run = run_lowered, .accepts = has_many_pairs, .checks_ranges = true});
}

}  // namespace primref::cpu
