// The ops whose index has one element for each element that is moved.
#include <primref/refs/coordinates.h>

#include "families.h"

namespace primref {
namespace {

Tensor gather_meta(Checker& m, const Tensor& self, int64_t dim, const Tensor& index) {
  check_index_along(m, self, dim, index);
  return Tensor::fresh(self.dtype(), index.shape());
}

Tensor gather(Builder& b, const Tensor& self, int64_t dim, const Tensor& positions) {
  if (same(positions.numel(), 0)) return empty(b, positions.shape(), self.dtype());
  const auto [window, indices] = select_along(b, self, dim, positions);
  return view(b, index(b, window, indices), positions.shape());
}

/// The older scatters name their reductions differently. `scatter_add_` has no such argument.
std::optional<Reduction> legacy_reduction(const Op& op, const Args& args) {
  if (args.size() < 5 || args[4].get_if<std::string>() == nullptr)
    return op.kind == OpKind::move ? std::nullopt : std::optional(Reduction::sum);
  const auto name = unpack<std::string_view>(args[4]);
  if (name != "add" && name != "multiply") fail("reduce is '{}', but must be add or multiply", name);
  return name == "add" ? Reduction::sum : Reduction::prod;
}

void check_any_scatter(Call& call, Checker& m, const Tensor& self, int64_t dim, const Tensor& index, const Value& src) {
  const auto* number = src.get_if<Scalar>();
  check_scatter(m, self, dim, index, number != nullptr ? Tensor() : src.tensor());
  const std::optional<Reduction> reduction = legacy_reduction(call.op, call.args);
  if (reduction && !same(index.numel(), 0)) check_reduction(m, *reduction, self.dtype());
  if (number != nullptr) require_fits(m, "value", *number, self.dtype(), index.numel() > 0);
}

void scatter_(Call& call, Builder& b, const Tensor& self, int64_t dim, const Tensor& index, const Value& src) {
  if (same(index.numel(), 0)) return;
  const Shape shape = index.rank() == 0 ? Shape{1} : index.shape();
  const Tensor values =
      src.get_if<Scalar>() != nullptr ? fill_value(b, src, self.dtype()) : corner(b, src.tensor(), shape);
  const std::optional<Reduction> reduction = legacy_reduction(call.op, call.args);
  if (reduction == Reduction::prod) {
    b("scatter_reduce_.two", {self, dim, index, expand(b, values, shape), "prod"});
  } else {
    const auto [window, indices] = select_along(b, self, dim, index);
    index_put_(b, window, indices, values, reduction ? Accumulate::yes : Accumulate::no);
  }
}

void add_scatter(Registry& ops, std::string_view name, std::string_view source, std::string_view doc,
                 OpKind kind = OpKind::other) {
  Op& in_place = ops.add({
      .signature = fmt::format("{}(Tensor(a!) self, int dim, Tensor index, {}) -> Tensor(a!)", name, source),
      .doc = std::string(doc),
      .indices = kScatterIndex,
      .meta = check_any_scatter,
      .rule = scatter_,
      .kind = kind,
      .range = [](const RangeQuery& q) { return range_of_scatter(q, legacy_reduction(q.op, q.args)); },
      .indexes_elements = true,
  });
  const std::string& overload = in_place.signature.overload;
  add_out_form(ops, add_functional_form(ops, in_place, contiguous_result), overload.empty() ? "out" : overload + "_out",
               kOutMayBeSelf);
}

Tensor take_along_dim(Builder& b, Checker& m, const Tensor& self, const Tensor& indices, std::optional<int64_t> along) {
  if (!along) return b("gather", {view(b, self, self.numel()), 0, view(b, indices, indices.numel())});
  m.require_index_dtype(indices);
  if (self.rank() != indices.rank()) fail("indices {} must have as many dims as self {}", indices, self);
  const int64_t dim = wrap_dim(*along, self);
  if (self.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no dim to take along");
  const auto [shape, possible] = try_broadcast(with_size(self.shape(), dim, 1), indices.shape());
  require(b, possible, "indices {} and self {} do not broadcast outside dim {}", indices, self, dim);
  // PyTorch wraps an index of any size here, not only a negative one.
  const Tensor wrapped = remainder(b, indices, max(self.size(dim), 1));
  return b("gather", {expand(b, self, with_size(shape, dim, self.size(dim))), dim, expand(b, wrapped, shape)});
}

}  // namespace

void define_gather_scatter(Registry& ops) {
  const Op& read = ops.add({
      .signature = "gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
      .doc = "`self[index[i, j], j]` (for dim 0) at each position of `index`.",
      .indices = kScatterIndex,
      .meta = gather_meta,
      .rule = gather,
      .kind = OpKind::move,
      .indexes_elements = true,
  });
  add_out_form(ops, read, "out", {.with_others = Overlap::identical});

  add_scatter(ops, "scatter_.src", "Tensor src", "Writes each `src[i, j]` to `self[index[i, j], j]` (for dim 0).",
              OpKind::move);
  add_scatter(ops, "scatter_.value", "Scalar value", "Writes one value to each `self[index[i, j], j]` (for dim 0).",
              OpKind::move);
  add_scatter(ops, "scatter_.reduce", "Tensor src, *, str reduce", "`scatter_` that adds or multiplies.");
  add_scatter(ops, "scatter_.value_reduce", "Scalar value, *, str reduce", "`scatter_` that adds or multiplies.");
  add_scatter(ops, "scatter_add_", "Tensor src", "Adds each `src[i, j]` to `self[index[i, j], j]` (for dim 0).");

  const Op& take =
      add_composite(ops, {
                             .signature = "take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
                             .doc = "`gather` with broadcasting. With a dim, indices are taken modulo its size; "
                                    "without one, both tensors are flattened.",
                             .indices = {"indices", {DType::int64}, Negatives::wrapped, ErrorKind::runtime},
                             .rule = take_along_dim,
                             .kind = OpKind::move,
                         });
  add_out_form(ops, take, "out");
}

}  // namespace primref
