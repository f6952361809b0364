// Gives symbolic sizes their values, and removes the asserts and the branches that those decide.
//
//   before   _assert_scalar(n >= 2);  y = view(x[n, 4], [2*n, 2])
//   after    y = view(x[3, 4], [6, 2])                                    (n = 3)
#include <primref/core/size_solver.h>
#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "layouts/dependence.h"
#include "rewriter.h"

namespace primref {
namespace {

const Tensor& input_named(const Graph& graph, const std::string& name) {
  std::vector<std::string_view> names;
  for (const Input& input : graph.inputs) {
    if (input.value.get_if<Tensor>() == nullptr) continue;
    if (input.name == name) return input.value.tensor();
    names.push_back(input.name);
  }
  fail(ErrorKind::value, "the graph has no input tensor '{}'{}", name, suggestion(name, names));
}

/// Solves for the symbols in the shapes that the caller has given. An error if an input cannot have its shape.
void solve_shapes(const Graph& graph, const SizeBindings& sizes, SizeMap& values) {
  const auto refuse = [&](const std::string& name) {
    fail(ErrorKind::value, "the input '{}' is {}, so with the other sizes it cannot be [{}]", name,
         input_named(graph, name), joined(sizes.shapes.at(name)));
  };
  std::vector<SizeEquation> equations;
  for (const auto& [name, shape] : sizes.shapes) {
    const Tensor& input = input_named(graph, name);
    if (input.rank() != std::ssize(shape)) refuse(name);
    for (size_t dim = 0; dim < shape.size(); ++dim) equations.push_back({name, input.shape()[dim], shape[dim]});
  }
  solve_sizes(equations, values);
  for (const auto& [input, declared, actual] : equations) {
    if (!same(values(declared), actual)) refuse(std::string(input));
  }
}

/// Chooses a value for each symbol that occurs only in an input's strides: the least at which no elements overlap. An
/// argument with other strides is then copied, or refused if the graph's values depend on the strides.
void choose_strides(const Tensor& input, SizeMap& values) {
  const auto at_least = [&](const Size& size, const Size& least) {
    if (!size.is_symbol() || values.contains(size) || !least.is_concrete()) return;
    assign_symbol(size, std::clamp(least.value(), size.range().low, size.range().high), values);
  };
  Ints dims = iota(input.rank());
  llvm::stable_sort(dims, [&](int64_t a, int64_t b) {
    return std::pair(input.stride(a).typical(), -a) < std::pair(input.stride(b).typical(), -b);
  });
  Size span = 1;
  for (const int64_t dim : dims) {
    at_least(input.stride(dim), span);
    span = values(span + max(input.size(dim) - 1, 0) * input.stride(dim));
  }
}

SizeMap values_of_symbols(const Graph& graph, const SizeBindings& sizes) {
  std::map<std::string, Size> symbols;
  for (const Input& input : graph.inputs)
    for_each_symbol_in(input.value, [&](const Size& symbol) { symbols.emplace(describe(symbol), symbol); });
  SizeMap values;
  for (const auto& [name, value] : sizes.symbols) {
    if (!symbols.contains(name)) {
      fail(ErrorKind::value, "no input has the size '{}'; {}", name,
           symbols.empty() ? "all are static" : "they have " + joined(llvm::make_first_range(symbols)));
    }
    assign_symbol(symbols.at(name), value, values);
  }
  solve_shapes(graph, sizes, values);
  for (const auto& [name, shape] : sizes.shapes) choose_strides(input_named(graph, name), values);
  // Offsets come last, since an offset may share its symbol with another input's stride.
  for (const auto& [name, shape] : sizes.shapes) {
    const Size& offset = input_named(graph, name).offset();
    if (offset.is_symbol() && !values.contains(offset))
      assign_symbol(offset, std::max<int64_t>(offset.range().low, 0), values);
  }
  return values;
}

class Binder : GraphBuilder, public Rewriter {
 public:
  Binder(const Scope& scope, const SizeMap& values)
      : GraphBuilder(scope.ops()), Rewriter(scope, *this, {.adds_inputs = true}) {
    if (is_region_) return;
    for (const Size& symbol : symbols_of(source_)) {
      if (values.contains(symbol)) stand_in(symbol, values(symbol));
    }
    for (Input input : source_.inputs) {
      const Value old = input.value;
      input.value = old.get_if<Tensor>() != nullptr ? layout_of(old.tensor()) : mapped(old);
      if (input.host) input.host = layout_of(input.host);
      stand_in(old, add_input(std::move(input)));
    }
  }

 private:
  Graph rewrite_region(const Scope& region) override {
    try {
      return Binder(region, {}).run();
    } catch (const Error& error) {
      if (!error.is_refusal() || region.is_opaque()) throw;
      return refusing(region, error.what());
    }
  }

  /// A region that is invalid at these sizes may never run. So it becomes a region that refuses only when it does run.
  Graph refusing(const Scope& region, std::string_view why) {
    const auto any_value = [&](const Size& size) {
      return mapped_size(size).substitute([](const Size& symbol) { return std::max<int64_t>(symbol.range().low, 0); });
    };
    const auto body = [&](GraphBuilder& b, const Args& /*inputs*/) {
      require(b, scalar_tensor(b, false, DType::boolean), why);
      Results results;
      for (const Output& output : region.graph.outputs) {
        const auto zeros = [&](const Tensor& old) {
          Shape shape;
          for (const Size& size : old.shape()) shape.push_back(max(any_value(size), 0));
          return full(b, shape, 0, old.dtype());
        };
        results.push_back(output.value.map(zeros, any_value));
      }
      return results;
    };
    return *build_region(*this, region.inputs, body, &region.graph);
  }

  Results rewrite(const Node& old) override {
    const Op& op = *old.op;
    const Value first = old.args.empty() ? Value() : mapped(old.args[0]);
    const bool is_decided = first.get_if<Scalar>() != nullptr && first.get<Scalar>().is_concrete();
    // The meta rule refuses a condition that has become false.
    if (is_decided && op.asserts_sizes) return plan(op, mapped(old).args).results;
    if (!is_decided || &op != &aten().cond) return append(mapped(old));
    const Region& taken = op.regions[unpack<bool>(first) ? 0 : 1];
    const Args args = mapped(Value(old.args)).get<Value::List>();
    const Graph branch = Binder(scope_of(op, args, &taken, graph_of(op, taken, args)), {}).run();
    return call_region(branch, region_operands(op, taken, args));
  }
};

}  // namespace

Graph bind_sizes(const Graph& graph, const SizeBindings& sizes) {
  // At some sizes, a node that copies in the graph would give a view, but later nodes count on the copy. Refuse those
  // sizes.
  const std::optional<Graph> asserted = with_copies_asserted(graph);
  return Binder(asserted ? *asserted : graph, values_of_symbols(graph, sizes)).run();
}

}  // namespace primref
