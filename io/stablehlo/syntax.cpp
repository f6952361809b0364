#include "syntax.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/core/element.h>
#include <primref/core/error.h>

namespace primref::hlo {
namespace {

/// In the order of `DType`.
constexpr auto kElementTypes =
    std::to_array<std::string_view>({"i1",   "ui8",      "i8",     "i16",          "i32",          "i64",      "f16",
                                     "bf16", "f32",      "f64",    "complex<f32>", "complex<f64>", "ui16",     "ui32",
                                     "ui64", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ",   "f8E5M2FNUZ",   "f8E8M0FNU"});
static_assert(kElementTypes.size() == static_cast<size_t>(DType::complex32));

/// In the order of `Basic`.
// clang-format off
constexpr auto kBasicOps = std::to_array<std::string_view>({
    "add", "subtract", "multiply", "power", "atan2", "negate", "abs", "divide", "remainder", "maximum", "minimum",
    "and", "or", "xor", "not", "shift_left", "shift_right_logical", "shift_right_arithmetic",
    "floor", "ceil", "round_nearest_even", "exponential", "exponential_minus_one", "log", "log_plus_one", "sqrt",
    "rsqrt", "logistic", "sine", "cosine", "tanh", "convert", "bitcast_convert", "real", "imag", "complex", "select",
    "EQ", "NE", "LT", "LE", "GT", "GE"});
// clang-format on
static_assert(kBasicOps.size() == static_cast<size_t>(Basic::ge) + 1);

std::string float_attribute(double number) {
  return std::isfinite(number) ? fmt::format("{:#} : f64", number)
                               : fmt::format("0x{:016X} : f64", std::bit_cast<uint64_t>(number));
}

}  // namespace

std::string_view element_type_of(DType dtype) {
  if (dtype == DType::complex32) fail(ErrorKind::unsupported, "StableHLO has no {}", dtype);
  return kElementTypes[static_cast<size_t>(dtype)];
}

std::string type_of(DType dtype, Sizes shape) {
  std::string text = "tensor<";
  for (const Size& size : shape) (text += size.is_concrete() ? std::to_string(size.value()) : "?") += 'x';
  return (text += element_type_of(dtype)) += '>';
}

std::string types_of(llvm::ArrayRef<Ssa> values) {
  return joined(values, ", ", [](const Ssa& value) { return type_of(value); });
}

std::string names_of(llvm::ArrayRef<Ssa> values) {
  return joined(values, ", ", [](const Ssa& value) { return fmt::format("%{}", value.id); });
}

std::string declaration_of(const Ssa& value) { return names_of(value) + ": " + type_of(value); }

std::string_view name_of(Basic op) { return kBasicOps[static_cast<size_t>(op)]; }

std::string quoted(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (llvm::isPrint(c) && c != '"' && c != '\\') {
      literal += c;
    } else {
      literal += fmt::format("\\{:02X}", static_cast<unsigned char>(c));
    }
  }
  return literal + '"';
}

std::string array_of(const Ints& numbers) {
  return numbers.empty() ? "array<i64>" : fmt::format("array<i64: {}>", joined(numbers));
}

std::string literal_of(const Scalar& number, DType dtype) {
  std::array<std::byte, sizeof(Complex)> element{};
  store_scalar(element.data(), dtype, number);
  if (dtype == DType::boolean) return load<bool>(element.data(), dtype) ? "true" : "false";
  if (is_integer(dtype) && dtype != DType::uint64) return std::to_string(load<int64_t>(element.data(), dtype));
  if (is_floating(dtype) && std::isfinite(load<double>(element.data(), dtype)))
    return fmt::format("{:#}", load<double>(element.data(), dtype));
  return fmt::format("\"0x{}\"",
                     llvm::toHex(llvm::StringRef(reinterpret_cast<const char*>(element.data()), size_of(dtype))));
}

std::string attribute_of(const Value& value) {
  if (const auto* list = value.get_if<Value::List>()) return "[" + joined(*list, ", ", attribute_of) + "]";
  if (const auto* text = value.get_if<std::string>()) return hlo::quoted(*text);
  const auto* number = value.get_if<Scalar>();
  if (number == nullptr || !number->is_concrete()) return hlo::quoted(describe(value));
  if (number->category() == Category::boolean) return number->as<bool>() ? "true" : "false";
  if (number->category() == Category::integer) return fmt::format("{} : i64", number->as<int64_t>());
  const auto parts = number->as<Complex>();
  if (number->category() == Category::floating) return float_attribute(parts.real());
  return fmt::format("[{}, {}]", float_attribute(parts.real()), float_attribute(parts.imag()));
}

std::string location_of(const Node& node) {
  const std::string name = hlo::quoted(node.names.empty() ? node.op->name() : node.names.front());
  const auto [file, line] = llvm::StringRef(node.origin ? std::string_view(node.origin->source) : "").rsplit(':');
  unsigned number = 0;
  if (line.getAsInteger(10, number)) return fmt::format(" loc({})", name);
  return fmt::format(" loc({}({}:{}:0))", name, hlo::quoted(file), number);
}

}  // namespace primref::hlo
