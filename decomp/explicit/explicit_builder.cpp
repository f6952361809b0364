#include "explicit_builder.h"

#include <llvm/Support/SaveAndRestore.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "lower/index_adapter.h"
#include "lower/operands.h"
#include "records.h"

namespace primref {
namespace {

bool is_empty(const Value& result) { return result.get_if<Tensor>() != nullptr && same(result.tensor().numel(), 0); }

/// Null for an op that stays as it is. An elementwise ref can be restated only where numbers convert without rounding.
decltype(PrimRules::restate) restatement_of(const Call& call, const Target& target) {
  const Op& op = call.op;
  if (const PrimRecord* record = record_of(op)) return record->rules.restate;
  if (op.kind != OpKind::elementwise || !op.takes_numbers || call.args.size() != 2) return nullptr;
  const Op& on_tensors = overload_on_tensors(call.builder.ops(), op);
  const bool is_on_integers = on_tensors.signature.parameters[1].type == Parameter::Type::tensor &&
                              is_exact(computing_dtype(call)) && target.lists(on_tensors);
  return is_on_integers ? elementwise_records().front().rules.restate : nullptr;
}

}  // namespace

void ExplicitBuilder::assert_conditions(const Call& call) {
  if (keeps_asserts() && !call.op.asserts_sizes) emit_size_checks(*this, call, call.op.signature.base);
}

Results ExplicitBuilder::restate(Node node, bool in_range) {
  const Op* viewed = node.op->copies_view;
  const Op& op = viewed != nullptr && viewed->is_prim() && !viewed->uses_addresses ? *viewed : *node.op;
  // Layouts are removed next, so plan a view as if its operand were contiguous.
  Args planned = node.args;
  const bool needs_layout = &op == &aten().view || op.reinterprets;
  if (needs_layout) planned[0] = contiguous_result(planned[0].tensor());
  Call call = plan(op, std::move(planned));
  if (needs_layout) call.args[0] = node.args[0];

  assert_conditions(call);
  for (const IndexRange& range : call.checks.ranges()) {
    if (!in_range && keeps_asserts()) emit_range_check(*this, RangeCheck::of(op, range), range.applies);
  }
  const llvm::SaveAndRestore<const Node*> original(original_, &node);
  const auto restatement = restatement_of(call, target);
  if (restatement == nullptr) return emit(op, std::move(call.args));
  if (&op == &aten().full || call.results.empty() || !llvm::all_of(call.results, is_empty) ||
      !call.checks.unknown_sizes().empty())
    return restatement(*this, call);
  for (Value& result : call.results) result = full(*this, result.tensor().shape(), 0, result.tensor().dtype());
  return call.results;
}

Results ExplicitBuilder::emit(const Op& op, Args args) {
  Node node = node_for(op, {});
  Call call = plan(op, std::move(args));
  assert_conditions(call);
  node.in_range = op.is_prim() && !op.indices.name.empty();
  if (original_ != nullptr && original_->op->kind == op.kind) node.may_overflow = original_->may_overflow;
  if (original_ != nullptr && original_->is(op)) {
    node.in_range = node.in_range || original_->in_range;
    node.range_check = original_->range_check;
    node.results = original_->results;
  }
  if (call.checks.unknown_sizes().empty()) return record(std::move(call), std::move(node));
  node.args = std::move(call.args);
  return append(std::move(node));
}

Tensor ExplicitBuilder::packed(const Tensor& tensor) {
  return emit_one(aten().clone, {tensor, MemoryFormat::contiguous_format});
}

Tensor ExplicitBuilder::stretched(const Tensor& tensor, Sizes shape) {
  if (same(tensor.shape(), shape)) return tensor;
  if (const auto number = constant_in(*this, tensor)) return full(*this, shape, *number, tensor.dtype());
  Shape aligned(shape.size(), 1);
  for (size_t back = 1; back <= std::min(shape.size(), tensor.shape().size()); ++back) {
    const Size& own = tensor.shape()[tensor.shape().size() - back];
    const Size& wanted = shape[shape.size() - back];
    aligned[shape.size() - back] = same(own, 1) || !asserted.imply(own == wanted) ? own : wanted;
  }
  const Tensor ranked = view(*this, tensor, aligned);
  return same(aligned, shape) ? ranked : emit_one(aten().expand, {ranked, shape});
}

std::optional<Scalar> constant_in(const GraphBuilder& b, const Tensor& tensor) {
  const Node* maker = b.producer(tensor);
  if (maker == nullptr || !maker->is(aten().full) || !has_arithmetic(tensor.dtype())) return std::nullopt;
  const auto number = maker->arg<Scalar>("fill_value");
  return number.is_concrete() ? std::optional(number) : std::nullopt;
}

DType ExplicitBuilder::position_dtype(const Size& size) const {
  return surely(size <= INT32_MAX) || !target.holds(DType::int64) ? DType::int32 : DType::int64;
}

}  // namespace primref
