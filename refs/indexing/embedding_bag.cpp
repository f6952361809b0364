#include <primref/refs/bag_call.h>
#include <primref/refs/coordinates.h>

#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

using Mode = BagCall::Mode;

Mode bag_mode(int64_t number) {
  if (number < 0 || number > 2) fail("mode is {}, but must be 0 (sum), 1 (mean) or 2 (max)", number);
  return static_cast<Mode>(number);
}

}  // namespace

BagCall::BagCall(const Call& call)
    : weight(call.arg<Tensor>(0)),
      indices(call.arg<Tensor>(1)),
      offsets(call.arg<Tensor>(2)),
      mode(bag_mode(call.arg<int64_t>(4))),
      per_sample_weights(call.arg<Tensor>(6)),
      bags(offsets.numel() - (call.arg<bool>(7) ? 1 : 0)) {
  const auto row = call.args.size() > 8 ? call.arg<std::optional<int64_t>>(8) : std::nullopt;
  // Only the public op counts a negative padding index from the end. To the others it means none.
  if (row && *row >= 0) padding = *row;
  if (row && *row < 0 && call.op.signature.base == "embedding_bag") padding = *row + weight.size(0);
}

namespace {

/// PyTorch leaves `offset2bag` empty when its quick path runs.
bool reports_bags(const BagCall& bag) {
  const bool is_quick = bag.mode == Mode::sum && bag.weight.dtype() != DType::float64 &&
                        same(bag.weight.stride(1), 1) && !bag.padding &&
                        (!bag.per_sample_weights || same(bag.per_sample_weights.stride(0), 1));
  return !is_quick;
}

Tensors embedding_bag_meta(Call& call, Checker& m) {
  const BagCall bag(call);
  const auto& [weight, indices, offsets, mode, per_sample_weights, padding, bags] = bag;
  m.require(weight.rank() == 2, "weight must be a matrix, not {}", weight);
  require_arithmetic(weight.dtype(), Category::floating, Category::floating);
  m.require(indices.rank() == 1 && offsets.rank() == 1, "indices {} and offsets {} must be vectors", indices, offsets);
  const DType index_dtype = promote(indices.dtype(), offsets.dtype());
  m.require_index_dtype(Tensor::fresh(index_dtype, indices.shape()));
  m.require(bags >= 0, "include_last_offset needs at least one offset");
  if (padding && call.op.signature.base == "embedding_bag") {
    m.require(*padding >= 0 && *padding < weight.size(0), "padding_idx is {}, which is no row of weight {}",
              call.args[8], weight);
  }
  if (per_sample_weights) {
    m.require(mode == Mode::sum, "per_sample_weights go only with mode 0 (sum)");
    require_same_dtype(weight, "per_sample_weights", per_sample_weights);
    m.require(equal_sizes(per_sample_weights.shape(), indices.shape()), "per_sample_weights {} must match indices {}",
              per_sample_weights, indices);
  }
  m.require_in_range(indices, weight, 0, bags > 0);
  m.may_refuse_data();
  if (mode != Mode::max) m.will_sum_duplicates();

  const bool counts_last_offset = mode == Mode::sum && call.op.signature.base != "_embedding_bag";
  const Size counted_bags = counts_last_offset ? offsets.numel() : bags;
  const Shape shape{bags, weight.size(1)};
  return {Tensor::fresh(weight.dtype(), shape), Tensor::fresh(index_dtype, reports_bags(bag) ? indices.numel() : 0),
          Tensor::fresh(index_dtype, counted_bags),
          Tensor::fresh(index_dtype, mode == Mode::max ? shape : Shape{counted_bags})};
}

void require_rising(Builder& b, const Tensor& offsets, const Size& count) {
  const Size last = max(offsets.numel() - 1, 0);
  require(b, eq(b, slice(b, offsets, 0, 0, min(offsets.numel(), 1)), 0), "offsets must start at 0");
  require(b, le(b, slice(b, offsets, 0, 0, last), slice(b, offsets, 0, 1, offsets.numel())),
          "offsets must not decrease");
  require(b, le(b, offsets, min(count, integer_range(offsets.dtype()).high)),
          "offsets must not pass the end of indices");
}

/// For each index, how many offsets lie at or before it, less one.
Tensor bag_of_each(Builder& b, const Tensor& offsets, const Size& count, DType dtype) {
  const Tensor starts = full(b, count + 1, 0, dtype);
  // The first offset is 0, so leaving it out does the subtraction.
  const bool has_first = surely(offsets.numel() > 0);
  index_put_(b, starts, {slice(b, offsets, 0, has_first ? 1 : 0, offsets.numel())}, scalar_tensor(b, 1, dtype),
             Accumulate::yes);
  const Tensor passed = cumsum(b, slice(b, starts, 0, 0, count), 0, dtype);
  return has_first ? passed : sub(b, passed, 1);
}

/// Reduces rows by their slot, into `slots` rows that hold `initial` where nothing arrives.
Tensor reduce_rows(Builder& b, const Tensor& rows, const Tensor& slot, const Size& slots, const Scalar& initial,
                   std::string_view reduce) {
  const Tensor result = full(b, with_size(rows.shape(), 0, slots), initial, rows.dtype());
  b("scatter_reduce_.two",
    {result, 0, expand(b, along_dim(b, slot, 0, rows.rank()), rows.shape()), rows, reduce, false});
  return result;
}

/// Each slot's largest elements, and the indices of the first rows that hold them.
std::pair<Tensor, Tensor> largest_rows(Builder& b, Tensor rows, const Tensor& ids, const Tensor& slot,
                                       const Size& slots) {
  const Size& count = ids.numel();
  const Tensor order = arange(b, count, index_dtype_like(ids, count));
  // PyTorch keeps a bag's first value until a larger one comes, so only a NaN in that place survives.
  const Tensor is_later = ne(b, order, index(b, reduce_rows(b, order, slot, slots, 0, "amin"), {slot}));
  rows = where(b, logical_and(b, ne(b, rows, rows), unsqueeze(b, is_later, 1)), -INFINITY, rows);
  const Tensor largest = reduce_rows(b, rows, slot, slots, 0, "amax");
  const Tensor is_largest = logical_or(b, eq(b, rows, index(b, largest, {slot})), ne(b, rows, rows));
  const Tensor winner = reduce_rows(b, where(b, is_largest, unsqueeze(b, order, 1), count), slot, slots, count, "amin");
  return {largest, index(b, cat(b, {ids, full(b, Size(1), 0, ids.dtype())}, 0), {winner})};
}

Tensors embedding_bag(Call& call, Builder& b) {
  const BagCall bag(call);
  const DType dtype = call.results[1].tensor().dtype();
  const Size count = bag.indices.numel();
  const auto zeros = [&](size_t result) {
    return full(b, call.results[result].tensor().shape(), 0, call.results[result].tensor().dtype());
  };
  const auto as_index = [&](const Tensor& tensor) {
    return size_of(tensor.dtype()) < 4 ? cast(b, tensor, dtype) : tensor;
  };
  const Tensor offsets = as_index(bag.offsets);
  require_rising(b, offsets, count);
  if (same(bag.bags, 0)) return {zeros(0), sub(b, zeros(1), same(offsets.numel(), 0) ? 1 : 0), zeros(2), zeros(3)};

  // Padding, and what follows a last offset, go to one more slot, which is dropped.
  const Tensor ids = as_index(bag.indices);
  const Tensor owner = bag_of_each(b, offsets, count, dtype);
  Tensor slot = surely(offsets.numel() > 0) ? owner : maximum(b, owner, 0);
  if (bag.padding && possibly(*bag.padding <= integer_range(ids.dtype()).high)) {
    slot = where(b, eq(b, ids, *bag.padding), bag.bags, slot);
  }
  const auto kept = [&](const Tensor& slots) { return slice(b, slots, 0, 0, bag.bags); };
  const auto total = [&](const Tensor& terms, Sizes row) {
    const Tensor sums = full(b, with_new_dim(row, 0, bag.bags + 1), 0, terms.dtype());
    index_put_(b, sums, {slot}, terms, Accumulate::yes);
    return kept(sums);
  };

  Tensor rows = index(b, bag.weight, {ids});
  if (bag.per_sample_weights) rows = mul(b, rows, unsqueeze(b, bag.per_sample_weights, 1));
  const Tensor offset2bag = reports_bags(bag) ? owner : zeros(1);
  if (bag.mode == Mode::sum) return {total(rows, bag.weight.size(1)), offset2bag, zeros(2), zeros(3)};
  const Tensor sizes = total(scalar_tensor(b, 1, dtype), {});
  if (bag.mode == Mode::mean) {
    return {div(b, total(rows, bag.weight.size(1)), unsqueeze(b, maximum(b, sizes, 1), 1)), offset2bag, sizes,
            clone(b, sizes)};
  }
  const auto [largest, winners] = largest_rows(b, rows, ids, slot, bag.bags + 1);
  return {kept(largest), offset2bag, sizes, cast(b, kept(winners), dtype)};
}

/// The gradients work `offset2bag` out again, because the forward op may have left it empty.
Tensor owners_of(Builder& b, const Tensor& indices, const Tensor& offsets) {
  if (indices.rank() != 1 || offsets.rank() != 1) fail("indices {} and offsets {} must be vectors", indices, offsets);
  require_rising(b, offsets, indices.numel());
  return bag_of_each(b, offsets, indices.numel(), offsets.dtype());
}

/// For each index, its bag's row. What follows a last offset is in no bag, and gets zeros.
Term rows_of_owners(const Term& by_bag, const Tensor& owners) {
  if (by_bag.rank() != 2) fail("grad {} must be a matrix", by_bag);
  return by_bag("constant_pad_nd", Ints{0, 0, 0, 1})("index_select", 0, owners);
}

Tensor dense_backward(const Term& grad, const Term& indices, const Tensor& offset2bag, const Term& bag_size,
                      const Term& maximum_indices, const Size& num_weights, bool scale_grad_by_freq,
                      int64_t mode_number, const Term& per_sample_weights, int64_t padding_idx) {
  require_floats(grad);
  if (grad.rank() != 2) fail("grad {} must be a matrix", grad);
  const Mode mode = bag_mode(mode_number);
  const auto sizes = [&] { return bag_size.sliced(0, 0, grad.size(0)).unsqueezed(1); };
  if (mode == Mode::max) {
    const Term zeros = grad("new_zeros", Shape{num_weights, grad.size(1)});
    return zeros("scatter_add", 0, maximum_indices, (sizes() > 0).pick(grad, 0));
  }
  Term rows = rows_of_owners(mode == Mode::mean ? grad / sizes()("clamp", 1) : grad, offset2bag);
  if (per_sample_weights) rows = rows * per_sample_weights.unsqueezed(1);
  return rows("embedding_dense_backward", indices, num_weights, padding_idx, scale_grad_by_freq);
}

Tensor backward(Call& call, Builder& b, const Term& grad, const Tensor& indices, const Tensor& offsets) {
  if (unpack<bool>(call.named("sparse"))) fail(ErrorKind::unsupported, "a sparse gradient is no plain tensor");
  return grad("_embedding_bag_dense_backward", indices, owners_of(b, indices, offsets), call.named("bag_size"),
              call.named("maximum_indices"), call.named("num_weights"), call.named("scale_grad_by_freq"),
              call.named("mode"), call.named("per_sample_weights"), call.named("padding_idx"));
}

Tensor per_sample_backward(Builder& b, const Term& grad, const Term& weight, const Term& indices, const Tensor& offsets,
                           const Tensor& /*offset2bag*/, int64_t mode, int64_t padding_idx) {
  require_floats(grad);
  if (bag_mode(mode) != Mode::sum) fail("per_sample_weights go only with mode 0 (sum)");
  const Term rows = rows_of_owners(grad.wide(), owners_of(b, indices, offsets));
  const Term products = (rows * weight("index_select", 0, indices).wide()).summed({1});
  return indices.is(padding_idx).pick(0, products).to(grad.dtype());
}

}  // namespace

