// The steps by which a program loses runs, nodes, outputs and arguments.
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringSet.h>
#include <primref/core/elements.h>
#include <primref/runtime/executor.h>

#include "check/memory.h"
#include "programs/program.h"
#include "smaller_calls.h"

namespace primref {
namespace {

std::vector<const Node*> nodes_of(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes) nodes.push_back(&node);
  return nodes;
}

/// The graph's outputs, and then the new values of its mutated inputs, which a smaller program returns as outputs.
Args outputs_of(const Graph& graph) {
  Args outputs;
  for (const Output& output : graph.outputs) outputs.push_back(output.value);
  for (const Mutation& mutation : graph.mutations) outputs.emplace_back(mutation.value);
  return outputs;
}

/// Most smaller programs are invalid, which is no error here.
bool offer_if_valid(Offer offer, llvm::function_ref<Invocation()> make) {
  std::optional<Invocation> smaller;
  try {
    smaller = make();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
  }
  return smaller && offer(*smaller);
}

Tensor snapshot_of(const Tensor& value) {
  const auto order = dense_order(value);
  if (!order || is_contiguous(value)) return contiguous_copy(value);
  Tensor copy =
      Tensor::on_host(value.dtype(), value.shape()).view(value.shape(), dense_strides(value.shape(), *order), 0);
  copy_elements(copy, value);
  return copy;
}

/// Takes nodes out of a program. Their results become inputs of the program, and their operands become outputs.
class Cutter {
 public:
  explicit Cutter(const Invocation& program)
      : inputs_(inputs_of(program)), executor_(*program.program, reference_backend()) {
    executor_.observer = [&](const Node& node, const Args& args) { note_operands(node, args); };
    try {
      for (const Value& run : program.on_storages(copy_of).args) {
        Arguments arguments;
        for (const auto& [input, value] : llvm::zip(inputs_, run.get<Value::List>()))
          arguments.emplace(input.name, value);
        seen_.clear();
        executor_.run(arguments);
      }
    } catch (const Error& error) {
      // A refusal is no problem: the nodes before it have been recorded, and the later nodes can only be removed.
      if (!error.is_refusal()) throw;
    }
  }

  const Graph& graph() const { return executor_.graph(); }

  Invocation without(size_t first, size_t end) const {
    std::vector<const Node*> kept = nodes_of(graph());
    llvm::DenseSet<const void*> wanted;
    for (size_t i = first; i < end; ++i)
      kept[i]->for_each_operand([&](const Tensor& operand) { wanted.insert(operand.id()); });
    Value(outputs_of(graph())).for_each_tensor([&](const Tensor& value) { wanted.insert(value.id()); });
    kept.erase(kept.begin() + static_cast<ptrdiff_t>(first), kept.begin() + static_cast<ptrdiff_t>(end));

    std::vector<ProgramInput> inputs;
    Args outputs;
    llvm::DenseSet<const void*> defined;
    for (const Node* node : kept) {
      node->for_each_operand([&](const Tensor& operand) {
        if (defined.insert(operand.id()).second) inputs.push_back(input_for(operand));
      });
      Value(node->results).for_each_tensor([&](const Tensor& result) {
        defined.insert(result.id());
        if (wanted.contains(result.id())) outputs.emplace_back(result);
      });
    }
    // An input that no node reads may still give a symbol its value.
    llvm::StringSet<> bound;
    const auto binds_more = [&](const Tensor& input) {
      return llvm::count_if(input.shape(), [&](const Size& size) {
               return size.is_symbol() && bound.insert(describe(size)).second;
             }) > 0;
    };
    for (const ProgramInput& input : inputs) binds_more(input.old);
    for (const ProgramInput& input : inputs_) {
      if (!llvm::all_of(kept, [](const Node* node) { return is_static(*node); }) && binds_more(input.old))
        inputs.push_back(input);
    }
    return retraced(inputs, kept, outputs);
  }

 private:
  /// Records each operand's value when the first node reads it.
  void note_operands(const Node& node, const Args& args) {
    const Node* const first = graph().nodes.data();
    if (std::less()(&node, first) || !std::less()(&node, first + graph().nodes.size())) return;  // within a region
    Tensors actual;
    Value(args).for_each_tensor([&](const Tensor& tensor) { actual.push_back(tensor); });
    const Tensor* next = actual.begin();
    Value(node.args).for_each_tensor([&](const Tensor& operand) {
      if (seen_.insert(operand.id()).second) values_[operand.id()].push_back(snapshot_of(*next));
      ++next;
    });
  }

