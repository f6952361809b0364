// Finds where a graph's values depend on its layouts. `with_copies_asserted` is the only rewrite here:
//
//   before   y = reshape(permute(x[n, 3], [1, 0]), [-1]);  add_(y, 1)        (at n = 1, y would be a view of x)
//   after    the same nodes, with an `_assert_scalar` before the reshape that refuses such sizes
#include "dependence.h"

#include <primref/core/elements.h>
#include <primref/decomp/layouts.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/graph_builder.h>

namespace primref {
namespace {

/// The most elements of which the addresses are compared one by one.
constexpr int64_t kMostListed = 1 << 16;

std::optional<Condition> view_condition(const Node& node) {
  return node.op->is_view_if != nullptr ? node.op->is_view_if(node.args, node.result()) : std::nullopt;
}

/// Follows two sets of values through the rest of the graph: a node's result with its views (the result's side), and
/// the other values on the operand's storage (the operand's side).
class TwoSides {
 public:
  explicit TwoSides(const Node& choice) : operand_(choice.self()), result_(choice.result()), derived_{result_.id()} {}

  /// Whether the tensor is on the result's side and the operand's side has been written, or the other way round.
  bool sees_a_write(const Tensor& tensor) const {
    const std::optional<bool> side = side_of(tensor);
    return side && is_written_[*side ? 0 : 1];
  }

  void pass(const Node& node) {
    effects_of(node).for_each_changed([&](const Tensor& target) {
      if (const auto side = side_of(target)) is_written_[*side ? 1 : 0] = true;
    });
    node.for_each_result([&](const Tensor& made) {
      const auto is_its_source = [&](const Tensor& x) { return derived_.contains(x.id()) && made.shares_storage(x); };
      if (node.any_operand(is_its_source)) derived_.insert(made.id());
    });
  }

 private:
  /// True for the result's side, false for the operand's side, and nothing for a tensor on neither side.
  std::optional<bool> side_of(const Tensor& tensor) const {
    if (derived_.contains(tensor.id())) return true;
    return tensor.shares_storage(operand_) ? std::optional(false) : std::nullopt;
  }

  Tensor operand_;
  Tensor result_;
  llvm::DenseSet<const void*> derived_;
  std::array<bool, 2> is_written_{};
};

bool is_observable(const Graph& graph, const Node& choice) {
  TwoSides sides(choice);
  bool seen = false;
  const auto use = [&](const Tensor& tensor) { seen = seen || sides.sees_a_write(tensor); };
  for (const Node& node : llvm::drop_begin(graph.nodes, &choice - graph.nodes.data() + 1)) {
    node.for_each_operand(use);
    if (seen) return true;
    sides.pass(node);
  }
  graph.for_each_input(use);
  graph.for_each_output(use);
  for (const Mutation& mutation : graph.mutations) use(mutation.value);
  return seen;
}

/// Whether the result has the same layout for any layouts of the operands.
bool has_own_layout(const Node& node, const Tensor& result) {
  const bool is_fresh = node.op->is_view_if == nullptr && !node.aliases_operand(result);
  const auto is_format = [](const Value& arg) {
    return arg.get_if<MemoryFormat>() != nullptr && arg.get<MemoryFormat>() != MemoryFormat::preserve_format;
  };
  return node.is(aten().contiguous) || (is_fresh && (result.rank() < 2 || llvm::any_of(node.args, is_format)));
}

/// The memory that a node reaches by address. Null if it reaches none, or if it has regions.
Tensor window_of(const Node& node) {
  const Op& op = *node.op;
  if (!op.uses_addresses || node.result_if() == nullptr) return {};
  const Tensor& self = node.self();
  if (node.result().shares_storage(self)) return node.result();
  if (op.copies_view != &aten().as_strided) return {};
  return self.view(node.arg<Shape>("size"), node.arg<Shape>("stride"),
                   node.arg<std::optional<Size>>("storage_offset").value_or(self.offset()));
}

LayoutNeed need_of_addresses(const Node& node, const Tensor& input) {
  const Tensor window = window_of(node);
  if (!window) return node.op->regions.empty() ? LayoutNeed::offset : LayoutNeed::memory;
  if (!lies_within(window, input)) return LayoutNeed::memory;
  return has_absolute_offset(node) ? LayoutNeed::offset : LayoutNeed::any;
}

/// In an archive that primref wrote, an `as_strided` that came from a rule says nothing about the original program.
/// The exception is the rule of `as_strided_copy`, which passes the program's own addresses on.
bool has_addresses_from_rule(const Node& node) {
  if (!node.origin || node.origin->op.empty()) return false;
  const Op* source = builtin_ops().find(node.origin->op);
  return source == nullptr || source->copies_view != &aten().as_strided;
}

/// Visits each pair of an input and a node that reaches its memory by address.
void for_each_addressed_input(const Graph& graph, llvm::function_ref<void(size_t input, const Node&)> visit) {
  for (const Node& node : graph.nodes) {
    if (!node.op->uses_addresses && node.op->regions.empty()) continue;
    for (const Tensor& operand : effects_of(node).addressed) {
      for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const auto* input = graph.inputs[i].value.get_if<Tensor>();
        if (input != nullptr && input->shares_storage(operand)) visit(i, node);
      }
    }
  }
}

}  // namespace

