#include <primref/io/graph_io.h>
#include <primref/io/value_json.h>

namespace primref {
namespace {

constexpr auto kKeys = std::to_array<std::string_view>(
    {"ops", "without", "unknown_ops", "index_dtypes", "masks", "negative_indices", "mutation", "widen_half_sums"});

/// Other keys are passed over, but a misspelt limit that went unnoticed would give a graph that doesn't fit.
void refuse_misspelt_keys(const Json& json) {
  for (const auto& [key, value] : json.members()) {
    if (llvm::is_contained(kKeys, key) || key.size() < 4 || key == "name") continue;
    const std::string hint = suggestion(key, llvm::ArrayRef<std::string_view>(kKeys).drop_front());
    if (!hint.empty()) json.refuse("a target has no key \"{}\"{}", key, hint);
  }
}

std::optional<Target> built_in_target(std::string_view name) {
  if (name == "prims") return Target::prims();
  if (name == "core-aten") return Target::core_aten();
  return std::nullopt;
}

}  // namespace

Target target_from_json(std::string_view text) {
  const JsonDocument document(text);
  const Json json = document.root();
  json.require_format("primref.target", 1);
  refuse_misspelt_keys(json);
  const std::vector<Json> ops = json["ops"].items();
  const auto is_built_in = [](const Json& op) { return built_in_target(op.string()).has_value(); };
  if (llvm::count_if(ops, is_built_in) > 1) json["ops"].refuse("a target can start from only one built-in set");
  const auto base = llvm::find_if(ops, is_built_in);
  Target target = base != ops.end() ? *built_in_target(base->string()) : Target();
  target.name = json.string_or("name");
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
  target.masks = json.boolean_or("masks", target.masks);
  target.negative_indices = json.boolean_or("negative_indices", target.negative_indices);
  target.mutation = json.boolean_or("mutation", target.mutation);
  target.widen_half_sums = json.boolean_or("widen_half_sums", target.widen_half_sums);
  return target;
}

Target load_target(const std::string& name_or_path) {
  if (auto target = built_in_target(name_or_path)) return std::move(*target);
  const Path path = name_or_path;
  if (std::error_code ignored; !path.has_extension() && !std::filesystem::exists(path, ignored)) {
    fail(ErrorKind::value, "'{}' is not 'prims', 'core-aten' or a target file{}", name_or_path,
         suggestion(name_or_path, {"prims", "core-aten"}));
  }
  const auto file = read_file(path);
  Target target = within(name_or_path, [&] { return target_from_json(file->getBuffer()); });
  if (target.name.empty()) target.name = path.stem().string();
  return target;
}

}  // namespace primref
