#include "sensitivity.h"

#include <primref/internal/named_ops.h>

#include <cmath>

namespace primref::hlo {
namespace {

class OpSet {
 public:
  OpSet(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) ops_.push_back(&builtin_ops().at(name));
  }
  bool operator()(const Node* node) const { return node != nullptr && llvm::is_contained(ops_, node->op.get()); }

 private:
  std::vector<const Op*> ops_;
};

struct Kinds {
  OpSet compares{"eq.Tensor", "ne.Tensor", "lt.Tensor", "le.Tensor", "gt.Tensor", "ge.Tensor"};
  OpSet jumps{"floor", "ceil", "round", "remainder.Tensor", "sort", "view_copy.dtype"};
  OpSet picks{"amax", "amin", "cat", "index.Tensor", "index_put", "slice_scatter", "scatter_reduce.two", "flip"};
  OpSet adds{"add.Tensor", "sub.Tensor"};
  OpSet multiplies{"mul.Tensor"};
  OpSet divides{"div.Tensor"};
  OpSet exponentiates{"exp"};
  OpSet takes_root{"sqrt"};
  OpSet is_power{"exp", "pow.Tensor_Tensor", "sqrt", "rsqrt", "div.Tensor"};
  OpSet undoes_power{"log", "pow.Tensor_Tensor", "rsqrt"};
};

const Kinds& kinds() {
  static const Kinds kKinds;
  return kKinds;
}

bool converts(const Node* node) { return node != nullptr && node->op.get() == &aten().to_copy; }
const Tensor& result_of(const Node& node) { return node.results.front().tensor(); }
const Tensor& first_operand(const Node& node) { return node.args.front().tensor(); }

}  // namespace

class Sensitivity::Finder {
 public:
  Finder(const Graph& graph, Sensitivity& found) : found_(found) {
    for (const Node& node : graph.nodes) {
      node.for_each_operand([&](const Tensor& operand) { ++uses_[operand.id()]; });
      for (const Value& result : node.results)
        result.for_each_tensor([&](const Tensor& tensor) { makers_[tensor.id()] = &node; });
    }
    for (const Output& output : graph.outputs)
      output.value.for_each_tensor([&](const Tensor& tensor) { used_as_is_.insert(tensor.id()); });
    for (const Mutation& mutation : graph.mutations) used_as_is_.insert(mutation.value.id());
    for (const Node& node : llvm::reverse(graph.nodes)) {
      if (node.results.empty() || node.results.front().get_if<Tensor>() == nullptr) continue;
      follow_decisions(node);
      follow_statistics(node);
      node.for_each_operand([&](const Tensor& operand) {
        const Node* maker = is_floating(operand.dtype()) ? maker_of(operand) : nullptr;
        if (maker != nullptr && would_be_merged(*maker, node)) found_.pinned_.insert(result_of(*maker).id());
      });
    }
  }

 private:
  /// Past any views. Null for an input.
  const Node* maker_of(const Value& operand) const {
    const Node* maker = makers_.lookup(operand.tensor().id());
    const bool is_view = maker != nullptr && maker->op->copies_view != nullptr && !maker->op->reinterprets;
    return is_view ? maker_of(maker->args.front()) : maker;
  }

  const Scalar* constant_in(const Value& operand) const {
    const Node* maker = maker_of(operand);
    const auto* number = maker != nullptr && maker->op.get() == &aten().full ? &maker->args[1].get<Scalar>() : nullptr;
    return number != nullptr && number->is_concrete() ? number : nullptr;
  }

  /// These two take an op with two operands.
  bool has_constant(const Node& node) const {
    return constant_in(node.args[0]) != nullptr || constant_in(node.args[1]) != nullptr;
  }
  static bool repeats_operand(const Node& node) { return first_operand(node).id() == node.args[1].tensor().id(); }

  bool decides(const Node& node) const {
    if (converts(&node)) return is_exact(result_of(node).dtype()) || !has_arithmetic(result_of(node).dtype());
    if (!kinds().compares(&node)) return kinds().jumps(&node);
    const Scalar* bound = constant_in(node.args[1]);
    const bool tests_for_infinity = bound != nullptr && !std::isfinite(std::abs(bound->as<Complex>()));
    return !repeats_operand(node) && !tests_for_infinity;
  }

  /// A sum ends the trail, since its order is free in any case.
  void follow_decisions(const Node& node) {
    const Tensor& result = result_of(node);
    const bool computes = node.op->kind == OpKind::elementwise || converts(&node);
    const bool is_decisive = found_.is_decisive(result);
    if (is_decisive && computes && (kinds().multiplies(&node) || is_half(result.dtype())))
      found_.pinned_.insert(result.id());
    const bool hands_on = computes || node.op->copies_view != nullptr || kinds().picks(&node);
    if (!(is_decisive && hands_on) && !decides(node)) return;
    node.for_each_operand([&](const Tensor& operand) {
      if (is_floating(operand.dtype())) found_.decisive_.insert(operand.id());
    });
  }

  void follow_statistics(const Node& node) {
    const Op& op = *node.op;
    if (op.copies_view == &aten().expand) return;
    const bool is_only_broadcast = (op.kind == OpKind::elementwise || op.copies_view == &aten().view) &&
                                   !used_as_is_.contains(result_of(node).id());
    if (!is_only_broadcast)
      return node.for_each_operand([&](const Tensor& operand) { used_as_is_.insert(operand.id()); });
    const Node* sum = kinds().divides(&node) && constant_in(node.args[1]) != nullptr ? maker_of(node.args[0]) : nullptr;
    if (sum != nullptr && sum->op.get() == &aten().sum) found_.statistics_.insert(result_of(node).id());
  }

  /// The pairs that XLA's algebraic simplifier makes one op of, with another result at the ends of the range.
  bool would_be_merged(const Node& maker, const Node& user) const {
    const Kinds& k = kinds();
    if (converts(&maker)) {
      const Tensor& source = first_operand(maker);
      // A product with a mask becomes a choice, which loses a NaN.
      if (source.dtype() == DType::boolean) return k.multiplies(&user);
      const bool shows_unrounded = uses_.lookup(source.id()) > 1 || maker_of(source) == nullptr;
      const DType rounded = result_of(maker).dtype();
      return converts(&user) && has_arithmetic(rounded) && size_of(source.dtype()) > size_of(rounded) &&
             shows_unrounded;
    }
    if (k.adds(&user)) return k.adds(&maker) && has_constant(maker) && has_constant(user);
    if (k.multiplies(&user)) {
      if (k.multiplies(&maker) || k.divides(&maker)) return has_constant(maker) && has_constant(user);
      return k.exponentiates(maker_of(user.args[0])) && k.exponentiates(maker_of(user.args[1]));
    }
    if (k.divides(&user))
      return k.divides(&maker) || (k.multiplies(&maker) && has_constant(maker) && has_constant(user));
    if (k.takes_root(&user)) return k.multiplies(&maker) && repeats_operand(maker);
    return k.undoes_power(&user) && k.is_power(&maker);
  }

  Sensitivity& found_;
  llvm::DenseMap<const void*, const Node*> makers_;
  llvm::DenseMap<const void*, int> uses_;
  /// The values that reach an output, or another op than a broadcast, by way of elementwise ops alone.
  Set used_as_is_;
};

Sensitivity::Sensitivity(const Graph& graph) { Finder(graph, *this); }

}  // namespace primref::hlo
