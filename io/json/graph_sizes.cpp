#include "graph_sizes.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/decomp/explicit_form.h>
#include <primref/io/value_json.h>

namespace primref {
namespace {

/// What a graph's expressions hold.
class Survey {
 public:
  explicit Survey(const Graph& graph) {
    for (const Input& input : graph.inputs) add(Value::List{input.value, input.host});
    for (const Node& node : graph.nodes) {
      if (node.range_check) add(Value::List{node.range_check->low, node.range_check->high});
      for (const Value& arg : node.args) add(arg);
      for (const Value& result : node.results) add(result);
    }
    for (const Output& output : graph.outputs) add(output.value);
  }

  void add(const Value& value) {
    if (const auto* tensor = value.get_if<Tensor>(); tensor != nullptr && !tensor->is_concrete()) {
      for (const Size& size : tensor->shape()) add(size);
      // Contiguous strides are not written.
      if (!same(tensor->strides(), contiguous_strides(tensor->shape())))
        llvm::for_each(tensor->strides(), [&](const Size& stride) { add(stride); });
      add(tensor->offset());
    } else if (const auto* list = value.get_if<Value::List>()) {
      for (const Value& item : *list) add(item);
    } else if (const auto* subgraph = value.get_if<Value::Subgraph>()) {
      subgraphs.push_back(subgraph->get());
    } else if (const Size* expression = value.expression_if()) {
      has_other_numbers = has_other_numbers || value.size_if() == nullptr;
      add(*expression);
    }
  }

  void add(const Size& size) {
    size.walk([&](const Size& part) { return !part.is_symbol() && seen_.insert(brief(part)).second; },
              [&](const Size& part) {
                has_other_numbers = has_other_numbers || part.kind() == Size::Kind::call;
                parts.push_back(part);
                if (part.is_long()) long_parts.push_back(part);
              });
  }

  std::vector<Size> parts;
  std::vector<Size> long_parts;
  bool has_other_numbers = false;
  std::vector<const Graph*> subgraphs;

 private:
  llvm::StringSet<> seen_;
};

/// For each symbol that a node binds, the upper bound from the node's op and the graph's asserts, if that bound is
/// tighter than `max`.
llvm::StringMap<Size> upper_bounds(const Graph& graph, Sizes symbols) {
  llvm::StringSet<> of_inputs;
  for (const Input& input : graph.inputs)
    for_each_symbol_in(input.value, [&](const Size& symbol) { of_inputs.insert(describe(symbol)); });
  llvm::StringMap<Size> bounds;
  if (symbols.size() <= of_inputs.size()) return bounds;
  SizeFacts facts;
  for (const Node& node : graph.nodes) {
    if (node.op->asserts_sizes) facts.assume(unpack<Size>(node.args[0]) != 0);
  }
  for (const Size& symbol : symbols) {
    const auto most = of_inputs.contains(describe(symbol)) ? std::nullopt : facts.upper_bound(symbol);
    if (most && !same(*most, symbol.range().high)) bounds[describe(symbol)] = *most;
  }
  return bounds;
}

std::string bound_json(int64_t bound) {
  return bound == INT64_MIN || bound == INT64_MAX ? "null" : std::to_string(bound);
}

/// The function, and then each operand: a number, a symbol, or the key of another tree.
std::string tree_json(const Size& size) {
  const auto [function, operands] = tree_of(size);
  const auto operand_json = [](const Scalar& operand) {
    return operand.is_concrete() ? value_json(operand, {}) : json_string(brief(*operand.expression()));
  };
  return fmt::format("[{},{}]", json_string(function), joined(operands, ",", operand_json));
}

bool is_in_name(char c) { return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c); }

bool is_float(const Json& object) { return object.string_or("type") == "float"; }

}  // namespace

