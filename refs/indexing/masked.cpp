// The ops that take a mask. Where the result's shape doesn't depend on data, no shape in the rule does.
#include <primref/refs/coordinates.h>

#include "families.h"

namespace primref {
namespace {

constexpr IndexArgument kMask{"mask", {DType::boolean}};

void check_mask(Checker& m, const Tensor& self, const Tensor& mask) {
  m.require_index_dtype(mask);
  m.require(broadcasts_to(mask.shape(), self.shape()), "mask {} does not broadcast to self {}", mask, self);
}

/// The functional forms stretch self too.
Tensor stretched_result(Checker& m, const Tensor& self, const Tensor& mask) {
  return Tensor::fresh(self.dtype(), broadcast(m, self.shape(), mask.shape()));
}

/// How many elements up to and including each one are true, in row-major order and in the mask's shape.
Tensor running_count(Builder& b, const Tensor& mask) {
  return view(b, cumsum(b, flatten(b, mask), 0, DType::int64), mask.shape());
}

void check_masked_fill(Checker& m, const Tensor& self, const Tensor& mask, const Value& value) {
  check_mask(m, self, mask);
  require_overlap(m, Overlap::identical, self, "mask", mask);
  if (const auto* number = value.get_if<Scalar>()) return require_fits(m, "value", *number, self.dtype());
  m.require(value.tensor().rank() == 0, "value must have no dims, but is {}", value);
  note_checked_cast(m, value.tensor(), self.dtype());
}

Tensor masked_fill(Builder& b, const Tensor& self, const Tensor& mask, const Value& value) {
  return where(b, mask, fill_value(b, value, self.dtype()), self);
}

void masked_fill_(Builder& b, const Tensor& self, const Tensor& mask, const Value& value) {
  if (!is_expanded(self)) return copy_(b, self, masked_fill(b, self, mask, value));
  // Writing the unchanged elements back would undo writes to the memory that they share.
  index_put_(b, self, {expand(b, mask, self.shape())}, fill_value(b, value, self.dtype()));
}

Tensor masked_select_meta(Checker& m, const Tensor& self, const Tensor& mask) {
  m.require_index_dtype(mask);
  const Size most = product(broadcast(m, self.shape(), mask.shape()));
  return Tensor::fresh(self.dtype(), m.unknown_count(most));
}

Tensor masked_select(Builder& b, const Tensor& self, const Tensor& mask) {
  Shape shape = try_broadcast(self.shape(), mask.shape()).first;
  if (shape.empty()) shape.push_back(1);
  return index(b, expand(b, self, shape), {expand(b, mask, shape)});
}

void check_masked_scatter(Checker& m, const Tensor& self, const Tensor& mask, const Tensor& source) {
  require_unexpanded(self);
  require_same_dtype(self, "source", source);
  check_mask(m, self, mask);
  if (possibly(source.numel() < self.numel())) m.may_refuse_data();
}

void masked_scatter_(Builder& b, const Tensor& self, const Tensor& mask, const Tensor& source) {
  if (same(self.numel(), 0)) return;
  const Tensor count = running_count(b, expand(b, mask, self.shape()));
  if (possibly(source.numel() < self.numel())) {
    require(b, le(b, count, source.numel()), fmt::format("mask has more true elements than source {} holds", source));
  }
  if (same(source.numel(), 0)) return;
  // One more element keeps the read legal if source turns out to be empty.
  const Tensor supply =
      surely(source.numel() > 0) ? source : cat(b, {flatten(b, source), full(b, Size(1), 0, source.dtype())}, 0);
  const auto [window, indices] = select_flat(b, supply, maximum(b, sub(b, count, 1), 0));
  copy_(b, self, where(b, mask, index(b, window, indices), self));
}

Tensor nonzero_static_meta(Checker& m, const Tensor& self, const Size& size) {
  m.require(size >= 0, "size is {}, but must not be negative", size);
  return Tensor::fresh(DType::int64, {size, self.rank()});
}

Tensor nonzero_static(Builder& b, const Tensor& self, const Size& size, int64_t fill) {
  // Zeros, and what comes after the first `size` others, go to one more row, which is dropped.
  const Tensor rows = full(b, {size + 1, self.rank()}, fill, DType::int64);
  const Tensor mask = cast(b, self, DType::boolean);
  const Tensor row = where(b, mask, minimum(b, sub(b, running_count(b, mask), 1), size), size);
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    index_put_(b, select(b, rows, 1, dim), {row},
               along_dim(b, arange(b, self.size(dim), DType::int64), dim, self.rank()));
  }
  return slice(b, rows, 0, 0, size);
}

}  // namespace

void define_masked(Registry& ops) {
  for (const std::string_view type : {"Scalar", "Tensor"}) {
    Op& fill = ops.add({
        .signature = fmt::format("masked_fill_.{0}(Tensor(a!) self, Tensor mask, {0} value) -> Tensor(a!)", type),
        .doc = "Writes one value where the mask is true.",
        .indices = kMask,
        .meta = check_masked_fill,
        .rule = masked_fill_,
        .kind = OpKind::elementwise,
        .range = among_operands,
    });
    Op& functional = add_functional_form(ops, fill, stretched_result);
    functional.rule = masked_fill;  // which needs no copy of self
    add_out_form(ops, functional, fmt::format("{}_out", type), kOutComesLast);
  }

  const Op& select = ops.add({
      .signature = "masked_select(Tensor self, Tensor mask) -> Tensor",
      .doc = "The elements where the mask is true, in row-major order.",
      .indices = kMask,
      .meta = masked_select_meta,
      .rule = masked_select,
      .kind = OpKind::move,
  });
  add_out_form(ops, select, "out");

  Op& scatter = ops.add({
      .signature = "masked_scatter_(Tensor(a!) self, Tensor mask, Tensor source) -> Tensor(a!)",
      .doc = "Writes the elements of `source`, in row-major order, where the mask is true.",
      .indices = kMask,
      .meta = check_masked_scatter,
      .rule = masked_scatter_,
      .kind = OpKind::move,
  });
  add_out_form(ops, add_functional_form(ops, scatter, stretched_result), "out", kOutComesLast);

  const Op& positions = ops.add({
      .signature = "nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor",
      .doc = "`nonzero`, cut or padded to `size` rows.",
      .meta = nonzero_static_meta,
      .rule = nonzero_static,
      .range =
          [](const RangeQuery& q) {
            return hull({0, q.args[0].tensor().numel()}, q.operand(2));
          },
      .gives_positions = true,
  });
  add_out_form(ops, positions, "out");

  add_composite(ops, {
                         .signature = "where(Tensor condition) -> Tensor[]",
                         .doc = "The columns of `nonzero`.",
                         .rule =
                             [](Builder& b, const Tensor& condition) {
                               return b.call(b.ops().at("unbind.int"), {nonzero(b, at_least_1d(b, condition)), 1});
                             },
                     });
}

}  // namespace primref
