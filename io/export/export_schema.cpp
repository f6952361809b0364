#include "export_schema.h"

#include <primref/core/error.h>

namespace primref {
namespace {

/// In the order of DType.
constexpr auto kDTypeCodes =
    std::to_array<int64_t>({12, 1, 2, 3, 4, 5, 6, 13, 7, 8, 10, 11, 28, 34, 35, 29, 30, 31, 32, 33, 9});
/// In the order of MemoryFormat.
constexpr auto kMemoryFormatCodes = std::to_array<int64_t>({1, 4, 2, 3});

template <class Enum, class Codes>
Enum decode(const Codes& codes, int64_t code, std::string_view what) {
  const auto* found = llvm::find(codes, code);
  if (found == codes.end()) fail(ErrorKind::unsupported, "primref has no {} for the code {}", what, code);
  return static_cast<Enum>(found - codes.begin());
}

}  // namespace

DType dtype_from_code(int64_t code) { return decode<DType>(kDTypeCodes, code, "dtype"); }
int64_t code_of(DType dtype) { return kDTypeCodes[static_cast<size_t>(dtype)]; }
MemoryFormat memory_format_from_code(int64_t code) {
  return decode<MemoryFormat>(kMemoryFormatCodes, code, "memory format");
}
int64_t code_of(MemoryFormat format) { return kMemoryFormatCodes[static_cast<size_t>(format)]; }

}  // namespace primref
