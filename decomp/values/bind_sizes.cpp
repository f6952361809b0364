// Gives symbolic sizes their values, and removes the asserts and the branches that those decide.
//
//   before   _assert_scalar(n >= 2);  y = view(x[n, 4], [2*n, 2])
//   after    y = view(x[3, 4], [6, 2])                                    (n = 3)
#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "layouts/dependence.h"
#include "rewriter.h"

namespace primref {
namespace {

using Values = std::map<std::string, int64_t, std::less<>>;

Size with_values(const Size& size, const Values& values) {
  return size.substitute([&](const Size& symbol) {
    const auto found = values.find(describe(symbol));
    return found == values.end() ? symbol : found->second;
  });
}

void assign(const Size& symbol, int64_t value, Values& values) {
  const auto [low, high] = symbol.range();
  if (value < low) fail(ErrorKind::value, "{} is {}, but must be at least {}", symbol, value, low);
  if (value > high) fail(ErrorKind::value, "{} is {}, but must be at most {}", symbol, value, high);
  values[describe(symbol)] = value;
}

/// Solves a size that is linear in its one open symbol. With `may_guess`, any other size is solved as if it were
/// linear.
void solve(const Size& declared, int64_t actual, bool may_guess, Values& values) {
  const Size rest = with_values(declared, values);
  std::vector<Size> open;
  rest.for_each_symbol([&](const Size& symbol) { open.push_back(symbol); });
  if (open.size() != 1 || (!may_guess && !as_linear(rest))) return;
  const auto at = [&](int64_t value) { return rest.substitute([&](const Size&) { return value; }); };
  const Size slope = at(2) - at(1);
  if (!same(slope, 0)) assign(open.front(), (floor_div(actual - at(1), slope) + 1).value(), values);
}

const Tensor& input_named(const Graph& graph, const std::string& name) {
  std::vector<std::string_view> names;
  for (const Input& input : graph.inputs) {
    if (input.value.get_if<Tensor>() == nullptr) continue;
    if (input.name == name) return input.value.tensor();
    names.push_back(input.name);
  }
  fail(ErrorKind::value, "the graph has no input tensor '{}'{}", name, suggestion(name, names));
}

/// Gives the symbols that only an input's strides have the least values at which no elements overlap. An
/// argument with other strides is then copied, or refused if the values depend on them.
void choose_strides(const Tensor& input, Values& values) {
  const auto at_least = [&](const Size& size, const Size& least) {
    if (!size.is_symbol() || values.contains(describe(size)) || !least.is_concrete()) return;
    assign(size, std::clamp(least.value(), size.range().low, size.range().high), values);
  };
  Ints dims = iota(input.rank());
  llvm::stable_sort(dims, [&](int64_t a, int64_t b) {
    return std::pair(input.stride(a).typical(), -a) < std::pair(input.stride(b).typical(), -b);
  });
  Size span = 1;
  for (const int64_t dim : dims) {
    at_least(input.stride(dim), span);
    span = with_values(span + max(input.size(dim) - 1, 0) * input.stride(dim), values);
  }
}

Values values_of_symbols(const Graph& graph, const SizeBindings& sizes) {
  std::map<std::string, Size> symbols;
  for (const Input& input : graph.inputs)
    for_each_symbol_in(input.value, [&](const Size& symbol) { symbols.emplace(describe(symbol), symbol); });
  Values values;
  for (const auto& [name, value] : sizes.symbols) {
    if (!symbols.contains(name)) {
      fail(ErrorKind::value, "no input has the size '{}'; {}", name,
           symbols.empty() ? "all are static" : "they have " + joined(llvm::make_first_range(symbols)));
    }
    assign(symbols.at(name), value, values);
  }
  for (const bool must_hold : {false, false, true}) {
    for (const auto& [name, shape] : sizes.shapes) {
      const Tensor& input = input_named(graph, name);
      bool holds = input.rank() == std::ssize(shape);
      for (size_t dim = 0; holds && dim < shape.size(); ++dim) {
        within("the input '" + name + "'",
               [&, &shape = shape] { solve(input.shape()[dim], shape[dim], must_hold, values); });
        holds = !must_hold || same(with_values(input.shape()[dim], values), shape[dim]);
      }
      if (!holds)
        fail(ErrorKind::value, "the input '{}' is {}, so with the other sizes it cannot be [{}]", name, input,
             joined(shape));
    }
  }
  for (const auto& [name, shape] : sizes.shapes) choose_strides(input_named(graph, name), values);
  // Offsets come last, since one may share its symbol with another input's stride.
  for (const auto& [name, shape] : sizes.shapes) {
    const Size& offset = input_named(graph, name).offset();
    if (offset.is_symbol() && !values.contains(describe(offset)))
      assign(offset, std::max<int64_t>(offset.range().low, 0), values);
  }
  return values;
}

class Binder : GraphBuilder, public Rewriter {
 public:
  Binder(const Scope& scope, const Values& values)
      : GraphBuilder(scope.ops()), Rewriter(scope, *this, {.adds_inputs = true}) {
    if (is_region_) return;
    for (const Size& symbol : symbols_of(source_)) {
      if (values.contains(describe(symbol))) stand_in(symbol, with_values(symbol, values));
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
  // At some sizes a copy of the graph would be a view, and the nodes after it count on the copy.
  const std::optional<Graph> asserted = with_copies_asserted(graph);
  return Binder(asserted ? *asserted : graph, values_of_symbols(graph, sizes)).run();
}

}  // namespace primref
