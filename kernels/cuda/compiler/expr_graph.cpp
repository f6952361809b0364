#include "expr_graph.h"

#include <primref/core/element.h>

namespace primref::cuda::compiler {
namespace {

using Kind = Expr::Kind;

std::vector<int64_t> key_of(const Expr& x) {
  std::vector<int64_t> key{static_cast<int64_t>(x.kind),    static_cast<int64_t>(x.dtype),
                           static_cast<int64_t>(x.bits[0]), static_cast<int64_t>(x.bits[1]),
                           x.skips_chunks ? 1 : 0,          x.dim,
                           std::ssize(x.operands),          x.rank()};
  llvm::append_range(key, x.shape);
  for (const Expr* operand : x.operands) key.push_back(static_cast<int64_t>(operand->id));
  for (const auto& [source, step, start] : x.view) key.insert(key.end(), {source.value_or(-1), step, start});
  return key;
}

bool has_no_broadcast(const Expr& x) {
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (x.shape[dim] > 1 && x.natural_strides[dim] == 0) return false;
  }
  return true;
}

/// The dims of the indices stand where the innermost indexed dim stood.
Ints model_for_gather(const Expr& x) {
  const Expr& table = *x.operands[0];
  const int64_t indexed = std::ssize(x.operands) - 1;
  const Ints strides = strides_without_gaps(table.shape, table.natural_strides);
  const Ints in_block = strides_without_gaps(x.operands[1]->shape, x.operands[1]->natural_strides);
  const int64_t innermost = *std::min_element(strides.begin(), strides.begin() + indexed);
  // Only the order of these numbers matters, so each dim of the table leaves room above it for those of the block.
  const auto place_of = [](const Ints& all, int64_t stride) {
    return llvm::count_if(all, [&](int64_t other) { return other < stride; }) + 1;
  };
  Ints model;
  for (const int64_t stride : in_block)
    model.push_back(place_of(strides, innermost) * 2 * kMaxRank + place_of(in_block, stride));
  for (const int64_t stride : llvm::drop_begin(strides, indexed))
    model.push_back(place_of(strides, stride) * 2 * kMaxRank);
  return model;
}

Ints natural_strides_of(const Expr& x) {
  if (x.home) return x.home->strides;
  if (x.is(Kind::constant)) return Ints(x.rank(), 0);
  if (x.only_moves()) {
    const Expr& operand = *x.operands[0];
    const auto window = window_of(x, operand, {.strides = operand.natural_strides});
    return window ? window->strides : strides_without_gaps(x.shape);
  }
  if (x.is(Kind::gather)) return strides_without_gaps(x.shape, model_for_gather(x));
  if (x.is(Kind::reduce))
    return strides_without_gaps(x.shape, llvm::ArrayRef<int64_t>(x.operands[0]->natural_strides).drop_back());
  const bool follows_operands = x.is(Kind::map) || x.is(Kind::convert) || x.is(Kind::cat) || x.is(Kind::check);
  const Expr* leader = nullptr;
  for (const Expr* operand : x.operands) {
    if (follows_operands && has_no_broadcast(*operand) && (leader == nullptr || operand->count() > leader->count()))
      leader = operand;
  }
  return strides_without_gaps(x.shape, leader != nullptr ? leader->natural_strides : Ints());
}

bool follows_rows(const Expr& x) {
  if (x.is(Kind::reduce)) return x.is_along_rows;
  const auto leads = [&](const Expr* operand) {
    return operand->follows_rows && !operand->home && operand->count() == x.count();
  };
  return (x.only_moves() || x.is(Kind::map) || x.is(Kind::convert)) && llvm::any_of(x.operands, leads);
}

bool changes_nothing(const Expr& x, const Ints& shape, const std::vector<ViewDim>& dims) {
  if (shape != x.shape) return false;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (shape[dim] > 1 && (dims[dim].source != dim || dims[dim].step != 1)) return false;
  }
  return true;
}

/// The view that does a reshape which only adds and removes dims of size 1.
std::optional<std::vector<ViewDim>> as_view(const Ints& from, const Ints& to) {
  std::vector<ViewDim> dims;
  const auto* next = to.begin();
  for (const int64_t size : from) {
    dims.emplace_back();
    if (size == 1) continue;
    next = std::find_if(next, to.end(), [](int64_t other) { return other != 1; });
    if (*next != size) return std::nullopt;
    dims.back().source = next++ - to.begin();
  }
  return dims;
}

