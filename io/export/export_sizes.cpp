#include "export_sizes.h"

#include <llvm/ADT/StringExtras.h>

namespace primref {
namespace {

using Kind = Size::Kind;

bool is_comparison(const Size& size) { return size.kind() >= Kind::ge; }

/// PyTorch's integers and bools don't mix, so a comparison that is used as a number becomes arithmetic.
Size as_arithmetic(const Size& comparison) {
  const Size difference = comparison.operands()[0] - comparison.operands()[1];
  if (comparison.kind() == Kind::ge) return min(max(difference + 1, 0), 1);
  const Size differs = min(max(difference, -difference), 1);
  return comparison.kind() == Kind::ne ? differs : 1 - differs;
}

struct Spelling {
  std::string_view python;
  std::string_view sympy;
};

Spelling spelling(Kind kind) {
  constexpr auto kSpellings = std::to_array<Spelling>({{"_operator.add", "Add"},
                                                       {"_operator.mul", "Mul"},
                                                       {"_operator.floordiv", "FloorDiv"},
                                                       {"_operator.mod", "PythonMod"},
                                                       {"torch.sym_min", "Min"},
                                                       {"torch.sym_max", "Max"},
                                                       {"_operator.ge", "GreaterThan"},
                                                       {"_operator.eq", "Equality"},
                                                       {"_operator.ne", "Unequality"}});
  return kSpellings[static_cast<size_t>(kind) - static_cast<size_t>(Kind::sum)];
}

std::string by_name(std::string_view kind, std::string_view name) {
  return json_tagged(kind, json_tagged("as_name", json_string(name)));
}

std::string expression(std::string_view text, std::optional<int64_t> hint) {
  return json_tagged("as_expr", JsonObject()
                                    .string("expr_str", text)
                                    .raw("hint", hint ? json_tagged("as_int", std::to_string(*hint)) : "null")
                                    .text());
}

}  // namespace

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

ExportSymbols::ExportSymbols(const Graph& graph, const Json& convention) : convention_(convention) {
  const auto hints = convention.find("hints");
  for (const Size& symbol : symbols_of(graph)) names_.reserve(describe(symbol));
  for (const Input& input : graph.inputs) {
    for_each_symbol_in(input.value, [&](const Size& symbol) {
      std::string name = describe(symbol);
      if (symbols_.contains(name)) return;
      const auto recorded = hints ? hints->find(name) : std::nullopt;
      const int64_t hint =
          recorded ? recorded->integer() : std::clamp<int64_t>(8, symbol.range().low, symbol.range().high);
      const bool is_usual = name.size() > 1 && name[0] == 's' && llvm::all_of(name.substr(1), llvm::isDigit);
      symbols_[describe(symbol)] = {symbol, is_usual ? name : names_.take_symbol('s'), hint};
    });
  }
  add(graph);
}

void ExportSymbols::add(const Graph& graph) {
  for (const Size& symbol : symbols_of(graph)) {
    const std::string name = describe(symbol);
    const bool is_usual = name.size() > 1 && name[0] == 'u' && llvm::all_of(name.substr(1), llvm::isDigit);
    if (!symbols_.contains(name)) symbols_[name] = {symbol, is_usual ? name : names_.take_symbol('u'), std::nullopt};
    names_.reserve(name);
  }
}

std::string ExportSymbols::sympy(const Size& size) const {
  if (size.is_concrete()) return fmt::format("Integer({})", size);
  if (is_comparison(size)) return sympy(as_arithmetic(size));
  if (!size.is_symbol())
    return fmt::format("{}({})", spelling(size.kind()).sympy,
                       joined(size.operands(), ", ", [&](const Size& part) { return sympy(part); }));
  const Symbol& symbol = symbols_.at(describe(size));
  return fmt::format("Symbol('{}', {}integer=True)", symbol.name,
                     symbol.hint && size.range().low >= 0 ? "positive=True, " : "");
}

std::string ExportSymbols::sym_int(const Size& size) const {
  if (size.is_concrete()) return json_tagged("as_int", describe(size));
  const Size example = size.substitute([&](const Size& symbol) {
    const auto hint = symbols_.at(describe(symbol)).hint;
    return hint ? Size(*hint) : symbol;
  });
  return expression(sympy(size), example.is_concrete() ? std::optional(example.value()) : std::nullopt);
}

std::string ExportSymbols::range_constraints() const {
  const auto recorded = convention_.find("range_constraints");
  JsonObject json;
  for (const auto& [name, symbol] : symbols_) {
    if (const auto range = symbol.hint && recorded ? recorded->find(name) : std::nullopt) {
      json.raw(symbol.name, range->text());
      continue;
    }
    const auto [low, high] = symbol.size.range();
    json.raw(symbol.name, JsonObject()
                              .raw("min_val", low == INT64_MIN ? "null" : std::to_string(low))
                              .raw("max_val", high == INT64_MAX ? "null" : std::to_string(high))
                              .text());
  }
  return json.text();
}

void SizeNodes::offer(const std::string& name, const Value& value) {
  if (const Size* size = value.size_if()) {
    integer_values.raw(name, symbols_.sym_int(*size));
    computed_.try_emplace(describe(*size), by_name("as_sym_int", name));
  }
  value.for_each_tensor([&](const Tensor& tensor) {
    const auto add = [&](std::string_view op, int64_t dim, const Size& size) {
      const auto is_known = [&](const Source& source) { return same(source.size, size); };
      if (!size.is_concrete() && llvm::none_of(sources_, is_known)) sources_.push_back({name, op, dim, size});
    };
    for (int64_t dim = 0; dim < tensor.rank(); ++dim) add("sym_size.int", dim, tensor.size(dim));
    for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
      if (tensor.stride(dim).is_symbol()) add("sym_stride.int", dim, tensor.stride(dim));
    }
  });
}

