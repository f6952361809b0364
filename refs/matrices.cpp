// Matrices with a pattern: triangles, diagonals, and rows with a single 1.
#include "families.h"
#include "formula.h"

namespace primref {
namespace {

/// For each element of a matrix, the diagonal that it lies on.
Term diagonal_numbers(Builder& b, const Size& rows, const Size& columns) {
  const Tensor row = unsqueeze(b, arange(b, rows, DType::int64), 1);
  return Term(b, arange(b, columns, DType::int64)) - row;
}

Tensor triangle_meta(const Tensor& self) {
  if (self.rank() < 2) fail("{} must have at least 2 dims", self);
  return contiguous_result(self);
}

template <bool kLower>
Tensor triangle(Builder& b, const Tensor& self, const Size& diagonal) {
  const Term numbers = diagonal_numbers(b, self.size(self.rank() - 2), self.size(self.rank() - 1));
  return (kLower ? numbers <= diagonal : numbers >= diagonal).pick(self, 0);
}

Tensor one_hot_meta(Checker& m, const Tensor& self, int64_t num_classes) {
  m.require_index_dtype(self);
  if (num_classes == -1) {
    m.require(self.numel() > 0, "the empty {} does not tell the number of classes; give num_classes", self);
    m.may_refuse_data();
  } else if (num_classes < 1) {
    fail("num_classes is {}, but must be positive, or -1", num_classes);
  }
  const Size classes = num_classes == -1 ? m.unknown_size({1, INT64_MAX}) : num_classes;
  Tensor result = Tensor::fresh(DType::int64, with_new_dim(self.shape(), self.rank(), classes));
  if (num_classes != -1) m.require_in_range(self, result, self.rank());
  return result;
}

Tensor one_hot(Builder& b, const Tensor& self, int64_t num_classes) {
  Size classes = num_classes;
  if (num_classes == -1) {
    require(b, ge(b, self, 0), "one_hot: a class must not be negative");
    classes = max(item(b, add(b, amax(b, self, {}), 1)), 1);
  }
  const Term wanted(b, unsqueeze(b, self, -1));
  return wanted.is(arange(b, classes, DType::int64)).to(DType::int64);
}

}  // namespace

void define_matrices(Registry& ops) {
  for (const bool is_lower : {true, false}) {
    const Op& op = ops.add({
        .signature = fmt::format("tri{}(Tensor self, SymInt diagonal=0) -> Tensor", is_lower ? 'l' : 'u'),
        .doc = fmt::format("Zeros the elements {} a diagonal of the last two dims.", is_lower ? "above" : "below"),
        .meta = triangle_meta,
        .rule = is_lower ? triangle<true> : triangle<false>,
    });
    add_in_place_form(ops, op);
  }
  ops.add({
      .signature = "one_hot(Tensor self, int num_classes=-1) -> Tensor",
      .doc = "For each index, a row that is 1 there and 0 elsewhere. With -1, the largest index sets the length.",
      .indices = {"self", {DType::int64}, Negatives::refused, ErrorKind::runtime},
      .meta = one_hot_meta,
      .rule = one_hot,
  });
}

}  // namespace primref
