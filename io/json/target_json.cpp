#include <primref/io/graph_io.h>
#include <primref/io/known_keys.h>
#include <primref/io/stablehlo.h>
#include <primref/io/value_json.h>
#include <primref/refs/refs.h>

#include "onnx/profile.h"

namespace primref {
namespace {

std::optional<Target> built_in_target(std::string_view name) {
  if (name == "prims") return Target::prims();
  if (name == "accelerator") return Target::accelerator();
  if (name == "core-aten") return Target::core_aten();
  if (name == "explicit") return Target::explicit_form();
  if (name == "stablehlo") return stablehlo_target();
  if (const OnnxProfile* profile = onnx::built_in_profile(name)) return profile->target;
  return std::nullopt;
}

DTypeSet read_dtypes(const Json& json) {
  DTypeSet dtypes;
  for (const Json& item : json.items()) dtypes.insert(read_dtype(item));
  if (dtypes.empty()) json.refuse("at least one dtype is needed");
  return dtypes;
}

Asserts read_asserts(const Json& json) {
  if (json.string() == "keep") return Asserts::keep;
  if (json.string() == "drop") return Asserts::drop;
  if (json.string() != "output") json.refuse(R"(asserts are "keep", "drop" or "output", not {})", json.text());
  return Asserts::output;
}

std::vector<std::string_view> parameter_names(llvm::ArrayRef<const Op*> ops) {
  std::vector<std::string_view> names;
  for (const Op* op : ops) {
    for (const Parameter& parameter : op->signature.parameters) names.push_back(parameter.name);
  }
  return names;
}

void read_limit(const Json& json, const Registry& registry, Target& target) {
  refuse_unknown_keys(json, "a limit", {"op", "dtypes", "max_rank", "args"});
  const std::string& name = json["op"].string();
  const std::vector<const Op*> ops = json["op"].here([&] { return registry.matching(name); });
  OpLimit& limit = target.limits[ops.front()->family()];
  if (json.find("dtypes")) limit.dtypes = read_dtypes(json["dtypes"]);
  if (json.find("max_rank")) limit.max_rank = json["max_rank"].integer();
  if (!json.find("args")) return;
  for (const auto& [parameter, values] : json["args"].members()) {
    if (is_comment(parameter)) continue;
    const auto has_it = [&, &parameter = parameter](const Op* op) {
      return op->signature.position_of(parameter).has_value();
    };
    if (llvm::none_of(ops, has_it))
      values.refuse("{} has no argument '{}'{}", name, parameter, suggestion(parameter, parameter_names(ops)));
    const Value allowed =
        read_value(values, [](const Json& other) -> Value { other.refuse("this is no argument's value"); });
    for_each_object(json["args"], parameter,
                    [](const Json& value) { refuse_unknown_keys(value, "this value", {tag_of_argument(value)}); });
    limit.args[std::string(parameter)] = values.is_list() ? allowed.get<Value::List>() : Value::List{allowed};
  }
}

}  // namespace

Target target_from_json(std::string_view text, const Registry& registry) {
  const JsonDocument document(text);
  const Json json = document.root();
  json.require_format("primref.target", 2);
  // A limit that went unnoticed would give a graph that doesn't fit.
  refuse_unknown_keys(
      json, "a target",
      {"format", "version", "name", "ops", "without", "unknown_ops", "dtypes", "index_dtypes", "limits", "masks",
       "negative_indices", "mutation", "widen_half_sums", "static_shapes", "layouts", "asserts", "max_rank", "onnx"});
  const std::vector<Json> ops = json["ops"].items();
  const auto is_built_in = [](const Json& op) { return built_in_target(op.string()).has_value(); };
  if (llvm::count_if(ops, is_built_in) > 1) json["ops"].refuse("a target can start from only one built-in set");
  const auto base = llvm::find_if(ops, is_built_in);
  Target target = base != ops.end() ? *built_in_target(base->string()) : Target();
  target.name = json.string_or("name");
  if (&registry != &builtin_ops()) target.registry = &registry;
  for (const Json& op : ops) {
    if (&op != std::to_address(base)) op.here([&] { target.add(op.string()); });
  }
  for (const Json& op : json.items_or_none("without")) {
    const std::string& name = op.string();
    op.here([&] { target.remove(name); });
  }
  for (const Json& op : json.items_or_none("unknown_ops")) target.unknown_ops.insert(op.string());
  if (const auto dtypes = json.find("index_dtypes")) {
    target.index_dtypes = {};
    for (const Json& item : dtypes->items()) {
      const DType dtype = read_dtype(item);
      if (dtype != DType::int32 && dtype != DType::int64)
        item.refuse("an index is int32 or int64, not {}; \"masks\" covers masks", dtype);
      target.index_dtypes.insert(dtype);
    }
    if (target.index_dtypes.empty()) dtypes->refuse("at least one of int32 and int64 is needed");
  }
  if (json.find("dtypes")) target.dtypes = read_dtypes(json["dtypes"]);
  if (!target.holds(DType::int64) && !target.holds(DType::int32)) json["dtypes"].refuse("indices need int32 or int64");
  for (const Json& limit : json.items_or_none("limits")) read_limit(limit, registry, target);
  if (const auto asserts = json.find("asserts")) target.asserts = read_asserts(*asserts);
  target.static_shapes = json.boolean_or("static_shapes", target.static_shapes);
  target.layouts = json.boolean_or("layouts", target.layouts);
  target.masks = json.boolean_or("masks", target.masks);
  target.negative_indices = json.boolean_or("negative_indices", target.negative_indices);
  target.mutation = json.boolean_or("mutation", target.mutation);
  target.widen_half_sums = json.boolean_or("widen_half_sums", target.widen_half_sums);
  if (const auto rank = json.find("max_rank")) {
    target.max_rank = rank->integer();
    if (target.max_rank < 3) rank->refuse("a target needs at least 3 dims, for an op along one dim among others");
  }
  target.normalize();
  return target;
}

Target load_target(const std::string& name_or_path, const Registry& registry) {
  if (auto target = built_in_target(name_or_path)) return std::move(*target);
  const Path path = name_or_path;
  if (std::error_code ignored; !path.has_extension() && !std::filesystem::exists(path, ignored)) {
    fail(ErrorKind::value,
         "'{}' is not 'prims', 'core-aten', 'accelerator', 'explicit', 'stablehlo', 'onnx' or a target file{}",
         name_or_path,
         suggestion(name_or_path, {"prims", "core-aten", "accelerator", "explicit", "stablehlo", "onnx", "onnx-plain",
                                   "onnx-tensorrt"}));
  }
  const auto file = read_file(path);
  Target target = within(name_or_path, [&] { return target_from_json(file->getBuffer(), registry); });
  if (target.name.empty()) target.name = path.stem().string();
  return target;
}

}  // namespace primref
