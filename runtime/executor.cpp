#include <primref/core/elements.h>
#include <primref/decomp/decompose.h>
#include <primref/prims/prims.h>
#include <primref/runtime/executor.h>

#include "frame.h"

namespace primref {
namespace {

void refuse_strangers(const Graph& graph, const Arguments& arguments) {
  const auto is_given = [&](const Input& input) { return arguments.contains(input.name); };
  if (llvm::count_if(graph.inputs, is_given) == std::ssize(arguments)) return;
  std::vector<std::string_view> names;
  for (const Input& input : graph.inputs) names.push_back(input.name);
  for (const auto& [name, value] : arguments) {
    if (llvm::is_contained(names, name)) continue;
    std::erase_if(names, [&](std::string_view known) { return arguments.contains(known); });
    fail(ErrorKind::value, "the graph has no input '{}'{}", name, suggestion(name, names));
  }
}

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

void run_node(const Node& node, const Schedule::Step& step, Frame& frame, EagerBuilder& builder,
              const Executor::Observer& observer) {
  if (node.range_check) return run_range_check(node, step.is_direct_check, frame, builder);
  Args args;
  args.reserve(node.args.size());
  for (const Value& arg : node.args) args.push_back(frame.resolve(arg));
  if (observer) observer(node, args);
  const bool donates = step.donates && !args.front().tensor().storage()->read_only;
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

Executor::Executor(Graph graph, Backend& backend) : graph_(with_host_conversions(std::move(graph))), backend_(backend) {
  verify(graph_);
  for (const Node& node : graph_.nodes) {
    if (!node.op->is_known())
      fail(ErrorKind::unsupported, "{}: primref has no definition of {}, so it cannot run it", node, node.op->name());
  }
  schedule_ = std::make_unique<Schedule>(graph_);
}

Executor::~Executor() = default;

std::vector<Value> Executor::run(const Arguments& arguments) {
  refuse_strangers(graph_, arguments);
  llvm::SmallVector<Value, 8> all;
  for (const Input& input : graph_.inputs) {
    const auto given = arguments.find(input.name);
    all.push_back(given != arguments.end() ? given->second : input.value);
    const auto* tensor = input.value.get_if<Tensor>();
    const bool is_fixed =
        tensor == nullptr && (input.value.size_if() == nullptr || input.value.size_if()->is_concrete());
    if (is_fixed || given != arguments.end()) continue;
    if (!input.weights) {
      fail(ErrorKind::value, "the {} '{}' ({}) is missing{}", input.role, input.name, input.value,
           input.role == Role::input ? "" : ", and the graph came without weights");
    }
    auto& storage = weights_[input.weights.get()];
    if (!storage) storage = std::make_shared<Storage>(backend_.upload(input.weights->load()));
    all.back() = Tensor(tensor->dtype(), tensor->shape(), tensor->strides(), tensor->offset(), storage);
  }

  EagerBuilder builder(backend_);
  Frame frame(graph_, all, *schedule_, builder);
  const auto run_step = [&](size_t i) {
    try {
      run_node(graph_.nodes[i], schedule_->steps[i], frame, builder, observer);
    } catch (const Error& error) {
      // The call is valid, and only the narrowed graph cannot do it.
      const bool overflows = graph_.nodes[i].may_overflow && graph_.nodes[i].op->is_assert() && error.is_refusal();
      // A check of an input, which belongs to no op of the model, says all by itself.
      if (graph_.nodes[i].range_check && !graph_.nodes[i].origin) throw;
      throw Error(overflows ? ErrorKind::unsupported : error.kind(), error.what()).within(describe(graph_.nodes[i]));
    }
  };
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    const Schedule::Step& step = schedule_->steps[i];
    if (step.is_skipped) continue;
    if (!step.gather || observer || !run_fused(graph_.nodes[*step.gather], graph_.nodes[i], frame, backend_)) {
      if (step.gather) run_step(*step.gather);
      run_step(i);
    }
    for (const void* id : step.frees) frame.free(id);
  }
  const bool has_failed = llvm::any_of(graph_.outputs, [&](const Output& output) {
    return output.is_verdict && !Elements(backend_.to_host(frame.resolve(output.value).tensor())).get<bool>({});
  });
  if (!has_failed) apply_mutations(graph_, frame, builder);
  frame.write_back();

  std::vector<Value> outputs;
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
