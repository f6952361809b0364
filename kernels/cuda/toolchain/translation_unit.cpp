#include "translation_unit.h"

#include <fmt/format.h>

namespace primref::cuda {

std::string_view prelude() {
  return
#include "prelude.inc"
      ;
}

std::string enclosed(std::string_view source, std::string_view entry) {
  constexpr std::string_view kInclude = R"(#include "device/generated.h")";
  std::string body(source);
  if (const size_t at = body.find(kInclude); at != std::string::npos) body.erase(at, kInclude.size());
  return fmt::format(R"(
namespace primref::cuda::of_{0} {{
using namespace primref::functors;
#define PRIMREF_ENTRY {0}
#line 1 "{0}"
{1}
#undef PRIMREF_ENTRY
}}
)",
                     entry, body);
}

}  // namespace primref::cuda
