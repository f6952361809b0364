#include "python_literal.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/io/json.h>

#include <cmath>

namespace primref {
namespace {

std::string real_literal(double value) {
  return std::isfinite(value) ? describe(Scalar(value)) : fmt::format("float(\"{}\")", describe(Scalar(value)));
}

std::string number_literal(const Scalar& number) {
  if (number.category() == Category::boolean) return number.as<bool>() ? "True" : "False";
  if (number.category() == Category::integer) return describe(number);
  const auto value = number.as<Complex>();
  if (number.category() == Category::floating) return real_literal(value.real());
  return fmt::format("complex({}, {})", real_literal(value.real()), real_literal(value.imag()));
}

}  // namespace

std::string python_literal(const Value& value, llvm::function_ref<std::string(const Value&)> named) {
  if (value.get_if<Tensor>() != nullptr || value.get_if<Value::Subgraph>() != nullptr) return named(value);
  if (const auto* number = value.get_if<Scalar>())
    return number->is_concrete() ? number_literal(*number) : describe(*number);
  if (const auto* list = value.get_if<Value::List>())
    return "[" + joined(*list, ", ", [&](const Value& item) { return python_literal(item, named); }) + "]";
  if (const auto* text = value.get_if<std::string>()) return json_string(*text);
  if (const auto* device = value.get_if<DeviceName>())
    return fmt::format("torch.device({})", json_string(device->name));
  if (value.get_if<LayoutName>() != nullptr) return "torch.strided";
  return value.is_none() ? "None" : "torch." + describe(value);
}

bool is_python_name(std::string_view text) {
  constexpr llvm::StringLiteral kKeywords =
      " False None True and as assert async await break class continue def del elif else except finally for from "
      "global if import in is lambda nonlocal not or pass raise return try while with yield ";
  return !text.empty() && !llvm::isDigit(text.front()) && !kKeywords.contains(fmt::format(" {} ", text)) &&
         llvm::all_of(text, [](char letter) { return llvm::isAlnum(letter) || letter == '_'; });
}

std::string keyword_argument(const std::string& name, const std::string& source) {
  return is_python_name(name) ? name + "=" + source : fmt::format("**{{{}: {}}}", json_string(name), source);
}

}  // namespace primref
