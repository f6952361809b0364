// Sizes as text, in Python's syntax.
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringExtras.h>
#include <primref/core/scalar.h>

#include <cmath>

#include "functions.h"

namespace primref {
namespace {

using Kind = Size::Kind;
/// Whether long parts go by their names.
enum class Style : bool { in_brief, in_full };

constexpr int kAtom = 4;

bool is_infix(const SizeFunction& function) { return !llvm::isAlpha(function.name.front()); }

/// How tightly an expression binds, as in Python, except that a quotient is always bracketed inside a product.
int precedence(const Size& size, Style style) {
  constexpr std::array kLevels{kAtom, kAtom, 1, 3, 2, 2, kAtom, kAtom, 0, 0, 0};
  if (size.is_long() && style == Style::in_brief) return kAtom;
  if (size.kind() == Kind::call) return is_infix(*Expression::of(size).function) ? 0 : kAtom;
  return kLevels[static_cast<size_t>(size.kind())];
}

std::string node_text(const Expression& node, Style style);

std::string bracketed(const Size& size, int needed, Style style) {
  const bool is_ready = style == Style::in_brief || size.is_concrete() || !Expression::of(size).has_long_part;
  std::string text = is_ready ? brief(size) : node_text(Expression::of(size), style);
  return precedence(size, style) < needed ? "(" + text + ")" : text;
}

std::string sum_text(llvm::ArrayRef<Size> terms, Style style) {
  std::string text = bracketed(terms.front(), 2, style);
  for (const Size& term : terms.drop_front()) {
    const std::string next = bracketed(term, 2, style);
    const bool is_negated = next.front() == '-' && precedence(term, style) > 2;
    text += is_negated ? " - " + next.substr(1) : " + " + next;
  }
  return text;
}

std::string call_text(const Expression& node, Style style) {
  const SizeFunction& function = *node.function;
  llvm::SmallVector<std::string, 3> parts;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Scalar number = argument_of(node, i);
    if (!number.is_concrete()) {
      parts.push_back(bracketed(node.operands[i], is_infix(function) ? kAtom : 0, style));
      continue;
    }
    const auto value = number.as<double>();
    std::string text = std::isfinite(value) ? describe(number)
                       : std::isnan(value)  ? "math.nan"
                       : value > 0          ? "math.inf"
                                            : "-math.inf";
    parts.push_back(text.front() == '-' && is_infix(function) ? "(" + text + ")" : text);
  }
  if (is_infix(function)) return fmt::format("{} {} {}", parts[0], function.name, parts[1]);
  return fmt::format("{}({})", function.name, joined(parts));
}

std::string node_text(const Expression& node, Style style) {
  const llvm::ArrayRef<Size> operands = node.operands;
  const auto list = [&](llvm::ArrayRef<Size> parts, std::string_view sign, int needed) {
    return joined(parts, sign, [&](const Size& part) { return bracketed(part, needed, style); });
  };
  switch (node.kind) {
    case Kind::symbol:
      return node.text;
    case Kind::sum:
      return sum_text(operands, style);
    case Kind::product:
      return same(operands.front(), -1) ? "-" + list(operands.drop_front(), "*", kAtom) : list(operands, "*", kAtom);
    case Kind::floor_div:
      return list(operands, "//", kAtom);
    case Kind::mod:
      return list(operands, "%", kAtom);
    case Kind::min:
      return "min(" + list(operands, ", ", 0) + ")";
    case Kind::max:
      return "max(" + list(operands, ", ", 0) + ")";
    case Kind::ge:
      return list(operands, " >= ", 1);
    case Kind::call:
      return call_text(node, style);
    default:
      return list(operands, node.kind == Kind::eq ? " == " : " != ", 1);
  }
}

/// Whether the text without names is of a length that others can be expected to parse.
bool fits_in_full(const Size& size) {
  constexpr int64_t kDeepest = 64;
  int64_t parts_left = 8192;
  if (depth_of(size) > kDeepest) return false;
  size.walk([&](const Size&) { return --parts_left > 0; }, [](const Size&) {});
  return parts_left > 0;
}

}  // namespace

std::string text_of(const Expression& node) { return node_text(node, Style::in_brief); }

std::string Size::definition() const { return is_concrete() ? brief(*this) : text_of(expression()); }

std::string brief(const Size& size) {
  return size.is_concrete() ? std::to_string(size.value_) : size.expression().text;
}

std::string describe(const Size& size) {
  if (size.is_concrete() || !size.expression().has_long_part) return brief(size);
  if (fits_in_full(size)) return node_text(size.expression(), Style::in_full);
  std::string text;
  llvm::DenseSet<Fingerprint> seen;
  size.walk([&](const Size& part) { return seen.insert(part.expression().fingerprint).second; },
            [&](const Size& part) {
              if (part.is_long()) text += fmt::format("{} = {}; ", part, part.definition());
            });
  return text + brief(size);
}

}  // namespace primref