std::vector<ViewDim> unchanged_dims(int64_t rank) {
  std::vector<ViewDim> dims;
  for (const int64_t dim : iota(rank)) dims.push_back({dim});
  return dims;
}

}  // namespace

Scalar value_of(const Expr& constant) {
  return load_scalar(reinterpret_cast<const std::byte*>(constant.bits.data()), constant.dtype);
}

bool is_constant(const Expr& x, double number) { return x.is(Kind::constant) && value_of(x).as<Complex>() == number; }

Expr* ExprGraph::add_distinct(Expr x) {
  x.id = exprs_.size();
  x.natural_strides = natural_strides_of(x);
  x.follows_rows = follows_rows(x);
  return &exprs_.emplace_back(std::move(x));
}

Expr* ExprGraph::add(Expr x) {
  if (x.count() == 0) x = {Kind::constant, x.dtype, x.shape};
  Expr*& known = known_[{x.functor, key_of(x)}];
  if (known == nullptr) known = add_distinct(std::move(x));
  return known;
}

Expr* ExprGraph::input(size_t position, const Tensor& layout, int64_t alignment) {
  const Ints shape = concrete(layout.shape());
  if (count_of(shape) == 0) return add({Kind::constant, layout.dtype(), shape});
  const int64_t bytes = layout.span().value() * size_of(layout.dtype());
  Buffer* buffer = &buffers_.emplace_back(Buffer{Buffer::Kind::input, bytes, position, alignment});
  return add_distinct({.kind = Kind::held,
                       .dtype = layout.dtype(),
                       .shape = shape,
                       .home = Window{buffer, layout.dtype(), shape, concrete(layout.strides())}});
}

Expr* ExprGraph::constant(const Scalar& value, DType dtype, const Ints& shape) {
  Expr x{Kind::constant, dtype, shape};
  store_scalar(reinterpret_cast<std::byte*>(x.bits.data()), dtype, value);
  return add(std::move(x));
}

Expr* ExprGraph::constant_like(const Expr& model, const Ints& shape) {
  return add({.kind = Kind::constant, .dtype = model.dtype, .shape = shape, .bits = model.bits});
}

Expr* ExprGraph::iota(int64_t count, DType dtype) {
  return count == 1 ? constant(0, dtype, {1}) : add({Kind::iota, dtype, {count}});
}

Expr* ExprGraph::view(Expr* x, const Ints& shape, std::vector<ViewDim> dims) {
  if (x->is(Kind::constant) || count_of(shape) == 0) return constant_like(*x, shape);
  for (ViewDim& dim : dims) {
    if (!dim.source || shape[*dim.source] == 1) dim = {.start = dim.start};
  }
  if (changes_nothing(*x, shape, dims)) return x;
  if (!x->is(Kind::view))
    return add({.kind = Kind::view, .dtype = x->dtype, .shape = shape, .operands = {x}, .view = dims});
  std::vector<ViewDim> both = x->view;
  for (ViewDim& inner : both) {
    if (!inner.source) continue;
    const ViewDim outer = dims[*inner.source];
    inner = {outer.source, inner.step * outer.step, inner.start + inner.step * outer.start};
  }
  return view(x->operands[0], shape, std::move(both));
}

Expr* ExprGraph::reshape(Expr* x, const Ints& shape) {
  if (x->is(Kind::constant)) return constant_like(*x, shape);
  if (x->is(Kind::reshape)) x = x->operands[0];
  if (auto dims = as_view(x->shape, shape)) return view(x, shape, std::move(*dims));
  return add({Kind::reshape, x->dtype, shape, {x}});
}

Expr* ExprGraph::permute(Expr* x, const Ints& order) {
  Ints shape;
  std::vector<ViewDim> dims(order.size());
  for (const int64_t dim : order) {
    dims[dim].source = std::ssize(shape);
    shape.push_back(x->shape[dim]);
  }
  return view(x, shape, std::move(dims));
}

