// Replaces int64 by int32. What cannot be proved to fit is watched at run time, so an overflow is never a wrong value.
#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "analysis/hidden_effects.h"
#include "analysis/value_facts.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

bool is_int64(const Value& value) {
  bool found = false;
  value.for_each_tensor([&](const Tensor& tensor) { found = found || tensor.dtype() == DType::int64; });
  return found;
}

/// Whether its data and its results are all integers or bools, so that its numbers are taken as integers too.
bool computes_with_integers(const Node& node) {
  bool are_exact = true;
  const auto note = [&](const Tensor& tensor) { are_exact = are_exact && is_exact(tensor.dtype()); };
  for (size_t i = 0; i < node.args.size(); ++i) {
    if (node.op->holds_values(i)) node.args[i].for_each_tensor(note);
  }
  for (const Value& result : node.results) result.for_each_tensor(note);
  return are_exact;
}

/// What a comparison says of an element below its other operand, and of one above it. Nothing for any other op.
std::optional<std::pair<bool, bool>> outcomes_of_comparison(const Op& op) {
  const NamedOps& ops = aten();
  if (ops.lt.has(op) || ops.le.has(op)) return std::pair(true, false);
  if (ops.gt.has(op) || ops.ge.has(op)) return std::pair(false, true);
  if (ops.eq.has(op) || ops.ne.has(op)) return std::pair(ops.ne.has(op), ops.ne.has(op));
  return std::nullopt;
}

class Narrower : FactBuilder, public Rewriter {
 public:
  Narrower(const Scope& scope, const Target& target)
      : FactBuilder(scope.ops()), Rewriter(scope, *this, Inputs::own), target_(target) {
    if (is_region_) return;
    const bool reads_addresses = has_addresses(source_);
    // Layouts stay, since views and addresses count on them.
    for (Input input : source_.inputs) {
      const Value old = input.value;
      if (is_int64(old)) {
        const Tensor& wide = old.tensor();
        if (reads_addresses && (!dense_order(wide) || !same(wide.offset(), 0)))
          fail(ErrorKind::unsupported,
               "as_strided could read around the input '{}', and the host narrows only its elements", input.name);
        if (!input.host) input.host = wide;
        input.value = Tensor(DType::int32, wide.shape(), wide.strides(), wide.offset(), std::make_shared<Storage>());
      }
      stand_in(old, add_input(std::move(input)));
    }
  }

 private:
  Graph rewrite_region(const Scope& region) override {
    return region.is_opaque() ? Rewriter::rewrite_region(region) : Narrower(region, target_).run();
  }

  Results rewrite(const Node& old) override {
    Node node = mapped(old);
    const Op& op = *old.op;
    const bool gives_int64 = llvm::any_of(old.results, is_int64);
    if ((!gives_int64 && llvm::none_of(old.args, is_int64)) || !op.regions.empty()) return append(std::move(node));
    if (op.gives_positions) return with_positions_cast(std::move(node));
    const auto range = declared_range(node, [&](const Value& operand) { return narrowed_range(operand); });
    const bool cuts_numbers = gives_int64 || computes_with_integers(old);
    if (!op.is_known() || op.reinterprets || (gives_int64 && !range) || (cuts_numbers && !fit_numbers(node)) ||
        refuses_int32(node))
      return in_int64(old, std::move(node));
    if (!gives_int64) return append(std::move(node));

    ask_for_int32(node);
    // Unset elements have no bound, but cannot overflow either.
    const bool may_overflow = !range->lies_within(INT32_MIN, INT32_MAX) && &op != &aten().empty_strided;
    node.may_overflow = may_overflow;
    const Node copy = node;
    Results results = append(std::move(node));
    if (may_overflow) watch_over(copy);
    if (!may_overflow && op.kind != OpKind::view && !op.uses_addresses) facts.assume(results.back().tensor(), *range);
    return results;
  }

  /// A ref may insist on int64, as `nll_loss` does for its classes.
  bool refuses_int32(const Node& node) {
    if (node.op->is_prim()) return false;
    try {
      plan(*node.op, node.args);
      return false;
    } catch (const Error& error) {
      if (!error.is_refusal()) throw;
      return true;
    }
  }

  /// Integer tensors are int32 by now, and `fit_numbers` asserts that symbolic numbers fit.
  ValueRange narrowed_range(const Value& operand) const {
    const auto [low, high] = facts.range_of(operand).interval();
    bool is_narrow = operand.size_if() != nullptr && !operand.size_if()->is_concrete();
    operand.for_each_tensor([&](const Tensor& tensor) { is_narrow = is_exact(tensor.dtype()); });
    return ValueRange::of(is_narrow ? Interval{std::max<int64_t>(low, INT32_MIN), std::min<int64_t>(high, INT32_MAX)}
                                    : Interval{low, high});
  }

