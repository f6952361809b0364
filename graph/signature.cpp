#include <llvm/ADT/StringSwitch.h>
#include <primref/core/error.h>
#include <primref/graph/signature.h>

namespace primref {
namespace {

using Type = Parameter::Type;

/// The position of the first `wanted` outside all brackets and quotes.
size_t find_outermost(llvm::StringRef text, char wanted) {
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != 0) {
      i += c == '\\' ? 1 : 0;
      if (c == quote) quote = 0;
      continue;
    }
    if (c == wanted && depth == 0) return i;
    if (c == '"' || c == '\'') quote = c;
    depth += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
  }
  return llvm::StringRef::npos;
}

llvm::SmallVector<llvm::StringRef, 8> items_of(llvm::StringRef list) {
  llvm::SmallVector<llvm::StringRef, 8> items;
  while (!list.trim().empty()) {
    const size_t comma = std::min(find_outermost(list, ','), list.size());
    items.push_back(list.take_front(comma).trim());
    list = list.substr(comma + 1);
  }
  return items;
}

std::string alias_set_in(llvm::StringRef type) {
  return type.consume_front("Tensor(") ? type.substr(0, type.find_first_of("!) ")).str() : "";
}

Value parse_default(llvm::StringRef text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text == "long") return DType::int64;
  if (text == "float32") return DType::float32;
  if (text == "contiguous_format") return MemoryFormat::contiguous_format;
  if (int64_t integer = 0; !text.getAsInteger(10, integer)) return integer;
  if (double real = 0; !text.getAsDouble(real)) return real;
  if (!text.consume_front("[")) return text.trim('"').str();
  Value::List items;
  text.consume_back("]");
  for (const llvm::StringRef item : items_of(text)) items.push_back(parse_default(item));
  return items;
}

Parameter parse_parameter(llvm::StringRef text) {
  auto [declaration, default_text] = text.split('=');
  auto [type, name] = declaration.rsplit(' ');
  Parameter parameter{.name = name.str(), .spelling = type.str(), .alias_set = alias_set_in(type)};
  parameter.is_optional = type.consume_back("?");
  parameter.is_written = type.contains('!');
  parameter.is_list = type.consume_back("]");
  parameter.has_optional_items = type.contains('?');
  if (parameter.is_list && type.split('[').second.getAsInteger(10, parameter.repeats)) parameter.repeats = 0;
  parameter.type = llvm::StringSwitch<Type>(type.substr(0, type.find_first_of("(?[")))
                       .Case("Tensor", Type::tensor)
                       .Case("int", Type::integer)
                       .Case("SymInt", Type::integer)
                       .Case("float", Type::real)
                       .Case("bool", Type::boolean)
                       .Case("Scalar", Type::scalar)
                       .Case("str", Type::text)
                       .Case("ScalarType", Type::dtype)
                       .Case("Layout", Type::layout)
                       .Case("Device", Type::device)
                       .Case("MemoryFormat", Type::memory_format)
                       .Case("Graph", Type::graph)
                       .Default(Type::any);
  // PyTorch prints a dtype as its number.
  if (parameter.type == Type::dtype && (default_text == "4" || default_text == "6"))
    default_text = default_text == "4" ? "long" : "float32";
  if (!default_text.empty()) parameter.default_value = parse_default(default_text);
  return parameter;
}

bool has_type(const Value& value, Type type, bool numbers_as_tensors) {
  const auto* number = value.get_if<Scalar>();
  switch (type) {
    case Type::tensor:
      return value.get_if<Tensor>() != nullptr || (numbers_as_tensors && number != nullptr);
    case Type::integer:
    case Type::boolean:
      return number != nullptr && number->category() <= Category::integer;
    case Type::real:
      return number != nullptr && number->category() <= Category::floating;
    case Type::scalar:
      return number != nullptr;
    case Type::text:
      return value.get_if<std::string>() != nullptr;
    case Type::dtype:
      return value.get_if<DType>() != nullptr;
    case Type::layout:
      return value.get_if<LayoutName>() != nullptr && value.get<LayoutName>().name == "strided";
    case Type::device:
      return value.get_if<DeviceName>() != nullptr;
    case Type::memory_format:
      return value.get_if<MemoryFormat>() != nullptr;
    case Type::graph:
      return value.get_if<Value::Subgraph>() != nullptr;
    default:
      return true;
  }
}

bool suits(const Value& value, const Parameter& parameter, bool numbers_as_tensors) {
  if (value.is_none() && parameter.is_optional) return true;
  if (!parameter.is_list) return has_type(value, parameter.type, numbers_as_tensors && !parameter.is_written);
  const auto* items = value.get_if<Value::List>();
  return items != nullptr && llvm::all_of(*items, [&](const Value& item) {
           return (item.is_none() && parameter.has_optional_items) || has_type(item, parameter.type, false);
         });
}

const Value& default_of(const Parameter& parameter) {
  if (!parameter.default_value) fail(ErrorKind::type, "the argument '{}' is missing", parameter.name);
  return *parameter.default_value;
}

}  // namespace

