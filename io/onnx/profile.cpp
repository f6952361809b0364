#include "profile.h"

#include <primref/io/graph_io.h>
#include <primref/io/json.h>
#include <primref/io/known_keys.h>
#include <primref/io/value_json.h>

namespace primref {
namespace {

/// In the order of `OnnxDefect`.
constexpr auto kDefectNames = std::to_array<std::string_view>(
    {"division_overflow", "dropped_nans", "float64_sine", "integer_reductions", "scale_fusions", "scatter_nd_reduction",
     "sigmoid_tail", "where_zero_sign", "zero_points"});

constexpr std::string_view kDefaultProfile =
#include "onnx_runtime.json.inc"
    ;
constexpr std::string_view kPlainProfile =
#include "onnx_plain.json.inc"
    ;
constexpr std::string_view kTensorRtProfile =
#include "onnx_tensorrt.json.inc"
    ;

/// The profile is parsed when first needed.
template <const std::string_view& kText>
const OnnxProfile* profile_in() {
  static const OnnxProfile kProfile = onnx_profile_from_json(kText);
  return &kProfile;
}

OnnxDefect read_defect(const Json& json) {
  const auto* found = llvm::find(kDefectNames, json.string());
  if (found == kDefectNames.end())
    json.refuse("'{}' is no defect that primref can work around; those are {}", json.string(), joined(kDefectNames));
  return static_cast<OnnxDefect>(found - kDefectNames.begin());
}

/// Changes the profile by what a target file's `onnx` key says.
void read_runtime(const Json& json, OnnxProfile& profile) {
  refuse_unknown_keys(json, "a runtime of ONNX", {"operators", "without", "defects", "max_top_k"});
  for (const Json& group : json.items_or_none("operators")) {
    refuse_unknown_keys(group, "a group of operators", {"names", "dtypes"});
    DTypeSet dtypes;
    for (const Json& dtype : group["dtypes"].items()) dtypes.insert(read_dtype(dtype));
    for (const Json& name : group["names"].items()) profile.operators[name.string()] = dtypes;
  }
  for (const Json& name : json.items_or_none("without")) {
    if (!profile.operators.erase(name.string())) name.refuse("the profile has no operator {}", name.string());
  }
  if (const auto defects = json.find("defects")) {
    profile.defects.clear();
    for (const Json& defect : defects->items()) profile.defects.insert(read_defect(defect));
  }
  if (const auto most = json.find("max_top_k")) profile.max_top_k = most->integer();
}

/// Null unless the target file starts from a built-in profile.
const OnnxProfile* base_of(const Json& file) {
  for (const Json& op : file["ops"].items()) {
    if (const OnnxProfile* base = onnx::built_in_profile(op.string())) return base;
  }
  return nullptr;
}

}  // namespace

const OnnxProfile* onnx::built_in_profile(std::string_view name) {
  if (name == "onnx") return profile_in<kDefaultProfile>();
  if (name == "onnx-plain") return profile_in<kPlainProfile>();
  return name == "onnx-tensorrt" ? profile_in<kTensorRtProfile>() : nullptr;
}

OnnxProfile onnx_profile_from_json(std::string_view text, const Registry& ops) {
  Target target = target_from_json(text, ops);
  if (!target.is_explicit || target.asserts == Asserts::output)
    fail(ErrorKind::value, "a target for ONNX must start from 'onnx' or 'explicit', and keep or drop its asserts");
  const JsonDocument document(text);
  const std::optional<Json> runtime = document.root().find("onnx");
  const OnnxProfile* base = base_of(document.root());
  if (base == nullptr && !(runtime && runtime->find("operators"))) base = onnx::built_in_profile("onnx");
  OnnxProfile profile = base != nullptr ? *base : OnnxProfile();
  profile.target = std::move(target);
  if (runtime) read_runtime(*runtime, profile);
  return profile;
}

OnnxProfile load_onnx_profile(const std::string& name_or_path, const Registry& ops) {
  if (const OnnxProfile* built_in = onnx::built_in_profile(name_or_path)) return *built_in;
  const std::string name = load_target(name_or_path, ops).name;
  if (std::error_code ignored; !std::filesystem::is_regular_file(name_or_path, ignored))
    fail(ErrorKind::value, "ONNX is written for 'onnx', 'onnx-plain', 'onnx-tensorrt' or a target file, not '{}'",
         name);
  const auto file = read_file(name_or_path);
  OnnxProfile profile = within(name_or_path, [&] { return onnx_profile_from_json(file->getBuffer(), ops); });
  profile.target.name = name;
  return profile;
}

}  // namespace primref
