// The table from op to StableHLO. Each family of ops fills in its rows.
#pragma once

#include <primref/decomp/target.h>

#include "function.h"

namespace primref::hlo {

/// One node on its way out.
struct Step {
  Ssa x(size_t position = 0) const { return f.value_of(node.args[position].tensor()); }
  Ssas list(size_t position) const;
  template <class T>
  T arg(size_t position) const {
    return unpack<T>(node.args[position]);
  }
  /// Of the first result.
  DType dtype() const { return node.results.front().tensor().dtype(); }
  const Shape& shape() const { return node.results.front().tensor().shape(); }

  Function& f;
  const Node& node;
};

/// Without this, a GPU or a TPU multiplies float32 in fewer bits.
inline constexpr std::string_view kFullPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

using Emitter = std::function<Ssas(const Step&)>;

struct Table {
  /// For a prim of the explicit form.
  void add(std::string_view op, std::function<Ssa(const Step&)> emitter);
  void add_with_results(std::string_view op, Emitter emitter);
  /// For an op that stays because StableHLO has its like, as long as the call is within the limit.
  void add_own(std::string_view op, std::function<Ssa(const Step&)> emitter, OpLimit limit = {});

  llvm::DenseMap<const Op*, Emitter> emitters;
  Target target = Target::explicit_form();
};

void add_elementwise(Table& table);
void add_movements(Table& table);
void add_reductions(Table& table);
void add_windows(Table& table);
void add_control_flow(Table& table);

/// The node's tensor results. An op that is kept, or that has no row, becomes a composite.
Ssas emit(const Step& step);
Ssas emit_composite(const Step& step);

/// The text of a region that combines two elements by one op.
std::string combiner(Function& f, std::string_view op, DType dtype);

}  // namespace primref::hlo
