// The part of the op reference that specifies the explicit prims. The reference backend runs each example.
#include <llvm/ADT/StringExtras.h>
#include <primref/core/elements.h>
#include <primref/decomp/explicit_form.h>
#include <primref/prims/random.h>
#include <primref/refs/refs.h>
#include <primref/runtime/eager_builder.h>

#include "commands.h"

namespace primref::cli {
namespace {

std::string nested_list(const Tensor& tensor, Ints position = {}) {
  if (std::ssize(position) < tensor.rank()) {
    const auto item = [&](int64_t i) {
      Ints longer = position;
      longer.push_back(i);
      return nested_list(tensor, longer);
    };
    return "[" + joined(iota(tensor.size(std::ssize(position)).value()), ", ", item) + "]";
  }
  const Scalar element = Elements(tensor).scalar(position);
  return is_floating(tensor.dtype()) ? fmt::format("{:.4g}", element.as<double>()) : describe(element);
}

std::string shown(const Value& value) {
  return describe(value,
                  [](const Tensor& tensor) { return fmt::format("{}({})", tensor.dtype(), nested_list(tensor)); });
}

std::string executed_example(const ExplicitPrim& prim) {
  if (prim.example == nullptr) return "";
  const Args args = prim.example();
  const std::string call = fmt::format("`({})`", joined(args, ", ", shown));
  const RandomStream stream(0);
  EagerBuilder builder(reference_backend());
  try {
    return fmt::format("{} gives `{}`", call, joined(builder.call(builtin_ops().at(prim.op), args), ", ", shown));
  } catch (const Error& error) {
    if (!builtin_ops().at(prim.op).is_assert()) throw;
    return call + " refuses";
  }
}

}  // namespace

std::string explicit_reference(const std::vector<const Op*>& ops) {
  std::string rows;
  for (const ExplicitPrim& prim : explicit_prims()) {
    const Op& op = builtin_ops().at(prim.op);
    if (!llvm::is_contained(ops, &op)) continue;
    const std::string parameters = joined(op.signature.parameters, ", ", [](const Parameter& one) { return one.name; });
    const std::string meaning =
        joined(llvm::split(prim.specification, '|'), "\\|", [](llvm::StringRef part) { return part.str(); });
    rows += fmt::format("| `{}({})` | {} | {} |\n", prim.op, parameters, meaning, executed_example(prim));
  }
  if (rows.empty()) return "";
  return "\n## The explicit prims\n\n"
         "These are all the ops of [the explicit form](explicit.md). The operands of an elementwise op have one dtype "
         "and the\n"
         "result's shape. Integers wrap around, and floats follow IEEE 754 within [the bounds](conformance.md#bounds). "
         "An argument\n"
         "that a row does not mention has its default value. The reference backend has computed each example.\n\n"
         "| Op | Specification | Example |\n|---|---|---|\n" +
         rows;
}

}  // namespace primref::cli