Expr* ExprGraph::broadcast(Expr* x, const Ints& shape, const Ints& places) {
  std::vector<ViewDim> dims(x->rank());
  for (int64_t dim = 0; dim < x->rank(); ++dim) {
    if (x->shape[dim] != 1) dims[dim].source = places[dim];
  }
  return view(x, shape, std::move(dims));
}

Expr* ExprGraph::slice(Expr* x, int64_t dim, int64_t start, int64_t count, int64_t step) {
  Ints shape = x->shape;
  shape[dim] = count;
  if (x->is(Kind::cat) && x->dim == dim && step == 1 && count > 0 && !x->home) {
    std::vector<Expr*> parts;
    for (Expr* part : x->operands) {
      const int64_t first = std::clamp<int64_t>(start, 0, part->shape[dim]);
      const int64_t last = std::clamp<int64_t>(start + count, 0, part->shape[dim]);
      if (first < last) parts.push_back(slice(part, dim, first, last - first));
      start -= part->shape[dim];
    }
    return cat(parts, dim);
  }
  std::vector<ViewDim> dims = unchanged_dims(x->rank());
  dims[dim] = {dim, step, start};
  return view(x, shape, std::move(dims));
}

Expr* ExprGraph::cat(const std::vector<Expr*>& parts, int64_t dim) {
  Expr x{.kind = Kind::cat, .dtype = parts[0]->dtype, .shape = parts[0]->shape, .dim = dim};
  x.shape[dim] = 0;
  for (Expr* part : parts) {
    x.shape[dim] += part->shape[dim];
    if (part->is(Kind::cat) && part->dim == dim && !part->home) {
      llvm::append_range(x.operands, part->operands);
    } else if (part->count() > 0) {
      x.operands.push_back(part);
    }
  }
  return x.operands.size() == 1 ? x.operands[0] : add(std::move(x));
}

Expr* ExprGraph::gather(Expr* table, const std::vector<Expr*>& indices) {
  const int64_t indexed = std::ssize(indices);
  Ints shape = indices[0]->shape;
  llvm::append_range(shape, llvm::drop_begin(table->shape, indexed));
  if (table->is(Kind::constant)) return constant_like(*table, shape);
  if (llvm::all_of(indices, [](const Expr* index) { return index->is(Kind::constant); })) {
    std::vector<ViewDim> dims;
    for (int64_t dim = 0; dim < table->rank(); ++dim) {
      const int64_t at = dim < indexed ? value_of(*indices[dim]).as<int64_t>() : 0;
      dims.push_back(dim < indexed ? ViewDim{.start = std::clamp<int64_t>(at, 0, table->shape[dim] - 1)}
                                   : ViewDim{dim - indexed + indices[0]->rank()});
    }
    return view(table, shape, std::move(dims));
  }
  // Without its gaps, a table that is read many times over may fit a cache.
  const bool has_gaps =
      table->only_moves() && has_no_broadcast(*table) && table->count() < base_of(table)->count() &&
      !same_strides(table->shape, table->natural_strides, strides_without_gaps(table->shape, table->natural_strides));
  constexpr int64_t kManyReads = 1 << 18;
  if (has_gaps && count_of(shape) >= std::max(4 * table->count(), kManyReads)) table = stored(table);
  Expr x{Kind::gather, table->dtype, shape, {table}};
  llvm::append_range(x.operands, indices);
  return add(std::move(x));
}

Expr* ExprGraph::reinterpret(Expr* x, DType dtype, const Ints& shape) {
  if (count_of(shape) == 0) return add({Kind::constant, dtype, shape});
  const Ints strides = strides_without_gaps(x->shape);
  Placed bytes = place(x, strides);
  if (bytes.window.alignment() < size_of(dtype)) {
    bytes.base = copy_to(x, new_window(x->dtype, x->shape, strides));
    bytes.window = *bytes.base->home;
  }
  const int64_t offset = bytes.window.offset * size_of(x->dtype) / size_of(dtype);
  return add_distinct({.kind = Kind::held,
                       .dtype = dtype,
                       .shape = shape,
                       .operands = {bytes.base},
                       .home = Window{bytes.window.buffer, dtype, shape, strides_without_gaps(shape), offset}});
}

