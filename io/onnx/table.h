// The table from op to ONNX. Each family of ops fills in its rows.
//
// A row may decline a call by returning an absent value. The op's rule is then written in its place, as it is for an op
// without a row. So a profile can list any op, and can leave out any operator that only saves work.
#pragma once

#include "emit/table.h"
#include "function.h"

namespace primref::onnx {

using Step = emit::Step<Function>;
using Table = emit::Table<Function>;

const Table& table();

/// For an op that stays whole as the operator `type`. The row gets only the calls in floats that the runtime takes,
/// without a tensor that is always empty, and without symbols among the other arguments.
void add_layer(Table& table, std::string_view op, std::string_view type, std::function<Ssas(const Step&)> row);
/// What such a row returns to decline.
inline Ssas declined() { return {Ssa()}; }

void add_activations(Table& table);
void add_checks(Table& table);
void add_control_flow(Table& table);
void add_detection(Table& table);
void add_elementwise(Table& table);
void add_indexing(Table& table);
void add_movements(Table& table);
void add_norms(Table& table);
void add_pools(Table& table);
void add_products(Table& table);
void add_quantization(Table& table);
void add_recurrences(Table& table);
void add_reductions(Table& table);
void add_resizing(Table& table);
void add_transforms(Table& table);
void add_trigonometry(Table& table);

}  // namespace primref::onnx