Signature::Signature(std::string_view schema) {
  if (schema.empty()) return;
  auto [full_name, rest] = llvm::StringRef(schema).split('(');
  const size_t end = find_outermost(rest, ')');
  llvm::StringRef result = rest.substr(end).substr(1).ltrim();
  if (!result.consume_front("->"))
    fail(ErrorKind::value, "'{}' is not a schema such as 'mylib::op(Tensor x, int n) -> Tensor'", schema);
  if (full_name.contains("::")) {
    name_space = full_name.split("::").first.trim();
    full_name = full_name.split("::").second;
  }
  base = full_name.split('.').first;
  overload = full_name.split('.').second;
  // PyTorch's higher-order ops have no overloads.
  name = name_space + "." + base + (name_space == "higher_order" ? "" : overload.empty() ? ".default" : "." + overload);
  returns = result = result.trim();
  if (result.consume_front("(")) result.consume_back(")");
  for (const llvm::StringRef entry : items_of(result)) result_alias_sets.push_back(alias_set_in(entry));
  bool past_star = false;
  for (const llvm::StringRef declaration : items_of(rest.take_front(end))) {
    past_star = past_star || declaration == "*";
    if (declaration == "*") continue;
    parameters.push_back(parse_parameter(declaration));
    parameters.back().is_keyword_only = past_star;
    if (parameters.back().is_written) writes.push_back(parameters.size() - 1);
  }
  if (writes.size() == 1 && aliased_by(0) == writes.front() && !parameters[writes.front()].is_list)
    written = writes.front();
}

std::optional<size_t> Signature::position_of(std::string_view parameter) const {
  const auto found = llvm::find_if(parameters, [&](const Parameter& known) { return known.name == parameter; });
  return found == parameters.end() ? std::nullopt : std::optional<size_t>(found - parameters.begin());
}

const Value& Signature::argument(const Args& args, std::string_view parameter) const {
  static const Value none;
  const auto position = position_of(parameter);
  return position && *position < args.size() ? args[*position] : none;
}

std::optional<size_t> Signature::dtype_position() const {
  const auto found = llvm::find_if(parameters, [](const Parameter& known) { return known.type == Type::dtype; });
  return found == parameters.end() ? std::nullopt : std::optional<size_t>(found - parameters.begin());
}

std::optional<size_t> Signature::aliased_by(size_t result) const {
  if (result_alias_sets.empty()) return std::nullopt;
  // A list is one entry, however many results it gives.
  const std::string& set = result_alias_sets[std::min(result, result_alias_sets.size() - 1)];
  const auto found = llvm::find_if(parameters, [&](const Parameter& known) { return known.alias_set == set; });
  return set.empty() || found == parameters.end() ? std::nullopt : std::optional<size_t>(found - parameters.begin());
}

Args Signature::bind(Args positional, Kwargs keywords) const {
  const size_t given = positional.size();
  const size_t room = llvm::count_if(parameters, [](const Parameter& known) { return !known.is_keyword_only; });
  if (given > room) fail(ErrorKind::type, "takes at most {}, not {}", counted(room, "positional argument"), given);
  for (const auto& keyword : keywords) {
    const auto position = position_of(keyword.first);
    if (position && *position < given) fail(ErrorKind::type, "the argument '{}' is given twice", keyword.first);
    if (position) continue;
    std::vector<std::string_view> names;
    names.reserve(parameters.size());
    for (const Parameter& known : parameters) names.push_back(known.name);
    fail(ErrorKind::type, "there is no argument '{}'{}", keyword.first, suggestion(keyword.first, names));
  }
  for (const Parameter& parameter : llvm::drop_begin(parameters, given)) {
    const auto found = llvm::find_if(keywords, [&](const auto& keyword) { return keyword.first == parameter.name; });
    positional.push_back(found == keywords.end() ? Value(default_of(parameter)) : std::move(found->second));
  }
  return positional;
}

void Signature::complete(Args& args, bool numbers_as_tensors) const {
  if (args.size() > parameters.size()) {
    fail(ErrorKind::type, "takes at most {}, not {}", counted(parameters.size(), "argument"), args.size());
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (i == args.size()) args.push_back(default_of(parameter));
    parameter.spell_out(args[i]);
    if (!suits(args[i], parameter, numbers_as_tensors)) {
      fail(ErrorKind::type, "'{}' must be {}, not {}", parameter.name, parameter.spelling, args[i]);
    }
  }
}

std::string describe(const Signature& signature) {
  bool past_star = false;
  const std::string list = joined(signature.parameters, ", ", [&](const Parameter& parameter) {
    const bool needs_star = parameter.is_keyword_only && !std::exchange(past_star, true);
    const std::string suffix = parameter.default_value ? "=" + describe(*parameter.default_value) : "";
    return fmt::format("{}{} {}{}", needs_star ? "*, " : "", parameter.spelling, parameter.name, suffix);
  });
  const std::string prefix = signature.name_space == "aten" ? "" : signature.name_space + "::";
  return fmt::format("{}{}{}{}({}) -> {}", prefix, signature.base, signature.overload.empty() ? "" : ".",
                     signature.overload, list, signature.returns);
}

}  // namespace primref
