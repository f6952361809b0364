#include <primref/core/elements.h>
#include <primref/prims/prims.h>

#include <algorithm>
#include <cmath>

namespace primref {
namespace {

Tensors sort_meta(const Tensor& self, int64_t dim) {
  wrap_dim(dim, self);
  require_arithmetic(self.dtype(), Category::boolean, Category::floating);
  const Tensor values = preserving_result(self);
  return {values, Tensor::fresh(DType::int64, values.shape(), values.strides())};
}

void sort_loop(Call& call, const Tensor& self, int64_t dim, bool descending) {
  dim = wrap_dim(dim, self);
  const Elements source(self);
  const Elements values(call.results[0].tensor());
  const Elements indices(call.results[1].tensor());
  for_each_position(with_size(self.shape(), dim, 1), [&](Position line) {
    const auto at = [&](int64_t step) {
      Ints position(line.begin(), line.end());
      if (!position.empty()) position[dim] = step;
      return position;
    };
    const auto is_less = [&](int64_t i, int64_t j) {
      if (is_exact(self.dtype())) return source.get<int64_t>(at(i)) < source.get<int64_t>(at(j));
      const auto x = source.get<double>(at(i));
      return !std::isnan(x) && !(x >= source.get<double>(at(j)));
    };
    Ints order = iota(self.size(dim).value());
    llvm::stable_sort(order, [&](int64_t i, int64_t j) { return descending ? is_less(j, i) : is_less(i, j); });
    for (int64_t step = 0; step < std::ssize(order); ++step) {
      values.assign(at(step), source, at(order[step]));
      indices.set(at(step), order[step]);
    }
  });
}

}  // namespace

void define_sort(Registry& ops) {
  ops.add({
      .signature = "sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
      .doc = "The elements of a dim in order, and where each was. Equal ones keep their order; NaN is the largest.",
      .meta = sort_meta,
      .loop = sort_loop,
      .gives_positions = true,
      .error = {.ulps = 0},
      .works_along_dim = true,
  });
}

}  // namespace primref
