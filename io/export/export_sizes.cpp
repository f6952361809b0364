#include "export_sizes.h"

#include <primref/decomp/explicit_form.h>

#include <cmath>

#include "export_operators.h"

namespace primref {
namespace {

using Kind = Size::Kind;

/// Restates a function that PyTorch's loader lacks in terms of functions that the loader has.
std::optional<Scalar> spelt_out(std::string_view function, llvm::ArrayRef<Scalar> x) {
  const auto call = [](std::string_view name, llvm::ArrayRef<Scalar> operands) { return *python_call(name, operands); };
  if (function == "^") return call("-", {call("|", x), call("&", x)});
  if (x.size() != 1) return std::nullopt;
  if (function == "abs") return call("max", {x[0], call("-", x[0])});
  if (function != "floor" && function != "ceil" && function != "round") return std::nullopt;
  const Size whole = call("trunc", x[0]).encoded();
  const Scalar rest = call("-", {x[0], whole});
  const auto is = [&](std::string_view sign, double bound) { return call(sign, {rest, bound}).encoded(); };
  if (function != "round") return function == "ceil" ? whole + is(">", 0) : whole - is("<", 0);
  return whole + is(">", 0.5) - is("<", -0.5) + mod(whole, 2) * (is("==", 0.5) - is("==", -0.5));
}

}  // namespace

std::string float_json(double value) {
  if (std::isnan(value)) return "\"NaN\"";
  return std::isinf(value) ? json_string(value > 0 ? "Infinity" : "-Infinity") : describe(Scalar(value));
}

std::string named_argument(std::string_view name, std::string_view argument, bool is_keyword) {
  return JsonObject().string("name", name).raw("arg", argument).integer("kind", is_keyword ? 2 : 1).text();
}

std::string export_node(std::string_view target, std::string_view inputs, std::string_view outputs,
                        std::string_view metadata, std::string_view name) {
  return JsonObject()
      .string("target", target)
      .raw("inputs", inputs)
      .raw("outputs", outputs)
      .raw("metadata", metadata)
      .unless_empty("name", name)
      .text();
}

void SizeNodes::offer(const std::string& name, const Tensor& tensor) {
  if (tensor.is_concrete()) return;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    const Size& size = tensor.shape()[dim];
    if (size.is_concrete() || !known_.sources.try_emplace(brief(size), Source{name, "sym_size.int", dim}).second)
      continue;
    if (const auto linear = as_linear(size)) known_.derived.try_emplace(brief(linear->symbol), size);
  }
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.stride(dim).is_symbol())
      known_.sources.try_emplace(brief(tensor.stride(dim)), Source{name, "sym_stride.int", dim});
  }
}

std::string SizeNodes::define(const std::string& name, const Scalar& number) {
  std::string argument = declare(name, number);
  (number.category() == Category::boolean ? known_.conditions : known_.computed)
      .try_emplace(describe(number), argument);
  return argument;
}

std::string SizeNodes::declare(const std::string& name, const Scalar& number) {
  const bool is_bool = number.category() == Category::boolean;
  const bool is_float = number.category() == Category::floating;
  (is_bool ? bool_values : is_float ? float_values : integer_values).raw(name, symbols_.metadata(number));
  return json_tagged(is_bool    ? "as_sym_bool"
                     : is_float ? "as_sym_float"
                                : "as_sym_int",
                     json_tagged("as_name", json_string(name)));
}

std::string SizeNodes::number(const Scalar& number) {
  if (number.category() == Category::boolean) return condition(number.encoded());
  if (number.is_concrete()) {
    return number.integer() != nullptr ? json_tagged("as_int", describe(number))
                                       : json_tagged("as_float", float_json(number.as<double>()));
  }
  // Long parts go first and from the bottom up, which keeps the recursion shallow.
  llvm::StringSet<> seen;
  number.expression()->walk([&](const Size& part) { return !is_at_hand(part) && seen.insert(brief(part)).second; },
                            [&](const Size& part) {
                              if (part.is_long()) computed(part);
                            });
  return computed(*number.expression());
}

bool SizeNodes::is_at_hand(const Size& size) const {
  const std::string key = brief(size);
  return known_.computed.count(key) != 0 || known_.sources.count(key) != 0;
}

std::string SizeNodes::computed(const Size& size) {
  if (size.is_concrete()) return json_tagged("as_int", describe(size));
  const std::string key = brief(size);
  if (known_.computed.count(key) == 0) known_.computed.try_emplace(key, compute(size));
  return known_.computed[key];
}

