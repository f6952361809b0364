// Medians, quantiles and modes, all from a sorted dim.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

/// A dim in order, as the last one.
struct Sorted {
  Sorted(const Term& self, int64_t dim, bool keepdim)
      : values(self), indices(self), shape(reduced_shape(self, {wrap_dim(dim, self)}, keepdim)) {
    const auto both = self.of(at_least_1d(*self.b, self))("movedim.int", dim, -1).results("sort");
    values = both[0];
    indices = both[1];
  }

  Size length() const { return values.length(-1); }
  /// They come before the NaNs.
  Term numbers() const { return values.is(values).summed({-1}, true); }
  /// `ranks` has one entry in the last dim.
  Tensors at(const Term& ranks) const {
    return {values("gather", -1, ranks).dense().reshaped(shape), indices("gather", -1, ranks).dense().reshaped(shape)};
  }

  Term values;
  Term indices;
  Shape shape;
};

template <Category kLowest>
Tensors picked_meta(Checker& m, const Tensor& self, int64_t dim, bool keepdim) {
  dim = wrap_dim(dim, self);
  m.require(ErrorKind::index, self.size(dim) > 0, "dim {} of {} has no element to pick", dim, self);
  if (kLowest > Category::boolean || !same(self.numel(), 0))
    require_arithmetic(self.dtype(), kLowest, Category::floating);
  const Shape shape = reduced_shape(self, {dim}, keepdim);
  return {Tensor::fresh(self.dtype(), shape), Tensor::fresh(DType::int64, shape)};
}

template <bool kSkipsNans>
Tensors median(const Term& self, int64_t dim, bool keepdim) {
  const Sorted sorted(self, dim, keepdim);
  const Term numbers = sorted.numbers();
  const Term middle = (numbers - 1)("div.Scalar_mode", 2, "trunc");
  return sorted.at(kSkipsNans ? middle : (numbers < sorted.length()).pick(numbers, middle));
}

Tensor median_of_all(Call& call, Builder& b, const Term& self) {
  if (same(self.numel(), 0)) return cast(b, scalar_tensor(b, NAN, DType::float32), self.dtype());
  Term all = self.reshaped(self.numel());
  // Where a symbolic size turns out to be 0, a NaN is the one element.
  if (is_floating(self.dtype()) && !b.asserted.imply(self.numel() > 0))
    all = all("constant_pad_nd", Shape{0, max(1 - self.numel(), 0)}, NAN);
  return all(call.op.signature.base + ".dim", 0);
}

Tensors kthvalue_meta(Checker& m, const Tensor& self, const Size& k, int64_t dim, bool keepdim) {
  Tensors results = picked_meta<Category::integer>(m, self, dim, keepdim);
  m.require(k >= 1 && k <= self.size(wrap_dim(dim, self)), "k is {}, but dim {} of {} has no such element", k, dim,
            self);
  return results;
}

Tensors kthvalue(const Result& out, const Term& self, const Size& k, int64_t dim, bool keepdim) {
  const Sorted sorted(self, dim, keepdim);
  return {sorted.values.selected(-1, k - 1).copied().reshaped(out.shape()),
          sorted.indices.selected(-1, k - 1).copied().reshaped(out.shape())};
}

/// The last element of the first of the longest runs.
Tensors mode(Builder& b, const Result& out, const Term& self, int64_t dim, bool keepdim) {
  if (same(self.numel(), 0)) return {empty(b, out.shape(), out.dtype()), empty(b, out.shape(), DType::int64)};
  const Sorted sorted(self, dim, keepdim);
  const Term& x = sorted.values;
  const Term changes = x.sliced(-1, 1, sorted.length()).is_not(x.sliced(-1, 0, sorted.length() - 1));
  const Term run = changes("constant_pad_nd", Ints{1, 0})("cumsum", -1);
  const Term lengths = run("zeros_like")("scatter_add", -1, run, run("ones_like"));
  return sorted.at(lengths("cumsum", -1)("gather", -1, lengths("argmax", -1, true)) - 1);
}

template <bool kSkipsNans>
Tensor quantile(Builder& b, const Term& self, const Value& given, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  if (self.dtype() != DType::float32 && self.dtype() != DType::float64) fail("{} must be float32 or float64", self);
  require(b, self.numel() > 0, "{} is empty", self);
  const auto* number = given.get_if<Scalar>();
  if (number != nullptr && !(number->as<double>() >= 0 && number->as<double>() <= 1))
    fail("q is {}, but must lie in [0, 1]", given);
  const Term q = number != nullptr ? self.constant(*number) : self.of(given.tensor());
  if (q.rank() > 1) fail("q {} must be a number or a vector", q);
  require_same_dtype(self, "q", q);
  if (number == nullptr) require(b, (q >= 0) & (q <= 1), "quantile: q must lie in [0, 1]");
  const Sorted sorted(dim ? self : self.reshaped(self.numel()), dim.value_or(0), keepdim);
  const Term numbers = sorted.numbers();
  const Term among_numbers = q * (numbers - 1)("clamp", 0).to(self.dtype());
  Term rank = kSkipsNans ? among_numbers : (numbers < sorted.length()).pick(sorted.length() - 1, among_numbers);
  if (interpolation == "lower" || interpolation == "higher" || interpolation == "nearest") {
    rank = rank(interpolation == "lower" ? "floor" : interpolation == "higher" ? "ceil" : "round");
  } else if (interpolation != "linear" && interpolation != "midpoint") {
    fail("interpolation is '{}', but must be linear, lower, higher, midpoint or nearest", interpolation);
  }
  const auto value_at = [&](const Term& whole) { return sorted.values("gather", -1, whole.to(DType::int64)); };
  Term values = value_at(rank);
  if (interpolation == "linear") values = values("lerp.Tensor", value_at(rank("ceil")), rank - rank("floor"));
  if (interpolation == "midpoint") values = values("lerp.Scalar", value_at(rank("ceil")), 0.5);
  const Shape shape = dim ? sorted.shape : Shape(keepdim ? self.rank() : 0, 1);
  if (q.rank() == 0) return values.dense().reshaped(shape);
  return values.dense().reshaped(with_new_dim(shape, std::ssize(shape), q.size(0)))("movedim.int", -1, 0);
}

}  // namespace

void define_order_statistics(Registry& ops) {
  const auto add = [&](std::string_view name, std::string doc, Stage meta, Stage rule) {
    add_planned(ops, name, std::move(doc), std::move(meta), std::move(rule)).gives_positions = true;
  };
  const Stage numbers = picked_meta<Category::integer>;
  add("median.dim", "The lower of the middle elements of a dim, and its position; NaN wins.", numbers, median<false>);
  add("nanmedian.dim", "`median` of the elements that are not NaN.", numbers, median<true>);
  add("kthvalue", "The k-th smallest element of a dim, counted from 1, and its position.", kthvalue_meta, kthvalue);
  add("mode", "The smallest of the most frequent elements of a dim, and a position of it.",
      picked_meta<Category::boolean>, mode);
  add_each(ops, {"median", "nanmedian"}, "The same of all elements.", median_of_all);
  add_each(ops, {"quantile", "quantile.scalar"}, "The value below which a share `q` of the elements lies; NaN wins.",
           quantile<false>);
  add_each(ops, {"nanquantile", "nanquantile.scalar"}, "`quantile` of the elements that are not NaN.", quantile<true>);
  add_declared(ops, "msort", "The values of `sort` along the first dim.",
               [](const Term& self) { return self("sort", 0); });
}

}  // namespace primref