void write_size_tables(const Graph& graph, JsonObject& json) {
  const std::vector<Size> symbols = symbols_of(graph);
  const llvm::StringMap<Size> bounds = upper_bounds(graph, symbols);
  JsonObject ranges;
  for (const Size& symbol : symbols) {
    JsonObject range;
    if (as_scalar(symbol).category() == Category::floating) {
      range.string("type", "float");
    } else {
      range.raw("min", bound_json(symbol.range().low)).raw("max", bound_json(symbol.range().high));
    }
    // The bound is written out in full, so that the file needs no later version. An older reader ignores the key.
    if (const auto most = bounds.find(describe(symbol)); most != bounds.end())
      range.raw("at_most", most->second.is_concrete() ? describe(most->second) : json_string(describe(most->second)));
    ranges.raw(describe(symbol), range.text());
  }
  if (!ranges.empty()) json.raw("symbols", ranges.text());
  JsonObject definitions(",\n  ");
  for (const Size& part : long_sizes_of(graph)) definitions.string(brief(part), part.definition());
  if (!definitions.empty()) json.raw("sizes", definitions.text());
  if (!graph.is_explicit) return;
  JsonObject trees(",\n  ");
  for (const Size& part : Survey(graph).parts) trees.raw(brief(part), tree_json(part));
  if (!trees.empty()) json.raw("size_trees", trees.text());
}

std::vector<Size> long_sizes_of(const Graph& graph) { return Survey(graph).long_parts; }

bool has_version_2_sizes(const Graph& graph) {
  const Survey survey(graph);
  return survey.has_other_numbers || !survey.long_parts.empty() ||
         llvm::any_of(survey.subgraphs, [](const Graph* inner) { return has_version_2_sizes(*inner); });
}

JsonObject number_members(const Scalar& number) {
  JsonObject json;
  json.raw("size", size_json(number.encoded()));
  if (number.integer() == nullptr) json.string("type", number.category() == Category::boolean ? "bool" : "float");
  return json;
}

void reserve_symbols(const Json& graph, NamePool& names) {
  const auto reserve = [&](const Json& size) {
    if (size.is_string()) names.reserve(size.string());
  };
  for (const Json& node : graph["nodes"].items()) {
    for (const Json& output : node.items_or_none("outputs")) {
      if (!output.is_object()) continue;
      llvm::for_each(output.items_or_none("shape"), reserve);
      if (const auto size = output.find("size")) reserve(*size);
    }
  }
}

Size SizeReader::new_symbol(std::string_view name, Interval unlisted) const {
  if (const auto listed = ranges_ ? ranges_->find(name) : std::nullopt) {
    if (is_float(*listed)) return Scalar::float_symbol(std::string(name)).encoded();
    if (const auto low = listed->find("min")) unlisted.low = low->integer();
    if (const auto high = listed->find("max")) unlisted.high = high->integer();
  }
  return Size::symbol(std::string(name), unlisted);
}

Size SizeReader::size(const Json& json, Lookup symbol) const {
  if (!json.is_string()) return json.integer();
  const Scalar number = parse(json, symbol);
  if (number.category() == Category::floating) json.refuse("the size {} is a float", json.text());
  return number.encoded();
}

Scalar SizeReader::number(const Json& object, Lookup symbol) const {
  const std::string type = object.string_or("type", "int");
  if (type == "int") return size(object["size"], symbol);
  if (type == "bool") return Scalar::boolean(size(object["size"], symbol) != 0);
  if (type != "float") object["type"].refuse("'{}' is not one of int, bool and float", type);
  return *python_call("float", parse(object["size"], symbol));
}

Scalar SizeReader::parse(const Json& text, Lookup symbol) const {
  const std::string& source = text.string();
  if (definitions_) read_definitions_for(text, symbol);
  return text.here([&] {
    return parse_number(
        source, [&](std::string_view name) { return defined_.count(name) != 0 ? defined_[name] : symbol(name); });
  });
}

std::optional<Json> SizeReader::definition(std::string_view name) const {
  return defined_.count(name) == 0 ? definitions_->find(name) : std::nullopt;
}

/// Without recursion, since each may use the one before.
void SizeReader::read_definitions_for(const Json& text, Lookup symbol) const {
  // A name, and what is left to search of its text.
  std::vector<std::pair<llvm::StringRef, llvm::StringRef>> path{{"", text.string()}};
  llvm::StringSet<> entered;
  while (!path.empty()) {
    auto& [name, rest] = path.back();
    rest = rest.drop_until(is_in_name);
    const llvm::StringRef word = rest.take_while(is_in_name);
    rest = rest.drop_front(word.size());
    if (word.empty()) {
      if (!name.empty()) {
        const Size size = parse(*definition(name), symbol).encoded();
        defined_[name] = size;
      }
      path.pop_back();
    } else if (const auto inner = definition(word)) {
      if (!entered.insert(word).second) inner->refuse("the size '{}' is defined in terms of itself", word.str());
      path.emplace_back(word, inner->string());
    }
  }
}

}  // namespace primref
