// Replaces float32 by half precision, for a target whose only float that is. A node that computes is marked
// `may_overflow`. A sum is watched too, because a division by it would hide its overflow.
//
//   before   w = _to_copy(x, float32);  s = sum(mul(w, w), [1]);  y = _to_copy(sqrt(s), float16)
//   after    s = sum(mul(x, x), [1]);  _assert_async(all(ne(abs(s), inf)));  y = sqrt(s)
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include <cmath>

#include "clamped_values.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

bool is_float32(DType dtype) { return dtype == DType::float32; }

class FloatNarrower : GraphBuilder, public Rewriter {
 public:
  FloatNarrower(const Scope& scope, DType half)
      : GraphBuilder(scope.ops()), Rewriter(scope, *this, kOnValues), half_(half), clamped_(half) {}

 private:
  Graph rewrite_region(const Scope& region) override { return FloatNarrower(region, half_).run(); }

  /// A constant is converted by a node, which folding removes.
  using Rewriter::mapped;
  Tensor mapped(const Tensor& old) override {
    const Tensor now = Rewriter::mapped(old);
    return is_float32(now.dtype()) ? cast(*this, now, half_) : now;
  }

  Results rewrite(const Node& old) override {
    const Op& op = *old.op;
    Node node = mapped(old);
    if (!op.regions.empty()) old.for_each_operand([&](const Tensor& operand) { keep_within_region(operand); });
    if (!has_dtype(old, is_float32) || !op.regions.empty()) return append(std::move(node));
    if (needs_float32(old) || !clamped_.admit(old, !rounds(old))) return in_float32(old, std::move(node));
    if (op.plain_product != nullptr) {
      node.op = unowned(*op.plain_product);
      node.args.pop_back();
    }
    for (size_t i = 0; i < node.args.size(); ++i) {
      Value& arg = node.args[i];
      if (arg.get_if<DType>() != nullptr && is_float32(arg.get<DType>())) arg = half_;
      if (op.holds_values(i) && arg.get_if<Scalar>() != nullptr) arg = saturated(arg.get<Scalar>(), old);
    }
    node.may_overflow = node.may_overflow || (gives_float32(old) && rounds(old));
    const bool is_rounded =
        node.may_overflow || old.any_operand([&](const Tensor& x) { return rounded_.contains(x.id()); });
    if (is_rounded && gives_float32(old)) rounded_.insert(old.result().id());
    Results results = append(std::move(node));
    if (aten().add.has(op) && clamped_.has_large(old.result()))
      results.front() = with_fill_kept(old, results.front().tensor());
    if (gives_float32(old) && can_hide_overflow(old)) watch_over(results.front().tensor(), op);
    return results;
  }

  static bool gives_float32(const Node& node) {
    return node.result_if() != nullptr && is_float32(node.result().dtype());
  }

  /// Whether the result may have values that half precision lacks, although the operands have none.
  static bool rounds(const Node& node) {
    const Op& op = *node.op;
    if (op.kind == OpKind::copy) return !is_half(node.self().dtype());
    const bool only_picks = op.copies_view != nullptr || op.kind == OpKind::move || !op.condition.empty();
    const bool is_extreme = op.kind == OpKind::reduction && op.is_prim() && op.error.ulps == 0;
    return !only_picks && !is_extreme && !node.is(aten().full);
  }

  static bool can_hide_overflow(const Node& node) {
    const bool is_sum = node.op->is_additive && node.op->signature.dim_position();
    return is_sum || (node.is(aten().full) && node.named("fill_value").expression_if() != nullptr);
  }

  /// Whether narrowing would change more than rounding, by giving other bits or another integer.
  bool needs_float32(const Node& node) const {
    const Op& op = *node.op;
    if (!op.is_known() || op.reinterprets) return true;
    return op.kind == OpKind::copy && is_integer(node.result().dtype()) && rounded_.contains(node.self().id());
  }

  /// Leaves the node in float32 between casts. The final check then reports the node as a misfit.
  Results in_float32(const Node& old, Node node) {
    const auto as_before = [&](const Tensor& tensor) { return cast(*this, mapped(tensor), tensor.dtype()); };
    for (size_t i = 0; i < old.args.size(); ++i) {
      if (old.args[i].get_if<Value::Subgraph>() == nullptr)
        node.args[i] = old.args[i].map(as_before, [&](const Size& symbol) { return mapped_size(symbol); });
    }
    return append(std::move(node));
  }

  Scalar saturated(const Scalar& number, const Node& user) const {
    if (!number.is_concrete() || (number.category() != Category::floating && !gives_float32(user))) return number;
    return clamped_.clamped(number.as<double>());
  }

  /// Keeps the mask's fill value in the sum of scores and a mask. In float32 the fill value swallows a score. The
  /// clamped fill value would change or overflow, and a row that is all masked would then give NaN.
  Tensor with_fill_kept(const Node& old, const Tensor& sum) {
    const Tensor mask = mapped(old.args[clamped_.has_large(old.self()) ? 0 : 1].tensor());
    return where(*this, eq(*this, mask, -largest_finite(half_)), mask, sum);
  }

  /// Refuses a clamped number that enters or leaves a region, because the analysis does not follow numbers across
  /// regions.
  void keep_within_region(const Tensor& value) const {
    if (clamped_.has_large(value))
      fail(ErrorKind::unsupported,
           "the target has no float32, and a number beyond {} enters or leaves a branch or a loop", half_);
  }

  void watch_over(const Tensor& result, const Op& op) {
    const std::string message =
        fmt::format("the result of {} is beyond {}, to which the graph has been narrowed", op.signature.base, half_);
    Node node = node_for(aten().assert_async, {all(*this, ne(*this, (*this)("abs", {result}), HUGE_VAL)), message});
    node.may_overflow = true;
    append(std::move(node));
  }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* old = source_.outputs[i].value.get_if<Tensor>();
      if (old == nullptr || !is_float32(old->dtype())) continue;
      if (is_region_) {
        keep_within_region(*old);
        continue;
      }
      // The final check reports this cast as a misfit.
      if (clamped_.has_large(*old)) results[i].value = cast(*this, results[i].value.tensor(), DType::float32);
      results[i].host_dtype = DType::float32;
    }
    return results;
  }

  DType half_;
  /// The values of the source graph that have lost precision.
  llvm::DenseSet<const void*> rounded_;
  ClampedValues clamped_;
};

}  // namespace

Graph without_float32(const Graph& graph, DType half) { return FloatNarrower(graph, half).run(); }

}  // namespace primref
