#include "program.h"

#include <primref/core/elements.h>
#include <primref/graph/regions.h>
#include <primref/prims/prims.h>

#include <chrono>
#include <set>

#include "chains/chain_run.h"
#include "followers.h"

namespace primref {
namespace {

/// A layer is followed by a norm, a residual and an activation at most.
constexpr size_t kMostFollowers = 3;

/// A range check fails in the words of the op that it came from.
void run_range_check(const Node& node, bool is_direct, const Frame& frame, EagerBuilder& builder) {
  const Tensor index = frame.resolve(node.range_check->index).tensor();
  const int64_t low = frame.evaluate(node.range_check->low);
  const int64_t high = frame.evaluate(node.range_check->high);
  Backend& backend = builder.backend();
  const auto report = [&] {
    RangeCheck check = *node.range_check;
    check.low = low;
    check.high = high;
    if (const auto failure = check.first_failure(backend.to_host(index))) throw failure->within(check.op);
  };
  if (is_direct) return backend.in_range(index, low, high) ? void() : report();
  try {
    builder.call(*node.op, frame.resolve(node.args).get<Value::List>());
  } catch (const Error& error) {
    if (error.is_refusal()) report();
    throw;
  }
}

bool may_donate(const Schedule::Step& step, size_t owned) {
  return step.donates && (!step.donated_input || *step.donated_input < owned);
}

void run_node(const Node& node, const Schedule::Step& step, size_t owned, Frame& frame, EagerBuilder& builder,
              const Executor::Observer& observer) {
  if (node.range_check) return run_range_check(node, step.is_direct_check, frame, builder);
  // The strides that a rule gives `as_strided` are those that the graph declares.
  if (node.op->uses_addresses && node.origin && !node.origin->op.empty() && !node.args.front().tensor().is_concrete())
    frame.require_declared_strides(node.args.front().tensor());
  Args args;
  args.reserve(node.args.size());
  for (const Value& arg : node.args) args.push_back(frame.resolve(arg));
  if (observer) observer(node, args);
  const bool donates = may_donate(step, owned) && !args.front().tensor().storage()->read_only;
  const Results results =
      donates ? builder.call_donating(*node.op, std::move(args)) : builder.call(*node.op, std::move(args));
  if (results.size() != node.results.size())
    fail("the op gives {}, and the graph has {}", counted(results.size(), "result"), node.results.size());
  for (size_t i = 0; i < results.size(); ++i) frame.bind(node.results[i], results[i]);
}

/// All values are read before any is written, since one may be a view of another mutated input.
void apply_mutations(const Graph& graph, Frame& frame, EagerBuilder& builder) {
  Tensors values;
  for (const Mutation& mutation : graph.mutations) {
    const Tensor value = frame.resolve(mutation.value).tensor();
    const bool is_at_risk = llvm::any_of(
        graph.mutations, [&](const Mutation& other) { return other.input.shares_storage(mutation.value); });
    values.push_back(is_at_risk ? clone(builder, value) : value);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const Tensor& memory = frame.memory_of(graph.mutations[i].input);
    const bool is_there =
        !same(memory.numel(), 0) && memory.data() == values[i].data() && has_strides(memory, values[i].strides());
    if (!is_there) copy_(builder, first_of_repeats(memory, memory), first_of_repeats(values[i], memory));
  }
}

/// The memory of a node's results that no operand has.
int64_t new_bytes(const Node& node, const Frame& frame) {
  int64_t bytes = 0;
  Value(Value::List(node.results.begin(), node.results.end())).for_each_tensor([&](const Tensor& result) {
    bool is_new = true;
    node.for_each_operand([&](const Tensor& operand) { is_new = is_new && !operand.shares_storage(result); });
    if (is_new) bytes += frame.resolve(result).tensor().bytes_needed();
  });
  return bytes;
}

}  // namespace

/// One run of a program's nodes. Their regions run as programs of their own, with the symbols that the frame has found.
class Program::Run : public EagerBuilder {
 public:
  Run(const Program& program, llvm::ArrayRef<Value> arguments, const Context& context, const Frame* outer, size_t owned)
      : EagerBuilder(context.backend, context.ops),
        frame(program.graph_, arguments, program.schedule_, *this, outer),
        program_(program),
        nodes_(program.graph_.nodes),
        context_(context),
        owned_(owned) {
    fusion = context.fusion;
    if (!fusion.is_on || context.observer || !context.backend.runs_chains()) return;
    chains_ = program.chains_for(frame, fusion).steps;
    if (!context.profiler) replays_ = program.replays_;
  }

