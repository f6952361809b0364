#include "row_form.h"

#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/meta/index_plan.h>

namespace primref {
namespace {

using Kind = Chain::Kind;

/// Fills in a step. Each method takes one form of call, and returns false if this one doesn't fit it.
class Former {
 public:
  Former(const Op& op, const Args& args, const Tensor& result, int64_t row_rank)
      : step{Kind::other, &op, args, {}, result.dtype(), concrete(Sizes(result.shape()).drop_front(row_rank))},
        row_rank_(row_rank) {}

  bool elementwise() {
    step.kind = Kind::elementwise;
    for (size_t i = 0; i < step.args.size(); ++i) {
      const auto* tensor = step.args[i].get_if<Tensor>();
      if (tensor == nullptr) continue;
      // An operand with one element has its own promotion rule, so it must not be expanded to rows.
      if (!same(tensor->numel(), 1)) {
        add_operand(i, {}, std::ssize(step.row_shape));
      } else if (tensor->rank() > 1) {
        step.args[i] = tensor->view({1}, {1}, tensor->offset());
      }
    }
    return true;
  }

  bool along_dims(Kind kind) {
    step.kind = kind;
    const auto is_tensor = [](const Value& arg) { return arg.get_if<Tensor>() != nullptr; };
    if (llvm::count_if(step.args, is_tensor) != 1 || !shift_dims(first().rank())) return false;
    add_operand(0, {}, first().rank() - row_rank_);
    return true;
  }

  bool join() {
    const int64_t rank = row_rank_ + std::ssize(step.row_shape);
    const auto parts = unpack<Tensors>(step.args[0]);
    const auto suits = [&](const Tensor& part) { return part.rank() == rank && !same(part.numel(), 0); };
    if (!llvm::all_of(parts, suits) || !shift_dims(rank)) return false;
    for (size_t i = 0; i < parts.size(); ++i) add_operand(0, i, rank - row_rank_);
    return true;
  }

  bool gather() {
    const auto indices = unpack<Tensors>(step.args[1]);
    if (has_mask(indices)) return false;
    const IndexPlan plan = IndexPlan::of(first(), indices);
    if (plan.block_start >= row_rank_) {
      // Every row picks the same positions.
      auto list = step.args[1].get<Value::List>();
      list.erase(list.begin(), list.begin() + row_rank_ - 1);
      step.args[1] = std::move(list);
      add_operand(0, {}, first().rank() - row_rank_);
      return true;
    }
    if (plan.block_start > 0 || std::ssize(plan.block) < row_rank_) return false;
    for (const IndexPlan::Axis& axis : plan.axes)
      add_operand(1, axis.entry, std::ssize(plan.block) - row_rank_).indexed_dim = axis.dim;
    return true;
  }

  bool product() {
    const int64_t rank = first().rank();
    if (row_rank_ == rank || !is_floating(step.dtype)) return false;
    add_operand(0, {}, rank - row_rank_);
    if (row_rank_ == rank - 1) {
      step.kind = Kind::product;
    } else {
      add_operand(1, {}, rank - row_rank_);
    }
    return true;
  }

  Chain::Operand& add_operand(size_t argument, std::optional<size_t> item, int64_t trailing_rank) {
    const Value& arg = step.args[argument];
    const Tensor& tensor = item ? arg.get<Value::List>()[*item].tensor() : arg.tensor();
    Ints row_shape = concrete(Sizes(tensor.shape()).take_back(trailing_rank));
    row_shape.insert(row_shape.begin(), trailing_rank - row_shape.size(), 1);
    return step.operands.emplace_back(Chain::Operand{argument, item, std::move(row_shape), {}, tensor});
  }

  Chain::Step step;

 private:
  const Tensor& first() const { return step.args[0].tensor(); }

