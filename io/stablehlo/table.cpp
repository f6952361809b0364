#include "table.h"

#include <primref/io/stablehlo.h>

namespace primref {

const hlo::Table& hlo::table() {
  static const Table kTable = [] {
    Table made = emit::with_shared_rows<Function>();
    for (const auto add_family :
         {add_numerics, add_movements, add_products, add_scans, add_windows, add_control_flow, add_composites})
      add_family(made);
    Target& target = made.target;
    target.name = "stablehlo";
    target.asserts = Asserts::output;
    target.data_dependent_sizes = false;
    target.remove("diagonal");
    // XLA's power of integers looks at only a few bits of the exponent.
    using enum DType;
    target.limits["pow"].dtypes = {float16, bfloat16, float32, float64, complex64, complex128};
    return made;
  }();
  return kTable;
}

Target stablehlo_target() { return hlo::table().target; }

}  // namespace primref
