#include <primref/core/error.h>

namespace primref {

Error Error::within(std::string_view place) const { return {kind_, fmt::format("{}: {}", place, what())}; }

void vfail(ErrorKind kind, fmt::string_view message, fmt::format_args parts) {
  throw Error(kind, fmt::vformat(message, parts));
}

}  // namespace primref
