// NumPy's ways of taking tensors apart and putting them together.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

Results each_through(Builder& b, std::string_view op, const Tensors& tensors) {
  Results results;
  for (const Tensor& tensor : tensors) results.emplace_back(b(op, {tensor}));
  return results;
}

Tensor column_stack(Builder& b, Tensors tensors) {
  for (Tensor& part : tensors) part = part.rank() <= 1 ? reshape(b, part, {part.numel(), 1}) : part;
  return b("hstack", {tensors});
}

template <int64_t kDim>
Results split_along(Builder& b, const Term& self, const Value& parts) {
  const int64_t dim = kDim == 1 && self.rank() == 1 ? 0 : kDim;
  if (self.rank() <= (kDim == 0 ? 1 : dim)) fail("{} has too few dims", self);
  if (const Size* sections = parts.size_if())
    require(b, *sections > 0 && mod(self.size(dim), max(*sections, 1)) == 0, "dim {} of {} has no {} equal parts", dim,
            self, *sections);
  return b.call(b.ops().at(parts.size_if() != nullptr ? "tensor_split.sections" : "tensor_split.indices"),
                {self, parts, dim});
}

Results split_by_tensor(Builder& b, const Tensor& self, const Term& parts, int64_t dim) {
  if (parts.dtype() != DType::int64 || parts.rank() > 1) fail("{} must be an int64 number or vector", parts);
  if (parts.rank() == 0) fail(ErrorKind::unsupported, "the number of results would depend on the data of {}", parts);
  Shape positions;
  for (int64_t i = 0; i < parts.size(0).value(); ++i) positions.push_back(item(b, parts.selected(0, i)));
  return b.call(b.ops().at("tensor_split.indices"), {self, positions, dim});
}

Tensor block_diag(Builder& b, const Tensors& tensors) {
  if (tensors.empty()) return empty(b, {1, 0}, DType::float32);
  Tensors blocks;
  Size width = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() > 2) fail("{} must have at most 2 dims", tensor);
    blocks.push_back(b("atleast_2d", {tensor}));
    width += blocks.back().size(1);
  }
  Size start = 0;
  for (Tensor& block : blocks) {
    const Size before = std::exchange(start, start + block.size(1));
    block = b("constant_pad_nd", {block, Shape{before, width - start}});
  }
  return cat(b, blocks, 0);
}

Tensor cartesian_prod(Builder& b, const Tensors& tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() != 1) fail("{} must be a vector", tensor);
  }
  if (tensors.size() == 1) return tensors.front();
  Tensors columns;
  for (const Value& grid : b.call(b.ops().at("meshgrid"), {tensors})) columns.push_back(flatten(b, grid.tensor()));
  return b("stack", {columns, 1});
}

Tensor combinations(Builder& b, const Term& self, int64_t r, bool with_replacement) {
  if (self.rank() != 1 || r < 0 || r > kMaxRank) fail("{} must be a vector, and r a number of dims, not {}", self, r);
  if (r == 0) return empty(b, Size(0), self.dtype());
  const Term grid = self.of(full(b, Shape(r, self.size(0)), true, DType::boolean));
  Term rises = grid;
  Size count = self.size(0);
  for (int64_t dim = 1; dim < r; ++dim) {
    rises = rises & (grid.positions(dim - 1) < grid.positions(dim) + (with_replacement ? 1 : 0));
    count = floor_div(count * max(self.size(0) + (with_replacement ? dim : -dim), 0), dim + 1);
  }
  return self.at(0, rises("nonzero_static", count)).dense();
}

Tensor sum_to_size(Builder& b, const Term& self, const Shape& size) {
  const int64_t extra = self.rank() - std::ssize(size);
  require(b, broadcasts_to(size, self.shape()), "the shape {} does not broadcast to {}", size, self);
  if (size.empty()) return self("sum");
  Ints dims = iota(extra);
  for (int64_t dim = extra; dim < self.rank(); ++dim) {
    if (same(size[dim - extra], 1) && !same(self.size(dim), 1)) dims.push_back(dim);
  }
  return self.summed(dims, true).reshaped(size);
}