std::string SizeNodes::compute(const Size& size) {
  if (const auto found = known_.sources.find(brief(size)); found != known_.sources.end()) {
    const Source& source = found->second;
    const std::string self = json_tagged("as_tensor", json_tagged("name", json_string(source.tensor)));
    return emit(fmt::format("torch.ops.aten.{}", source.op), {self, computed(source.dim)}, size);
  }
  if (size.is_symbol()) return read_symbol(size);
  if (size.kind() == Kind::call) return compute_call(size);
  if (is_comparison(size)) return computed(as_arithmetic(size));
  const std::string_view target = spelling_of(tree_of(size).first, false).target;
  Size partial = size.operands().front();
  std::string result = computed(partial);
  for (const Size& operand : size.operands().drop_front()) {
    partial = Size::apply(size.kind(), partial, operand);
    result = emit(target, {result, computed(operand)}, partial);
  }
  return result;
}

std::string SizeNodes::compute_call(const Size& call) {
  if (is_comparison(call)) return emit("torch.sym_ite", {condition(call), computed(1), computed(0)}, call);
  const auto [function, operands] = call_in(call);
  if (const auto other = spelt_out(function, operands)) return number(*other);
  const std::string_view target = spelling_of(function, false).target;
  if (target.empty()) fail(ErrorKind::unsupported, "PyTorch cannot load a program that computes {}", call.definition());
  std::vector<std::string> arguments;
  for (const Scalar& operand : operands)
    arguments.push_back(function == "where" && arguments.empty() ? condition(operand.encoded()) : number(operand));
  return emit(target, arguments, as_scalar(call));
}

/// For a symbol that appears only in a derived size.
std::string SizeNodes::read_symbol(const Size& symbol) {
  const auto found = known_.derived.find(brief(symbol));
  if (found == known_.derived.end())
    fail(ErrorKind::unsupported, "no tensor's shape gives the symbol {} a value", symbol);
  const Size size = found->second;
  const LinearSize linear = *as_linear(size);
  const std::string scaled =
      emit("_operator.sub", {computed(size), computed(linear.intercept)}, size - linear.intercept);
  return emit("_operator.floordiv", {scaled, computed(linear.slope)}, symbol);
}

/// PyTorch's loader believes an assert's metadata, and fails if the metadata fixes a size that depends on data.
/// PyTorch's own archives record such a condition only as true, and so does primref.
std::string SizeNodes::asserted(const Size& indicator) {
  facts_.assume(indicator != 0);
  bool may_fix = false;
  indicator.for_each_symbol([&](const Size& symbol) {
    if (may_fix || symbols_.is_backed(symbol)) return;
    const std::optional<Size> most = facts_.upper_bound(symbol);
    may_fix = indicator.kind() != Kind::ge || (most && facts_.imply(symbol >= *most));
  });
  if (may_fix) known_.conditions.erase(brief(indicator));
  return condition(indicator, !may_fix);
}

void SizeNodes::require_least(const Size& symbol, std::string_view input) {
  const int64_t least = symbol.range().low;
  if (least == INT64_MIN) return;
  const std::string message = json_string(fmt::format("the input '{}' must be at least {}", input, least));
  const std::array arguments{named_argument("self", emit("_operator.ge", {computed(symbol), computed(least)}, true)),
                             named_argument("assert_msg", json_tagged("as_string", message))};
  nodes_.push_back(
      export_node("torch.ops.aten._assert_scalar.default", json_list(arguments, std::identity()), "[]", metadata));
}

std::string SizeNodes::condition(const Size& indicator, bool is_told) {
  if (indicator.is_concrete()) return json_tagged("as_bool", json_boolean(indicator.value() != 0));
  const std::string key = brief(indicator);
  if (known_.conditions.count(key) != 0) return known_.conditions[key];
  const auto [function, operands] = relation_of(indicator);
  return known_.conditions[key] = emit(spelling_of(function, false).target, {number(operands[0]), number(operands[1])},
                                       is_told ? Scalar::boolean(Condition(indicator)) : true);
}

std::string SizeNodes::emit(std::string_view target, llvm::ArrayRef<std::string> arguments, const Scalar& result) {
  const std::string name = names_.take(result.category() == Category::boolean ? "condition" : "size");
  std::string output = declare(name, result);
  // Only an op's arguments go by name.
  const auto parameters = target.starts_with("torch.ops.") ? std::array{"self", "dim", ""} : std::array{"a", "b", "c"};
  const std::string inputs =
      json_list(iota(std::ssize(arguments)), [&](int64_t i) { return named_argument(parameters[i], arguments[i]); });
  nodes_.push_back(export_node(target, inputs, "[" + output + "]", metadata, name));
  return output;
}

}  // namespace primref
