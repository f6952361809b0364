// Replaces int64 by int32. What cannot be proved to fit is watched at run time, so an overflow is never a wrong value.
// Lowering has made every promotion beside int64 explicit, and has expanded the refs that `can_narrow` turns down.
//
//   before   y: int64 = mul(x: int64, 3)
//   after    y: int32 = mul(x: int32, 3);  _assert_async(all(lt(abs(mul(float32(x), 3)), 2**31)))
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "analysis/hidden_effects.h"
#include "lower/operands.h"
#include "passes.h"
#include "rewriter.h"
#include "target/fit.h"

namespace primref {
namespace {

Tensor as_int32(const Tensor& x) {
  if (x.dtype() != DType::int64) return x;
  return {DType::int32, x.shape(), x.strides(), x.offset(), std::make_shared<Storage>()};
}

/// Whether a number among the op's operands fits in int32. True for any other argument.
Condition fits_int32(const Op& op, const Args& args, size_t position) {
  const auto* number = op.holds_values(position) ? args[position].get_if<Scalar>() : nullptr;
  if (number == nullptr) return true;
  if (const Size* size = number->integer()) return *size >= INT32_MIN && *size <= INT32_MAX;
  return !number->is_concrete() || std::abs(number->as<Complex>()) <= INT32_MAX;
}

/// A number beyond int32 is above or below every narrowed element, so the comparison has a constant result.
bool compares_with_huge_number(const Op& op, const Args& args) {
  return op.is_prim() && op.comparison && !possibly(fits_int32(op, args, 1));
}

void ask_for_int32(const Op& op, Args& args, const Results& results) {
  const auto position = op.signature.dtype_position();
  if (position && has_int64(results) && !op.gives_positions) args[*position] = DType::int32;
}

class Narrower : FactBuilder, public Rewriter {
 public:
  Narrower(const Scope& scope, const Target& target)
      : FactBuilder(scope.ops()),
        Rewriter(scope, *this, {.adds_inputs = true, .enters_opaque_regions = false}),
        target_(target) {
    if (is_region_) return;
    const bool reads_addresses = any_node(source_, [](const Node& node) { return node.op->uses_addresses; });
    // A narrowed input keeps its strides and offset, since views and addresses depend on them.
    for (Input input : source_.inputs) {
      const Value old = input.value;
      if (has_int64(old)) {
        if (reads_addresses && (!dense_order(old.tensor()) || !same(old.tensor().offset(), 0)))
          fail(ErrorKind::unsupported,
               "as_strided could read around the input '{}', and the host narrows only its elements", input.name);
        input.host = input.held();
        input.value = as_int32(old.tensor());
      }
      stand_in(old, add_input(std::move(input)));
    }
  }

 private:
  Graph rewrite_region(const Scope& region) override { return Narrower(region, target_).run(); }

  Results rewrite(const Node& old) override {
    const Op& op = *old.op;
    if ((!has_int64(old.args) && !has_int64(old.results)) || !op.regions.empty()) return append(carried(old));
    if (!op.is_known() || op.reinterprets || !can_narrow(target_, op, old.args, old.results)) return in_int64(old);
    Node node = mapped(old);
    if (compares_with_huge_number(op, old.args)) {
      const bool holds = surely(node.arg<Size>("other") > 0) ? op.comparison->if_below : op.comparison->if_above;
      return {full(*this, node.result().shape(), holds, DType::boolean)};
    }
    for (size_t i = 0; i < node.args.size(); ++i)
      require(*this, fits_int32(op, node.args, i), "{} does not fit in int32", node.args[i]);
    if (op.gives_positions || !has_int64(old.results)) return narrowed(append(std::move(node)));

    const ValueRange range =
        declared_range(node, [&](const Value& operand) { return narrowed_range(operand); }).value_or(ValueRange());
    ask_for_int32(op, node.args, old.results);
    node.may_overflow = !range.lies_within(INT32_MIN, INT32_MAX) && !op.leaves_values_unset;
    Results results = append(node);
    if (node.may_overflow) {
      watch_over(node);
    } else if (op.kind != OpKind::view && !op.uses_addresses) {
      facts.assume(results.back().tensor(), range);
    }
    return results;
  }

  /// Integer tensors are int32 by now, and symbolic numbers have been asserted to fit.
  ValueRange narrowed_range(const Value& operand) const {
    const auto [low, high] = facts.range_of(operand).interval();
    bool is_narrow = operand.size_if() != nullptr;
    operand.for_each_tensor([&](const Tensor& tensor) { is_narrow = is_exact(tensor.dtype()); });
    return ValueRange::of(is_narrow ? Interval{std::max<int64_t>(low, INT32_MIN), std::min<int64_t>(high, INT32_MAX)}
                                    : Interval{low, high});
  }