  /// Renumbers the `dim` argument for a block. False if it names a dim of the rows.
  bool shift_dims(int64_t rank) {
    const std::optional<size_t> position = step.op->signature.dim_position();
    if (!position || step.args[*position].is_none() || rank <= row_rank_) return false;
    Value& given = step.args[*position];
    const bool is_list = given.get_if<Value::List>() != nullptr;
    Ints dims = is_list ? unpack<Ints>(given) : Ints{unpack<int64_t>(given)};
    for (int64_t& dim : dims) dim = wrap_dim(dim, rank) - row_rank_ + 1;
    if (dims.empty() || std::ranges::min(dims) < 1) return false;
    given = is_list ? Value(dims) : Value(dims.front());
    return true;
  }

  int64_t row_rank_;
};

bool is_elementwise(const Op& op) {
  return op.kind == OpKind::elementwise || &op == &aten().clone || &op == &aten().to_copy;
}

/// For `scatter_reduce`: the index of whole rows that it repeats along its other dims, or an absent tensor.
Tensor index_of_rows(const Tensor& index) {
  for (int64_t dim = 1; dim < index.rank(); ++dim) {
    if (!same(index.stride(dim), 0) && !same(index.size(dim), 1)) return {};
  }
  return index.view({index.size(0)}, {index.stride(0)}, index.offset());
}

}  // namespace

bool is_scatter(const Op& op) {
  return op.is_prim() && (op.is_form_of(aten().index_put_) || op.is_form_of(aten().scatter_reduce_));
}

bool may_have_row_form(const Op& op) {
  if (op.mutates() || op.aliasing != Aliasing::as_schema || op.is_random != nullptr) return false;
  const std::array named{&aten().cumsum, &aten().cat, &aten().index, &aten().mm, &aten().bmm};
  return is_elementwise(op) || op.kind == OpKind::reduction || llvm::is_contained(named, &op);
}

std::optional<Chain::Step> row_form(const Op& op, const Args& args, const Tensor& result, int64_t row_rank) {
  if (row_rank < 1 || row_rank > result.rank() || same(result.numel(), 0)) return std::nullopt;
  Former former(op, args, result, row_rank);
  const auto fits = [&] {
    if (is_elementwise(op)) return former.elementwise();
    if (op.kind == OpKind::reduction) return former.along_dims(Kind::reduction);
    if (&op == &aten().cumsum) return former.along_dims(Kind::other);
    if (&op == &aten().cat) return former.join();
    return &op == &aten().index ? former.gather() : former.product();
  };
  const auto is_empty = [](const Chain::Operand& operand) { return same(operand.tensor.numel(), 0); };
  if (!fits() || llvm::any_of(former.step.operands, is_empty)) return std::nullopt;
  return std::move(former.step);
}

std::optional<Chain::Step> scatter_form(const Op& op, const Args& args) {
  const bool is_put = op.is_form_of(aten().index_put_);
  const size_t source = is_put ? 2 : 3;
  const Tensor& self = args[0].tensor();
  const Tensor& values = args[source].tensor();
  if (self.rank() == 0 || values.rank() == 0 || same(values.numel(), 0)) return std::nullopt;
  if (!is_put && (wrap_dim(unpack<int64_t>(args[1]), self) != 0 || !same(args[2].tensor().shape(), values.shape())))
    return std::nullopt;
  const Tensors indices = is_put ? unpack<Tensors>(args[1]) : Tensors{index_of_rows(args[2].tensor())};
  const auto is_absent = [](const Tensor& index) { return !index; };
  if (indices.empty() || llvm::any_of(indices, is_absent) || has_mask(indices)) return std::nullopt;

  const IndexPlan plan = IndexPlan::of(self, indices);
  if (plan.block.empty() || !same(plan.shape, values.shape())) return std::nullopt;
  Former former(op.mutates() ? op : *op.twin, args, values, std::ssize(plan.block));
  former.step.kind = Kind::scatter;
  former.add_operand(source, {}, std::ssize(former.step.row_shape));
  for (const IndexPlan::Axis& axis : plan.axes)
    former.step.operands.push_back({.argument = source - 1, .tensor = axis.index, .indexed_dim = axis.dim});
  return std::move(former.step);
}

int64_t Chain::bytes_of(const Ints& row_shape, DType dtype) {
  return product(to_shape(row_shape)).value() * size_of(dtype);
}

}  // namespace primref
