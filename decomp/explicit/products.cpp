// Matrix products and convolutions. A factor goes in as it is stored: neither widened nor repeated.
//
//   before   k = expand(key[b, 1, s, d], [b, g, s, d]);  y = bmm(float32(q[b*g, n, d]), float32(k).mT)
//   after    y = bmm.dtype(view(q, [b, g*n, d]), key.mT, float32)
#include <primref/decomp/products.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/convolution.h>
#include <primref/prims/prims.h>

#include "passes.h"
#include "records.h"

namespace primref {
namespace {

/// The half-precision values that a float32 tensor was converted from, in its shape. Absent if there are none.
Tensor before_widening(ExplicitBuilder& b, const Tensor& tensor) {
  const Node* maker = b.producer(tensor);
  if (maker == nullptr || tensor.dtype() != DType::float32) return {};
  const Op& op = *maker->op;
  if (&op == &aten().to_copy) return is_half(maker->self().dtype()) ? maker->self() : Tensor();
  const std::array moves{&aten().view, &aten().permute, &aten().expand, &aten().slice, &aten().clone};
  if (!llvm::is_contained(moves, &op)) return {};
  Args args = maker->args;
  const Tensor source = before_widening(b, args[0].tensor());
  if (!source) return {};
  args[0] = source;
  return b.call(op, std::move(args)).front().tensor();
}

/// A batch in which each of `matrices` comes `count` times in a row, as the keys of grouped-query attention do.
struct Repeats {
  Tensor matrices;
  Size count;
};

Repeats repeats_in(ExplicitBuilder& b, const Tensor& factor) {
  Tensor batch = factor;
  Size count = 1;
  bool is_transposed = false;
  for (const Node* maker = b.producer(batch); maker != nullptr && same(count, 1); maker = b.producer(batch)) {
    const Op* op = maker->op.get();
    if (op != &aten().view && op != &aten().clone && op != &aten().permute && op != &aten().expand) break;
    const Tensor source = maker->self();
    const int64_t batch_dims = source.rank() - 2;
    if (op == &aten().permute) {
      const auto order = maker->arg<Ints>("dims");
      if (Ints(order.begin(), order.end() - 2) != iota(batch_dims)) break;
      is_transposed = !is_transposed;
    } else if (!same(Sizes(source.shape()).take_back(2), Sizes(batch.shape()).take_back(2))) {
      break;
    } else if (op == &aten().expand) {
      int64_t first = 0;
      while (first < batch_dims && same(source.size(first), batch.size(first))) ++first;
      if (!same(product(Sizes(source.shape()).slice(first, batch_dims - first)), 1)) break;
      count = product(Sizes(batch.shape()).slice(first, batch_dims - first));
    }
    batch = source;
  }
  if (same(count, 1)) return {factor, 1};
  const Sizes shape = batch.shape();
  const Tensor matrices = view(b, batch, with_new_dim(shape.take_back(2), 0, product(shape.drop_back(2))));
  return {is_transposed ? permute(b, matrices, {0, 2, 1}) : matrices, count};
}

Tensor accumulated_product(ExplicitBuilder& b, const Tensor& left, const Tensor& right, DType sums) {
  const Op& stating = left.rank() == 2 ? aten().mm_dtype : aten().bmm_dtype;
  const Args args{left, right, sums};
  if (sums != left.dtype() && b.target.lists(stating) && !b.target.excess(stating, args))
    return b.emit_one(stating, args);
  return b.emit_one(*stating.plain_product, {cast(b, left, sums), cast(b, right, sums)});
}

Results restate_product(ExplicitBuilder& b, const Call& call) {
  const Tensor& result = call.result();
  Tensor left = call.self();
  if (same(left.numel(), 0)) return {full(b, result.shape(), 0, result.dtype())};
  const Size depth = left.shape().back();
  Tensor right = view(b, call.arg<Tensor>("mat2"), with_size(result.shape(), result.rank() - 2, depth));
  const Tensor half_left = before_widening(b, left);
  const Tensor half_right = half_left ? before_widening(b, right) : Tensor();
  if (half_right && half_right.dtype() == half_left.dtype()) std::tie(left, right) = std::tie(half_left, half_right);
  if (right.rank() == 3) {
    const Repeats repeats = repeats_in(b, right);
    right = repeats.matrices;
    if (!same(repeats.count, 1)) left = view(b, left, {right.size(0), repeats.count * left.size(1), depth});
  }
  const Tensor sums = accumulated_product(b, left, right, b.target.accumulator(result.dtype()));
  return {view(b, cast(b, sums, result.dtype()), result.shape())};
}

/// ATen has no convolution with a wider result. So a convolution with a bias is widened, to round the sum only once.
Results restate_convolution(ExplicitBuilder& b, const Call& call) {
  const Convolution c(call);
  const Tensor& planned = call.result();
  const DType dtype = c.bias ? b.target.accumulator(planned.dtype()) : planned.dtype();
  const auto operand = [&](const Tensor& x) { return cast(b, cast(b, x, planned.dtype()), dtype); };
  const Ints extra = c.transposed ? c.output_padding : Ints(c.axes(), 0);
  Tensor result = b.emit_one(
      call.op,
      {operand(c.input), operand(c.weight), {}, c.stride, c.padding, c.dilation, c.transposed, extra, c.groups});
  if (c.bias) result = add(b, result, along_dim(b, operand(c.bias), 1, result.rank()));
  return {view(b, cast(b, result, planned.dtype()), planned.shape())};
}

Flaw flaw_in_widening_product(const Node& node, const Target& /*target*/) {
  const bool widens = is_half(node.self().dtype()) && node.result().dtype() == DType::float32;
  return widens ? "" : "it does not multiply half precision into float32";
}

Flaw flaw_in_convolution(const Node& node, const Target& /*target*/) {
  return node.named("bias").is_none() ? "" : "it has a bias";
}

Results pad_product(Padded& p) {
  const int64_t last = p.result().rank() - 1;
  p.mask(0, {last}, 0);
  p.mask(1, {last - 1}, 0);
  return p.run();
}

Results pad_convolution(Padded& p) {
  p.require_true_size(0, 1);
  for (int64_t dim = 0; dim < p.result().rank(); ++dim) p.require_true_size(1, dim);
  Ints spatial = iota(p.result().rank());
  spatial.erase(spatial.begin(), spatial.begin() + 2);
  p.mask(0, spatial, 0);
  return p.run();
}

// clang-format off
constexpr auto kRecords = std::to_array<PrimRecord>({
    {{"mm", "The product of two matrices. No bools and no half precision.", [] { return Args{matrix(), ints({1, 0, 1}, {3, 1})}; }},
     {restate_product, flaw_in_accumulation, pad_product}},
    {{"bmm", "`mm` for each position of the first dim.", [] { return Args{ints({1, 2}, {1, 1, 2}), ints({3, 4}, {1, 2, 1})}; }},
     {restate_product, flaw_in_accumulation, pad_product}},
    {{"mm.dtype", "`mm` of half-precision matrices, whose products are added in float32. `out_dtype` is always float32.",
      [] { return Args{example(DType::float16, {2048, 1}, {1, 2}), example(DType::float16, {1, 1}, {2, 1}), DType::float32}; }},
     {restate_product, flaw_in_widening_product, pad_product}},
    {{"bmm.dtype", "`mm.dtype` for each position of the first dim.",
      [] { return Args{example(DType::float16, {1, 2}, {1, 1, 2}), example(DType::float16, {3, 4}, {1, 2, 1}), DType::float32}; }},
     {restate_product, flaw_in_widening_product, pad_product}},
    {{"convolution",
      "Over 1 to 3 dims, each with an entry in the lists, and without a bias. Half precision is added in float32, and "
      "rounded once. `result[n, o, y]` is the "
      "sum over `c` and `k` of `input[n, g * C + c, y * stride + k * dilation - padding] * weight[o, c, k]`, where `g` is "
      "the group of `o`, a group has `C` inputs, and the input is 0 outside. If `transposed`, each `input[n, i, x] * "
      "weight[i, c, k]` is added to `result[n, g * C + c, x * stride + k * dilation - padding]` if that exists, where `g` "
      "is the group of `i`, and a group has `C` outputs. `output_padding` only lengthens that result.",
      [] { return Args{floats({1, 2, 3}, {1, 1, 3}), floats({1, 10}, {1, 1, 2}), {}, Ints{1}, Ints{1}, Ints{1}, false, Ints{0}, 1}; }},
     {restate_convolution, flaw_in_convolution, pad_convolution}},
});
// clang-format on

}  // namespace

llvm::ArrayRef<PrimRecord> product_records() { return kRecords; }

Outcome with_widened_products(const Graph& graph) {
  return expand_ops(graph, [](const Op& op) { return op.plain_product != nullptr; });
}

}  // namespace primref
