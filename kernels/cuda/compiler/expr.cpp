#include "expr.h"

#include <bit>

namespace primref::cuda::compiler {

int64_t count_of(llvm::ArrayRef<int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

Ints strides_without_gaps(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> model) {
  Ints order = iota(std::ssize(shape));
  bool is_complete = !model.empty();
  for (size_t dim = 0; dim < model.size(); ++dim) is_complete = is_complete && (model[dim] > 0 || shape[dim] == 1);
  if (is_complete) llvm::stable_sort(order, [&](int64_t a, int64_t b) { return model[a] > model[b]; });
  Ints strides(shape.size());
  int64_t stride = 1;
  for (const int64_t dim : llvm::reverse(order)) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

bool same_strides(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> a, llvm::ArrayRef<int64_t> b) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] > 1 && a[dim] != b[dim]) return false;
  }
  return true;
}

int64_t Window::alignment() const {
  const auto bits = static_cast<uint64_t>(buffer->resolved()->alignment | offset * size_of(dtype));
  return int64_t{1} << std::countr_zero(bits);
}

Tensor Window::on(Storage storage) const {
  return {dtype, to_shape(shape), to_shape(strides), offset, std::make_shared<Storage>(std::move(storage))};
}

Expr* base_of(Expr* x) {
  while (x->only_moves()) x = x->operands[0];
  return x;
}

Position position_in_operand(const Expr& x, const Position& at, IndexAlgebra& algebra) {
  const Ints& shape = x.operands[0]->shape;
  if (x.is(Expr::Kind::reshape))
    return algebra.position_at(algebra.offset_of(at, strides_without_gaps(x.shape)), shape,
                               strides_without_gaps(shape));
  Position inner;
  for (const auto& [source, step, start] : x.view) inner.push_back(source ? at[*source] * step + start : start);
  return inner;
}

Position position_in_part(const Expr& x, size_t part, const Position& at, IndexAlgebra& algebra) {
  int64_t start = 0;
  for (size_t earlier = 0; earlier < part; ++earlier) start += x.operands[earlier]->shape[x.dim];
  const int64_t length = x.operands[part]->shape[x.dim];
  Position inner = at;
  inner[x.dim] = algebra.remainder(at[x.dim] + (length - start % length), length);
  return inner;
}

std::optional<Window> window_of(const Expr& x, const Expr& base, const Window& home) {
  IndexAlgebra algebra;
  Position outer;
  for (const int64_t size : x.shape) outer.push_back(algebra.variable(size, 0));
  Position at = outer;
  for (const Expr* step = &x; step != &base; step = step->operands[0]) at = position_in_operand(*step, at, algebra);
  const Index offset = algebra.offset_of(at, home.strides);
  const auto divides = [&](const Index::Term& term) {
    return algebra.atom(term.atom).kind != IndexAlgebra::Atom::Kind::variable;
  };
  if (llvm::any_of(offset.terms, divides)) return std::nullopt;
  Window window{home.buffer, x.dtype, x.shape, Ints(x.rank()), home.offset + offset.offset};
  int64_t following = 1;
  for (int64_t dim = x.rank() - 1; dim >= 0; --dim) {
    window.strides[dim] = outer[dim].terms.empty() ? following : offset.factor_of(outer[dim].terms[0].atom);
    following = std::max<int64_t>(window.strides[dim] * x.shape[dim], 1);
  }
  return window;
}

}  // namespace primref::cuda::compiler
