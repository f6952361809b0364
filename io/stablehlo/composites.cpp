// An op that is kept becomes a `stablehlo.composite`, and its decomposition a private function.
#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/io/graph_io.h>
#include <primref/meta/graph_builder.h>
#include <primref/prims/prims.h>

#include "emit/draws.h"
#include "emit/single_call.h"
#include "table.h"

namespace primref::hlo {
namespace {

/// The verdict has made the call's checks already. A function that draws takes its generator's state last.
std::string define_decomposition(Module& module, const Graph& call, const Target& target, std::string_view op) {
  const std::string name = fmt::format("@{}", hlo::quoted(fmt::format("{}.{}", op, module.decompositions.size())));
  const Graph lowered = decompose(call, {.target = target, .checks = false});
  Function f(module);
  Ssas arguments;
  std::vector<emit::Declared> declared;
  for (const Input& input : lowered.inputs)
    declared.push_back({input.value, arguments.emplace_back(f.argument_for(input.value))});
  f.bind_symbols(declared);
  const Ssas inputs = arguments;
  if (emit::draws(call)) f.random_state = arguments.emplace_back(f.fresh(DType::int64, {}));
  const Ssas results = f.add_graph(lowered, inputs);
  module.private_functions +=
      fmt::format("  func.func private {}({}) -> ({}) {{\n{}  }}\n", name, joined(arguments, ", ", declaration_of),
                  types_of(results), f.finish(results));
  return name;
}

/// `attributes` are those of the op but for its `decomposition`, which is the node lowered for `target`.
Ssas with_decomposition(const Step& s, const Target& target, std::string_view attributes) {
  const Op& op = *s.node.op;
  Module& module = s.f.module;
  Args operands;
  const Graph call = emit::call_as_graph(s.node, *module.ops, operands);
  std::string& function = module.decompositions[fmt::format("{}{}", attributes, to_json(call))];
  if (function.empty()) function = define_decomposition(module, call, target, op.name());
  Ssas values = emit::values_for(s.f, operands);
  if (emit::draws(call)) values.push_back(emit::forked_state(s.f));
  Ssas results;
  for (const Value& result : s.node.results) {
    if (result.get_if<Tensor>() == nullptr)
      fail(ErrorKind::unsupported, "{} gives a number, so it cannot be a composite", op.name());
    results.push_back({.dtype = result.tensor().dtype(), .shape = result.tensor().shape()});
  }
  return s.f.op("composite", values, results, fmt::format("{}, decomposition = {}", attributes, function));
}

/// The arguments that are no operands, and the names of the optional tensors that the call leaves out.
std::vector<std::string> composite_attributes(const Node& node) {
  std::vector<std::string> attributes;
  Value::List absent;
  for (const auto& [parameter, arg] : llvm::zip(node.op->signature.parameters, node.args)) {
    const bool takes_tensors = parameter.type == Parameter::Type::tensor;
    const auto* list = takes_tensors ? arg.get_if<Value::List>() : nullptr;
    if (takes_tensors && arg.is_none()) absent.emplace_back(parameter.name);
    for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
      if ((*list)[i].is_none()) absent.emplace_back(fmt::format("{}[{}]", parameter.name, i));
    }
    bool has_tensors = list != nullptr;
    arg.for_each_tensor([&](const Tensor&) { has_tensors = true; });
    if (!has_tensors && !arg.is_none())
      attributes.push_back(fmt::format("{} = {}", hlo::quoted(parameter.name), attribute_of(arg)));
  }
  if (!absent.empty()) attributes.push_back("\"primref.absent\" = " + attribute_of(absent));
  return attributes;
}

/// `index(permute(x, [1, 0]), [at])` as `permute(index(x, [None, at]), [1, 0])`, and the same for `index_put`.
Results index_in_place(GraphBuilder& b, Node node) {
  const Node* maker = b.producer(node.args[0].tensor());
  if (maker == nullptr || maker->op->copies_view != &aten().permute) return b.append(std::move(node));
  const auto order = unpack<Ints>(maker->args[1]);
  const auto indices = unpack<Tensors>(node.args[1]);
  const auto indexed = llvm::ArrayRef<int64_t>(order).take_front(indices.size());
  if (!llvm::is_sorted(indexed) || !llvm::is_sorted(llvm::drop_begin(order, indices.size())))
    return b.append(std::move(node));
  Tensors placed(indexed.back() + 1);
  for (const auto& [dim, index] : llvm::zip(indexed, indices)) placed[dim] = index;
  node.args[0] = maker->args[0];
  node.args[1] = placed;
  node.results.clear();
  // The indices' dims take the place of the indexed ones if those are adjacent, and else they come first.
  const int64_t block = indices.front().rank();
  const int64_t start = indexed.back() - indexed.front() + 1 == std::ssize(indexed) ? indexed.front() : 0;
  Ints to_front = iota(std::ssize(order) - std::ssize(indexed) + block);
  std::rotate(to_front.begin(), to_front.begin() + start, to_front.begin() + start + block);
  const bool writes = node.op.get() == &aten().index_put;
  if (writes) node.args[2] = b("permute_copy", {node.args[2], inverse_permutation(to_front)});
  return {b("permute_copy", {b.append(std::move(node)).front(), writes ? order : to_front})};
}

/// StableHLO has no `erf`, and a portable artifact can hold no op of CHLO. XLA puts its own in the place of this
/// composite, and other compilers run the body.
Ssas error_function(const Step& s) {
  if (s.f.module.is_for_iree) return {s.f.op("chlo.erf", s.self(), s.dtype(), s.shape())};
  Target without = table().target;
  without.remove("erf");
  // With a symbolic size there may be more operands than CHLO's op takes.
  return with_decomposition(
      s, without, is_concrete(s.shape()) ? R"(name = "chlo.erf", version = 1 : i32)" : R"(name = "primref.erf")");
}

}  // namespace

Ssas composite(const Step& s) {
  return with_decomposition(s, table().target,
                            fmt::format("name = {}, composite_attributes = {{{}}}", hlo::quoted(s.node.op->name()),
                                        joined(composite_attributes(s.node))));
}

std::optional<Graph> with_kept_indexing_in_place(const Graph& graph, const llvm::DenseSet<const Op*>& kept) {
  const auto is_kept_indexing = [&](const Node& node) {
    return kept.contains(node.op.get()) && (node.op.get() == &aten().index || node.op.get() == &aten().index_put);
  };
  if (!any_node(graph, is_kept_indexing)) return std::nullopt;
  return with_nodes_replaced(graph, [&](GraphBuilder& b, Node node) {
    return is_kept_indexing(node) ? index_in_place(b, std::move(node)) : b.append(std::move(node));
  });
}

void add_composites(Table& table) { table.add_with_results("erf", error_function); }

}  // namespace primref::hlo