Expr* ExprGraph::map(std::string_view functor, std::vector<Expr*> operands, std::optional<DType> dtype) {
  if (functor == "where" && operands[0]->is(Kind::constant)) return operands[is_constant(*operands[0], 0) ? 2 : 1];
  const Expr& last = *operands.back();
  return add({Kind::map, dtype.value_or(last.dtype), last.shape, std::move(operands), functor});
}

Expr* ExprGraph::map_number(std::string_view functor, Expr* x, int64_t number, std::optional<DType> dtype) {
  return map(functor, {x, constant(number, x->dtype, x->shape)}, dtype);
}

Expr* ExprGraph::convert(Expr* x, DType dtype) {
  return x->dtype == dtype ? x : add({Kind::convert, dtype, x->shape, {x}});
}

Window ExprGraph::new_window(DType dtype, const Ints& shape, const Ints& strides, Buffer::Kind kind) {
  return {&buffers_.emplace_back(Buffer{kind, count_of(shape) * size_of(dtype)}), dtype, shape, strides};
}

Expr* ExprGraph::stored(Expr* x) {
  if (x->home) return x;
  const Ints layout = strides_without_gaps(x->shape, x->natural_strides);
  if (x->only_moves() || x->is(Kind::constant) || x->is(Kind::iota)) return shared_copy(x, layout);
  x->home = new_window(x->dtype, x->shape, layout);
  return x;
}

Expr* ExprGraph::copy_to(Expr* x, Window home) {
  return add_distinct({.kind = Kind::convert, .dtype = x->dtype, .shape = x->shape, .operands = {x}, .home = home});
}

Placed ExprGraph::place(Expr* x, const Ints& strides, llvm::function_ref<bool(const Window&)> also_suits) {
  Expr* base = base_of(x);
  // Storing the base serves its other readers too, but is wasteful if this is only a part of it.
  const bool may_store = base->count() <= x->count() && !base->is(Kind::constant) && !base->is(Kind::iota);
  if (base->home || may_store) {
    const Window natural{.strides = strides_without_gaps(base->shape, base->natural_strides)};
    std::optional<Window> window = window_of(*x, *base, base->home.value_or(natural));
    const bool is_exact = window && same_strides(x->shape, window->strides, strides);
    if (is_exact || (window && also_suits && also_suits(*window))) {
      window->buffer = stored(base)->home->buffer;
      if (is_exact) window->strides = strides;
      return {base, *window};
    }
  }
  Expr* copy = shared_copy(x, strides);
  return {copy, *copy->home};
}

Placed ExprGraph::place_anyhow(Expr* x) {
  return place(x, strides_without_gaps(x->shape, x->natural_strides), [](const Window&) { return true; });
}

Expr* ExprGraph::shared_copy(Expr* x, const Ints& strides) {
  Expr*& copy = copies_[{x->id, {strides.begin(), strides.end()}}];
  if (copy == nullptr) copy = copy_to(x, new_window(x->dtype, x->shape, strides));
  return copy;
}

Expr* ExprGraph::with_base(Expr* x, Expr* base) {
  if (!x->only_moves()) return base;
  Expr* operand = with_base(x->operands[0], base);
  return x->is(Kind::view) ? view(operand, x->shape, x->view) : reshape(operand, x->shape);
}

Expr* ExprGraph::without_repeats(Expr* x, int64_t dim) { return x->repeats_along(dim) ? slice(x, dim, 0, 1) : x; }

std::vector<Expr*> ExprGraph::call(ExternalCall call, llvm::ArrayRef<Placed> operands) {
  Expr x{Kind::call, DType::boolean};
  for (const auto& [base, window] : operands) {
    x.operands.push_back(base);
    call.operands.push_back(window);
  }
  // Each draw depends on the previous draw, so that the draws consume the random stream in the graph's order.
  if (call.is_random && latest_draw_ != nullptr) x.operands.push_back(latest_draw_);
  x.call = std::make_shared<ExternalCall>(std::move(call));
  Expr* made = add_distinct(std::move(x));
  if (made->call->is_random) latest_draw_ = made;
  std::vector<Expr*> results;
  for (const Window& home : made->call->results) {
    results.push_back(
        add_distinct({.kind = Kind::held, .dtype = home.dtype, .shape = home.shape, .operands = {made}, .home = home}));
  }
  return results;
}

}  // namespace primref::cuda::compiler
