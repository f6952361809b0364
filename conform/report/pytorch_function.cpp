#include <llvm/ADT/StringSet.h>
#include <primref/conform/report.h>
#include <primref/decomp/products.h>
#include <primref/graph/regions.h>

#include "python_literal.h"
#include "shrink/smaller_calls.h"

namespace primref {
namespace {

/// Writes a graph as a function. Its variables and symbols are numbered, since a graph's names may be any text.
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
    for (const auto& [name, arg] : call.kwargs) args.push_back(keyword_argument(name, literal(arg)));
    std::vector<std::string> results;
    for (const Value& result : node.results) results.push_back(define(result));
    // A node has the items of a list among its results, as results of their own.
    const bool has_inner_list = !op.signature.returns_list() && llvm::StringRef(op.signature.returns).contains("[]");
    const std::string targets = op.signature.returns_list() || has_inner_list ? tuple_of(results) : joined(results);
    const std::string callee = op.regions.empty() ? op.name() : op.signature.name_space + "." + op.signature.base;
    std::string expression = fmt::format("torch.ops.{}({})", callee, joined(args));
    if (has_inner_list) expression = fmt::format("torch.utils._pytree.tree_leaves({})", expression);
    text_ += fmt::format("{}{}{}\n", indent, results.empty() ? "" : targets + " = ", expression);
    for (const Value& result : node.results) bind_symbols(result, indent);
  }

  /// The symbol, renamed to s0, s1 and so on.
  Size renamed(const Size& symbol) {
    const std::string name = fmt::format("s{}", symbols_.try_emplace(describe(symbol), symbols_.size()).first->second);
    return as_scalar(symbol).category() == Category::floating ? Scalar::float_symbol(name).encoded()
                                                              : Size::symbol(name, symbol.range());
  }

  /// Returns a new variable for the value. A symbolic number that has no variable yet takes its symbol's name.
  std::string define(const Value& value) {
    std::string name = fmt::format("t{}", count_++);
    if (const auto* tensor = value.get_if<Tensor>()) return variables_[tensor->id()] = name;
    return value.expression_if() != nullptr && unbound_.erase(describe(value.get<Scalar>())) ? literal(value) : name;
  }

  void bind_symbols(const Value& value, const std::string& indent) {
    const auto bind = [&](const Size& size, const std::string& actual) {
      const auto linear = size.is_concrete() ? std::nullopt : as_linear(size);
      if (!linear || !unbound_.erase(describe(linear->symbol))) return;
      text_ += fmt::format(
          "{}{} = {}\n", indent, renamed(linear->symbol),
          size.is_symbol() ? actual : fmt::format("({} - {}) // {}", actual, linear->intercept, linear->slope));
    };
    value.for_each_tensor([&](const Tensor& tensor) {
      for (int64_t dim = 0; dim < tensor.rank(); ++dim)
        bind(tensor.size(dim), fmt::format("{}.size({})", literal(tensor), dim));
      for (int64_t dim = 0; dim < tensor.rank(); ++dim)
        bind(tensor.stride(dim), fmt::format("{}.stride({})", literal(tensor), dim));
    });
  }

  std::string literal(const Value& value) {
    const Value numbered = value.map(std::identity(), [&](const Size& symbol) { return renamed(symbol); });
    return python_literal(numbered, [&](const Value& named) {
      const auto* region = named.get_if<Value::Subgraph>();
      return variables_.lookup(region != nullptr ? region->get() : named.tensor().id());
    });
  }

  std::string text_;
  llvm::DenseMap<const void*, std::string> variables_;
  /// The symbols that some argument uses, and that have no variable yet.
  llvm::StringSet<> unbound_;
  llvm::StringMap<size_t> symbols_;
  int count_ = 0;
};

}  // namespace

std::string pytorch_function(const Graph& graph) {
  const std::optional<Graph> widened = with_widened_products(graph);
  return FunctionWriter().write(widened ? *widened : graph);
}

}  // namespace primref
