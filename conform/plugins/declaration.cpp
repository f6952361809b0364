#include <primref/conform/declaration.h>
#include <primref/io/value_json.h>
#include <primref/refs/refs.h>

#include "check/sparse_storage.h"

namespace primref {
namespace {

DTypeSet read_dtypes(const Json& json, std::string_view key) {
  DTypeSet dtypes;
  for (const Json& item : json.items_or_none(key)) dtypes.insert(read_dtype(item));
  return dtypes;
}

/// A full name gives one overload. A name such as "aten.index_add_" gives every overload that has no `out`.
std::vector<std::string> overloads_named(const Json& json) {
  const std::string& name = json.string();
  if (name == "getitem" || name == "setitem") return {name};
  llvm::StringRef base = name;
  base.consume_front("aten.");
  std::vector<std::string> names;
  for (const Op* op : json.here([&] { return builtin_ops().matching(name); })) {
    if (base.contains('.') || (op->signature.base == base && !op->signature.has_out())) names.push_back(op->name());
  }
  return names;
}

BoundOverride read_override(const Json& json) {
  const auto amount = [&](std::string_view key) {
    const double value = json.find(key) ? json[key].number().as<double>() : 0;
    if (value < 0) json.refuse("{} is negative", key);
    return value;
  };
  const std::string op(json.here([&] { return builtin_ops().matching(json["op"].string()).front()->family(); }));
  return {op, json.find("dtype") ? std::optional(read_dtype(json["dtype"])) : std::nullopt, amount("ulps"),
          amount("atol"), json.boolean_or("rounds_each_step", false)};
}

/// Whether a tensor of this parameter and dtype holds labels, lengths, positions or a mask. The op fixes such a
/// tensor's dtype, so the backend's declared dtypes do not apply.
bool is_bookkeeping(const Parameter& parameter, DType dtype) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"target",      "targets",         "mask",           "condition",  "offsets",  "offs",     "lengths",
       "batch_sizes", "indices",         "index",          "sorter",     "repeats",  "sections", "pivots",
       "info",        "zero_point",      "zero_points",    "offset2bag", "bag_size", "fweights", "_on",
       "argmax",      "channel_mapping", "growth_tracker", "reserve"});
  const auto is_named = [&](std::string_view ending) { return parameter.name.ends_with(ending); };
  return is_exact(dtype) && llvm::any_of(kEndings, is_named);
}

Declaration read_declaration(const Json& json) {
  Declaration declared{.name = json.string_or("name"),
                       .dtypes = read_dtypes(json, "dtypes"),
                       .index_dtypes = read_dtypes(json, "index_dtypes"),
                       .strided = json.boolean_or("strided", true)};
  declared.huge_strides = json.boolean_or("huge_strides", true);
  declared.target = json.string_or("target");
  if (json.find("ops")) declared.ops.emplace();
  for (const Json& entry : json.items_or_none("ops")) {
    const DTypeSet own = entry.is_object() ? read_dtypes(entry, "dtypes") : DTypeSet();
    for (const std::string& name : overloads_named(entry.is_object() ? entry["op"] : entry))
      (*declared.ops)[name] = own;
  }
  if (const auto seconds = json.find("timeout")) declared.timeout = seconds->number().as<double>();
  if (declared.timeout <= 0) json.refuse("the timeout must be positive");

  std::vector<std::string> off;
  for (const Json& item : json.items_or_none("without_checks")) off.push_back(item.string());
  if (!declared.strided) off.insert(off.end(), {"strides", "aliasing"});
  declared.checks.flushes_subnormals = json.boolean_or("flushes_subnormals", false);
  declared.checks.uses_tf32 = json.boolean_or("uses_tf32", false);
  declared.checks.off = parse_optional_checks(off);
  for (const Json& item : json.items_or_none("bounds")) declared.checks.overrides.push_back(read_override(item));
  return declared;
}

}  // namespace

Declaration Declaration::from_json(std::string_view text) {
  return within("the backend's declaration", [&] { return read_declaration(JsonDocument(text).root()); });
}

std::optional<std::string> Declaration::why_not(const Invocation& call) const {
  if (!has_op(call.op)) return fmt::format("the backend does not declare {}", call.op);
  if (!huge_strides && llvm::any_of(call.tensors(), has_huge_strides)) return "the backend takes no huge strides";
  const DTypeSet own = ops ? ops->lookup(call.op) : DTypeSet();
  std::optional<std::string> reason;
  const auto require = [&](DType dtype, bool is_index) {
    const DTypeSet allowed = is_index ? index_dtypes : own.empty() ? dtypes : own;
    if (!allowed.empty() && !allowed.contains(dtype))
      reason = fmt::format("the backend does not declare {}{}", dtype, is_index ? " indices" : "");
  };
  const Op* op = call.definition();
  for (size_t i = 0; i < call.args.size() + call.kwargs.size(); ++i) {
    const Value& arg = i < call.args.size() ? call.args[i] : call.kwargs[i - call.args.size()].second;
    const Parameter* parameter =
        op != nullptr && i < op->signature.parameters.size() ? &op->signature.parameters[i] : nullptr;
    arg.for_each_tensor([&](const Tensor& tensor) {
      if (parameter == nullptr) return require(tensor.dtype(), false);
      if (parameter->name == op->indices.name) return require(tensor.dtype(), true);
      // The op fixes the dtype of such an `out`: a comparison writes bools, and a search writes positions.
      const bool is_answer = parameter->is_keyword_only && llvm::is_contained(op->signature.writes, i) &&
                             DTypeSet{DType::boolean, DType::int32, DType::int64}.contains(tensor.dtype());
      if (!is_answer && !is_bookkeeping(*parameter, tensor.dtype())) require(tensor.dtype(), false);
    });
    if (const auto* asked = arg.get_if<DType>()) require(*asked, false);
  }
  for (const Subscript& item : call.key) {
    if (const auto* index = item.get_if<Tensor>()) require(index->dtype(), true);
  }
  return reason;
}

}  // namespace primref
