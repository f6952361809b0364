#include "value_ranges.h"

#include <llvm/ADT/StringSwitch.h>
#include <primref/meta/index_plan.h>

#include "target/fit.h"

namespace primref {
namespace {

ValueRange hull(ValueRange a, ValueRange b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
ValueRange operator+(ValueRange a, ValueRange b) { return {a.low + b.low, a.high + b.high}; }
ValueRange operator-(ValueRange a) { return {-a.high, -a.low}; }

ValueRange operator*(ValueRange a, ValueRange b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

ValueRange up_to(const Size& count) { return {0, static_cast<double>(count.range().high)}; }

std::string_view reduction_of(const Node& node) {
  const auto place = node.op->signature.position_of("reduce");
  return place ? unpack<std::string_view>(node.args[*place]) : "";
}

/// How many terms can meet in one element of a scatter.
Size most_terms(const Node& node) {
  if (node.op->family() != "index_put") return node.args[2].tensor().numel();
  const auto indices = unpack<Tensors>(node.args[1]);
  return has_mask(indices) ? Size(INT64_MAX) : product(IndexPlan::of(node.args[0].tensor(), indices).block);
}

}  // namespace

bool holds_values(const Node& node, size_t position) {
  const Parameter& parameter = node.op->signature.parameters[position];
  const bool is_data = parameter.type == Parameter::Type::tensor || parameter.type == Parameter::Type::scalar;
  return is_data && !holds_indices(*node.op, position) && parameter.name != "condition";
}

Growth growth_of(const Node& node) {
  const Op& op = *node.op;
  if (!op.is_known()) return Growth::unknown;
  const std::string_view family = op.family();
  if (op.signature.returns.starts_with("Tensor(a") || family.ends_with("_scatter") || family.ends_with("_copy"))
    return Growth::none;
  if (family == "index_put") return unpack<bool>(node.args[3]) ? Growth::sum : Growth::none;
  if (family.starts_with("scatter") && family != "scatter_add")
    return reduction_of(node).empty() || reduction_of(node).starts_with("am") ? Growth::none : Growth::sum;
  return llvm::StringSwitch<Growth>(family)
      .Cases("clone", "copy", "cat", "where", "full", "empty_strided", "arange", "floor", Growth::none)
      .Cases("index", "index_select", "gather", "embedding", "masked_fill", "sort", "topk", Growth::none)
      .Cases("maximum", "minimum", "amax", "amin", "clamp", "relu", Growth::none)
      .Cases("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", Growth::bitwise)
      .Cases("add", "sub", "mul", "div", "remainder", "neg", "abs", "pow", Growth::pair)
      .Cases("sum", "cumsum", "prod", "mm", "bmm", "index_add", "scatter_add", Growth::sum)
      .Default(Growth::unknown);
}

ValueRange range_of_result(const Node& node, llvm::function_ref<ValueRange(const Value&)> range_of) {
  const std::string_view op = node.op->family();
  const auto operand = [&](size_t position) { return range_of(node.args[position]); };
  const Growth growth = growth_of(node);
  if (growth == Growth::bitwise) return ValueRange::of(integer_range(DType::int32));
  if (op == "copy") return operand(1);
  if (growth == Growth::none) {
    ValueRange all{0, 0};
    for (size_t i = 0; i < node.args.size(); ++i) {
      const auto* list = node.args[i].get_if<Value::List>();
      for (const Value& item : list != nullptr ? llvm::ArrayRef<Value>(*list) : llvm::ArrayRef<Value>(node.args[i])) {
        if (holds_values(node, i) && !item.is_none()) all = hull(all, range_of(item));
      }
    }
    return all;
  }
  if (op == "add") return operand(0) + operand(1) * operand(2);
  if (op == "sub") return operand(0) + -(operand(1) * operand(2));
  if (op == "mul") return operand(0) * operand(1);
  if (op == "neg") return -operand(0);
  if (op == "abs") return hull(operand(0), -operand(0));
  if (op == "div") return operand(1).low >= 0 ? hull(operand(0), {0, 0}) : hull(operand(0), -operand(0));
  if (op == "remainder") return hull(operand(1), {0, 0});
  if (op == "sum" || op == "cumsum") return operand(0) * up_to(node.args[0].tensor().numel());
  if (op == "mm" || op == "bmm") return operand(0) * operand(1) * up_to(node.args[0].tensor().shape().back());
  if (op == "index_put") return operand(0) + operand(2) * up_to(most_terms(node));
  if (op == "index_add") return operand(0) + operand(3) * operand(4) * up_to(most_terms(node));
  const bool adds = op.starts_with("scatter") && reduction_of(node) != "prod" && reduction_of(node) != "multiply";
  return adds ? operand(0) + operand(3) * up_to(most_terms(node)) : ValueRange();
}

}  // namespace primref