std::vector<const Node*> observable_choices(const Graph& graph) {
  std::vector<const Node*> choices;
  for (const Node& node : graph.nodes) {
    if (view_condition(node)) choices.push_back(&node);
  }
  if (choices.empty()) return choices;
  llvm::DenseSet<const Storage*> written;
  for (const Node& node : graph.nodes)
    effects_of(node).for_each_changed([&](const Tensor& target) { written.insert(target.storage().get()); });
  std::erase_if(choices, [&](const Node* node) {
    const auto is_written = [&](const Value& value) { return written.contains(value.tensor().storage().get()); };
    return !(is_written(node->args.front()) || is_written(node->results.front())) || !is_observable(graph, *node);
  });
  return choices;
}

llvm::DenseSet<const void*> layout_sources(const Graph& graph, LayoutUses uses) {
  llvm::DenseSet<const void*> sources;
  const auto add = [&](const Tensor& tensor) { sources.insert(tensor.id()); };
  for (const Node& node : llvm::reverse(graph.nodes)) {
    Tensors used;
    uses(graph, node, used);
    llvm::for_each(used, add);
    for_each_region(node, [&](size_t, const Region*, const Graph& region) {
      if (!layout_sources(region, uses).empty()) node.for_each_operand(add);
    });
    node.for_each_result([&](const Tensor& made) {
      if (!sources.contains(made.id()) || has_own_layout(node, made)) return;
      const bool is_alias = node.aliases_operand(made);
      node.for_each_operand([&](const Tensor& operand) {
        if (!is_alias || operand.shares_storage(made)) add(operand);
      });
    });
  }
  return sources;
}

bool has_absolute_offset(const Node& node) {
  const bool takes_offset =
      node.op->uses_addresses && node.args.size() == aten().as_strided.signature.parameters.size();
  return takes_offset && !node.args.back().is_none();
}

bool lies_within(const Tensor& window, const Tensor& tensor) {
  if (same(window.numel(), 0)) return true;
  if (size_of(window.dtype()) != size_of(tensor.dtype())) return false;
  // At sizes where the window would end past a dense tensor, `as_strided` refuses, because it would leave the storage.
  if (dense_order(tensor))
    return surely(window.offset() >= tensor.offset()) &&
           possibly(window.offset() + window.span() <= tensor.offset() + tensor.numel());
  const auto is_short = [](const Tensor& t) { return t.is_concrete() && t.numel().value() <= kMostListed; };
  if (!is_short(window) || !is_short(tensor)) return false;
  const auto addresses = [](const Tensor& t) {
    std::vector<int64_t> all;
    for_each_position(t.shape(), [&](Position at) {
      int64_t& address = all.emplace_back(t.offset().value());
      for (int64_t dim = 0; dim < t.rank(); ++dim) address += at[dim] * t.stride(dim).value();
    });
    llvm::sort(all);
    return all;
  };
  const std::vector<int64_t> own = addresses(tensor);
  return llvm::all_of(addresses(window), [&](int64_t at) { return std::ranges::binary_search(own, at); });
}