  Results narrowed(Results results) {
    for (Value& result : results) {
      if (has_int64(result)) result = cast(*this, result.tensor(), DType::int32);
    }
    return results;
  }

  /// Leaves the node in int64 between casts. The final check then reports the node as a misfit.
  Results in_int64(const Node& old) {
    std::vector<std::pair<Tensor, Tensor>> copies;
    Node node = mapped(old);
    for (auto [arg, was] : llvm::zip(node.args, old.args)) {
      if (!has_int64(was)) continue;
      arg = was.map([&](const Tensor& x) {
        if (x.dtype() != DType::int64) return mapped(x);
        return copies.emplace_back(mapped(x), cast(*this, mapped(x), DType::int64)).second;
      });
    }
    const Results wide = append(std::move(node));
    // An op without a schema may write to its operands, and a write to one of these copies would be lost.
    if (effects_of(old).may_write.empty() || is_trusted(target_, *old.op)) copies.clear();
    for (const auto& [operand, copy] : copies)
      require(*this, eq(*this, cast(*this, operand, DType::int64), copy),
              fmt::format("{} has written to an operand that was narrowed to int32", old.op->name()));
    Results results = narrowed(wide);
    for (const auto& [result, exact] : llvm::zip(results, wide)) {
      if (has_int64(exact)) assert_fit(eq(*this, cast(*this, result.tensor(), DType::int64), exact), *old.op);
    }
    return results;
  }

  /// Repeats the op in float32 to estimate the true result, and asserts that the estimate fits in int32. The margin
  /// covers the estimate's rounding.
  void watch_over(Node node) {
    const Op& op = *node.op;
    const bool is_sum = op.kind != OpKind::elementwise && op.kind != OpKind::copy;
    const auto estimate = [&](const Tensor& tensor) {
      const Tensor real = cast(*this, tensor, DType::float32);
      return is_sum ? (*this)("abs", {real}) : real;
    };
    for (size_t i = 0; i < node.args.size(); ++i) {
      Value& arg = node.args[i];
      if (arg.get_if<DType>() != nullptr) arg = DType::float32;
      if (!op.holds_values(i)) continue;
      arg = is_sum && arg.size_if() != nullptr ? Value(max(*arg.size_if(), -*arg.size_if())) : arg.map(estimate);
    }
    // A mean is found by way of its sum.
    if (op.is_form_of(aten().scatter_reduce_) &&
        parse_reduction(node.arg<std::string_view>("reduce")) == Reduction::mean)
      node.set("reduce", describe(Reduction::sum));
    const Tensor size = (*this)("abs", {call(op, std::move(node.args)).front()});
    assert_fit(lt(*this, size, is_sum ? 0x1p30 : 0x1p31 - 0x1p12), op);
  }

  void assert_fit(const Tensor& fits, const Op& op) {
    const std::string message =
        fmt::format("the result of {} may not fit in int32, to which the graph has been narrowed", op.signature.base);
    Node node = node_for(aten().assert_async, {all(*this, fits), message});
    node.may_overflow = true;
    append(std::move(node));
  }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    for (auto [output, old] : llvm::zip(results, source_.outputs)) {
      if (!is_region_ && old.value.get_if<Tensor>() != nullptr && has_int64(old.value))
        output.host_dtype = DType::int64;
    }
    return results;
  }

  const Target& target_;
};

}  // namespace

bool can_narrow(const Target& target, const Op& op, const Args& args, const Results& results) {
  if (!op.regions.empty()) return true;
  if (op.is_prim() && op.kind == OpKind::elementwise && implies_conversion(op, args, results)) return false;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!possibly(fits_int32(op, args, i))) return i == 1 && compares_with_huge_number(op, args);
  }
  if (has_int64(results) && !has_range_rule(op)) return false;
  if (op.is_prim()) return true;
  // A ref may insist on int64, as `nll_loss` does for its classes, or give int64 whatever its operands are.
  Args narrow_args = Value(args).map(as_int32).get<Value::List>();
  ask_for_int32(op, narrow_args, results);
  const Registry& ops = target.registry != nullptr ? *target.registry : builtin_ops();
  const std::optional<Results> planned = results_unless_refused(op, std::move(narrow_args), ops);
  return planned && (op.gives_positions || !has_int64(*planned));
}

Outcome without_int64(const Graph& graph, const Target& target) {
  const bool has_any = llvm::any_of(graph.inputs, [](const Input& input) { return has_int64(input.value); }) ||
                       any_node(graph, [](const Node& node) { return has_int64(node.results); });
  return has_any ? Outcome(Narrower(graph, target).run()) : std::nullopt;
}

}  // namespace primref
