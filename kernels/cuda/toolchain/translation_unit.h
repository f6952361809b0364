// From generated sources to the text that a compiler gets.
#pragma once

#include <string>
#include <string_view>

namespace primref::cuda {

/// device/generated.h with all that it includes. A translation unit starts with it.
std::string_view prelude();

/// One source's part of a translation unit, with `entry` as the name of its kernel. It has a namespace of its own, in
/// which the functors hide the C library's functions of the same names.
std::string enclosed(std::string_view source, std::string_view entry);

}  // namespace primref::cuda
