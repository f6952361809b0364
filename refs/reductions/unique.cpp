// The distinct elements or slices of a tensor.
#include "families.h"
#include "steps.h"

namespace primref {
namespace {

/// Stable sorts by each column, from the last to the first, put the rows in lexicographic order.
Term order_of_rows(const Term& rows) {
  const Size columns = rows.size(1);
  if (same(columns, 1)) return rows.selected(1, 0).results("sort")[1];
  const auto step = [&](const Term& done, const Terms& state, const Terms& constants) {
    const Term keys = constants[0].at(1, -done + (columns - 1)).at(0, state[0]);
    return Terms{state[0].at(0, keys.results("sort")[1])};
  };
  return repeat_steps(columns, {rows.of(arange(*rows.b, rows.size(0), DType::int64))}, {rows}, step).front();
}

/// The distinct slices along the first dim, which of them each slice is, and how often each occurs.
Terms distinct(const Term& slices, bool sorts) {
  Builder& b = *slices.b;
  const Size count = slices.size(0);
  const Term rows = slices.reshaped({count, product(Sizes(slices.shape()).drop_front())});
  const Term order = sorts ? order_of_rows(rows) : rows.of(arange(b, count, DType::int64));
  const Term sorted = sorts ? rows.at(0, order) : rows;
  const Term changes = sorted.sliced(0, 1, count).is_not(sorted("slice.Tensor", 0, 0, -1))("any.dim", 1);
  const Term is_first = rows.of(cat(b, {full(b, min(count, 1), true, DType::boolean), changes}, 0));
  const Term starts = is_first("nonzero").selected(1, 0);
  const Term group = is_first("cumsum", 0) - 1;
  const Term counts = starts("zeros_like")("index_put", Tensors{group}, group.constant(1), true);
  return {slices.at(0, order.at(0, starts)).dense(), sorts ? group("index_put", Tensors{order}, group) : group, counts};
}

template <bool kSorts>
Tensors unique(Call& call, Builder& b, const Term& self) {
  require_arithmetic(self.dtype(), Category::boolean, Category::floating);
  const auto dim = unpack<std::optional<int64_t>>(call.named("dim"));
  const bool may_flatten = call.op.signature.parameters.back().is_optional;
  if (dim && !(may_flatten && dim == 0 && self.rank() == 1)) {
    if (self.rank() == 0) fail(ErrorKind::index, "a 0-dim tensor has no slices");
    const Term slices = self("movedim.int", *dim, 0);
    require(b, product(Sizes(slices.shape()).drop_front()) > 0, "the slices of {} along dim {} are empty", self, *dim);
    const Terms found = distinct(slices, kSorts);
    return {found[0]("movedim.int", 0, *dim), found[1], found[2]};
  }
  const Terms found = distinct(self.reshaped(self.numel()), kSorts);
  const bool counts = argument_or(call, "return_counts", false);
  const bool inverts = argument_or(call, "return_inverse", false);
  const Term none = self.of(empty(b, Size(0), DType::int64));
  Tensors results{found[0], inverts ? found[1].reshaped(self.shape()) : none};
  if (call.op.signature.position_of("return_counts")) results.push_back(counts ? found[2] : none.copied());
  return results;
}

}  // namespace

void define_unique(Registry& ops) {
  add_each(ops, {"_unique", "_unique2"},
           "The distinct elements in order, which of them each element is, and their counts.", unique<true>);
  add_declared(ops, "unique_dim", "`_unique2` of the slices along a dim.", unique<true>);
  add_each(ops, {"unique_consecutive", "unique_dim_consecutive"},
           "The first of each run of equal elements or slices, each one's run, and their lengths.", unique<false>);
}

}  // namespace primref