std::string SizeNodes::integer(const Size& size) {
  if (size.is_concrete()) return json_tagged("as_int", describe(size));
  const std::string key = describe(size);
  if (computed_.count(key) == 0) computed_.try_emplace(key, compute(size));
  return computed_[key];
}

std::string SizeNodes::compute(const Size& size) {
  const auto source = llvm::find_if(sources_, [&](const Source& known) { return same(known.size, size); });
  if (source != sources_.end()) {
    const std::string self = json_tagged("as_tensor", json_tagged("name", json_string(source->tensor)));
    return emit(fmt::format("torch.ops.aten.{}", source->op), {{"self", self}, {"dim", integer(source->dim)}}, size);
  }
  if (size.is_symbol()) return read_symbol(size);
  if (is_comparison(size)) return integer(as_arithmetic(size));
  Size partial = size.operands().front();
  std::string result = integer(partial);
  for (const Size& operand : size.operands().drop_front()) {
    partial = Size::apply(size.kind(), partial, operand);
    result = emit(spelling(size.kind()).python, {{"a", result}, {"b", integer(operand)}}, partial);
  }
  return result;
}

/// For a symbol that appears only in a derived size such as `2*n + 1`.
std::string SizeNodes::read_symbol(const Size& symbol) {
  for (const Source& source : sources_) {
    const auto at = [&](int64_t value) {
      return source.size.substitute([&](const Size& other) { return same(other, symbol) ? value : other; });
    };
    const Size slope = at(1) - at(0);
    if (!slope.is_concrete() || !at(0).is_concrete() || same(slope, 0) || !same(source.size, slope * symbol + at(0)))
      continue;
    const std::string scaled =
        emit("_operator.sub", {{"a", integer(source.size)}, {"b", integer(at(0))}}, slope * symbol);
    return emit("_operator.floordiv", {{"a", scaled}, {"b", integer(slope)}}, symbol);
  }
  fail(ErrorKind::unsupported, "no tensor's shape gives the symbol {} a value", symbol);
}

std::string SizeNodes::condition(const Size& indicator) {
  if (indicator.is_concrete()) return json_tagged("as_bool", json_boolean(indicator.value() != 0));
  const Kind kind = is_comparison(indicator) ? indicator.kind() : Kind::ne;
  const Size left = is_comparison(indicator) ? indicator.operands()[0] : indicator;
  const Size right = is_comparison(indicator) ? indicator.operands()[1] : 0;
  const std::string relation =
      fmt::format("{}({}, {})", spelling(kind).sympy, symbols_.sympy(left), symbols_.sympy(right));
  return emit(spelling(kind).python, {{"a", integer(left)}, {"b", integer(right)}}, indicator, relation);
}

std::string SizeNodes::emit(std::string_view target,
                            const std::vector<std::pair<std::string_view, std::string>>& inputs, const Size& result,
                            std::string_view relation) {
  const std::string name = names_.take(relation.empty() ? "size" : "condition");
  std::string output = by_name(relation.empty() ? "as_sym_int" : "as_sym_bool", name);
  relation.empty() ? integer_values.raw(name, symbols_.sym_int(result))
                   : bool_values.raw(name, expression(relation, std::nullopt));
  const std::string arguments =
      json_list(inputs, [](const auto& input) { return named_argument(input.first, input.second); });
  nodes_.push_back(export_node(target, arguments, "[" + output + "]", "{}", name));
  return output;
}

}  // namespace primref