  ProgramInput input_for(const Tensor& operand) const {
    const auto is_it = [&](const ProgramInput& input) { return input.old.id() == operand.id(); };
    if (const auto found = llvm::find_if(inputs_, is_it); found != inputs_.end()) return *found;
    const Tensors values = values_.lookup(operand.id());
    if (values.size() != (inputs_.empty() ? 1 : inputs_.front().values.size()))
      fail("a run has not reached {}", operand);
    return {operand, "x", values};
  }

  std::vector<ProgramInput> inputs_;
  Executor executor_;
  llvm::DenseMap<const void*, Tensors> values_;
  llvm::DenseSet<const void*> seen_;
};

}  // namespace

bool drop_runs(const Invocation& program, Offer offer) {
  for (size_t run = 0; program.args.size() > 1 && run < program.args.size(); ++run) {
    Invocation fewer = program;
    fewer.args.erase(fewer.args.begin() + static_cast<ptrdiff_t>(run));
    if (offer(fewer)) return true;
  }
  return false;
}

bool drop_nodes(const Invocation& program, Offer offer) {
  const Cutter cutter(program);
  const size_t count = cutter.graph().nodes.size();
  for (size_t length = count / 2; length > 0; length /= 2) {
    for (size_t end = count; end > 0; end -= std::min(end, length)) {
      if (offer_if_valid(offer, [&] { return cutter.without(end - std::min(end, length), end); })) return true;
    }
  }
  return false;
}

bool bypass_nodes(const Invocation& program, Offer offer) {
  const Graph& graph = *program.program;
  for (const Node& bypassed : graph.nodes) {
    const auto* operand = bypassed.args.empty() ? nullptr : bypassed.args[0].get_if<Tensor>();
    const auto* result = bypassed.results.size() == 1 ? bypassed.results[0].get_if<Tensor>() : nullptr;
    if (operand == nullptr || result == nullptr || !same_layout(*operand, *result)) continue;
    const auto rewired = [&](const Args& args) {
      const auto replace = [&](const Tensor& tensor) { return tensor.id() == result->id() ? *operand : tensor; };
      return Value(args).map(replace, std::identity()).get<Value::List>();
    };
    std::vector<Node> others;
    for (const Node& node : graph.nodes) {
      if (&node != &bypassed) others.emplace_back(node).args = rewired(node.args);
    }
    std::vector<const Node*> nodes;
    for (const Node& node : others) nodes.push_back(&node);
    if (offer_if_valid(offer, [&] { return retraced(inputs_of(program), nodes, rewired(outputs_of(graph))); }))
      return true;
  }
  return false;
}

bool drop_outputs(const Invocation& program, Offer offer) {
  const Graph& graph = *program.program;
  const size_t count = outputs_of(graph).size();
  for (size_t i = 0; count > 1 && i < count; ++i) {
    Args outputs = outputs_of(graph);
    outputs.erase(outputs.begin() + static_cast<ptrdiff_t>(i));
    if (offer_if_valid(offer, [&] { return retraced(inputs_of(program), nodes_of(graph), outputs); })) return true;
  }
  return false;
}

bool drop_arguments(const Invocation& program, Offer offer) {
  const Graph& graph = *program.program;
  for (size_t place = 0; place < graph.nodes.size(); ++place) {
    const Node& node = graph.nodes[place];
    for (size_t i = 0; i < node.args.size(); ++i) {
      const std::optional<Value>& usual = node.op->signature.parameters[i].default_value;
      if (!usual || describe(*usual) == describe(node.args[i])) continue;
      Node plainer = node;
      plainer.args[i] = *usual;
      std::vector<const Node*> nodes = nodes_of(graph);
      nodes[place] = &plainer;
      if (offer_if_valid(offer, [&] { return retraced(inputs_of(program), nodes, outputs_of(graph)); })) return true;
    }
  }
  return false;
}

bool drop_symbols(const Invocation& program, Offer offer) {
  const Graph& graph = *program.program;
  const auto is_fixed = [](const Input& input) { return input.value.tensor().is_concrete(); };
  return !llvm::all_of(graph.inputs, is_fixed) &&
         offer_if_valid(offer, [&] { return retraced(inputs_of(program), nodes_of(graph), outputs_of(graph), false); });
}

bool offer_retraced(const Invocation& program, Offer offer) {
  const Graph& graph = *program.program;
  return offer_if_valid(offer, [&] { return retraced(inputs_of(program), nodes_of(graph), outputs_of(graph)); });
}

}  // namespace primref
