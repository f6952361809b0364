#include <llvm/ADT/StringRef.h>
#include <primref/core/text.h>

#include <algorithm>
#include <climits>

namespace primref {

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string suggestion(std::string_view misspelt, llvm::ArrayRef<std::string_view> candidates) {
  std::string_view nearest;
  const unsigned furthest = 2 + static_cast<unsigned>(misspelt.size() / 8);
  unsigned best = UINT_MAX;
  const std::string lowered = llvm::StringRef(misspelt).lower();
  for (const std::string_view candidate : candidates) {
    const std::string other = llvm::StringRef(candidate).lower();
    const unsigned distance = llvm::StringRef(lowered).edit_distance(other, true, furthest);
    if (distance > furthest) continue;
    // Swapped letters count as two edits, but are likelier than any other two.
    const unsigned cost = 2 * distance + (std::ranges::is_permutation(lowered, other) ? 0 : 1);
    if (cost < best) {
      best = cost;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : fmt::format("; did you mean '{}'?", nearest);
}

const char* TextFormatter::parse_at_run_time(fmt::format_parse_context& context) { return Base::parse(context); }

fmt::format_context::iterator TextFormatter::write(std::string_view text, fmt::format_context& context) const {
  return Base::format(text, context);
}

}  // namespace primref
