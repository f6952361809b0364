#include "wrapped_calls.h"

#include <primref/graph/schemas.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "unknown_ops.h"

namespace primref {
namespace {

constexpr llvm::StringLiteral kPrefix = "torch.ops.";

Value take(Kwargs& keywords, std::string_view name) {
  const auto found = llvm::find_if(keywords, [&](const auto& keyword) { return keyword.first == name; });
  if (found == keywords.end()) return {};
  Value value = std::move(found->second);
  keywords.erase(found);
  return value;
}

Value copies_of(Builder& b, const Value& value) {
  return value.map([&](const Tensor& tensor) { return copy_as(b, tensor, same_window_result(tensor)); },
                   std::identity());
}

/// The second version describes each written tensor as a view of one of the bases, by keywords that start with `stem`.
Value described_view(Builder& b, const Tensors& bases, Kwargs& keywords, const std::string& stem) {
  const auto part = [&](const char* suffix) { return take(keywords, stem + suffix); };
  if (const Value length = part("_length"); !length.is_none()) {
    Value::List items;
    for (int64_t i = 0; i < unpack<int64_t>(length); ++i)
      items.push_back(described_view(b, bases, keywords, fmt::format("{}_{}", stem, i)));
    return items;
  }
  const auto position = unpack<std::optional<int64_t>>(part("_base_index"));
  if (!position) return {};
  if (*position < 0 || *position >= std::ssize(bases))
    fail(ErrorKind::value, "there is no base {} for {}", *position, stem);
  const Tensor& base = bases[*position];
  part("_alias");
  if (const Value dim = part("_slice_dim"); !dim.is_none())
    return b("slice.Tensor", {base, dim, part("_slice_start"), part("_slice_end")});
  const Value size = part("_size");
  return size.is_none() ? base : b("as_strided", {base, size, part("_stride"), part("_storage_offset")});
}

}  // namespace

bool spreads_list(const Op& op, const Parameter& parameter) { return &op == &aten().out_dtype && parameter.is_list; }

bool names_an_op(const Value& value) {
  return value.get_if<std::string>() != nullptr && value.get<std::string>().starts_with(kPrefix);
}

const Op* wrapped_op(const Registry& ops, const Value& value) {
  return names_an_op(value) ? ops.find(value.get<std::string>().substr(kPrefix.size())) : nullptr;
}

Results call_on_copies(Builder& b, const Op& op, Kwargs keywords) {
  keywords.erase(keywords.begin());
  const Value bases = copies_of(b, take(keywords, "_all_bases"));
  Value::List copies = bases.is_none() ? Value::List() : bases.get<Value::List>();
  for (const size_t position : op.signature.writes) {
    const std::string& name = op.signature.parameters[position].name;
    Value written = bases.is_none() ? copies_of(b, take(keywords, name))
                                    : described_view(b, unpack<Tensors>(bases), keywords, "_" + name);
    if (bases.is_none())
      llvm::append_range(copies,
                         written.get_if<Value::List>() != nullptr ? written.get<Value::List>() : Value::List{written});
    keywords.emplace_back(name, std::move(written));
  }
  Results results = b.call(op, op.signature.bind({}, std::move(keywords)));
  if (results.empty()) results.emplace_back();
  llvm::append_range(results, copies);
  return results;
}

std::string schema_without_effects(std::string_view name, llvm::ArrayRef<Parameter> parameters) {
  const auto declaration = [](const Parameter& parameter) {
    return "Any " + (parameter.name.empty() ? "op" : parameter.name);
  };
  return fmt::format("higher_order::{}({}) -> Any[]", name.substr(name.find('.') + 1),
                     joined(parameters, ", ", declaration));
}

std::string call_without_token(const Json& node, const Registry& ops, const ReadOptions& options) {
  const std::vector<Json> inputs = node["inputs"].items();
  const std::string& target = inputs[1]["arg"]["as_operator"].string();
  const std::string name = target.substr(target.starts_with(kPrefix) ? kPrefix.size() : 0);
  const Op* known = ops.find(name);
  const std::string schema =
      pytorch_schema(name).empty() ? given_schema(options, name) : std::string(pytorch_schema(name));
  if (known == nullptr && schema.empty())
    fail(ErrorKind::unsupported, "{} has effects, and only its schema can name its arguments; give that", name);
  const Signature signature =
      known != nullptr ? known->signature : Signature(llvm::StringRef(schema).rsplit(" # ").first.str());
  size_t position = 0;
  const auto named = [&](const Json& input) {
    const bool is_keyword = !input["name"].string().empty();
    if (!is_keyword && position == signature.parameters.size()) input.refuse("{} has no more parameters", name);
    JsonObject json;
    json.string("name", is_keyword ? input["name"].string() : signature.parameters[position++].name);
    return json.raw("arg", input["arg"].text()).integer("kind", is_keyword ? 2 : 1).text();
  };
  const std::vector<Json> outputs = node["outputs"].items();
  const auto results = llvm::ArrayRef<Json>(outputs).drop_front(
      signature.result_alias_sets.empty() || outputs.empty() ? outputs.size() : 1);
  JsonObject json;
  json.string("target", target).raw("inputs", json_list(llvm::drop_begin(inputs, 2), named));
  return json.raw("outputs", json_list(results, [](const Json& output) { return output.text(); })).text();
}

}  // namespace primref