Tensor chunk_cat(Builder& b, const Tensors& tensors, int64_t dim, int64_t chunks) {
  if (tensors.empty() || chunks < 1) fail("it takes some tensors, and a positive number of chunks");
  if (dim < 0 && llvm::any_of(tensors, [&](const Tensor& part) { return part.rank() != tensors[0].rank(); }))
    fail("a negative dim needs tensors of one rank");
  dim = wrap_dim(dim, tensors[0]);
  Tensors rows;
  for (const Tensor& part : tensors) {
    require_same_dtype(tensors[0], "a tensor", part);
    require(b, Condition(dim < part.rank()) && part.numel() > 0, "{} must have elements, and a dim {}", part, dim);
    Shape padding(2 * (part.rank() - dim), 0);
    padding.back() = mod(-part.size(dim), chunks);
    Shape shape = to_shape(Sizes(part.shape()).take_front(dim));
    shape.append(
        {chunks, floor_div(part.size(dim) + chunks - 1, chunks) * product(Sizes(part.shape()).drop_front(dim + 1))});
    rows.push_back(reshape(b, b("constant_pad_nd", {part, padding}), shape));
  }
  return cat(b, rows, dim + 1);
}

Tensor pad_sequence(Builder& b, const Tensors& sequences, bool batch_first, double padding_value,
                    std::string_view side) {
  if (side != "left" && side != "right") fail("padding_side is '{}', but must be left or right", side);
  Size longest = 0;
  for (const Tensor& sequence : sequences) {
    if (sequence.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor is no sequence");
    longest = max(longest, sequence.size(0));
  }
  Tensors padded;
  for (const Tensor& sequence : sequences) {
    Shape padding(2 * sequence.rank(), 0);
    padding.end()[side == "left" ? -2 : -1] = longest - sequence.size(0);
    padded.push_back(b("constant_pad_nd", {cast(b, sequence, sequences[0].dtype()), padding, padding_value}));
  }
  return b("contiguous", {b("stack", {padded, batch_first ? 0 : 1})});
}

}  // namespace

void define_assembling(Registry& ops) {
  for (const std::string name : {"atleast_1d", "atleast_2d", "atleast_3d"}) {
    Op op = declared(name + ".Sequence", "The same of each tensor.",
                     [name](Builder& b, const Tensors& tensors) { return each_through(b, name, tensors); });
    op.aliasing = Aliasing::view;
    add_composite(ops, std::move(op));
  }
  add_declared(ops, "column_stack", "`hstack`, with vectors as columns.", column_stack);
  add_declared(ops, "dstack", "Joins along the third dim.", [](Builder& b, const Tensors& tensors) {
    return b("cat", {Value::List(llvm::ArrayRef<Value>(each_through(b, "atleast_3d", tensors))), 2});
  });
  add_each(ops, {"vsplit.int", "vsplit.array"}, "`tensor_split` along the first dim.", split_along<0>);
  add_each(ops, {"hsplit.int", "hsplit.array"}, "`tensor_split` along the second dim, or of a vector.", split_along<1>);
  add_each(ops, {"dsplit.int", "dsplit.array"}, "`tensor_split` along the third dim.", split_along<2>);
  add_declared(ops, "tensor_split.tensor_indices_or_sections", "The slices between the positions that a tensor holds.",
               split_by_tensor);
  add_declared(ops, "block_diag", "Matrices along a diagonal, among zeros.", block_diag);
  add_declared(ops, "cartesian_prod", "Each choice of one element from every vector, as a row.", cartesian_prod);
  add_declared(ops, "combinations", "Each choice of `r` elements, as a row.", combinations);
  add_declared(ops, "diagflat", "`diag_embed` of all elements.",
               [](const Term& self, int64_t offset) { return self.reshaped(self.numel())("diag_embed", offset); });
  add_declared(ops, "linalg_diagonal", "`diagonal`, by default of the last two dims.",
               [](Call& call) { return call.builder("diagonal", call.args); });
  Op undone =
      declared("sum_to_size", "Sums over the dims that broadcasting from a shape would add or stretch.", sum_to_size);
  undone.aliasing = Aliasing::same_handle;
  add_composite(ops, std::move(undone));
  add_declared(ops, "_chunk_cat", "Pads each tensor to equal chunks, and joins the chunks of the same number.",
               chunk_cat);
  add_declared(ops, "pad_sequence", "Stacks sequences, padded to the longest.", pad_sequence);
  add_declared(ops, "positive", "Self.", [](const Tensor& self) {
    if (self.dtype() == DType::boolean) fail("a bool has no sign");
    return self;
  });
}

}  // namespace primref
