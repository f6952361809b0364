// The ops that see self as one row-major list of elements.
#include <primref/refs/coordinates.h>

#include "families.h"

namespace primref {
namespace {

constexpr IndexArgument kFlatIndex{"index", {DType::int64}, Negatives::wrapped};

Tensor take_meta(Checker& m, const Tensor& self, const Tensor& index) {
  m.require_index_dtype(index);
  m.require_in_range(index, self, std::nullopt);
  return Tensor::fresh(self.dtype(), index.shape());
}

Tensor take(Builder& b, const Tensor& self, const Tensor& positions) {
  const auto [window, indices] = select_flat(b, self, positions);
  return index(b, window, indices);
}

void check_put(Checker& m, const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate) {
  m.require_index_dtype(index);
  require_same_dtype(self, "source", source);
  m.require(ErrorKind::index, source.numel() == index.numel(), "source {} must have as many elements as index {}",
            source, index);
  if (accumulate) check_reduction(m, Reduction::sum, self.dtype());
  m.require_in_range(index, self, std::nullopt);
  require_separate(m, self, index, source);
}

void put_(Builder& b, const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate) {
  const auto [window, indices] = select_flat(b, self, index);
  index_put_(b, window, indices, reshape(b, source, index.shape()), static_cast<Accumulate>(accumulate));
}

}  // namespace

void define_take_put(Registry& ops) {
  const Op& read = ops.add({
      .signature = "take(Tensor self, Tensor index) -> Tensor",
      .doc = "The elements at row-major positions.",
      .indices = kFlatIndex,
      .meta = take_meta,
      .rule = take,
      .kind = OpKind::move,
  });
  add_out_form(ops, read, "out", {.resizes_like = 1});

  Op& write = ops.add({
      .signature = "put_(Tensor(a!) self, Tensor index, Tensor source, bool accumulate=False) -> Tensor(a!)",
      .doc = "Writes or adds `source` at row-major positions.",
      .indices = kFlatIndex,
      .meta = check_put,
      .rule = put_,
  });
  add_out_form(ops, add_functional_form(ops, write, preserving_result), "out", kOutComesLast);
}

}  // namespace primref