void define_embedding_bag(Registry& ops) {
  constexpr std::string_view kDefaults =
      "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, "
      "bool include_last_offset=False";
  const auto add = [&](std::string_view name, std::string_view options, std::string_view padding) {
    ops.add({
        .signature =
            fmt::format("{}(Tensor weight, Tensor indices, Tensor offsets, {}{}) -> (Tensor, Tensor, Tensor, Tensor)",
                        name, options, padding),
        .doc = "The sum, mean or maximum of the rows of `weight` in each bag; `offsets` says where in `indices` each "
               "bag starts.",
        .indices = {"indices", {DType::int32, DType::int64}, Negatives::refused, ErrorKind::runtime, "offsets"},
        .meta = embedding_bag_meta,
        .rule = embedding_bag,
        .depends_on_strides = true,
    });
  };
  add("embedding_bag", kDefaults, "");
  add("embedding_bag.padding_idx",
      "bool scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, bool include_last_offset",
      ", int? padding_idx");
  add("_embedding_bag", kDefaults, ", int padding_idx=-1");
  add("_embedding_bag_forward_only", kDefaults, ", int padding_idx=-1");
  constexpr const char* kByWeight = "The gradient of `embedding_bag` by `weight`.";
  add_declared(ops, "_embedding_bag_backward", kByWeight, backward);
  add_declared(ops, "_embedding_bag_dense_backward", kByWeight, dense_backward);
  add_declared(ops, "_embedding_bag_per_sample_weights_backward",
               "The gradient of `embedding_bag` by `per_sample_weights`.", per_sample_backward);
}

}  // namespace primref
