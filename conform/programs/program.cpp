#include "program.h"

#include <llvm/ADT/DenseSet.h>
#include <primref/core/elements.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>

#include "check/memory.h"

namespace primref {
namespace {

void append_copy(GraphBuilder& b, const Node& old, Bindings& bindings) {
  Node node{.op = old.op, .args = bindings(old.args), .origin = old.origin};
  for (const std::string& name : old.names) node.names.push_back(b.names.take(name));
  for_each_region(old, [&](size_t position, const Region* region, const Graph& graph) {
    const auto copy = [&](GraphBuilder& inner, const Args& inputs) {
      Bindings within_region = bindings;
      for (const auto& [input, value] : llvm::zip(graph.inputs, inputs)) within_region.bind(input.value, value);
      for (const Node& each : graph.nodes) append_copy(inner, each, within_region);
      Results outputs;
      for (const Output& output : graph.outputs) outputs.push_back(within_region(output.value));
      return outputs;
    };
    node.args[position] = build_region(b, region_inputs(b, *old.op, *region, node.args), copy, &graph);
  });
  bindings.bind(old.results, b.append(std::move(node)));
}

Tensor in_layout(const Tensor& values, const Shape& strides, const Size& offset) {
  if (same(values.strides(), strides) && same(values.offset(), offset)) return values;
  Tensor copy(values.dtype(), values.shape(), strides, offset, std::make_shared<Storage>());
  *copy.storage() = ZeroingReference().allocate(copy.bytes_needed());
  copy_elements(copy, values);
  return copy;
}

/// Declares a program's inputs, and brings each run's values into the declared layouts.
class InputDeclarer {
 public:
  Tensor declare(const Tensor& old, Tensors& values, bool keeps_symbols) {
    const Tensor first = values.front();
    Shape shape = first.shape();
    for (int64_t dim = 0; keeps_symbols && old.rank() == first.rank() && dim < old.rank(); ++dim) {
      if (!old.size(dim).is_concrete()) shape[dim] = old.size(dim);
    }
    if (!is_concrete(shape)) {
      const Ints order = dense_order(first).value_or(iota(first.rank()));
      for (Tensor& value : values) {
        if (value.rank() != first.rank()) fail("the runs differ in the rank of an input");
        value = in_layout(value, dense_strides(value.shape(), order), 0);
      }
      return Tensor::fresh(first.dtype(), shape, dense_strides(shape, order));
    }
    for (Tensor& value : values) {
      if (!same(value.shape(), shape)) fail("the runs differ in a size that is not symbolic");
      value = in_layout(value, first.strides(), first.offset());
    }
    std::shared_ptr<Storage>& storage = storages_[first.storage().get()];
    if (!storage) storage = std::make_shared<Storage>();
    return {first.dtype(), shape, first.strides(), first.offset(), storage};
  }

 private:
  llvm::DenseMap<const Storage*, std::shared_ptr<Storage>> storages_;
};

}  // namespace

llvm::SmallVector<size_t, 4> written_inputs(const Graph& graph) {
  llvm::SmallDenseSet<const Storage*> written;
  for (const Node& node : graph.nodes)
    effects_of(node).for_each_changed([&](const Tensor& tensor) { written.insert(tensor.storage().get()); });
  for (const Mutation& mutation : graph.mutations) written.insert(mutation.input.storage().get());
  llvm::SmallVector<size_t, 4> positions;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (written.contains(graph.inputs[i].value.tensor().storage().get())) positions.push_back(i);
  }
  return positions;
}

Results each_run(const Invocation& program, llvm::function_ref<Results(const Tensors&)> run) {
  const auto written = written_inputs(*program.program);
  Results results;
  for (const Value& listed : program.args) {
    const auto inputs = unpack<Tensors>(listed);
    llvm::append_range(results, run(inputs));
    for (const size_t position : written) results.push_back(inputs[position]);
  }
  return results;
}

void Bindings::bind(const Value& declared, const Value& actual) {
  const auto bind_symbol = [&](const Size& size, const Size& value) {
    if (size.is_symbol()) symbols_.add(size, value);
  };
  if (const Size* expression = declared.expression_if()) bind_symbol(*expression, actual.get<Scalar>().encoded());
  if (const auto* tensor = declared.get_if<Tensor>()) {
    tensors_[tensor->id()] = actual.tensor();
    if (tensor->rank() != actual.tensor().rank()) return;
    for (const auto& [size, value] : llvm::zip(tensor->shape(), actual.tensor().shape())) bind_symbol(size, value);
  }
}

void Bindings::bind(const Results& declared, const Results& actual) {
  if (declared.size() != actual.size())
    fail("the op gives {}, and the graph has {}", counted(actual.size(), "result"), declared.size());
  for (size_t i = 0; i < actual.size(); ++i) bind(declared[i], actual[i]);
}

Value Bindings::operator()(const Value& value) const {
  const auto tensor = [&](const Tensor& declared) {
    Tensor bound = tensors_.lookup(declared.id());
    if (!bound) fail(ErrorKind::value, "nothing gives {} a value", declared);
    return bound;
  };
  return value.map_expressions(tensor, [&](const Size& expression) { return symbols_(expression); });
}

Args Bindings::operator()(const Args& args) const { return (*this)(Value(args)).get<Value::List>(); }

std::vector<ProgramInput> inputs_of(const Invocation& program) {
  for (const Value& run : program.args) {
    if (run.get<Value::List>().size() != program.program->inputs.size()) fail(ErrorKind::value, "a run lacks an input");
  }
  std::vector<ProgramInput> inputs;
  for (const Input& input : program.program->inputs) {
    Tensors values;
    for (const Value& run : program.args) values.push_back(run.get<Value::List>()[inputs.size()].tensor());
    inputs.push_back({input.value.tensor(), input.name, std::move(values)});
  }
  return inputs;
}

Invocation retraced(llvm::ArrayRef<ProgramInput> inputs, llvm::ArrayRef<const Node*> nodes, const Args& outputs,
                    bool keeps_symbols) {
  GraphBuilder b(builtin_ops());
  Bindings bindings;
  InputDeclarer declarer;
  std::vector<Tensors> runs(inputs.empty() ? 1 : inputs.front().values.size());
  for (const ProgramInput& input : inputs) {
    Tensors values = input.values;
    const Tensor declared = declarer.declare(input.old, values, keeps_symbols);
    bindings.bind(input.old, b.add_input({.name = b.names.take(input.name), .value = declared}));
    for (size_t run = 0; run < runs.size(); ++run) runs[run].push_back(values[run]);
  }
  for (const Node* node : nodes) append_copy(b, *node, bindings);
  Graph graph = b.finish(b.numbered_outputs(bindings(outputs)));
  verify(graph);
  return Invocation::of(std::move(graph), runs);
}

}  // namespace primref
