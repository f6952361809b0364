// Ops whose signatures come from the table of PyTorch's schemas.
#include <primref/core/elements.h>
#include <primref/graph/schemas.h>

#include "families.h"

namespace primref {

Op declared(std::string_view name, std::string doc, Stage rule) {
  const size_t colons = name.find("::");
  const std::string full = colons == std::string_view::npos
                               ? fmt::format("aten.{}", name)
                               : fmt::format("{}.{}", name.substr(0, colons), name.substr(colons + 2));
  const std::string_view line = pytorch_schema(full);
  if (line.empty()) fail(ErrorKind::defect, "PyTorch has no op {}", full);
  Op op{.signature = line.substr(0, line.find(" # ")), .doc = std::move(doc), .rule = std::move(rule)};
  if (has_tag(line, "pointwise") && !op.signature.returns_view()) op.kind = OpKind::elementwise;
  if (has_tag(line, "reduction")) op.kind = OpKind::reduction;
  if (has_tag(line, "maybe_aliasing_or_mutating")) op.aliasing = Aliasing::view;
  if (has_tag(line, "nondeterministic_seeded")) op.is_random = [](const Args&) { return true; };
  return op;
}

Op& add_declared(Registry& ops, std::string_view name, std::string doc, Stage rule) {
  return add_composite(ops, declared(name, std::move(doc), std::move(rule)));
}

Op& add_planned(Registry& ops, std::string_view name, std::string doc, Stage meta, Stage rule) {
  Op op = declared(name, std::move(doc), std::move(rule));
  op.meta = std::move(meta);
  return ops.add(std::move(op));
}

double sum_of_magnitudes(const Call& call) {
  double total = 0;
  for (const Complex value : values_of<Complex>(call.args.front().tensor())) total += std::abs(value);
  return std::isfinite(total) ? total : 0;
}

void add_each(Registry& ops, std::initializer_list<std::string_view> names, const std::string& doc, const Stage& rule) {
  for (const std::string_view name : names) add_declared(ops, name, doc, rule);
}

}  // namespace primref
