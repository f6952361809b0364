// Lets fmt print primref's types, and builds the small phrases that messages share.
#pragma once

#include <fmt/format.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>

#include <string>
#include <string_view>

namespace primref {

namespace lookup {
// Hides every other overload, so that only those beside the argument's own type are found.
void describe() = delete;
/// A type that has a `describe` overload can be an argument of `fmt::format`.
template <class T>
concept Describable = requires(const T& value) {
  describe(value);
};
}  // namespace lookup

template <class Range, class Print>
std::string joined(const Range& items, std::string_view separator, Print print) {
  std::string text;
  std::string_view gap;
  for (const auto& item : items) {
    text += gap;
    text += print(item);
    gap = separator;
  }
  return text;
}

template <class Range>
std::string joined(const Range& items, std::string_view separator = ", ") {
  return joined(items, separator, [](const auto& item) { return fmt::format("{}", item); });
}

/// "1 node", "3 nodes".
std::string counted(size_t count, std::string_view noun);

/// "; did you mean 'x'?" for the candidate nearest to a misspelt name, or nothing if none is near.
std::string suggestion(std::string_view misspelt, llvm::ArrayRef<std::string_view> candidates);

/// fmt's formatter of text, compiled once and not in every file that prints a value.
class TextFormatter : public fmt::formatter<std::string_view> {
 public:
  template <class Context>
  constexpr const char* parse(Context& context) {
    return std::is_constant_evaluated() ? Base::parse(context) : parse_at_run_time(context);
  }

 protected:
  fmt::format_context::iterator write(std::string_view text, fmt::format_context& context) const;
  template <class Context>
  auto write(std::string_view text, Context& context) const {
    return Base::format(text, context);
  }

 private:
  using Base = fmt::formatter<std::string_view>;
  const char* parse_at_run_time(fmt::format_parse_context& context);
};

}  // namespace primref

template <primref::lookup::Describable T>
struct fmt::formatter<T> : primref::TextFormatter {
  template <class Context>
  auto format(const T& value, Context& context) const {
    return write(describe(value), context);
  }
};
