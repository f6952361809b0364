// The table from op to StableHLO. Each family of ops fills in its rows.
#pragma once

#include "emit/table.h"
#include "function.h"

namespace primref::hlo {

using Step = emit::Step<Function>;
using Table = emit::Table<Function>;

const Table& table();

void add_numerics(Table& table);
void add_movements(Table& table);
void add_products(Table& table);
void add_scans(Table& table);
void add_windows(Table& table);
void add_control_flow(Table& table);
void add_composites(Table& table);

/// Writes an op that is kept, or that has no row, as a composite.
Ssas composite(const Step& step);
/// The explicit form moves indexed dims to the front. This puts them back for a composite of `index` or `index_put`,
/// which should be the model's own call. Nothing if neither is kept.
std::optional<Graph> with_kept_indexing_in_place(const Graph& graph, const llvm::DenseSet<const Op*>& kept);

/// The attribute that says how many bits a product's operands keep.
std::string precision_config(const Function& f, DType operands);

}  // namespace primref::hlo
