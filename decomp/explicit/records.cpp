#include "records.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/core/elements.h>
#include <primref/refs/refs.h>

namespace primref {
namespace {

struct Records {
  Records() {
    for (const auto family : {elementwise_records, factory_records, shape_records, slice_records, indexing_records,
                              reduction_records, product_records, control_records}) {
      for (const PrimRecord& record : family()) add(record);
    }
  }

  void add(const PrimRecord& record) {
    const Op& op = builtin_ops().at(record.prim.op);
    by_op[&op] = &record;
    if (op.copies_view != nullptr) by_op[op.copies_view] = &record;
    for (const llvm::StringRef other : llvm::split(record.covers, ' ')) {
      if (!other.empty()) by_op[&builtin_ops().at(other)] = &record;
    }
    if (record.prim.specification.empty()) return;
    prims.push_back(record.prim);
    specified.insert(&op);
  }

  llvm::DenseMap<const Op*, const PrimRecord*> by_op;
  std::vector<ExplicitPrim> prims;
  llvm::DenseSet<const Op*> specified;
};

const Records& records() {
  static const Records all;
  return all;
}

}  // namespace

llvm::ArrayRef<ExplicitPrim> explicit_prims() { return records().prims; }

bool is_explicit_prim(const Op& op) { return records().specified.contains(&op); }

const PrimRecord* record_of(const Op& op) {
  if (const PrimRecord* found = records().by_op.lookup(&op)) return found;
  // An overload that takes a number, or a user's own prim, gets the general elementwise record.
  return op.kind == OpKind::elementwise && op.is_prim() ? &elementwise_records().front() : nullptr;
}

Flaw flaw_in_accumulation(const Node& node, const Target& target) {
  const DType dtype = node.result().dtype();
  const bool is_wide = target.accumulator(dtype) == dtype || node.op->error.ulps == 0;
  return node.self().dtype() == dtype && is_wide ? "" : "its operand is not in the dtype that it accumulates in";
}

Tensor example(DType dtype, const std::vector<Scalar>& values, Shape shape) {
  if (shape.empty()) shape.push_back(std::ssize(values));
  return make_tensor(dtype, shape, values);
}

Tensor floats(const std::vector<Scalar>& values, Shape shape) {
  return example(DType::float32, values, std::move(shape));
}
Tensor ints(const std::vector<Scalar>& values, Shape shape) { return example(DType::int32, values, std::move(shape)); }

}  // namespace primref
