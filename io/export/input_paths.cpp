#include "input_paths.h"

#include <llvm/ADT/StringExtras.h>

namespace primref {
namespace {

bool is_in_name(char c) { return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c); }

/// Takes `['key']`, `[3]` or `.field`. A key that is a string gets a quote in front, since `'3'` is not `3`.
std::optional<std::string> take_key(llvm::StringRef& rest) {
  if (rest.consume_front(".")) {
    const llvm::StringRef field = rest.take_while(is_in_name);
    rest = rest.drop_front(field.size());
    return "'" + field.str();
  }
  if (!rest.consume_front("[") || rest.empty()) return std::nullopt;
  const char quote = rest.front();
  if (quote != '\'' && quote != '"') {
    const std::string key = rest.split(']').first.str();
    rest = rest.split(']').second;
    return key;
  }
  std::string key = "'";
  for (rest = rest.drop_front(); rest.size() > 1 && rest.front() != quote; rest = rest.drop_front()) {
    const bool is_escaped = rest.consume_front("\\");
    key += is_escaped && rest.front() == 'n' ? '\n' : is_escaped && rest.front() == 't' ? '\t' : rest.front();
  }
  return rest.consume_front(std::string{quote, ']'}) ? std::optional(key) : std::nullopt;
}

std::vector<std::string> keys_in(const Json& list) {
  std::vector<std::string> keys;
  for (const Json& key : list.items())
    keys.push_back(key.is_string()    ? "'" + key.string()
                   : key.is_boolean() ? describe(Scalar(key.boolean()))
                                      : key.text());
  return keys;
}

/// A dict's context is its keys, and a dataclass's is its fields and then those that are None.
std::vector<std::string> keys_of(const Json& context) {
  if (context.is_object() && context.find("dict_context")) return keys_in(context["dict_context"]);
  if (!context.is_string() || !context.string().starts_with('[')) return {};
  const JsonDocument document(context.string());
  const std::vector<Json> items = document.root().items();
  return keys_in(!items.empty() && items.front().is_list() ? items.front() : document.root());
}

}  // namespace

InputPaths::InputPaths(const Graph& graph, const Json& module) {
  for (const Input& input : graph.inputs) {
    if (input.role == Role::input) inputs_.emplace_back(input.name, input.value);
  }
  const std::vector<Json> calls = module.items_or_none("module_call_graph");
  const auto signature = calls.empty() ? std::nullopt : calls.front().find("signature");
  if (!signature || !signature->find("forward_arg_names")) return;
  try {
    const JsonDocument spec((*signature)["in_spec"].string());
    const std::vector<Json> versioned = spec.root().items();
    if (versioned.size() != 2) return;
    Tree call = read_tree(versioned.back(), module);
    std::vector<std::string> names = keys_in((*signature)["forward_arg_names"]);
    if (call.children.size() != 2 || leaves_ != inputs_.size()) return;
    arguments_ = std::move(call.children[0]);
    names.resize(arguments_.children.size());
    arguments_.keys = std::move(names);
    llvm::append_range(arguments_.keys, call.children[1].keys);
    llvm::append_range(arguments_.children, call.children[1].children);
  } catch (const Error&) {
    arguments_ = {};  // The inputs' names are all there is to go by.
  }
}

InputPaths::Tree InputPaths::read_tree(const Json& spec, const Json& module) {
  Tree tree;
  const std::string type = spec.string_or("type");
  if (type.empty()) {
    tree.leaf = leaves_++;
    return tree;
  }
  const auto context = spec.find("context");
  const auto tuples = module.find("treespec_namedtuple_fields");
  const auto fields = tuples && context && context->is_string() ? tuples->find(context->string()) : std::nullopt;
  if (context) tree.keys = fields ? keys_in((*fields)["field_names"]) : keys_of(*context);
  tree.is_sequence = type == "builtins.tuple" || type == "builtins.list" || type == "collections.deque" ||
                     type == "collections.namedtuple";
  for (const Json& child : spec["children_spec"].items()) tree.children.push_back(read_tree(child, module));
  return tree;
}

const InputPaths::Tree* InputPaths::Tree::child(std::string_view key) const {
  size_t position = 0;
  if (is_sequence && !llvm::StringRef(key).getAsInteger(10, position))
    return position < children.size() ? &children[position] : nullptr;
  position = llvm::find(keys, key) - keys.begin();
  return position < keys.size() && keys.size() == children.size() ? &children[position] : nullptr;
}

std::optional<size_t> InputPaths::follow(llvm::StringRef& rest) const {
  const std::string first = take_key(rest).value_or("");
  const Tree* tree = arguments_.child(first);
  if (tree == nullptr) {
    const std::string second = take_key(rest).value_or("");
    // A strict export numbers the leaves.
    if (size_t leaf = 0; first == "'flat_args" && !llvm::StringRef(second).getAsInteger(10, leaf))
      return leaf < inputs_.size() ? std::optional(leaf) : std::nullopt;
    // The items of `**kwargs` go by their keys, and those of `*args` as args_0, args_1 and so on.
    tree = arguments_.child(second.starts_with('\'') ? second : first + "_" + second);
  }
  while (tree != nullptr && !tree->leaf) tree = tree->child(take_key(rest).value_or(""));
  return tree != nullptr ? tree->leaf : std::nullopt;
}

/// For a container whose keys the file does not have. An export names the input at `['batch'].x` "batch_x".
std::optional<size_t> InputPaths::by_name(llvm::StringRef& rest) const {
  std::string name;
  for (auto key = take_key(rest); key; key = take_key(rest)) {
    if (!name.empty()) name += '_';
    for (const char c : llvm::StringRef(*key).ltrim('\'')) name += llvm::isAlnum(c) ? llvm::toLower(c) : '_';
    const auto is_named = [&](std::string_view wanted) {
      return llvm::find_if(inputs_, [&](const auto& input) { return input.first == wanted; });
    };
    // With a suffix as well, two paths have met in one name, and either may be meant.
    if (is_named(name) != inputs_.end() && is_named(name + "_1") == inputs_.end())
      return is_named(name) - inputs_.begin();
  }
  return std::nullopt;
}

Value InputPaths::read(llvm::StringRef& rest) const {
  const llvm::StringRef path = rest;
  std::optional<size_t> leaf = follow(rest);
  if (!leaf) leaf = by_name(rest = path);
  if (!leaf) fail(ErrorKind::value, "no input is at {}", path.str());
  return inputs_[*leaf].second;
}

}  // namespace primref
