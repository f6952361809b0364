// Calls of the views, and of the ops that make, join or rearrange tensors.
#include "calls.h"
#include "check/memory.h"

namespace primref {
namespace {

Tensor any_tensor(Draw& d, int64_t least_rank = 0) {
  const Ints shape = d.shape(least_rank, least_rank == 0 ? 3 : 4);
  return d.tensor(shape, d.dtype());
}

/// Another shape with the same number of elements.
Ints regrouped(Draw& d, const Ints& sizes) {
  Ints shape;
  for (const int64_t size : sizes) {
    if (!shape.empty() && d.chance(0.4)) {
      shape.back() *= size;
    } else {
      shape.append(size % 2 == 0 && d.chance(0.3) ? Ints{size / 2, 2} : d.chance(0.2) ? Ints{1, size} : Ints{size});
    }
  }
  return shape;
}

Ints with_one_left_open(Draw& d, Ints shape) {
  if (!shape.empty() && d.chance(0.3)) shape[d.between(0, std::ssize(shape) - 1)] = -1;
  return d.near(shape);
}

bool takes_other(const Op& op) { return op.signature.parameters[1].type == Parameter::Type::tensor; }

Args view(Draw& d, const Op& op) {
  const Tensor self = any_tensor(d);
  const Ints shape = regrouped(d, sizes_of(self));
  if (takes_other(op)) return {self, d.tensor(d.near(shape), self.dtype())};
  return {self, with_one_left_open(d, shape)};
}

Args unflatten(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d, 1);
  const int64_t dim = d.dim(self.rank());
  return {self, dim, with_one_left_open(d, regrouped(d, {extent_of(dim, sizes_of(self))}))};
}

Ints some_order(Draw& d, int64_t rank) {
  Ints dims = d.permutation(rank);
  for (int64_t& dim : dims) dim -= d.chance(0.3) ? rank : 0;
  return d.near(dims);
}

Args permute(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d);
  return {self, some_order(d, self.rank())};
}

Args move_dims(Draw& d, const Op& op) {
  if (!op.signature.parameters[1].is_list) return by_signature(d, op);
  const Tensor self = any_tensor(d);
  const Ints from = d.dims(self.rank());
  Ints to = some_order(d, self.rank());
  to.resize(std::min(to.size(), from.size()));
  return {self, from, to};
}

Args expand(Draw& d, const Op& op) {
  const Tensor self = any_tensor(d);
  Ints shape = sizes_of(self);
  for (int64_t& size : shape) size = size == 1 ? d.small_size() : !takes_other(op) && d.chance(0.2) ? -1 : size;
  if (d.chance(0.5)) shape.insert(shape.begin(), d.small_size());
  shape = d.near(shape);
  return {self, takes_other(op) ? Value(d.tensor(shape, self.dtype())) : Value(shape)};
}

Args broadcast_tensors(Draw& d, const Op& /*op*/) {
  Tensors tensors{any_tensor(d)};
  for (int64_t more = d.between(0, 2); more > 0; --more) {
    const DType dtype = d.dtype();
    tensors.push_back(d.tensor(d.narrower(sizes_of(tensors.front())), dtype));
  }
  return {tensors};
}

Args meshgrid(Draw& d, const Op& op) {
  const DType dtype = d.dtype();
  Tensors axes;
  for (int64_t left = d.between(1, 3); left > 0; --left) axes.push_back(d.tensor(d.near(d.shape(0, 1)), dtype));
  return by_signature(d, op, {{"tensors", axes}});
}

Args slice(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d, 1);
  const int64_t dim = d.dim(self.rank());
  const int64_t reach = extent_of(dim, sizes_of(self)) + 2;
  const auto end = [&] {
    return d.chance(0.4) ? Value() : Value(d.chance(0.05) ? INT64_MAX : d.between(-reach, reach));
  };
  return {self, dim, end(), end(), d.slips() ? 0 : d.one_of({1, 1, 2, 3})};
}

Args select(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d, 1);
  const int64_t dim = d.dim(self.rank());
  const int64_t size = extent_of(dim, sizes_of(self));
  return {self, dim, d.slips() || size == 0 ? size : d.between(-size, size - 1)};
}

Args diagonal(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d, 2);
  const Ints dims = d.permutation(self.rank());
  return {self, d.between(-2, 2), dims[0], d.slips() ? d.dim(self.rank()) : dims[1] - self.rank()};
}

