#pragma once

#include <primref/core/text.h>

#include <stdexcept>
#include <string>

namespace primref {

/// The first four are an op's refusals, named after the exception that PyTorch raises.
enum class ErrorKind {
  runtime,
  index,
  value,
  type,
  unsupported,  ///< The call may be valid, but this backend or target has no way to do it.
  system,       ///< A file, memory or a device failed.
  defect,       ///< A rule or a kernel contradicts its op's definition.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }
  bool is_refusal() const { return kind_ <= ErrorKind::type; }

  /// The same error, as "place: message".
  Error within(std::string_view place) const;

 private:
  ErrorKind kind_;
};

/// As `fmt::vformat` is to `fmt::format`: the part of `fail` that is compiled only once.
[[noreturn, gnu::cold]] void vfail(ErrorKind kind, fmt::string_view message, fmt::format_args parts);

template <class... Parts>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Parts&...> message, const Parts&... parts) {
  vfail(kind, message, fmt::make_format_args(parts...));
}

template <class... Parts>
[[noreturn]] void fail(fmt::format_string<const Parts&...> message, const Parts&... parts) {
  vfail(ErrorKind::runtime, message, fmt::make_format_args(parts...));
}

/// Runs `work`, and says where any error of its happened.
template <class Work>
decltype(auto) within(std::string_view place, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw error.within(place);
  }
}

}  // namespace primref
