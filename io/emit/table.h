// An emitter's table from op to the code that writes it. `F` is the emitter's `Function`.
#pragma once

#include <primref/refs/refs.h>

#include "expr.h"

namespace primref::emit {

/// One node on its way out.
template <class F>
struct Step {
  bool has(std::string_view parameter) const { return node.op->signature.position_of(parameter).has_value(); }
  const Value& given(std::string_view parameter) const { return node.args[*node.op->signature.position_of(parameter)]; }
  template <class T>
  T arg(std::string_view parameter) const {
    return unpack<T>(given(parameter));
  }
  Expr operand(std::string_view parameter) const { return {f, f.value_of(arg<Tensor>(parameter))}; }
  /// Absent if the call leaves it out.
  Ssa optional_operand(std::string_view parameter) const {
    return given(parameter).is_none() ? Ssa() : operand(parameter);
  }
  /// The first argument.
  Expr self() const { return {f, f.value_of(node.args.front().tensor())}; }
  /// All the node's tensors, or those of one list.
  Ssas operands() const {
    Ssas values;
    node.for_each_operand([&](const Tensor& tensor) { values.push_back(f.value_of(tensor)); });
    return values;
  }
  Ssas operands(std::string_view list) const {
    Ssas values;
    for (const Tensor& tensor : arg<Tensors>(list)) values.push_back(f.value_of(tensor));
    return values;
  }

  const Tensor& result() const { return node.results.front().tensor(); }
  DType dtype() const { return result().dtype(); }
  const Shape& shape() const { return result().shape(); }

  F& f;
  const Node& node;
};

template <class F>
struct Table {
  using Row = std::function<Ssa(const Step<F>&)>;

  /// For a prim of the explicit form.
  void add(std::string_view op, Row row) {
    add_with_results(op, [row = std::move(row)](const Step<F>& step) { return Ssas{row(step)}; });
  }
  void add_with_results(std::string_view op, std::function<Ssas(const Step<F>&)> row) {
    rows[&builtin_ops().at(op)] = std::move(row);
  }
  /// For a ref that stays whole because the format has a matching op, as long as the call is within the limit.
  void add_own(std::string_view op, Row row, OpLimit limit = {}) {
    add(op, std::move(row));
    target.ops.insert(&builtin_ops().at(op));
    target.limits[builtin_ops().at(op).family()] = std::move(limit);
  }

  llvm::DenseMap<const Op*, std::function<Ssas(const Step<F>&)>> rows;
  /// What a graph is lowered to first.
  Target target = Target::explicit_form();
};

using SharedStep = Step<Function>;
using SharedTable = Table<Function>;

void add_elementwise(SharedTable& table);
void add_draws(SharedTable& table);
void add_reductions(SharedTable& table);
void add_scatters(SharedTable& table);

/// A table with the rows that need only what `Function` declares. An emitter adds the others, and may replace any.
template <class F>
Table<F> with_shared_rows() {
  SharedTable shared;
  for (const auto add_family : {add_elementwise, add_draws, add_reductions, add_scatters}) add_family(shared);
  Table<F> table;
  table.target = shared.target;
  for (const auto& entry : shared.rows)
    table.rows[entry.first] = [row = entry.second](const Step<F>& step) { return row({step.f, step.node}); };
  return table;
}

}  // namespace primref::emit