  Results call_region(const Graph& region, const Args& inputs, size_t owned) override {
    const auto found = program_.regions_.find(&region);
    // Any other region has just been built by a rule, and has no prepared program.
    if (found == program_.regions_.end()) return EagerBuilder::call_region(region, inputs, owned);
    return found->second->run(inputs, {backend(), ops(), context_.observer, fusion, {}, context_.may_plan}, &frame,
                              owned);
  }

  /// Whether the backend has done all nodes and mutations by a plan.
  bool run_planned() {
    if (!fusion.is_on || !context_.may_plan || context_.observer || backend().plan_target() == nullptr) return false;
    if (!program_.planned_) program_.planned_.emplace(program_.graph_, program_.schedule_, program_.is_region_);
    const auto outcome =
        with_listener([&](Plan::Listener listener) { return program_.planned_->run(frame, backend(), listener); });
    if (outcome == PlannedGraph::Outcome::no_plan) {
      if (!program_.stretches_) program_.stretches_ = stretches_of(program_.graph_, program_.schedule_);
      stretches_ = *program_.stretches_;
    }
    return outcome == PlannedGraph::Outcome::done;
  }

  void run_nodes() {
    size_t done_until = 0;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (!stretches_.empty() && stretches_.front()->begin == i) done_until = run_next_stretch();
      const Schedule::Step& step = program_.schedule_.steps[i];
      if (step.is_skipped || (!chains_.empty() && chains_[i].is_put_off)) continue;
      if (i >= done_until && !replays_.empty()) done_until = replay_from(i);
      try {
        if (i >= done_until) done_until = run_with_followers(i);
        if (i >= done_until) !chains_.empty() && chains_[i].chain ? run_together(*chains_[i].chain) : run_alone(i);
      } catch (const Error& error) {
        if (error.is_refusal()) refuse_earlier(i);
        throw;
      }
      for (const void* id : frees_of(i)) frame.free(id);
    }
  }

  Frame frame;

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_timing() const {
    if (!context_.profiler) return {};
    backend().wait();
    return Clock::now();
  }

  void report(Cost cost, Clock::time_point start) const {
    backend().wait();
    cost.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    context_.profiler(cost);
  }

  /// Calls `work` with a listener that tells the profiler of each step, or with none.
  template <class Work>
  std::invoke_result_t<Work, Plan::Listener> with_listener(Work work) const {
    Clock::time_point start;
    const auto listener = [&](const std::string& step, int64_t result_bytes) {
      if (!step.empty()) report({.step = step, .result_bytes = result_bytes}, start);
      start = start_timing();
    };
    return work(context_.profiler ? Plan::Listener(listener) : nullptr);
  }

  /// Returns the position up to which the nodes are done.
  size_t run_next_stretch() {
    Stretch& stretch = *stretches_.front();
    stretches_ = stretches_.drop_front();
    const bool has_run =
        with_listener([&](Plan::Listener listener) { return stretch.run(frame, backend(), fusion, listener); });
    return has_run ? stretch.end : stretch.begin;
  }

  bool is_chained(size_t i) const { return !chains_.empty() && (chains_[i].is_put_off || chains_[i].chain); }

