#include "table.h"

#include <primref/io/stablehlo.h>
#include <primref/refs/refs.h>

namespace primref {
namespace hlo {
namespace {

const Table& table() {
  static const Table kTable = [] {
    Table made;
    for (const auto add_family : {add_elementwise, add_movements, add_reductions, add_windows, add_control_flow})
      add_family(made);
    Target& target = made.target;
    target.name = "stablehlo";
    target.asserts = Asserts::output;
    target.data_dependent_sizes = false;
    for (const char* op : {"diagonal", "cumsum"}) target.remove(op);
    // XLA's power of integers looks at only a few bits of the exponent.
    using enum DType;
    target.limits["pow"].dtypes = {float16, bfloat16, float32, float64, complex64, complex128};
    return made;
  }();
  return kTable;
}

}  // namespace

Ssas Step::list(size_t position) const {
  Ssas values;
  for (const Tensor& tensor : arg<Tensors>(position)) values.push_back(f.value_of(tensor));
  return values;
}

void Table::add(std::string_view op, std::function<Ssa(const Step&)> emitter) {
  add_with_results(op, [emitter = std::move(emitter)](const Step& step) { return Ssas{emitter(step)}; });
}

void Table::add_with_results(std::string_view op, Emitter emitter) {
  emitters[&builtin_ops().at(op)] = std::move(emitter);
}

void Table::add_own(std::string_view op, std::function<Ssa(const Step&)> emitter, OpLimit limit) {
  add(op, std::move(emitter));
  target.ops.insert(&builtin_ops().at(op));
  target.limits[builtin_ops().at(op).family()] = std::move(limit);
}

Ssas emit(const Step& step) {
  const Op& op = *step.node.op;
  if (!op.is_known())
    fail(ErrorKind::unsupported, "{} is unknown to primref, so it has no StableHLO; give it a rule", op.name());
  const auto row = table().emitters.find(&op);
  if (step.f.module.kept.contains(&op) && op.regions.empty()) return emit_composite(step);
  return row != table().emitters.end() ? row->second(step) : emit_composite(step);
}

std::string combiner(Function& f, std::string_view op, DType dtype) {
  const Ssa element{"", dtype, {}};
  return f.region({element, element},
                  [&](llvm::ArrayRef<Ssa> pair) { return Ssas{op.empty() ? pair[1] : f.map(op, pair)}; });
}

}  // namespace hlo

Target stablehlo_target() { return hlo::table().target; }

}  // namespace primref