/// A window without repeats, which may also reach the gaps between the elements of self.
Args as_strided(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d);
  int64_t room = std::max<int64_t>(self.span().value(), 0);
  Ints sizes, strides;
  for (int64_t step = d.between(1, 2), rank = d.between(room > 0 ? 0 : 1, 3); rank > 0; --rank) {
    const int64_t place = d.between(0, std::ssize(sizes));
    const int64_t size = std::min(d.size(), (room + step - 1) / step);
    sizes.insert(sizes.begin() + place, size);
    strides.insert(strides.begin() + place, step);
    room -= std::max<int64_t>(size - 1, 0) * step;
    step *= std::max<int64_t>(size, 1);
  }
  const Size offset = self.offset() + (d.slips() ? room + 1 : d.between(0, std::max<int64_t>(room - 1, 0)));
  return {self, d.slips() ? joined_sizes(sizes, {1}) : sizes, strides, d.chance(0.5) ? Value(offset) : Value()};
}

/// A tensor is resized only within its own elements, as those beyond them are not set.
Args resize(Draw& d, const Op& op) {
  const Tensor self = contiguous_copy(any_tensor(d));
  Ints smaller;
  for (const int64_t size : sizes_of(self)) smaller.insert(smaller.begin(), d.between(size / 2, size));
  return {self, takes_other(op) ? Value(d.tensor(smaller, self.dtype())) : Value(smaller)};
}

Args fill_diagonal(Draw& d, const Op& op) {
  const Ints shape = d.chance(0.7) ? Ints{d.between(0, 9), d.between(0, 3)} : Ints(d.between(2, 4), d.between(0, 3));
  return by_signature(d, op, {{"self", d.target(d.near(shape), d.dtype())}});
}

Args split(Draw& d, const Op& op) {
  if (!op.signature.parameters[1].is_list) return by_signature(d, op);
  const Tensor self = any_tensor(d, 1);
  const int64_t dim = d.dim(self.rank());
  const int64_t size = extent_of(dim, sizes_of(self));
  const int64_t first = d.between(0, size);
  return {self, d.near({first, size - first}), dim};
}

Args cat(Draw& d, const Op& /*op*/) {
  Ints shape = d.shape(1, 3);
  const int64_t dim = d.dim(std::ssize(shape));
  const DType dtype = d.dtype();
  Tensors parts{d.tensor(shape, dtype)};
  for (int64_t more = d.between(0, 2); more > 0; --more) {
    if (d.chance(0.6)) shape = with_extent(shape, dim, d.small_size());
    const DType own = d.chance(0.15) ? d.dtype() : dtype;
    // ATen skips an empty vector, whatever the rank of the others.
    parts.push_back(d.tensor(d.chance(0.05) ? Ints{0} : d.near(shape), own));
  }
  return {parts, dim};
}

Args roll(Draw& d, const Op& /*op*/) {
  const Tensor self = any_tensor(d);
  const Ints dims = d.dims(self.rank());
  Ints shifts(std::max<size_t>(dims.size(), 1));
  for (int64_t& shift : shifts) shift = d.between(-5, 5);
  return {self, d.near(shifts), dims};
}

Args tile(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape(0, 2);
  Ints counts(d.between(d.chance(0.7) ? std::ssize(shape) : 0, 3));
  for (int64_t& count : counts) count = d.chance(0.05) ? 0 : d.between(1, 3);
  return {d.tensor(shape, d.dtype()), counts};
}

Args repeat_interleave(Draw& d, const Op& op) {
  const IndexArgument kCounts{"repeats", {DType::int32, DType::int64}};
  if (op.signature.parameters[0].name == "repeats") {
    d.be_careful();
    const Tensor counts = d.index(d.shape(1, 1), 4, kCounts);
    int64_t total = 0;
    for (const int64_t count : values_of<int64_t>(counts)) total += count;
    return {counts, d.chance(0.5) ? Value(total) : Value()};
  }
  const Tensor self = any_tensor(d);
  const std::optional<int64_t> dim = d.chance(0.3) ? std::nullopt : std::optional(d.dim(self.rank()));
  const int64_t length = dim ? extent_of(*dim, sizes_of(self)) : self.numel().value();
  const Ints shape = d.near(d.one_of<Ints>({{length}, {length}, {1}, {}}));
  const int64_t count = d.slips() ? -1 : d.between(0, 3);
  d.be_careful();
  return {self, takes_other(op) ? Value(d.index(shape, 3, kCounts)) : Value(count), dim};
}

Args fill(Draw& d, const Op& op) {
  if (!takes_other(op)) return by_signature(d, op);
  const Ints shape = d.shape();
  const Tensor self = d.target(shape, d.dtype());
  d.tame();
  return {self, d.tensor(d.near({}), self.dtype())};
}

Args empty_in_a_layout(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  return by_signature(d, op,
                      {{"size", shape},
                       {"stride", d.near(concrete(d.target(shape, DType::boolean).strides()))},
                       {"physical_layout", d.near(d.permutation(std::ssize(shape)))}});
}

Args full(Draw& d, const Op& op) {
  const DType dtype = d.dtype();
  return by_signature(d, op, {{"size", d.shape()}, {"fill_value", d.number(dtype)}, {"dtype", dtype}});
}

