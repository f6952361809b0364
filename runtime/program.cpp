#include "program.h"

#include <primref/core/elements.h>
#include <primref/graph/regions.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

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
  const bool donates = step.donates && (!step.donated_input || *step.donated_input < owned) &&
                       !args.front().tensor().storage()->read_only;
  const Results results =
      donates ? builder.call_donating(*node.op, std::move(args)) : builder.call(*node.op, std::move(args));
  if (results.size() != node.results.size())
    fail("the op gives {}, and the graph has {}", counted(results.size(), "result"), node.results.size());
  for (size_t i = 0; i < results.size(); ++i) frame.bind(node.results[i], results[i]);
}

/// Whether the backend has done an `index` and the `index_put_` of its result in one go.
bool run_fused(const Node& gather, const Node& put, Frame& frame, Backend& backend) {
  const auto operand = [&](const Value& value) { return frame.resolve(value).tensor(); };
  const auto index = [&](const Node& node) { return operand(node.args[1].get<Value::List>().front()); };
  const Tensor self = operand(put.args[0]);
  if (!backend.add_gathered(self, index(put), operand(gather.args[0]), index(gather))) return false;
  frame.bind(put.results[0], self);
  return true;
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

}  // namespace

/// Runs the regions of a program's nodes as programs of their own, with the symbols that the frame has found.
class Program::Runner : public EagerBuilder {
 public:
  Runner(const Program& program, const Context& context)
      : EagerBuilder(context.backend, context.ops), program_(program), context_(context) {}

  Results call_region(const Graph& region, const Args& inputs, size_t owned) override {
    const auto found = program_.regions_.find(&region);
    // A rule has just built any other region.
    return found != program_.regions_.end() ? found->second->run(inputs, context_, frame, owned)
                                            : EagerBuilder::call_region(region, inputs, owned);
  }

  const Frame* frame = nullptr;

 private:
  const Program& program_;
  const Context& context_;
};

Program::Program(const Graph& graph, bool is_region) : graph_(graph), schedule_(graph, is_region) {
  for (const Node& node : graph.nodes) {
    if (!node.op->is_known())
      fail(ErrorKind::unsupported, "{}: primref has no definition of {}, so it cannot run it", node, node.op->name());
    for_each_region(node, [&](size_t, const Region*, const Graph& region) {
      regions_[&region] = std::make_unique<Program>(region, true);
    });
  }
}

Results Program::run(llvm::ArrayRef<Value> arguments, const Context& context, const Frame* outer, size_t owned) const {
  Runner builder(*this, context);
  Frame frame(graph_, arguments, schedule_, builder, outer);
  builder.frame = &frame;
  const auto run_step = [&](size_t i) {
    try {
      run_node(graph_.nodes[i], schedule_.steps[i], owned, frame, builder, context.observer);
    } catch (const Error& error) {
      // The call is valid, and only the narrowed graph cannot do it.
      const bool overflows = graph_.nodes[i].may_overflow && graph_.nodes[i].op->is_assert() && error.is_refusal();
      // A check of an input, which belongs to no op of the model, says all by itself.
      if (graph_.nodes[i].range_check && !graph_.nodes[i].origin) throw;
      throw Error(overflows ? ErrorKind::unsupported : error.kind(), error.what()).within(describe(graph_.nodes[i]));
    }
  };
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    const Schedule::Step& step = schedule_.steps[i];
    if (step.is_skipped) continue;
    if (!step.gather || context.observer ||
        !run_fused(graph_.nodes[*step.gather], graph_.nodes[i], frame, context.backend)) {
      if (step.gather) run_step(*step.gather);
      run_step(i);
    }
    for (const void* id : step.frees) frame.free(id);
  }
  const bool has_failed = llvm::any_of(graph_.outputs, [&](const Output& output) {
    return output.is_verdict && !Elements(context.backend.to_host(frame.resolve(output.value).tensor())).get<bool>({});
  });
  if (!has_failed) apply_mutations(graph_, frame, builder);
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