void note_layout_needs(Graph& graph) {
  llvm::DenseMap<const Graph*, llvm::DenseSet<const Node*>> choices;
  const auto uses = [&](const Graph& owner, const Node& node, Tensors& used) {
    const auto [place, is_new] = choices.try_emplace(&owner);
    for (const Node* choice : is_new ? observable_choices(owner) : std::vector<const Node*>())
      place->second.insert(choice);
    const bool reads_layout = node.op->uses_addresses || node.is(aten().sym_stride);
    if (place->second.contains(&node) || (reads_layout && !has_addresses_from_rule(node))) used.push_back(node.self());
  };
  const auto raise = [&](Input& input, LayoutNeed need) {
    if (input.role == Role::input) input.layout_need = std::max(input.layout_need, need);
  };
  const llvm::DenseSet<const void*> sources = layout_sources(graph, uses);
  for (Input& input : graph.inputs) {
    input.value.for_each_tensor([&](const Tensor& tensor) {
      if (sources.contains(tensor.id()) && tensor.rank() > 0) raise(input, LayoutNeed::strides);
    });
  }
  for_each_addressed_input(graph, [&](size_t i, const Node& node) {
    if (!has_addresses_from_rule(node)) raise(graph.inputs[i], need_of_addresses(node, graph.inputs[i].value.tensor()));
  });
}

std::optional<Graph> with_copies_asserted(const Graph& graph) {
  const auto is_open = [](const Node& node) { return node.op->is_view_if != nullptr && !is_static(node); };
  if (!any_node(graph, is_open)) return std::nullopt;
  const std::vector<const Node*> observable = observable_choices(graph);
  const llvm::DenseSet<const Node*> choices(observable.begin(), observable.end());
  Graph asserted = graph;
  asserted.nodes.clear();
  for (const Node& node : graph.nodes) {
    if (choices.contains(&node) && !node.result().shares_storage(node.self())) {
      const Condition copies = !view_condition(node).value_or(false) || node.self().numel() == 0;
      const std::string message = fmt::format(
          "at these sizes {} gives a view where the graph has a copy, and a later write would show it; use clone",
          node.op->signature.base);
      if (!surely(copies))
        asserted.nodes.push_back(
            {.op = unowned(aten().assert_scalar), .args = {copies, message}, .origin = node.origin});
    }
    Node& kept = asserted.nodes.emplace_back(node);
    for_each_region(node, [&](size_t position, const Region*, const Graph& region) {
      if (auto inner = with_copies_asserted(region))
        kept.args[position] = Value::Subgraph(std::make_shared<Graph>(std::move(*inner)));
    });
  }
  return asserted;
}

void refuse_addresses_around_written_inputs(const Graph& graph) {
  for_each_addressed_input(graph, [&](size_t i, const Node& node) {
    const Tensor& input = graph.inputs[i].value.tensor();
    const auto holds_window = [&, window = window_of(node)](const Input& other) {
      const auto* tensor = other.value.get_if<Tensor>();
      return !window || (tensor != nullptr && tensor->shares_storage(input) && lies_within(window, *tensor));
    };
    const auto writes_input = [&](const Node& other) {
      return llvm::any_of(effects_of(other).writes, [&](const Tensor& target) { return target.shares_storage(input); });
    };
    if (llvm::any_of(graph.inputs, holds_window) || llvm::none_of(graph.nodes, writes_input)) return;
    fail(ErrorKind::unsupported,
         "{}: {} may reach memory between or around the elements of '{}', and a functional graph has only those", node,
         node.op->signature.base, graph.inputs[i].name);
  });
}

}  // namespace primref