Args arange(Draw& d, const Op& op) {
  const DType dtype = d.dtype(Category::integer, Category::floating);
  const int64_t start = d.between(0, 5);
  const int64_t count = std::min<int64_t>(d.size(), is_exact(dtype) ? integer_range(dtype).high / 4 : 2000);
  const int64_t step = d.slips() ? d.between(-1, 0) : d.between(1, 3);
  const int64_t end = start + count * std::abs(step);
  const Value asked = d.chance(0.8) ? Value(dtype) : Value();
  if (is_exact(dtype)) return by_signature(d, op, {{"start", start}, {"end", end}, {"step", step}, {"dtype", asked}});
  const double sign = op.signature.position_of("step") && d.chance(0.5) ? -1 : 1;
  const auto quarters = [&](int64_t value) { return sign * static_cast<double>(value) / 4; };
  return by_signature(d, op,
                      {{"start", quarters(start)}, {"end", quarters(end)}, {"step", quarters(step)}, {"dtype", asked}});
}

Args linspace(Draw& d, const Op& op) {
  return by_signature(d, op,
                      {{"start", d.one_of<Scalar>({0, 1, -4, 9, 2.5})},
                       {"end", d.one_of<Scalar>({0, 1, 8, -3.5, 100})},
                       {"steps", d.slips() ? -1 : d.size()}});
}

Args from_vectors(Draw& d, const Op& op) {
  const DType dtype = d.dtype();
  Tensors vectors;
  for (int64_t more = d.between(1, 3); more > 0; --more) vectors.push_back(d.tensor(d.near({d.small_size()}), dtype));
  return by_signature(d, op,
                      {{"self", vectors.front()},
                       {"x", vectors.front()},
                       {"tensors", vectors},
                       {"r", d.between(0, 3)},
                       {"N", d.one_of<Value>({{}, 2, 4})}});
}

Args sum_to_size(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape();
  return {d.tensor(shape, d.dtype()), d.narrower(shape)};
}

Args split_along_axis(Draw& d, const Op& op) {
  Ints shape = d.shape(3, 4);
  for (int64_t& size : shape) size = d.slips() ? size : 2 * std::min<int64_t>(size, 3);
  return by_signature(d, op, {{"self", d.tensor(shape, d.dtype())}, {"sections", d.between(1, 2)}});
}

Args split_by_tensor(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape(1, 3);
  return {d.tensor(shape, d.dtype()), d.within({d.between(0, 3)}, DType::int64, -2, 4), d.dim(std::ssize(shape))};
}

Args masked_index(Draw& d, const Op& op) {
  const Ints shape = d.shape(1, 1);
  const Ints picked = d.shape(1, 2);
  const DType dtype = d.dtype();
  return by_signature(d, op,
                      {{"self", d.tensor(shape, dtype)},
                       {"mask", d.mask(picked)},
                       {"values", d.tensor(picked, dtype)},
                       {"indices", Tensors{d.within(picked, DType::int64, -5, 5)}}});
}

}  // namespace

DrawArguments shape_arguments(const Op& op) {
  const std::string_view family = op.family();
  if (op.signature.position_of("tensor_indices_or_sections")) return split_by_tensor;
  return llvm::StringSwitch<DrawArguments>(family)
      .Cases("combinations", "cartesian_prod", "vander", from_vectors)
      .Cases("vsplit", "hsplit", "dsplit", split_along_axis)
      .Cases("_unsafe_masked_index", "_unsafe_masked_index_put_accumulate", masked_index)
      .Case("sum_to_size", sum_to_size)
      .Cases("view", "_unsafe_view", "reshape", "view_as", "reshape_as", view)
      .Case("unflatten", unflatten)
      .Case("fill_diagonal", fill_diagonal)
      .Case("permute", permute)
      .Cases("movedim", "moveaxis", move_dims)
      .Cases("expand", "expand_as", "broadcast_to", expand)
      .Case("broadcast_tensors", broadcast_tensors)
      .Case("meshgrid", meshgrid)
      .Case("slice", slice)
      .Case("select", select)
      .Case("diagonal", diagonal)
      .Case("as_strided", as_strided)
      .Cases("resize", "resize_as", resize)
      .Cases("split", "split_with_sizes", split)
      .Cases("cat", "concat", "concatenate", cat)
      .Case("roll", roll)
      .Cases("tile", "repeat", tile)
      .Case("repeat_interleave", repeat_interleave)
      .Case("fill", fill)
      .Cases("empty_strided", "new_empty_strided", "empty_permuted", empty_in_a_layout)
      .Case("full", full)
      .Case("arange", arange)
      .Case("linspace", linspace)
      .Default(nullptr);
}

}  // namespace primref
