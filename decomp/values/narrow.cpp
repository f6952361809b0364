#include <primref/prims/prims.h>

#include "analysis/index_facts.h"
#include "analysis/value_ranges.h"
#include "rewriter.h"
#include "steps.h"
#include "target/value_fit.h"

namespace primref {
namespace {

bool is_int64(const Value& value) {
  bool found = false;
  value.for_each_tensor([&](const Tensor& tensor) { found = found || tensor.dtype() == DType::int64; });
  return found;
}

bool is_comparison(std::string_view op) {
  return op == "eq" || op == "ne" || op == "lt" || op == "le" || op == "gt" || op == "ge";
}

class Narrower : FactBuilder, public Rewriter {
 public:
  explicit Narrower(const Graph& graph) : Rewriter(graph, *this, Inputs::own) {
    // Layouts stay, since views and addresses count on them.
    for (Input input : graph.inputs) {
      const Value old = input.value;
      if (is_int64(old)) {
        const Tensor& wide = old.tensor();
        if (has_addresses(graph) && (!dense_order(wide) || !same(wide.offset(), 0)))
          fail(ErrorKind::unsupported,
               "as_strided could read around the input '{}', and the host narrows only its elements", input.name);
        if (!input.host) input.host = wide;
        input.value = Tensor(DType::int32, wide.shape(), wide.strides(), wide.offset(), std::make_shared<Storage>());
      }
      stand_in(old, add_input(std::move(input)));
    }
  }

 private:
  Results rewrite(const Node& old) override {
    Node node = mapped(old);
    const bool gives_int64 = llvm::any_of(old.results, is_int64);
    if (!gives_int64 && llvm::none_of(old.args, is_int64)) return append_noting_range(std::move(node));
    if (!old.op->is_known()) return in_int64(old);
    if (fixes_int64(*old.op)) return with_positions_cast(std::move(node));
    if ((gives_int64 && growth_of(old) == Growth::unknown) || !fit_numbers(node, gives_int64)) return in_int64(old);
    if (!gives_int64) return append_noting_range(std::move(node));

    ask_for_int32(node);
    const ValueRange range = range_of_result(node, [&](const Value& operand) { return range_of(operand); });
    node.may_overflow = !range.fits_int32();
    const Node copy = node;
    Results results = append(std::move(node));
    if (copy.may_overflow) watch_over(copy);
    if (!copy.may_overflow) ranges_.try_emplace(results.front().tensor().storage().get(), range);
    return results;
  }

  /// Of a graph in which no value changes, a storage has one range.
  ValueRange range_of(const Value& value) const {
    if (const Size* size = value.size_if()) {
      const Interval range = size->range();
      return ValueRange::of(size->is_concrete() ? range
                                                : Interval{std::max<int64_t>(range.low, INT32_MIN),
                                                           std::min<int64_t>(range.high, INT32_MAX)});
    }
    const auto* tensor = value.get_if<Tensor>();
    if (tensor == nullptr)
      return {unpack<Scalar>(value).as<Complex>().real(), unpack<Scalar>(value).as<Complex>().real()};
    if (!is_exact(tensor->dtype())) return {};
    const auto found = ranges_.find(tensor->storage().get());
    const ValueRange own = found != ranges_.end() ? found->second : ValueRange::of(integer_range(tensor->dtype()));
    if (tensor->dtype() == DType::boolean) return own;
    const auto [low, high] = facts.bounds(*tensor);
    return {std::max(own.low, static_cast<double>(low.range().low)),
            std::min(own.high, static_cast<double>(high.range().high) - 1)};
  }

  /// int32 arithmetic that was there before wraps around as it always did, but its range can prove things later.
  Results append_noting_range(Node node) {
    const auto* result = node.results.size() == 1 ? node.results.front().get_if<Tensor>() : nullptr;
    const bool has_range = result != nullptr && result->dtype() == DType::int32 && growth_of(node) != Growth::unknown;
    const ValueRange range =
        has_range ? range_of_result(node, [&](const Value& operand) { return range_of(operand); }) : ValueRange();
    const bool is_view = node.op->signature.returns_view();
    Results results = append(std::move(node));
    if (range.fits_int32() && !is_view) ranges_.try_emplace(results.front().tensor().storage().get(), range);
    return results;
  }

