#include <primref/meta/dims.h>
#include <primref/meta/overlap.h>
#include <primref/meta/promotion.h>
#include <primref/meta/scatter_checks.h>

#include <array>

namespace primref {
namespace {

constexpr auto kReductions = std::to_array<std::string_view>({"sum", "prod", "mean", "amax", "amin"});

void require_covers(Checker& m, std::string_view name, const Tensor& tensor, const Tensor& index,
                    std::optional<int64_t> except) {
  const int64_t rank = std::max<int64_t>(index.rank(), 1);
  if (std::max<int64_t>(tensor.rank(), 1) != rank)
    fail("index {} must have as many dims as {} {}", index, name, tensor);
  for (int64_t dim = 0; dim < rank; ++dim) {
    m.require(dim == except || index.size(dim) <= tensor.size(dim) || index.numel() == 0,
              "index {} is larger than {} {} in dim {}", index, name, tensor, dim);
  }
}

}  // namespace

Reduction parse_reduction(std::string_view name, Reduction first) {
  const auto known = llvm::ArrayRef<std::string_view>(kReductions).drop_front(static_cast<size_t>(first));
  const auto* found = llvm::find(known, name);
  if (found == known.end()) fail("reduce is '{}', but must be one of {}", name, joined(known));
  return static_cast<Reduction>(found - kReductions.begin());
}

std::string_view describe(Reduction reduction) { return kReductions[static_cast<size_t>(reduction)]; }

void check_reduction(Checker& m, Reduction reduction, DType dtype) {
  if (reduction < Reduction::amax) m.will_sum_duplicates();
  const bool is_mean = reduction == Reduction::mean;
  require_arithmetic(dtype, is_mean ? Category::integer : Category::boolean,
                     reduction >= Reduction::amax ? Category::floating : Category::complex);
}

ValueRange range_of_scatter(const RangeQuery& q, std::optional<Reduction> reduction) {
  if (reduction == Reduction::prod) return {};
  const ValueRange either = hull(q.operand(0), q.operand(3));
  if (reduction != Reduction::sum && reduction != Reduction::mean) return either;
  // Self need not be among the terms, and a mean is found by way of the sum.
  return hull(q.operand(0), {0, 0}) + sum_of(q.operand(3), q.args[2].tensor().numel());
}

void check_index_along(Checker& m, const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self);
  if (same(index.numel(), 0)) return;
  m.require_index_dtype(index);
  require_covers(m, "self", self, index, dim);
  m.require_in_range(index, self, dim);
}

void check_scatter(Checker& m, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  check_index_along(m, self, dim, index);
  if (src) require_same_dtype(self, "src", src);
  if (src && !same(index.numel(), 0)) require_covers(m, "src", src, index, std::nullopt);
  require_separate(m, self, index, src);
}

}  // namespace primref
