// Calls of the indexing family.
#include <primref/prims/indexing.h>
#include <primref/refs/refs.h>

#include "calls.h"
#include "check/memory.h"

namespace primref {
namespace {

Tensor table(Draw& d, const Op& op, const Ints& shape, Category lowest = Category::boolean,
             Category highest = Category::complex) {
  const DType dtype = d.dtype(lowest, highest);
  return op.mutates() || op.twin != nullptr ? d.target(shape, dtype) : d.tensor(shape, dtype);
}

Tensor source_for(Draw& d, const Tensor& self, const Ints& shape) {
  const DType dtype = d.like(self.dtype());
  return d.tensor(shape, dtype);
}

/// A Scalar, or a tensor without dims, as the parameter asks.
Value fill_value(Draw& d, const Op& op, size_t position, const Tensor& self) {
  if (op.signature.parameters[position].type != Parameter::Type::tensor) return d.number(self.dtype());
  d.tame();
  return source_for(d, self, d.near({}));
}

Tensors advanced_indices(Draw& d, const Ints& shape) {
  Ints block = d.shape(0, 2);
  Tensors indices;
  bool has_index = false;
  for (int64_t dim = 0; dim < std::ssize(shape) && (!has_index || d.chance(0.85));) {
    if (!has_index && d.chance(0.2)) {
      const int64_t covered = d.between(1, std::ssize(shape) - dim);
      indices.push_back(d.mask(d.near({shape.begin() + dim, shape.begin() + dim + covered})));
      if (indices.back().rank() != covered) break;
      block = {1};
      dim += covered;
    } else {
      const bool is_skipped = d.chance(0.35) && (has_index || dim + 1 < std::ssize(shape));
      indices.push_back(is_skipped ? Tensor()
                                   : d.index(has_index ? d.narrower(block) : block, shape[dim], kAdvancedIndices));
      ++dim;
    }
    has_index = has_index || indices.back();
  }
  return indices;
}

Args read_advanced(Draw& d, const Op& op) {
  const Ints shape = d.shape(1, 4);
  return {table(d, op, shape), advanced_indices(d, shape)};
}

Args write_advanced(Draw& d, const Op& op) {
  Args args = read_advanced(d, op);
  const Tensor self = args[0].tensor();
  if (is_expanded(self)) args[0] = d.target(sizes_of(self), self.dtype());
  const Ints selected = shape_of_result({.op = "index.Tensor", .args = args}).value_or(Ints());
  args.emplace_back(source_for(d, self, d.narrower(selected)));
  args.emplace_back(d.chance(0.5));
  return args;
}

/// For the mean of integers PyTorch counts in the tensor's own dtype, so "mean" is drawn only with few indices.
const char* reduction(Draw& d, const Tensor& self, const Tensor& index, bool may_sum) {
  const bool may_average = !is_exact(self.dtype()) || surely(index.numel() < 100);
  return d.one_of({may_sum || d.slips() ? "sum" : "amax", "prod", may_average ? "mean" : "amin", "amax", "amin"});
}

Args slices(Draw& d, const Op& op) {
  const std::string_view family = op.family();
  const Ints shape = d.shape();
  const Tensor self =
      family == "index_reduce" ? table(d, op, shape, Category::integer, Category::floating) : table(d, op, shape);
  const int64_t dim = d.dim(self.rank());
  const int64_t count = shape.empty() || d.chance(0.1) ? 1 : d.size();
  const Tensor index =
      d.index(count == 1 && d.chance(0.3) ? Ints() : d.near({count}), extent_of(dim, shape), op.indices);
  Args args{self, dim, index};
  if (family == "index_select") return args;
  args.push_back(family == "index_fill" ? fill_value(d, op, 3, self)
                                        : source_for(d, self, d.near(with_extent(shape, dim, count))));
  d.tame();
  if (family == "index_add" && d.chance(0.5)) args.emplace_back(d.number(self.dtype()));
  if (family == "index_reduce") args.insert(args.end(), {reduction(d, self, index, false), d.chance(0.5)});
  return args;
}

Args elements(Draw& d, const Op& op) {
  const std::string_view family = op.family();
  const Ints shape = d.shape();
  const Tensor self =
      family == "scatter_reduce" ? table(d, op, shape, Category::integer, Category::floating) : table(d, op, shape);
  const int64_t dim = d.dim(self.rank());
  Ints moved = shape;
  for (int64_t& size : moved) size = d.chance(0.75) ? size : d.between(0, size);
  moved = with_extent(moved, dim, d.size());
  const Tensor index = d.index(d.near(moved), extent_of(dim, shape), op.indices);
  Args args{self, dim, index};
  if (family == "gather") return args;
  for (int64_t& size : moved) size += d.chance(0.2) ? 1 : 0;
  const bool takes_tensor = op.signature.parameters[3].type == Parameter::Type::tensor;
  args.push_back(takes_tensor ? Value(source_for(d, self, d.near(moved))) : Value(d.number(self.dtype())));
  if (family == "scatter_reduce") args.insert(args.end(), {reduction(d, self, index, true), d.chance(0.5)});
  if (op.signature.overload.ends_with("reduce")) args.emplace_back(d.one_of({"add", "multiply"}));
  return args;
}

Args take_along_dim(Draw& d, const Op& op) {
  const Ints shape = d.shape(1, 3);
  const Tensor self = table(d, op, shape);
  if (d.chance(0.2)) return {self, d.index(d.shape(1, 2), self.numel().value(), {"", op.indices.dtypes})};
  const int64_t dim = d.dim(self.rank());
  Ints picked = with_extent(shape, dim, d.size());
  for (int64_t& size : picked) size = d.chance(0.15) ? 1 : size;
  return {self, d.index(d.near(picked), extent_of(dim, shape), op.indices), dim};
}

Args flat(Draw& d, const Op& op) {
  const Tensor self = table(d, op, d.shape());
  const Ints shape = d.shape(0, 2);
  const Tensor index = d.index(shape, self.numel().value(), op.indices);
  if (op.family() == "take") return {self, index};
  return {self, index, source_for(d, self, d.near(d.chance(0.5) ? shape : Ints{index.numel().value()})), d.chance(0.5)};
}

Args masked(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  const Tensor self = table(d, op, shape);
  const Ints covered = d.narrower(shape);
  Args args{self, d.slips() ? d.tensor(covered, DType::uint8) : d.mask(covered)};
  if (op.family() == "masked_fill") args.push_back(fill_value(d, op, 2, self));
  if (op.family() == "masked_scatter")
    args.emplace_back(source_for(d, self, d.slips() ? d.shape() : Ints{self.numel().value()}));
  return args;
}

Args nonzero_positions(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  const DType dtype = d.dtype();
  const double density = d.one_of({0.0, 0.2, 0.5, 1.0});
  Args args{d.filled(shape, dtype, true, [&] {
    return d.chance(density) ? Scalar(d.between(1, 5)) : Scalar(is_exact(dtype) ? 0.0 : -0.0);
  })};
  if (op.family() == "nonzero_static") args.insert(args.end(), {d.between(0, 9), d.between(-2, 2)});
  return args;
}

Args embedding(Draw& d, const Op& op) {
  const Ints shape{d.size() + 1, d.size()};
  return {table(d, op, d.near(shape)), d.index(d.shape(0, 2), shape[0], op.indices)};
}

Args embedding_backward(Draw& d, const Op& /*op*/) {
  const int64_t rows = d.size() + 1;
  Ints shape = d.shape(0, 2);
  const DType index_dtype = d.one_of({DType::int32, DType::int64});
  const Tensor index = d.filled(shape, index_dtype, true, [&] { return d.between(0, rows - 1); });
  shape.push_back(d.size());
  const DType dtype = d.dtype(Category::floating, Category::floating);
  return {d.tensor(shape, dtype), index, rows, d.between(-1, rows - 1), d.chance(0.5)};
}

Args embedding_bag(Draw& d, const Op& op) {
  const int64_t count = d.size() + d.between(0, 4);
  const Tensor weight = table(d, op, {d.size() + 1, d.size() + 1}, Category::floating, Category::floating);
  const int64_t rows = weight.size(0).value();
  Tensor index = d.index({count}, rows, op.indices);
  if (op.signature.base.starts_with('_')) index = contiguous_copy(index);
  const bool includes_last = d.chance(0.4);
  Ints starts{0};
  for (int64_t bags = d.small_size(); bags > 0; --bags) starts.push_back(d.between(0, count));
  llvm::sort(starts);
  if (includes_last) starts.push_back(count);
  const Tensor offsets = make_tensor(index.dtype() == DType::int32 ? DType::int32 : DType::int64,
                                     Size(std::ssize(starts)), std::vector<Scalar>(starts.begin(), starts.end()));
  const int64_t mode = d.between(0, 2);
  const Tensor scales = d.chance(0.4) && (mode == 0 || d.slips()) ? d.tensor({count}, weight.dtype()) : Tensor();
  Args args{weight, index, offsets, false, mode, false, scales, includes_last};
  if (op.signature.parameters.size() > args.size()) args.emplace_back(d.between(-1, rows - 1));
  return args;
}

/// Such an op takes self, the source, and then the arguments of its view.
Args view_scatter(Draw& d, const Op& op) {
  const Op& viewing = *op.writes_through_view;
  Args args = draw_arguments(d, viewing);
  if (is_expanded(args[0].tensor())) args[0] = contiguous_copy(args[0].tensor());
  const Ints shape = shape_of_result(Invocation::of(viewing, args)).value_or(Ints());
  const Tensor source = source_for(d, args[0].tensor(), d.near(shape));
  args.insert(args.begin() + 1, source);
  return args;
}

Args one_hot(Draw& d, const Op& op) {
  const int64_t classes = d.size() + 1;
  if (d.chance(0.6)) return {d.index(d.shape(0, 2), classes, op.indices), d.slips() ? d.between(0, 2) : classes};
  // The largest index then sets the result's size, so none may be far out.
  return {d.filled(d.shape(0, 2), DType::int64, true, [&] { return d.between(d.slips() ? -1 : 0, classes); }), -1};
}

Subscript slice_item(Draw& d, int64_t size) {
  const auto end = [&] { return d.chance(0.4) ? None : std::optional<Size>(d.between(-size - 1, size + 1)); };
  return Slice{end(), end(), d.slips() ? d.between(-1, 0) : d.one_of({1, 1, 2, 3})};
}

}  // namespace

Invocation draw_subscript(Draw& d, bool writes) {
  const Ints shape = d.shape(0, 4);
  const DType dtype = d.dtype();
  Invocation call{.op = "getitem", .args = {writes ? d.target(shape, dtype) : d.tensor(shape, dtype)}};
  const int64_t count = d.size();
  const int64_t rank = std::ssize(shape);
  bool has_ellipsis = false;
  for (int64_t dim = 0; (dim < rank || (dim == rank && d.slips())) && d.chance(0.9); ++dim) {
    const int64_t size = dim < rank ? shape[dim] : 2;
    if (d.chance(0.12)) call.key.push_back(d.chance(0.7) ? Subscript(None) : Subscript(d.chance(0.8)));
    const int64_t kind = d.one_of({0, 0, 1, 1, 1, 2, 2, 2, 3, 4});
    if (kind == 0) call.key.emplace_back(d.slips() || size == 0 ? size : d.between(-size, size - 1));
    if (kind == 1 || (kind == 4 && has_ellipsis)) call.key.push_back(slice_item(d, size));
    if (kind == 2)
      call.key.emplace_back(d.index(d.one_of<Ints>({{count}, {count}, {}, {1}, {2, 1}}), size, kAdvancedIndices));
    if (kind == 3) call.key.emplace_back(d.mask(d.near({size})));
    if (kind == 4 && !std::exchange(has_ellipsis, true)) {
      call.key.emplace_back(Ellipsis);
      dim = d.between(dim - 1, std::max(rank - 1, dim - 1));
    }
  }
  if (!writes) return call;
  const Ints selected = shape_of_result(call).value_or(Ints());
  call.op = "setitem";
  call.args.push_back(d.chance(0.3) ? Value(d.number(dtype))
                                    : Value(source_for(d, call.args[0].tensor(), d.narrower(selected))));
  return call;
}

DrawArguments indexing_arguments(const Op& op) {
  const std::string_view family = op.family();
  return llvm::StringSwitch<DrawArguments>(family)
      .Cases("index", "_unsafe_index", read_advanced)
      .Cases("index_put", "_unsafe_index_put", "_index_put_impl", write_advanced)
      .Cases("index_select", "index_add", "index_copy", "index_fill", "index_reduce", slices)
      .Cases("gather", "scatter", "scatter_add", "scatter_reduce", elements)
      .Case("take_along_dim", take_along_dim)
      .Cases("take", "put", flat)
      .Cases("masked_fill", "masked_select", "masked_scatter", masked)
      .Cases("nonzero", "nonzero_static", nonzero_positions)
      .Case("embedding", embedding)
      .Case("one_hot", one_hot)
      .Case("embedding_dense_backward", embedding_backward)
      .Cases("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only", embedding_bag)
      .Cases("slice_scatter", "select_scatter", "diagonal_scatter", "as_strided_scatter", view_scatter)
      .Default(nullptr);
}

}  // namespace primref
