// Holds a graph to the specifications of the explicit prims.

#include <primref/internal/named_ops.h>

#include "passes.h"
#include "records.h"

namespace primref {
namespace {

/// A dim, a size or a position is an integer, and none is negative.
bool is_spelled_out(const Value& value) {
  if (const auto* list = value.get_if<Value::List>()) return llvm::all_of(*list, is_spelled_out);
  return value.size_if() != nullptr && possibly(*value.size_if() >= 0);
}

Flaw flaw_in_options(const Node& node) {
  for (size_t i = 0; i < node.args.size(); ++i) {
    const Value& arg = node.args[i];
    if (arg.get_if<DeviceName>() != nullptr || arg.get_if<LayoutName>() != nullptr ||
        arg.get_if<MemoryFormat>() != nullptr)
      return "it has a device, a layout or a memory format";
    const bool is_offset = node.op->copies_view == &aten().diagonal && i == 1;
    if (node.op->signature.parameters[i].type == Parameter::Type::integer && !is_offset && !is_spelled_out(arg))
      return "a dim, a size or a position is negative or left out";
  }
  const auto dtype = node.op->signature.dtype_position();
  return dtype && node.args[*dtype].is_none() ? "it leaves its dtype out" : "";
}

Flaw flaw_in(const Node& node, const Target& target) {
  if (!is_explicit_prim(*node.op)) return "the explicit form does not have this overload";
  if (const Flaw flaw = flaw_in_options(node); !flaw.empty()) return flaw;
  const auto own_flaw = record_of(*node.op)->rules.flaw;
  return own_flaw != nullptr ? own_flaw(node, target) : "";
}

/// Finds the refusals that no earlier assert covers.
class RefusalFinder : public MetaBuilder {
 public:
  explicit RefusalFinder(const Graph& graph) : MetaBuilder(ops_for(graph)) {
    // Constants count as checked, because folding has already run and removed the assert on a constant divisor.
    for (const Input& input : graph.inputs) {
      if (input.role == Role::constant) input.value.for_each_tensor([&](const Tensor& t) { checked_.insert(t.id()); });
    }
  }

  Flaw flaw_in(const Node& node) {
    const Flaw flaw = unstated_refusal(node);
    facts_.learn(node, {});
    return flaw;
  }

 private:
  Flaw unstated_refusal(const Node& node) {
    if (node.op->is_assert()) {
      note_assertion(*node.op, node.args);
      node.for_each_operand([&](const Tensor& condition) { note_checked(condition); });
      return "";
    }
    node.for_each_result([&](const Tensor& made) { makers_[made.id()] = &node; });
    if (node.is_settled || !node.op->regions.empty()) return "";
    const Call call(*this, *node.op, node.args);
    if (!call.checks.deferred().empty()) return "it can refuse its sizes, and no assert says so";
    const auto divisor = call.checks.divisor();
    if (!divisor || node.args[*divisor].get_if<Tensor>() == nullptr) return "";
    const void* value = node.args[*divisor].tensor().id();
    const Node* maker = makers_.lookup(value);
    const bool is_constant = maker != nullptr && maker->is(aten().full);
    const bool lacks_zero = excludes_zero(facts_.range_of(node.args[*divisor]));
    return is_constant || lacks_zero || checked_.contains(value) ? "" : "no assert looks at its divisor";
  }

  void note_checked(const Tensor& condition) {
    for (std::vector<const void*> left{condition.id()}; !left.empty();) {
      const void* value = left.back();
      left.pop_back();
      const Node* maker = checked_.insert(value).second ? makers_.lookup(value) : nullptr;
      if (maker != nullptr) maker->for_each_operand([&](const Tensor& operand) { left.push_back(operand.id()); });
    }
  }

  llvm::DenseMap<const void*, const Node*> makers_;
  llvm::DenseSet<const void*> checked_;
  ValueFacts facts_;
};

}  // namespace

std::vector<Misfit> implicit_nodes(const Graph& graph, const Target& target) {
  std::vector<Misfit> misfits;
  RefusalFinder refusals(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const Op& op = *node.op;
    if (!op.is_known()) continue;
    const Flaw unstated = target.asserts == Asserts::keep ? refusals.flaw_in(node) : "";
    const bool is_prim = op.uncopied().is_prim() || is_explicit_prim(op) || stands_for_write(op);
    if (node.on_host || !is_prim) continue;
    const Flaw flaw = flaw_in(node, target);
    if (!flaw.empty() || !unstated.empty())
      misfits.push_back({i, fmt::format("{} is not explicit: {}", op.name(), flaw.empty() ? unstated : flaw),
                         "decompose for the target"});
  }
  return misfits;
}

}  // namespace primref
