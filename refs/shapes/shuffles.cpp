// Ops that reverse, rotate or repeat the positions of a dim.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

using OptionalSize = std::optional<Size>;

Term positions(Builder& b, const Size& count) { return {b, arange(b, count, DType::int64)}; }

Tensor flip_meta(const Tensor& self, const Ints& dims) {
  wrap_dims(dims, self.rank());
  return preserving_result(self);
}

Tensor flip(Call& call, Builder& b, Tensor self, const Ints& dims) {
  for (const int64_t dim : wrap_dims(dims, self.rank())) {
    if (surely(self.size(dim) <= 1)) continue;
    self = index(b, self, only_at(dim, b("arange.start_step", {self.size(dim) - 1, -1, -1})));
  }
  return as_result(call, self);
}

template <int64_t kDim>
Tensor flip_one(Builder& b, const Tensor& self) {
  if (self.rank() <= kDim) fail("{} has no dim {}", self, kDim);
  return b("flip", {self, Ints{kDim}});
}

Tensor rot90(Builder& b, const Tensor& self, int64_t k, const Ints& dims) {
  if (dims.size() != 2 || self.rank() < 2) fail("[{}] must name two dims of {}", joined(dims), self);
  wrap_dims(dims, self.rank());
  const int64_t turns = k & 3;
  if (turns == 0) return clone(b, self, MemoryFormat::contiguous_format);
  if (turns == 2) return b("flip", {self, dims});
  return transpose(b, b("flip", {self, Ints{dims[turns == 1 ? 1 : 0]}}), dims[0], dims[1]);
}

Tensor roll_one(Builder& b, const Tensor& self, const Size& shift, int64_t dim) {
  if (same(self.numel(), 0)) return clone(b, self);
  if (self.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no dim {}", dim);
  dim = wrap_dim(dim, self);
  const Size length = self.size(dim);
  // Two slices of a symbolic size would not be seen to add up to it.
  if (!length.is_concrete() || !shift.is_concrete())
    return b("index_select", {self, dim, (positions(b, length) - shift) % max(length, 1)});
  const Size start = mod(length - mod(shift, length), length);
  return cat(b, {slice(b, self, dim, start, length), slice(b, self, dim, 0, start)}, dim);
}

Tensor roll(Builder& b, Tensor self, const Shape& shifts, const Ints& dims) {
  if (dims.empty() && shifts.size() == 1) return view(b, roll_one(b, flatten(b, self), shifts[0], 0), self.shape());
  if (shifts.empty() || shifts.size() != dims.size())
    fail("shifts {} needs an entry for each of [{}]", shifts, joined(dims));
  for (size_t i = 0; i < dims.size(); ++i) self = roll_one(b, self, shifts[i], dims[i]);
  return self;
}

Tensor owners_meta(Checker& m, const Tensor& repeats, const OptionalSize& output_size) {
  if (repeats.rank() != 1) fail("repeats must be a vector, not {}", repeats);
  if (same(repeats.numel(), 0)) return contiguous_result(repeats);
  if (!is_integer(repeats.dtype())) fail("repeats must be integers, not {}", repeats);
  m.may_refuse_data();
  if (output_size) m.require(*output_size >= 0, "output_size is {}, but must not be negative", *output_size);
  return Tensor::fresh(repeats.dtype(), output_size ? *output_size : m.unknown_size({0, INT64_MAX}));
}

/// A position's owner is the number of runs that have ended by then.
Tensor owners(Builder& b, const Tensor& repeats, const OptionalSize& output_size) {
  if (same(repeats.numel(), 0)) return clone(b, repeats);
  require(b, ge(b, repeats, 0), "repeat_interleave: repeats must not be negative");
  const Tensor total = sum(b, repeats, {0});
  if (output_size) require(b, eq(b, total, *output_size), "repeat_interleave: output_size must be the sum of repeats");
  const Size count = output_size ? *output_size : max(item(b, total), 0);
  const Tensor marks = full(b, count + 1, 0, repeats.dtype());
  const Tensor ends = cumsum(b, repeats, 0, DType::int64);
  index_put_(b, marks, {ends}, scalar_tensor(b, 1, repeats.dtype()), Accumulate::yes);
  return cumsum(b, slice(b, marks, 0, 0, count), 0, repeats.dtype());
}

/// Without a dim, `repeat_interleave` works on the flattened tensor.
std::pair<Tensor, int64_t> line_of(Builder& b, const Tensor& self, std::optional<int64_t> dim) {
  if (dim && self.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no dim {}", *dim);
  return {dim ? self : flatten(b, self), wrap_dim(dim.value_or(0), self)};
}

Tensor repeat_each(Builder& b, const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim,
                   const OptionalSize& output_size) {
  const auto [source, along] = line_of(b, self, dim);
  require(b, broadcasts_to(repeats.shape(), source.size(along)),
          "repeats {} must have one element, or one for each position of dim {} of {}", repeats, along, source);
  const Tensor owners = b("repeat_interleave.Tensor", {expand(b, repeats, source.size(along)), output_size});
  return b("index_select", {source, along, owners});
}

Tensor repeat_all(Builder& b, const Tensor& self, const Size& repeats, std::optional<int64_t> dim,
                  const OptionalSize& output_size) {
  const auto [source, along] = line_of(b, self, dim);
  const Size length = source.size(along) * repeats;
  require(b, repeats >= 0, "repeats is {}, but must not be negative", repeats);
  if (output_size) require(b, *output_size == length, "output_size is {}, but must be {}", *output_size, length);
  const Tensor copies = expand(b, unsqueeze(b, source, along + 1), with_new_dim(source.shape(), along + 1, repeats));
  return view(b, clone(b, copies, MemoryFormat::contiguous_format), with_size(source.shape(), along, length));
}

}  // namespace

void define_shuffles(Registry& ops) {
  ops.add({
      .signature = "flip(Tensor self, int[] dims) -> Tensor",
      .doc = "A copy with dims reversed.",
      .meta = flip_meta,
      .rule = flip,
  });
  add_composite(ops, "flipud(Tensor self) -> Tensor", "`flip` of dim 0.", flip_one<0>);
  add_composite(ops, "fliplr(Tensor self) -> Tensor", "`flip` of dim 1.", flip_one<1>);
  add_composite(ops, "rot90(Tensor self, int k=1, int[] dims=[0,1]) -> Tensor",
                "Turns the plane of two dims by `k` right angles.", rot90);
  add_composite(ops, "roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor",
                "Shifts along dims; what leaves at one end enters at the other.", roll);
  constexpr const char* kRepeats = "Repeats each position of a dim before the next one follows.";
  add_composite(ops,
                "repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? "
                "output_size=None) -> Tensor",
                kRepeats, repeat_each);
  add_composite(
      ops,
      "repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor",
      kRepeats, repeat_all);
  ops.add({
      .signature = "repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
      .doc = "Each position of `repeats`, as often as it says.",
      .meta = owners_meta,
      .rule = owners,
  });
}

}  // namespace primref
