#include <llvm/ADT/StringSet.h>
#include <primref/conform/report.h>
#include <primref/graph/regions.h>

#include "shrink/smaller_calls.h"

namespace primref {
namespace {

std::string real_literal(double value) {
  return std::isfinite(value) ? describe(Scalar(value)) : fmt::format("float(\"{}\")", describe(Scalar(value)));
}

std::string number_literal(const Scalar& number) {
  if (number.category() == Category::boolean) return number.as<bool>() ? "True" : "False";
  if (number.category() == Category::integer) return describe(number);
  const auto value = number.as<Complex>();
  if (number.category() == Category::floating) return real_literal(value.real());
  return fmt::format("complex({}, {})", real_literal(value.real()), real_literal(value.imag()));
}

std::string tensor_literal(const Tensor& tensor) {
  std::vector<std::string> items;
  const Elements elements(tensor);
  for_each_position(tensor.shape(), [&](Position at) { items.push_back(number_literal(elements.scalar(at))); });
  const bool is_uniform = llvm::all_of(items, [&](const std::string& item) { return item == items.front(); });
  if (items.size() != 1 && is_uniform)
    return fmt::format("torch.full({}, {}, dtype=torch.{})", tensor.shape(), items.empty() ? "0" : items.front(),
                       tensor.dtype());
  if (tensor.rank() == 0) return fmt::format("torch.tensor({}, dtype=torch.{})", items.front(), tensor.dtype());
  const std::string reshape = tensor.rank() == 1 ? "" : fmt::format(".reshape({})", joined(tensor.shape()));
  return fmt::format("torch.tensor([{}], dtype=torch.{}){}", joined(items), tensor.dtype(), reshape);
}

/// `named` gives the variable of a tensor or a region.
std::string python_literal(const Value& value, llvm::function_ref<std::string(const Value&)> named) {
  if (value.get_if<Tensor>() != nullptr || value.get_if<Value::Subgraph>() != nullptr) return named(value);
  if (const auto* number = value.get_if<Scalar>())
    return number->is_concrete() ? number_literal(*number) : describe(*number);
  if (const auto* list = value.get_if<Value::List>())
    return "[" + joined(*list, ", ", [&](const Value& item) { return python_literal(item, named); }) + "]";
  if (const auto* text = value.get_if<std::string>()) return json_string(*text);
  if (const auto* device = value.get_if<DeviceName>())
    return fmt::format("torch.device({})", json_string(device->name));
  if (value.get_if<LayoutName>() != nullptr) return "torch.strided";
  return value.is_none() ? "None" : "torch." + describe(value);
}

/// Writes a graph as a function. Its variables are numbered, since a graph's names may be any text.
class FunctionWriter {
 public:
  std::string write(const Graph& graph) {
    bool calls_math = false;
    const auto note = [&](const Size& part) { calls_math = calls_math || part.kind() == Size::Kind::call; };
    for_each_node(graph, [&](const Node& node) {
      Value(node.args).map_expressions(std::identity(), [&](const Size& expression) {
        expression.for_each_symbol([&](const Size& symbol) { unbound_.insert(describe(symbol)); });
        expression.walk([&](const Size&) { return !calls_math; }, note);
        return expression;
      });
    });
    if (calls_math) text_ = "from math import *\nwhere = lambda c, a, b: a if c else b\n";
    function("program", graph, "", false);
    return text_;
  }

 private:
  void function(const std::string& name, const Graph& graph, const std::string& outer_indent, bool returns_one) {
    const std::string indent = outer_indent + "    ";
    const llvm::StringSet<> unbound_outside = unbound_;
    text_ += fmt::format("{}def {}({}):\n", outer_indent, name,
                         joined(graph.inputs, ", ", [&](const Input& input) { return define(input.value); }));
    for (const Input& input : graph.inputs) bind_symbols(input.value, indent);
    for (const Node& node : graph.nodes) statement(node, indent);
    std::vector<std::string> results;
    for (const Output& output : graph.outputs) results.push_back(literal(output.value));
    for (const Mutation& mutation : graph.mutations) results.push_back(literal(mutation.value));
    text_ += fmt::format("{}return {}\n", indent, returns_one ? joined(results) : tuple_of(results));
    unbound_ = unbound_outside;
  }

  static std::string tuple_of(llvm::ArrayRef<std::string> items) {
    return fmt::format("({}{})", joined(items), items.size() == 1 ? "," : "");
  }

  void statement(const Node& node, const std::string& indent) {
    const Op& op = *node.op;
    if (!op.is_known()) fail(ErrorKind::unsupported, "primref has no definition of {}", op.name());
    for_each_region(node, [&](size_t, const Region* region, const Graph& graph) {
      const std::string name = variables_[&graph] = fmt::format("{}_{}", region->parameter, variables_.size());
      function(name, graph, indent, region->is_predicate);
    });
    const Invocation call = without_defaults(Invocation::of(op, node.args));
    std::vector<std::string> args;
    for (const Value& arg : call.args) {
      const auto* operands = op.regions.empty() ? nullptr : arg.get_if<Value::List>();
      args.push_back(operands != nullptr ? "tuple(" + literal(arg) + ")" : literal(arg));
    }
    for (const auto& [name, arg] : call.kwargs) args.push_back(fmt::format("{}={}", name, literal(arg)));
    std::vector<std::string> results;
    for (const Value& result : node.results) results.push_back(define(result));
    const std::string targets = op.signature.returns_list() ? tuple_of(results) : joined(results);
    const std::string callee = op.regions.empty() ? op.name() : op.signature.name_space + "." + op.signature.base;
    text_ +=
        fmt::format("{}{}torch.ops.{}({})\n", indent, results.empty() ? "" : targets + " = ", callee, joined(args));
    for (const Value& result : node.results) bind_symbols(result, indent);
  }

