// The built-in profiles, which are the files in targets/onnx/.
#pragma once

#include <primref/io/onnx.h>

namespace primref::onnx {

/// Null unless that is the name of a built-in profile.
const OnnxProfile* built_in_profile(std::string_view name);

}  // namespace primref::onnx
