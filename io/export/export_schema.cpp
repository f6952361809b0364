#include "export_schema.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/core/error.h>

namespace primref {
namespace {

/// In the order of DType.
constexpr auto kDTypeCodes =
    std::to_array<int64_t>({12, 1, 2, 3, 4, 5, 6, 13, 7, 8, 10, 11, 28, 34, 35, 29, 30, 31, 32});
/// In the order of MemoryFormat.
constexpr auto kMemoryFormatCodes = std::to_array<int64_t>({1, 4, 2, 3});

template <class Enum, class Codes>
Enum decode(const Codes& codes, int64_t code, std::string_view what) {
  const auto* found = llvm::find(codes, code);
  if (found == codes.end()) fail(ErrorKind::unsupported, "primref has no {} for the code {}", what, code);
  return static_cast<Enum>(found - codes.begin());
}

Size power(const Size& base, const Size& exponent) {
  if (exponent.value() < 0 || exponent.value() > 64)
    fail(ErrorKind::unsupported, "a size cannot have the exponent {}", exponent);
  return product(Shape(exponent.value(), base));
}

/// An operation on two sizes, under its names in Python and in SymPy.
struct Binary {
  std::string_view python;
  std::array<std::string_view, 3> sympy;
  Size (*apply)(const Size&, const Size&);
};

constexpr auto kBinaries = std::to_array<Binary>({
    {"_operator.add", {"Add"}, [](const Size& a, const Size& b) { return a + b; }},
    {"_operator.sub", {}, [](const Size& a, const Size& b) { return a - b; }},
    {"_operator.mul", {"Mul"}, [](const Size& a, const Size& b) { return a * b; }},
    {"_operator.floordiv", {"FloorDiv", "CleanDiv"}, floor_div},
    {"", {"CeilDiv"}, [](const Size& a, const Size& b) { return -floor_div(-a, b); }},
    {"_operator.mod", {"Mod", "PythonMod"}, mod},
    {"_operator.pow", {"Pow", "PowByNatural"}, power},
    {"_operator.lshift", {"LShift"}, [](const Size& a, const Size& b) { return a * power(2, b); }},
    {"_operator.rshift", {"RShift"}, [](const Size& a, const Size& b) { return floor_div(a, power(2, b)); }},
    {"torch.sym_min", {"Min"}, min},
    {"torch.sym_max", {"Max"}, max},
    {"_operator.and_", {"And"}, min},
    {"_operator.or_", {"Or"}, max},
    {"_operator.eq", {"Equality"}, [](const Size& a, const Size& b) { return (a == b).indicator(); }},
    {"_operator.ne", {"Unequality"}, [](const Size& a, const Size& b) { return (a != b).indicator(); }},
    {"_operator.ge", {"GreaterThan"}, [](const Size& a, const Size& b) { return (a >= b).indicator(); }},
    {"_operator.gt", {"StrictGreaterThan"}, [](const Size& a, const Size& b) { return (a > b).indicator(); }},
    {"_operator.le", {"LessThan"}, [](const Size& a, const Size& b) { return (a <= b).indicator(); }},
    {"_operator.lt", {"StrictLessThan"}, [](const Size& a, const Size& b) { return (a < b).indicator(); }},
});

Size fold(const Binary& binary, Sizes operands) {
  Size result = operands.front();
  for (const Size& operand : operands.drop_front()) result = binary.apply(result, operand);
  return result;
}

Size parse_call(llvm::StringRef& rest, llvm::function_ref<Size(std::string_view)> symbol, int depth) {
  const auto refuse = [&] {
    fail(ErrorKind::value, "cannot read the size expression at '{}'", std::string_view(rest.take_front(40)));
  };
  rest = rest.ltrim();
  if (int64_t value = 0; !rest.consumeInteger(10, value)) return value;
  const std::string_view name = rest.take_while(llvm::isAlnum);
  rest = rest.drop_front(name.size());
  if (name == "true" || name == "True" || name == "false" || name == "False") return name.size() == 4 ? 1 : 0;
  if (depth > 64 || !rest.consume_front("(")) refuse();
  if (name == "Symbol") {
    const llvm::StringRef inside = rest.split(')').first;
    rest = rest.split(')').second;
    return symbol(inside.split(',').first.trim("'\" "));
  }
  Shape operands;
  do {
    operands.push_back(parse_call(rest, symbol, depth + 1));
  } while (rest.consume_front(","));
  if (!rest.consume_front(")")) refuse();
  if (name == "Integer" || name == "Identity") return operands.front();
  if (name == "Not") return (operands.front() == 0).indicator();
  const auto* binary =
      llvm::find_if(kBinaries, [&](const Binary& known) { return llvm::is_contained(known.sympy, name); });
  if (name.empty() || binary == kBinaries.end()) fail(ErrorKind::unsupported, "sizes cannot use SymPy's {}", name);
  return fold(*binary, operands);
}

}  // namespace

DType dtype_from_code(int64_t code) { return decode<DType>(kDTypeCodes, code, "dtype"); }
int64_t code_of(DType dtype) { return kDTypeCodes[static_cast<size_t>(dtype)]; }
MemoryFormat memory_format_from_code(int64_t code) {
  return decode<MemoryFormat>(kMemoryFormatCodes, code, "memory format");
}
int64_t code_of(MemoryFormat format) { return kMemoryFormatCodes[static_cast<size_t>(format)]; }

Size parse_sympy(std::string_view text, llvm::function_ref<Size(std::string_view)> symbol) {
  llvm::StringRef rest = text;
  return parse_call(rest, symbol, 0);
}

std::optional<Size> fold_size_operator(std::string_view target, Sizes operands) {
  if (operands.size() == 1) {
    if (target == "_operator.neg") return -operands[0];
    if (target == "torch.sym_not") return (operands[0] == 0).indicator();
    if (target == "_operator.pos" || target == "torch.sym_int" || target == "math.trunc") return operands[0];
  }
  if (target == "torch.sym_ite" && operands.size() == 3) return choose(operands[0] != 0, operands[1], operands[2]);
  const auto* binary = llvm::find_if(kBinaries, [&](const Binary& known) { return known.python == target; });
  if (binary == kBinaries.end() || operands.size() != 2) return std::nullopt;
  return fold(*binary, operands);
}

}  // namespace primref
