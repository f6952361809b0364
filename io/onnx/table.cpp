#include "table.h"

namespace primref::onnx {

namespace {

/// These parameters only repeat what an operand's shape says, so no row reads them.
constexpr auto kImpliedSizes = std::to_array<std::string_view>({"N", "C", "HxW"});

}  // namespace

const Table& table() {
  static const Table kTable = [] {
    Table made = emit::with_shared_rows<Function>();
    for (const auto add_family : {add_activations, add_checks, add_control_flow, add_detection, add_elementwise,
                                  add_indexing, add_movements, add_norms, add_pools, add_products, add_quantization,
                                  add_recurrences, add_reductions, add_resizing, add_transforms, add_trigonometry})
      add_family(made);
    return made;
  }();
  return kTable;
}

void add_layer(Table& table, std::string_view op, std::string_view type, std::function<Ssas(const Step&)> row) {
  table.add_with_results(op, [type, row = std::move(row)](const Step& s) {
    bool suits = is_floating(s.dtype()) && s.self().dtype == s.dtype() && s.f.takes(type, s.dtype()) &&
                 !same(product(s.shape()), 0);
    s.node.for_each_operand([&](const Tensor& operand) { suits = suits && !same(operand.numel(), 0); });
    for (const auto& [parameter, arg] : llvm::zip(s.node.op->signature.parameters, s.node.args)) {
      if (!llvm::is_contained(kImpliedSizes, parameter.name)) arg.for_each_symbol([&](const Size&) { suits = false; });
    }
    return suits ? row(s) : declined();
  });
}

}  // namespace primref::onnx
