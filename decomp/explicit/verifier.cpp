// Holds a graph to the specifications of the explicit prims. It shares no code with the pass that makes the form.
#include "verifier.h"

#include <primref/decomp/explicit_form.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/convolution.h>
#include <primref/prims/prims.h>

#include "analysis/value_facts.h"

namespace primref {
namespace {

/// What is wrong, or nothing.
using Flaw = std::string_view;

bool is_explicit_prim(const Op& op) {
  static const llvm::DenseSet<const Op*> kAll = [] {
    llvm::DenseSet<const Op*> all;
    for (const ExplicitPrim& prim : explicit_prims()) all.insert(&builtin_ops().at(prim.op));
    return all;
  }();
  return kAll.contains(&op);
}

bool is_alike(const Tensor& a, const Tensor& b) { return a.dtype() == b.dtype() && same(a.shape(), b.shape()); }

bool is_0_dim_bool(const Value& value) {
  return value.get_if<Tensor>() != nullptr && is_alike(value.tensor(), Tensor::fresh(DType::boolean, {}));
}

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

Flaw flaw_in_elementwise(const Node& node) {
  const Tensor& result = node.results.front().tensor();
  const bool chooses = !node.op->condition.empty();
  std::optional<DType> dtype;
  for (size_t i = 0; i < node.args.size(); ++i) {
    if (node.op->signature.parameters[i].type != Parameter::Type::tensor) continue;
    const auto* operand = node.args[i].get_if<Tensor>();
    if (operand == nullptr) return "an operand is a number";
    if (!same(operand->shape(), result.shape())) return "an operand is broadcast";
    if (operand->dtype() != (chooses && i == 0 ? DType::boolean : dtype.value_or(operand->dtype())))
      return "an operand is promoted";
    if (!chooses || i > 0) dtype = operand->dtype();
  }
  if (result.dtype() != DType::boolean && result.dtype() != dtype &&
      result.dtype() != real_dtype(dtype.value_or(result.dtype())))
    return "an operand is promoted";
  const bool has_alpha = aten().add.has(*node.op) || aten().sub.has(*node.op);
  if (has_alpha && !node.args[2].get<Scalar>().equals(1)) return "it has an alpha";
  constexpr std::string_view kTowardsZero = "trunc";
  const bool is_cut =
      node.op.get() != &aten().div_rounded ||
      (is_integer(result.dtype()) && unpack<std::optional<std::string_view>>(node.args[2]) == kTowardsZero);
  return is_cut ? "" : "only integers are divided with rounding, and towards zero";
}

Flaw flaw_in_accumulation(const Node& node) {
  const DType dtype = node.results.front().tensor().dtype();
  const bool is_own = node.args[0].tensor().dtype() == dtype && (!is_half(dtype) || node.op->error.ulps == 0);
  return is_own ? "" : "its operand is not in the dtype that it accumulates in";
}

Flaw flaw_in_reduction(const Node& node) {
  if (unpack<bool>(node.args[2])) return "it has keepdim";
  const Ints dims =
      node.args[1].size_if() != nullptr ? Ints{unpack<int64_t>(node.args[1])} : unpack<Ints>(node.args[1]);
  if (dims.empty() || !llvm::is_sorted(dims) || node.args[0].tensor().rank() == 0)
    return "its dims are not listed in order";
  return flaw_in_accumulation(node);
}

Flaw flaw_in_indexing(const Node& node) {
  const Tensor& self = node.args[0].tensor();
  if (!node.in_range) return "its indices are not known to be in range";
  if (node.op.get() == &aten().scatter_reduce)
    return same(node.args[2].tensor().shape(), node.args[3].tensor().shape()) ? "" : "src has another shape than index";
  const auto indices = unpack<Tensors>(node.args[1]);
  const auto is_like_first = [&](const Tensor& index) { return index && is_alike(index, indices.front()); };
  if (!llvm::all_of(indices, is_like_first) || is_mask(indices.front().dtype()))
    return "its indices are not integer tensors of one shape and dtype on the leading dims";
  if (node.op.get() == &aten().index) return "";
  Shape shape = indices.front().shape();
  shape.append(self.shape().begin() + indices.size(), self.shape().end());
  return is_alike(node.args[2].tensor(), Tensor::fresh(self.dtype(), shape)) ? "" : "its values are broadcast";
}

Flaw flaw_in_slice(const Tensor& self, llvm::ArrayRef<Value> bounds) {
  const auto start = unpack<Size>(bounds[1]);
  const auto end = unpack<Size>(bounds[2]);
  return possibly(start <= end && end <= self.size(unpack<int64_t>(bounds[0]))) ? "" : "its ends are not clamped";
}

Flaw flaw_in(const Node& node) {
  const Op& op = *node.op;
  const NamedOps& ops = aten();
  const llvm::ArrayRef<Value> args = node.args;
  if (!is_explicit_prim(op)) return "the explicit form does not have this overload";
  if (const Flaw flaw = flaw_in_options(node); !flaw.empty()) return flaw;
  if (op.kind == OpKind::elementwise) return flaw_in_elementwise(node);
  if (op.kind == OpKind::reduction) return flaw_in_reduction(node);
  if (!op.indices.name.empty()) return flaw_in_indexing(node);
  if (&op == &ops.convolution) return args[2].is_none() ? "" : "it has a bias";
  if (ops.states_accumulator(op)) {
    const bool widens = is_half(args[0].tensor().dtype()) && node.results[0].tensor().dtype() == DType::float32;
    return widens ? "" : "it does not multiply half precision into float32";
  }
  if (op.error.terms != nullptr) return flaw_in_accumulation(node);
  if (op.copies_view == &ops.slice) return flaw_in_slice(args[0].tensor(), args.drop_front());
  if (&op == &ops.slice_scatter)
    return same(unpack<Size>(args[5]), 1) ? flaw_in_slice(args[0].tensor(), args.drop_front(2)) : "it has a step";
  if (op.copies_view == &ops.expand && args[0].tensor().rank() != node.results[0].tensor().rank())
    return "it adds dims";
  if (&op == &ops.arange && !(args[0].get<Scalar>().equals(0) && args[2].get<Scalar>().equals(1)))
    return "it does not count from 0 in steps of 1";
  if (&op == &ops.cat) {
    const auto is_promoted = [&](const Tensor& part) { return part.dtype() != node.results[0].tensor().dtype(); };
    if (llvm::any_of(unpack<Tensors>(args[0]), is_promoted)) return "a part is promoted";
  }
  if ((&op == &ops.assert_async || &op == &ops.cond) && !is_0_dim_bool(args[0]))
    return "its condition is no 0-dim bool";
  const bool is_loop = &op == &ops.while_loop;
  return is_loop && !is_0_dim_bool(graph_of(op, op.regions[0], node.args).outputs.front().value)
             ? "its condition is no 0-dim bool"
             : "";
}

/// Finds the refusals that no earlier assert stands for.
class RefusalFinder : public Builder {
 public:
  explicit RefusalFinder(const Graph& graph) : Builder(ops_for(graph)) {}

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
    for (const Value& result : node.results)
      result.for_each_tensor([&](const Tensor& made) { makers_[made.id()] = &node; });
    if (node.is_settled || !node.op->regions.empty()) return "";
    const Call call(*this, *node.op, node.args);
    if (!call.checks.deferred().empty()) return "it can refuse its sizes, and no assert says so";
    const auto divisor = call.checks.divisor();
    if (!divisor || node.args[*divisor].get_if<Tensor>() == nullptr) return "";
    const void* value = node.args[*divisor].tensor().id();
    const Node* maker = makers_.lookup(value);
    const bool is_constant = maker != nullptr && maker->op.get() == &aten().full;
    const bool lacks_zero = excludes_zero(facts_.range_of(node.args[*divisor]));
    return is_constant || lacks_zero || checked_.contains(value) ? "" : "no assert looks at its divisor";
  }

  Results call(const Op& op, Args args) override { return Call(*this, op, std::move(args)).results; }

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
    const bool is_prim = op.is_prim() || is_explicit_prim(op) || stands_for_write(op) ||
                         (op.copies_view != nullptr && op.copies_view->is_prim());
    if (node.on_host || !is_prim) continue;
    const Flaw flaw = flaw_in(node);
    if (!flaw.empty() || !unstated.empty())
      misfits.push_back({i, fmt::format("{} is not explicit: {}", op.name(), flaw.empty() ? unstated : flaw),
                         "decompose for the target"});
  }
  return misfits;
}

}  // namespace primref
