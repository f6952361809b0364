#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringSet.h>
#include <primref/graph/regions.h>

namespace primref {
namespace {

class Verifier;
void verify_within(const Graph& graph, const Verifier* outer);

class Verifier {
 public:
  Verifier(size_t values, const Verifier* outer) : outer_(outer), names_(values), tensors_(values) {}

  void define(const std::string& name, const Value& value) {
    if (name.empty()) fail(ErrorKind::value, "the value {} has no name", value);
    if (!names_.insert(name).second) fail(ErrorKind::value, "the name '{}' is given to two values", name);
    value.for_each_tensor([&](const Tensor& tensor) {
      if (!tensors_.insert(tensor.id()).second) fail(ErrorKind::value, "'{}' is defined a second time", name);
    });
    for_each_symbol_in(value, [&](const Size& symbol) { symbols_.insert(describe(symbol)); });
  }

  void use(const Value& value) const {
    value.for_each_tensor([&](const Tensor& tensor) {
      if (!tensors_.contains(tensor.id())) fail(ErrorKind::value, "{} is used before it is defined", tensor);
    });
    value.for_each_symbol([&](const Size& symbol) {
      if (!binds(describe(symbol))) {
        fail(ErrorKind::value, "no input or earlier node binds the symbol {}", symbol);
      }
    });
  }

  void visit(const Node& node) {
    if (node.args.size() != node.op->signature.parameters.size() || node.names.size() != node.results.size()) {
      fail(ErrorKind::value, "{} needs an argument for each parameter and a name for each result", node.op->name());
    }
    for (const Value& arg : node.args) use(arg);
    for_each_region(node, [&](size_t position, const Region* region, const Graph& graph) {
      within(region_name(*node.op, position), [&] {
        const size_t count =
            region != nullptr ? region_operands(*node.op, *region, node.args).size() : graph.inputs.size();
        if (count != graph.inputs.size())
          fail(ErrorKind::value, "the region has {}, but gets {}", counted(graph.inputs.size(), "input"), count);
        verify_within(graph, this);
      });
    });
    if (node.range_check) use(Value::List{node.range_check->index, node.range_check->low, node.range_check->high});
    for (size_t i = 0; i < node.results.size(); ++i) define(node.names[i], node.results[i]);
  }

 private:
  bool binds(const std::string& symbol) const {
    return symbols_.contains(symbol) || (outer_ != nullptr && outer_->binds(symbol));
  }

  const Verifier* outer_;
  llvm::DenseSet<llvm::StringRef> names_;
  llvm::StringSet<> symbols_;
  llvm::DenseSet<const void*> tensors_;
};

void verify_within(const Graph& graph, const Verifier* outer) {
  Verifier verifier(graph.inputs.size() + graph.nodes.size(), outer);
  llvm::DenseMap<const void*, std::string_view> unwritten;
  for (const Input& input : graph.inputs) {
    verifier.define(input.name, input.value);
    if (!graph.mutations.empty())
      input.value.for_each_tensor([&](const Tensor& tensor) { unwritten[tensor.id()] = input.name; });
  }
  for (const Node& node : graph.nodes) {
    try {
      verifier.visit(node);
    } catch (const Error& error) {
      throw error.within(describe(node));
    }
  }
  for (const Output& output : graph.outputs)
    within("output '" + output.name + "'", [&] { verifier.use(output.value); });
  for (const Output& output : graph.outputs) {
    for (const std::string& name : output.host_sizes) {
      const auto is_it = [&](const Output& other) { return other.is_size && other.name == name; };
      if (!name.empty() && llvm::none_of(graph.outputs, is_it))
        fail(ErrorKind::value, "output '{}' is cut to '{}', but no output of that name is a true size", output.name,
             name);
    }
  }
  for (const auto& [input, value] : graph.mutations) {
    const std::string_view name = unwritten.lookup(input.id());
    if (!unwritten.erase(input.id())) fail(ErrorKind::value, "each mutation must name another input of the graph");
    verifier.use(value);
    if (value.dtype() != input.dtype() || !possibly(equal_sizes(value.shape(), input.shape()))) {
      fail(ErrorKind::value, "the mutation of '{}' writes {} to {}", name, value, input);
    }
  }
}

}  // namespace

void verify(const Graph& graph) { verify_within(graph, nullptr); }

}  // namespace primref