  /// A number beside an int32 tensor is cut to 32 bits. False if that would change what the node does.
  bool fit_numbers(Node& node) {
    const auto outcomes = outcomes_of_comparison(*node.op);
    for (size_t i = 0; i < node.args.size(); ++i) {
      const Size* number = node.op->holds_values(i) ? node.args[i].size_if() : nullptr;
      if (number == nullptr) continue;
      const Condition fits = *number >= INT32_MIN && *number <= INT32_MAX;
      if (possibly(fits)) {
        require(*this, fits, "{} does not fit in int32", *number);
        continue;
      }
      if (!outcomes) return false;
      // Every element is on one side of the number.
      const bool is_above = surely(*number > 0);
      const bool holds = is_above ? outcomes->first : outcomes->second;
      const NamedOps::Binary& constant = is_above ? (holds ? aten().le : aten().gt) : (holds ? aten().ge : aten().lt);
      node.op = node_for(constant.scalar, {}).op;
      node.args[i] = is_above ? INT32_MAX : INT32_MIN;
    }
    return true;
  }

  void ask_for_int32(Node& node) {
    if (const auto place = node.op->signature.dtype_position()) {
      node.args[*place] = DType::int32;
      return;
    }
    // Bools beside an integer give int64.
    if (!is_int64(plan(*node.op, node.args).results.front())) return;
    for (size_t i = 0; i < node.args.size(); ++i) {
      if (node.op->holds_values(i) && node.args[i].get_if<Tensor>() != nullptr)
        node.args[i] = cast(*this, node.args[i].tensor(), DType::int32);
    }
  }

  Results with_positions_cast(Node node) {
    Results results = append(std::move(node));
    for (Value& result : results) {
      if (is_int64(result)) result = cast(*this, result.tensor(), DType::int32);
    }
    return results;
  }

  /// The node stays as it was, between casts, so it will not fit.
  Results in_int64(const Node& old, Node node) {
    std::vector<std::pair<Tensor, Tensor>> copies;
    const auto as_before = [&](const Tensor& tensor) {
      if (tensor.dtype() != DType::int64) return mapped(tensor);
      return copies.emplace_back(mapped(tensor), cast(*this, mapped(tensor), DType::int64)).second;
    };
    for (size_t i = 0; i < old.args.size(); ++i) {
      if (is_int64(old.args[i]))
        node.args[i] = old.args[i].map(as_before, [&](const Size& symbol) { return mapped_size(symbol); });
    }
    Results results = append(std::move(node));
    // An op without a schema may write to its operands, and a write to one of these copies would be lost.
    if (effects_of(old).may_write.empty() || is_trusted(target_, *old.op)) copies.clear();
    for (const auto& [narrow, wide] : copies)
      require(*this, eq(*this, narrow, wide),
              fmt::format("{} has written to an operand that was narrowed to int32", old.op->name()));
    for (Value& result : results) {
      if (!is_int64(result)) continue;
      const Tensor wide = result.tensor();
      result = cast(*this, wide, DType::int32);
      assert_fit(eq(*this, cast(*this, result.tensor(), DType::int64), wide), *old.op);
    }
    return results;
  }

  /// The same op in float32 shows how large the true result is. The margin covers its rounding.
  void watch_over(const Node& node) {
    const bool is_sum = node.op->kind != OpKind::elementwise && node.op->kind != OpKind::copy;
    Args args = node.args;
    for (size_t i = 0; i < args.size(); ++i) {
      const auto estimate = [&](const Tensor& tensor) {
        const Tensor real = cast(*this, tensor, DType::float32);
        return is_sum ? (*this)("abs", {real}) : real;
      };
      if (node.op->holds_values(i)) args[i] = args[i].map(estimate, [](const Size& symbol) { return symbol; });
      if (node.op->holds_values(i) && is_sum && args[i].size_if() != nullptr)
        args[i] = max(*args[i].size_if(), -*args[i].size_if());
      if (args[i].get_if<DType>() != nullptr) args[i] = DType::float32;
    }
    // A mean is found by way of its sum.
    if (node.op->is_form_of(aten().scatter_reduce_) &&
        parse_reduction(unpack<std::string_view>(args[4])) == Reduction::mean)
      args[4] = describe(Reduction::sum);
    const Tensor size = (*this)("abs", {call(*node.op, std::move(args)).front()});
    assert_fit(lt(*this, size, is_sum ? 0x1p30 : 0x1p31 - 0x1p12), *node.op);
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
    for (size_t i = 0; i < results.size() && !is_region_; ++i) {
      if (source_.outputs[i].value.get_if<Tensor>() != nullptr && is_int64(source_.outputs[i].value))
        results[i].host_dtype = DType::int64;
    }
    return results;
  }

  const Target& target_;
};

}  // namespace

Graph narrow(const Graph& graph, const Target& target) { return Narrower(graph, target).run(); }

}  // namespace primref
