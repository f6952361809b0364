// Compiled code in primref/kernels of the user's cache folder, $XDG_CACHE_HOME or ~/.cache. The cache never causes an
// error: an entry that is damaged is missing, and one that cannot be written is not kept.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace primref::cuda {

/// A name for all that decides an entry's contents, in hexadecimal digits.
std::string cache_key(std::initializer_list<std::string_view> parts);

std::optional<std::string> read_cached(const std::string& key);
void write_cached(const std::string& key, std::string_view contents);

}  // namespace primref::cuda