  /// The node, and the followers that the backend might fuse with it.
  llvm::ArrayRef<Node> with_followers(size_t first) const {
    const auto is_followed = [&](size_t i) { return program_.schedule_.steps[i].has_follower && !is_chained(i + 1); };
    const bool may_fuse = is_followed(first) && !is_chained(first) && backend().takes_followers(*nodes_[first].op);
    size_t followers = 0;
    while (may_fuse && followers < kMostFollowers && is_followed(first + followers)) ++followers;
    return {&nodes_[first], followers + 1};
  }

  llvm::ArrayRef<const void*> frees_of(size_t i) const {
    return chains_.empty() ? program_.schedule_.steps[i].frees : chains_[i].frees;
  }

  /// Returns the position up to which the nodes are done.
  size_t replay_from(size_t first) {
    ReplaySlot& slot = replays_[first];
    if (!std::exchange(slot.is_tried, true)) {
      auto replay = std::make_unique<Replay>(*this);
      for (slot.end = first; slot.end < nodes_.size() && !is_chained(slot.end);) {
        replays_[slot.end].is_tried = true;
        const size_t taken = replay->append(with_followers(slot.end), program_.schedule_.steps[slot.end], frame);
        if (taken == 0) break;
        for (const size_t end = slot.end + taken; slot.end < end; ++slot.end) {
          replays_[slot.end].is_tried = true;
          replay->free(frees_of(slot.end));
        }
      }
      replay->finish();
      if (slot.end > first) slot.replay = std::move(replay);
    }
    return slot.replay && slot.replay->run(frame) ? slot.end : first;
  }

  /// Returns the position up to which the nodes are done.
  size_t run_with_followers(size_t first) {
    const llvm::ArrayRef<Node> nodes = with_followers(first);
    if (!fusion.is_on || context_.observer || nodes.size() < 2) return first;
    const Clock::time_point start = start_timing();
    latest_ = first;
    const auto fused = fuse_followers(*this, nodes, [&](const Value& arg) { return frame.resolve(arg); });
    if (!fused) return first;
    const auto& [count, result, run] = *fused;
    run();
    frame.bind(nodes[count - 1].results.front(), result);
    if (context_.profiler) {
      Cost cost{.result_bytes = result.bytes_needed()};
      for (size_t i = first; i < first + count; ++i) cost.nodes.push_back(&nodes_[i]);
      report(std::move(cost), start);
    }
    return first + count;
  }

  void run_alone(size_t position) {
    const Node& node = nodes_[position];
    const Clock::time_point start = start_timing();
    latest_ = position;
    try {
      run_node(node, program_.schedule_.steps[position], owned_, frame, *this, context_.observer);
    } catch (const Error& error) {
      // An overflow is no fault of the call, but a limit of the narrowed graph, so it is reported as unsupported.
      const bool overflows = node.may_overflow && node.op->is_assert() && error.is_refusal();
      // A range check of an input belongs to no op of the model, so its message needs no node.
      if (node.range_check && !node.origin) throw;
      throw Error(overflows ? ErrorKind::unsupported : error.kind(), error.what()).within(describe(node));
    }
    if (context_.profiler) report({.nodes = {&node}, .result_bytes = new_bytes(node, frame)}, start);
  }

  void run_together(const PlannedChain& chain) {
    const Clock::time_point start = start_timing();
    const bool donates = may_donate(program_.schedule_.steps[chain.root()], owned_);
    Cost cost;
    bool has_run = false;
    try {
      has_run = run_chain(program_.graph_, program_.schedule_, chain, donates, frame, *this, cost);
    } catch (const Error& error) {
      if (!error.is_refusal()) throw error.within(describe(nodes_[chain.root()]));
      run_apart(chain);
      fail(ErrorKind::defect, "the chain of {} refuses what its nodes accept: {}", nodes_[chain.root()], error.what());
    }
    if (!has_run) return run_apart(chain);
    if (!context_.profiler) return;
    for (const size_t member : chain.members) cost.nodes.push_back(&nodes_[member]);
    report(std::move(cost), start);
  }