  /// A number beside an int32 tensor is cut to 32 bits. False if that would change what the node does.
  bool fit_numbers(Node& node, bool gives_int64) {
    const std::string_view op = node.op->family();
    if (!gives_int64 && !is_comparison(op)) return true;
    for (size_t i = 0; i < node.args.size(); ++i) {
      const Size* number = holds_values(node, i) ? node.args[i].size_if() : nullptr;
      if (number == nullptr) continue;
      const Condition fits = *number >= INT32_MIN && *number <= INT32_MAX;
      if (possibly(fits)) {
        require(*this, fits, "{} does not fit in int32", *number);
        continue;
      }
      if (!is_comparison(op)) return false;
      // Every element is on one side of the number.
      const bool is_above = surely(*number > 0);
      const bool holds = op == "ne" || (op != "eq" && op.starts_with('l') == is_above);
      const char* name = is_above ? (holds ? "le.Scalar" : "gt.Scalar") : (holds ? "ge.Scalar" : "lt.Scalar");
      node.op = node_for(ops().at(name), {}).op;
      node.args[i] = is_above ? INT32_MAX : INT32_MIN;
    }
    return true;
  }

  void ask_for_int32(Node& node) {
    if (const auto place = node.op->signature.position_of("dtype")) {
      node.args[*place] = DType::int32;
      return;
    }
    // Bools beside an integer give int64.
    if (!is_int64(plan(*node.op, node.args).results.front())) return;
    for (size_t i = 0; i < node.args.size(); ++i) {
      if (holds_values(node, i) && node.args[i].get_if<Tensor>() != nullptr)
        node.args[i] = cast(*this, node.args[i].tensor(), DType::int32);
    }
  }

  Results with_positions_cast(Node node) {
    const ValueRange positions{-1, static_cast<double>(node.args[0].tensor().numel().range().high)};
    Results results = append(std::move(node));
    for (Value& result : results) {
      if (!is_int64(result)) continue;
      result = cast(*this, result.tensor(), DType::int32);
      if (positions.fits_int32()) ranges_.try_emplace(result.tensor().storage().get(), positions);
    }
    return results;
  }

  /// The node stays as it was, between casts, so it will not fit.
  Results in_int64(const Node& old) {
    Node node = mapped(old);
    for (size_t i = 0; i < old.args.size(); ++i) {
      const auto as_before = [&](const Tensor& tensor) { return cast(*this, mapped(tensor), tensor.dtype()); };
      node.args[i] = old.args[i].map(as_before, [&](const Size& symbol) { return mapped_size(symbol); });
    }
    Results results = append(std::move(node));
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
    const bool is_sum = growth_of(node) == Growth::sum;
    Args args = node.args;
    for (size_t i = 0; i < args.size(); ++i) {
      const auto estimate = [&](const Tensor& tensor) {
        const Tensor real = cast(*this, tensor, DType::float32);
        return is_sum ? (*this)("abs", {real}) : real;
      };
      if (holds_values(node, i)) args[i] = args[i].map(estimate, [](const Size& symbol) { return symbol; });
      if (holds_values(node, i) && is_sum && args[i].size_if() != nullptr)
        args[i] = max(*args[i].size_if(), -*args[i].size_if());
      if (args[i].get_if<DType>() != nullptr) args[i] = DType::float32;
      if (describe(args[i]) == "\"mean\"") args[i] = "sum";
    }
    const Tensor size = (*this)("abs", {call(*node.op, std::move(args)).front()});
    assert_fit(lt(*this, size, is_sum ? 0x1p30 : 0x1p31 - 0x1p12), *node.op);
  }

  void assert_fit(const Tensor& fits, const Op& op) {
    const std::string message =
        fmt::format("the result of {} may not fit in int32, to which the graph has been narrowed", op.signature.base);
    Node node = node_for(ops().at("_assert_async.msg"), {all(*this, fits), message});
    node.may_overflow = true;
    append(std::move(node));
  }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    for (size_t i = 0; i < results.size(); ++i) {
      if (source_.outputs[i].value.get_if<Tensor>() != nullptr && is_int64(source_.outputs[i].value))
        results[i].host_dtype = DType::int64;
    }
    return results;
  }

  llvm::DenseMap<const Storage*, ValueRange> ranges_;
};

}  // namespace

Graph narrow(const Graph& graph) { return Narrower(graph).run(); }

}  // namespace primref
