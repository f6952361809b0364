#include <llvm/ADT/StringRef.h>
#include <primref/core/text.h>

namespace primref {

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string suggestion(std::string_view misspelt, llvm::ArrayRef<std::string_view> candidates) {
  std::string_view nearest;
  unsigned limit = 3 + static_cast<unsigned>(misspelt.size() / 8);
  const std::string lowered = llvm::StringRef(misspelt).lower();
  for (const std::string_view candidate : candidates) {
    const unsigned distance = llvm::StringRef(lowered).edit_distance(llvm::StringRef(candidate).lower(), true, limit);
    if (distance < limit) {
      limit = distance;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : fmt::format("; did you mean '{}'?", nearest);
}

}  // namespace primref