  void run_apart(const ChainNodes& chain) {
    llvm::SmallDenseSet<const void*, 16> own;
    for (const size_t member : chain.members) {
      const Tensor& result = nodes_[member].results[0].tensor();
      if (frame.has(result)) continue;
      run_alone(member);
      if (member != chain.root()) own.insert(result.id());
      for (const void* id : program_.schedule_.steps[member].frees) {
        if (own.contains(id)) frame.free(id);
      }
    }
    for (const void* id : own) frame.free(id);
  }

  /// After a node has refused, runs the earlier nodes that chains have deferred. If an earlier node refuses too, its
  /// error is the right one to report.
  void refuse_earlier(size_t reached) {
    const size_t refusing = latest_;
    std::set<size_t> waiting;
    for (const ChainPlan::Step& step : chains_.drop_front(std::min(reached + 1, chains_.size()))) {
      if (step.chain) waiting.insert(step.chain->members.begin(), llvm::lower_bound(step.chain->members, refusing));
    }
    while (!waiting.empty() && !nodes_[*waiting.rbegin()].may_refuse) waiting.erase(*waiting.rbegin());
    for (const size_t position : waiting) {
      if (!frame.has(nodes_[position].results[0].tensor())) run_alone(position);
    }
  }

  const Program& program_;
  const std::vector<Node>& nodes_;
  const Context& context_;
  size_t owned_;
  llvm::ArrayRef<ChainPlan::Step> chains_;
  llvm::MutableArrayRef<ReplaySlot> replays_;
  /// The stretches that have not run yet.
  llvm::ArrayRef<std::unique_ptr<Stretch>> stretches_;
  /// The last node that has started to run by itself.
  size_t latest_ = 0;
};

Program::Program(const Graph& graph, bool is_region)
    : graph_(graph), is_region_(is_region), schedule_(graph, is_region) {
  for (const Node& node : graph.nodes) {
    if (!node.op->is_known() && !node.op->doc.empty()) fail(ErrorKind::unsupported, "{}: {}", node, node.op->doc);
    if (!node.op->is_known())
      fail(ErrorKind::unsupported, "{}: primref has no definition of {}, so it cannot run it", node, node.op->name());
    for_each_region(node, [&](size_t, const Region*, const Graph& region) {
      regions_[&region] = std::make_unique<Program>(region, true);
    });
  }
}

const ChainPlan& Program::chains_for(const Frame& frame, const Fusion& fusion) const {
  if (!chains_) symbols_ = symbols_of(graph_);
  Shape key{fusion.block_bytes};
  for (const Size& symbol : symbols_) key.push_back(frame.symbols()(symbol));
  if (!chains_ || !same(key, chains_key_)) {
    chains_.emplace(graph_, schedule_, frame.symbols(), fusion.block_bytes);
    chains_key_ = std::move(key);
    replays_.clear();
  } else {
    replays_.resize(graph_.nodes.size());
  }
  return *chains_;
}

Results Program::run(llvm::ArrayRef<Value> arguments, const Context& context, const Frame* outer, size_t owned) const {
  Run builder(*this, arguments, context, outer, owned);
  const bool is_planned = builder.run_planned();
  if (!is_planned) builder.run_nodes();
  Frame& frame = builder.frame;
  const bool has_failed = llvm::any_of(graph_.outputs, [&](const Output& output) {
    return output.is_verdict && !Elements(context.backend.to_host(frame.resolve(output.value).tensor())).get<bool>({});
  });
  if (!has_failed && !is_planned) apply_mutations(graph_, frame, builder);
  frame.write_back();

  Results outputs;
  for (const Output& output : graph_.outputs) {
    // An output that is an input's new value is that input, as it was before the graph became functional.
    const auto written = llvm::find_if(graph_.mutations, [&](const Mutation& mutation) {
      return output.value.get_if<Tensor>() != nullptr && mutation.value.id() == output.value.tensor().id();
    });
    outputs.push_back(frame.as_argument(written != graph_.mutations.end() ? frame.memory_of(written->input)
                                                                          : frame.resolve(output.value)));
  }
  return outputs;
}

}  // namespace primref