  /// A number is named by its symbol.
  std::string define(const Value& value) {
    const std::string name = fmt::format("t{}", count_++);
    if (const auto* tensor = value.get_if<Tensor>()) return variables_[tensor->id()] = name;
    const Size* symbol = value.expression_if();
    return symbol != nullptr && unbound_.erase(describe(value.get<Scalar>())) ? describe(value.get<Scalar>()) : name;
  }

  void bind_symbols(const Value& value, const std::string& indent) {
    const auto bind = [&](const Size& size, const std::string& actual) {
      const auto linear = size.is_concrete() ? std::nullopt : as_linear(size);
      if (!linear || !unbound_.erase(describe(linear->symbol))) return;
      text_ += fmt::format(
          "{}{} = {}\n", indent, linear->symbol,
          size.is_symbol() ? actual : fmt::format("({} - {}) // {}", actual, linear->intercept, linear->slope));
    };
    value.for_each_tensor([&](const Tensor& tensor) {
      for (int64_t dim = 0; dim < tensor.rank(); ++dim)
        bind(tensor.size(dim), fmt::format("{}.size({})", literal(tensor), dim));
      for (int64_t dim = 0; dim < tensor.rank(); ++dim)
        bind(tensor.stride(dim), fmt::format("{}.stride({})", literal(tensor), dim));
    });
  }

  std::string literal(const Value& value) const {
    return python_literal(value, [&](const Value& named) {
      const auto* region = named.get_if<Value::Subgraph>();
      return variables_.lookup(region != nullptr ? region->get() : named.tensor().id());
    });
  }

  std::string text_;
  llvm::DenseMap<const void*, std::string> variables_;
  /// The symbols that some argument uses, and that have no variable yet.
  llvm::StringSet<> unbound_;
  int count_ = 0;
};

class Script {
 public:
  explicit Script(const Invocation& call) : call_(call) {}

  std::string write() {
    if (call_.program) return write_program();
    const Op* op = call_.definition();
    std::vector<std::string> args;
    for (const Value& arg : call_.args) {
      const bool is_named = op != nullptr && args.size() < op->signature.parameters.size();
      args.push_back(literal(arg, is_named       ? op->signature.parameters[args.size()].name
                                  : args.empty() ? "x"
                                                 : "value"));
    }
    for (const auto& [name, arg] : call_.kwargs) args.push_back(fmt::format("{}={}", name, literal(arg, name)));
    if (!call_.is_subscript())
      return fmt::format("{}print(torch.ops.{}({}))\n", lines_, op != nullptr ? op->name() : call_.op, joined(args));
    const std::string key =
        call_.key.empty() ? "()" : joined(call_.key, ", ", [&](const Subscript& item) { return subscript(item); });
    if (call_.op == "getitem") return fmt::format("{}print(x[{}])\n", lines_, key);
    return fmt::format("{}x[{}] = {}\nprint(x)\n", lines_, key, args[1]);
  }

 private:
  std::string write_program() {
    lines_ += "\n" + pytorch_function(*call_.program) + "\n";
    for (const Value& run : call_.args) {
      const std::string inputs =
          joined(run.get<Value::List>(), ", ", [&](const Value& input) { return literal(input, "x"); });
      lines_ += fmt::format("print(program({}))\n", inputs);
    }
    return lines_;
  }

  std::string literal(const Value& value, const std::string& name) {
    return python_literal(value,
                          [&](const Value& tensor) { return variable(tensor.tensor(), name == "self" ? "x" : name); });
  }

  std::string subscript(const Subscript& item) {
    const auto* slice = item.get_if<Slice>();
    if (slice == nullptr) return item.get_if<EllipsisType>() != nullptr ? "..." : literal(as_value(item), "index");
    const auto part = [](const std::optional<Size>& size) { return size ? describe(*size) : ""; };
    return fmt::format("{}:{}{}{}", part(slice->start), part(slice->stop), slice->step ? ":" : "", part(slice->step));
  }

  std::string define(const std::string& stem, const std::string& expression) {
    const int earlier = uses_[stem]++;
    std::string name = earlier == 0 ? stem : fmt::format("{}_{}", stem, earlier);
    lines_ += fmt::format("{} = {}\n", name, expression);
    return name;
  }

  std::string variable(const Tensor& tensor, const std::string& name) {
    const auto shares = [&](const Tensor& other) { return other.shares_storage(tensor); };
    const bool is_shared = llvm::count_if(call_.tensors(), shares) > 1;
    if (!is_shared && same(tensor.strides(), contiguous_strides(tensor.shape())) && same(tensor.offset(), 0))
      return define(name, tensor_literal(tensor));
    std::string& memory = storages_[tensor.storage().get()];
    if (memory.empty()) {
      memory = tensor_literal(all_of_storage(tensor));
      if (is_shared) memory = define("memory", memory);
    }
    return define(name,
                  fmt::format("{}.as_strided({}, {}, {})", memory, tensor.shape(), tensor.strides(), tensor.offset()));
  }

  const Invocation& call_;
  std::string lines_ = "import torch\n";
  std::map<std::string, int> uses_;
  std::map<const Storage*, std::string> storages_;
};

}  // namespace

std::string pytorch_script(const Invocation& call) { return Script(call).write(); }

std::string pytorch_function(const Graph& graph) { return FunctionWriter().write(graph); }

}  // namespace primref
