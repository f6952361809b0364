#include "chain_run.h"

#include <llvm/ADT/ScopeExit.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/overlap.h>
#include <primref/prims/prims.h>

#include "row_form.h"

namespace primref {
namespace {

bool has_all_data(const Chain& chain) {
  return llvm::all_of(chain.steps, [](const Chain::Step& step) {
    return llvm::all_of(step.operands,
                        [](const Chain::Operand& operand) { return operand.step || operand.tensor.has_data(); });
  });
}

/// Whether a scatter's chain reads the memory that it writes.
bool reads_result(const Chain& chain) {
  bool reads = false;
  const auto note = [&](const Tensor& tensor) {
    reads = reads || (tensor && tensor.has_data() && may_overlap(tensor, chain.result));
  };
  for (const Chain::Step& step : chain.steps) {
    for (const Chain::Operand& operand : step.operands) note(operand.tensor);
    if (&step == &chain.steps.back()) break;
    for (const Value& arg : step.args) arg.for_each_tensor(note);
  }
  return reads;
}

/// Runs the call's checks before the chain writes anything. Returns false if a check needs values that the chain has
/// yet to compute.
bool check_beforehand(const Call& call, Backend& backend) {
  const auto is_known = [](const IndexRange& range) { return range.index.has_data(); };
  if (call.checks.refuses_data() || !llvm::all_of(call.checks.ranges(), is_known)) return false;
  backend.check_ranges(call);
  return true;
}

/// Whether the backend has done the chain as `self[to] += table[from]`.
bool add_gathered(const Chain& chain, Backend& backend) {
  const Chain::Step& gather = chain.steps.front();
  const Chain::Step& put = chain.steps.back();
  const auto has_one_index = [](const Chain::Step& step) { return step.args[1].get<Value::List>().size() == 1; };
  return chain.steps.size() == 2 && gather.op == &aten().index && put.op == &aten().index_put_ &&
         unpack<bool>(put.args[3]) && has_one_index(gather) && has_one_index(put) &&
         backend.add_gathered(chain.result, put.operands.back().tensor, gather.args[0].tensor(),
                              gather.operands.front().tensor);
}

}  // namespace

bool run_chain(const Graph& graph, const Schedule& schedule, const PlannedChain& nodes, bool donates, Frame& frame,
               EagerBuilder& builder, Cost& cost) {
  Backend& backend = builder.backend();
  const Node& root = graph.nodes[nodes.root()];
  const bool scatters = is_scatter(*root.op);
  const bool is_in_place = scatters && (root.op->mutates() || donates);
  const bool is_visible = is_in_place && schedule.is_visible(root.args[0].tensor().storage().get());

  llvm::DenseSet<const void*> planned;
  const auto forget = llvm::make_scope_exit([&] {
    for (const void* id : planned) frame.free(id);
  });
  const auto plan = [&](const Node& node, const Value& result) {
    planned.insert(node.results[0].tensor().id());
    frame.bind(node.results[0], result);
  };
  const bool is_known = nodes.pattern && nodes.pattern->suits(frame);
  if (is_known && !is_visible) {
    plan(root, root.op->mutates() ? frame.resolve(root.args[0]) : nodes.pattern->planned_result());
  } else {
    // The meta rules give the layouts that the nodes would have, and make the checks on their sizes.
    for (const size_t member : nodes.members) {
      const Node& node = graph.nodes[member];
      if (frame.has(node.results[0].tensor())) continue;
      const Call call(builder, *node.op, frame.resolve(node.args).get<Value::List>());
      if (is_visible && &node != &root && !check_beforehand(call, backend)) return false;
      plan(node, call.results[0]);
    }
  }
  if (!is_known) nodes.pattern = ChainPattern(graph, schedule, nodes, frame, planned);
  std::optional<Chain> grown = nodes.pattern->chain_on(frame);
  if (!grown || !has_all_data(*grown)) return false;

  Chain& chain = *grown;
  chain.result = frame.resolve(scatters ? root.args[0] : root.results[0]).tensor();
  if (is_in_place && (chain.result.storage()->read_only || reads_result(chain))) return false;
  if (!root.op->mutates()) {
    const Tensor fresh = frame.resolve(root.results[0]).tensor();
    if (is_in_place && has_strides(chain.result, fresh.strides()) && same(chain.result.offset(), 0)) {
      *fresh.storage() = *chain.result.storage();
    } else {
      cost.result_bytes = backend.allocate_for(fresh).bytes_needed();
      if (scatters) copy_(builder, fresh, chain.result);
    }
    chain.result = fresh;
  }
  const std::optional<int64_t> scratch = add_gathered(chain, backend) ? 0 : backend.run_chain(chain, builder.fusion);
  if (!scratch) return false;
  cost.scratch_bytes = *scratch;
  for (const Chain::Step& step : llvm::ArrayRef<Chain::Step>(chain.steps).drop_back())
    cost.spared_bytes += chain.rows * step.row_bytes();
  planned.erase(root.results[0].tensor().id());
  return true;
}

}  // namespace primref
