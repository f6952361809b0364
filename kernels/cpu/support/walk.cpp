#include "walk.h"

#include <llvm/ADT/STLExtras.h>

namespace primref::cpu {
namespace {

bool continues(const Dim& outer, const Dim& inner) {
  return std::ranges::equal(outer.strides, inner.strides, [&](int64_t a, int64_t b) { return a == b * inner.size; });
}

void advance(Ints& offsets, const Dim& dim, int64_t steps) {
  for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += steps * dim.strides[i];
}

}  // namespace

Walk Walk::over(Sizes shape, llvm::ArrayRef<Tensor> operands) {
  Walk walk(operands.size());
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    Dim& added = walk.dims.emplace_back(Dim{shape[dim].value(), {}});
    for (const Tensor& operand : operands) {
      const int64_t own = dim + operand.rank() - std::ssize(shape);
      added.strides.push_back(own < 0 || operand.shape()[own].value() == 1 ? 0 : operand.strides()[own].value());
    }
  }
  return walk;
}

int64_t Walk::count() const {
  int64_t count = 1;
  for (const Dim& dim : dims) count *= dim.size;
  return count;
}

void Walk::follow(size_t operand) {
  const auto is_outer = [&](const Dim& a, const Dim& b) { return a.strides[operand] > b.strides[operand]; };
  if (!llvm::is_sorted(dims, is_outer)) llvm::stable_sort(dims, is_outer);
}

void Walk::collapse() {
  size_t kept = 0;
  for (Dim& dim : dims) {
    if (dim.size == 1) continue;
    if (kept > 0 && continues(dims[kept - 1], dim)) dim.size *= dims[--kept].size;
    dims[kept++] = dim;
  }
  dims.truncate(kept);
}

void Walk::pad_to(size_t rank) {
  if (dims.size() < rank) dims.insert(dims.begin(), rank - dims.size(), unit_dim());
}

void Walk::make_innermost(size_t dim) { std::rotate(dims.begin() + dim, dims.begin() + dim + 1, dims.end()); }

size_t Walk::longest_dim() const { return std::ranges::max_element(dims, {}, &Dim::size) - dims.begin(); }

bool Walk::lengthen_runs() {
  constexpr int64_t kFewPositions = 64;
  Dim* run = dims.end() - 2;
  Dim* longest = std::ranges::max_element(dims.begin(), run + 1, {}, &Dim::size);
  if (run->size * dims.back().size >= kFewPositions || longest == run) return false;
  std::rotate(longest, longest + 1, run + 1);
  return true;
}

size_t Walk::dim_to_cut(int64_t parts) const {
  const auto* found = llvm::find_if(dims, [&](const Dim& dim) { return dim.size >= parts; });
  return found != dims.end() ? found - dims.begin() : longest_dim();
}

Walk Walk::part(size_t dim, int64_t which, int64_t parts) const {
  const Range range = Range{0, dims[dim].size}.part(which, parts);
  Walk result = *this;
  advance(result.starts, dims[dim], range.begin);
  result.dims[dim].size = range.size();
  return result;
}

Ints Walk::at(int64_t position) const {
  Ints offsets = starts;
  for (const Dim& dim : llvm::reverse(dims)) {
    advance(offsets, dim, position % dim.size);
    position /= dim.size;
  }
  return offsets;
}

void Walk::for_each(size_t inner, llvm::function_ref<void(const Ints&)> visit) const {
  if (count() == 0) return;
  Ints offsets = starts;
  Ints position(dims.size() - inner, 0);
  for (;;) {
    visit(offsets);
    auto dim = std::ssize(position) - 1;
    for (; dim >= 0 && ++position[dim] == dims[dim].size; --dim) {
      advance(offsets, dims[dim], 1 - std::exchange(position[dim], 0));
    }
    if (dim < 0) return;
    advance(offsets, dims[dim], 1);
  }
}

void parallel_parts(const Walk& walk, int64_t bytes_each, llvm::function_ref<void(const Walk&)> work) {
  const int64_t bytes = walk.count() * bytes_each;
  const int64_t wanted = parts_for(bytes);
  if (wanted == 1 || walk.dims.empty()) return work(walk);
  const size_t dim = walk.dim_to_cut(wanted);
  const int64_t parts = std::min(wanted, walk.dims[dim].size);
  run_tasks(parts, threads_for(bytes), [&](int64_t i) { work(walk.part(dim, i, parts)); });
}

bool has_distinct_elements(const Tensor& tensor) {
  llvm::SmallVector<std::pair<int64_t, int64_t>, 6> dims;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.size(dim).value() > 1) dims.emplace_back(tensor.stride(dim).value(), tensor.size(dim).value());
  }
  std::ranges::sort(dims);
  int64_t reach = 0;
  for (const auto& [stride, size] : dims) {
    if (stride <= reach) return false;
    reach += stride * (size - 1);
  }
  return true;
}

}  // namespace primref::cpu
