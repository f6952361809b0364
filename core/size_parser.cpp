#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>
#include <primref/core/error.h>
#include <primref/core/size.h>

namespace primref {
namespace {

constexpr int kDeepestNesting = 64;

/// Recursive descent, with Python's precedence.
class SizeParser {
 public:
  SizeParser(std::string_view text, llvm::function_ref<Size(std::string_view)> symbol)
      : text_(text), rest_(text), symbol_(symbol) {}

  Size whole() {
    Size size = comparison();
    if (!rest_.trim().empty()) refuse("an operator");
    return size;
  }

 private:
  Size comparison() {
    Size left = sum();
    if (take("==")) return (left == sum()).indicator();
    if (take("!=")) return (left != sum()).indicator();
    if (take(">=")) return (left >= sum()).indicator();
    if (take("<=")) return (left <= sum()).indicator();
    if (take(">")) return (left > sum()).indicator();
    if (take("<")) return (left < sum()).indicator();
    return left;
  }

  Size sum() {
    for (Size size = product();;) {
      if (take("+")) {
        size += product();
      } else if (take("-")) {
        size = size - product();
      } else {
        return size;
      }
    }
  }

  Size product() {
    for (Size size = factor();;) {
      if (take("*")) {
        size *= factor();
      } else if (take("//")) {
        size = floor_div(size, factor());
      } else if (take("%")) {
        size = mod(size, factor());
      } else {
        return size;
      }
    }
  }

  Size factor() {
    if (++depth_ > kDeepestNesting) fail(ErrorKind::value, "a size is nested over {} deep", kDeepestNesting);
    Size size = atom();
    --depth_;
    return size;
  }

  Size atom() {
    rest_ = rest_.ltrim();
    if (int64_t value = 0; !rest_.consumeInteger(10, value)) return value;
    if (take("-")) return -factor();
    if (take("(")) return closed(comparison());
    const llvm::StringRef name =
        rest_.take_while([](char c) { return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c); });
    if (name.empty() || llvm::isDigit(name.front())) refuse("a 64-bit integer, a symbol or '('");
    rest_ = rest_.drop_front(name.size());
    if ((name != "min" && name != "max") || !take("(")) return symbol_(name);
    Size size = comparison();
    while (take(",")) size = Size::apply(name == "min" ? Size::Kind::min : Size::Kind::max, size, comparison());
    return closed(size);
  }

  Size closed(Size size) {
    if (!take(")")) refuse("')'");
    return size;
  }

  bool take(llvm::StringRef token) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(token);
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorKind::value, "the size '{}' needs {} at column {}", text_, expected, text_.size() - rest_.size() + 1);
  }

  std::string_view text_;
  llvm::StringRef rest_;
  llvm::function_ref<Size(std::string_view)> symbol_;
  int depth_ = 0;
};

}  // namespace

Size parse_size(std::string_view text, llvm::function_ref<Size(std::string_view)> symbol) {
  return SizeParser(text, symbol).whole();
}

}  // namespace primref
