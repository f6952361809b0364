// Running products and extremes, and differences, along a dim.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

/// Each round combines every position with one twice as far back as before, so the rounds are few.
Term scan(Term x, int64_t dim, std::string_view combine) {
  Builder& b = *x.b;
  if (x.rank() == 0) return x;
  dim = wrap_dim(dim, x);
  const Term position(b, arange(b, x.size(dim), DType::int64));
  for (int round = 0; round < doublings_past(max(x.size(dim) - 1, 0)); ++round) {
    const Term source = position - (int64_t{1} << round);
    const Term combined = x("index_select", dim, source("relu"))(combine, x);
    x = Term(b, along_dim(b, source >= 0, dim, x.rank())).pick(combined, x);
  }
  return x;
}

Tensor cumprod(Call& call, Builder& b, const Result& out, const Tensor& self, int64_t dim) {
  return as_result(call, scan(operand(b, self, out.dtype()), dim, "mul.Tensor"));
}

Tensor logcumsumexp_meta(const Tensor& self, int64_t dim) {
  wrap_dim(dim, self);
  require_arithmetic(self.dtype(), Category::floating);
  return contiguous_result(self);
}

Tensor logcumsumexp(Call& call, Builder& b, const Tensor& self, int64_t dim) {
  // The sum turns a leading -0 into 0, as the logarithm of 1 is.
  return as_result(call, scan(operand(b, self, self.dtype()) + 0, dim, "logaddexp"));
}

void add_running_extreme(Registry& ops, std::string_view name, std::string_view adjective) {
  const auto meta = [](const Tensor& self, int64_t dim) {
    wrap_dim(dim, self);
    if (self.rank() > 0 && !same(self.numel(), 0))
      require_arithmetic(self.dtype(), Category::boolean, Category::floating);
    return Tensors{contiguous_result(self), Tensor::fresh(DType::int64, self.shape())};
  };
  const auto rule = [combine = fmt::format("{}imum", name)](Call& call, Builder& b, const Tensor& self, int64_t dim) {
    if (self.rank() == 0 || same(self.numel(), 0))
      return Tensors{clone(b, self), full(b, self.shape(), 0, DType::int64)};
    dim = wrap_dim(dim, self);
    const Term x(b, self);
    const Term values = scan(x, dim, combine);
    const Term is_reached = x.is(values);
    const Term leads = is_reached | x("isnan");
    const Tensor position = along_dim(b, arange(b, self.size(dim), DType::int64), dim, self.rank());
    return Tensors{as_result(call, values), scan(leads.pick(position, 0), dim, "maximum")};
  };
  ops.add({
      .signature = fmt::format("cum{}(Tensor self, int dim) -> (Tensor values, Tensor indices)", name),
      .doc = fmt::format("The {} element so far along a dim, and where it was last seen; NaN wins.", adjective),
      .meta = meta,
      .rule = rule,
      .gives_positions = true,
  });
}

Tensor diff(Builder& b, const Tensor& self, int64_t n, int64_t dim, const Tensor& prepend, const Tensor& append) {
  if (self.rank() == 0) fail("a 0-dim tensor has no neighbours to subtract");
  if (n < 0) fail("n is {}, but must not be negative", n);
  if (n > 0 || prepend || append) dim = wrap_dim(dim, self);
  Tensors parts;
  for (const Tensor& part : {prepend, self, append}) {
    if (part && part.rank() != self.rank()) fail("{} and {} differ in rank", part, self);
    if (part) parts.push_back(part);
  }
  Tensor x = parts.size() == 1 ? self : cat(b, parts, dim);
  if (n == 0) x = self;
  for (; n > 0 && !same(x.size(dim), 0); --n) {
    const Tensor later = b("slice.Tensor", {x, dim, 1});
    x = b(x.dtype() == DType::boolean ? "ne.Tensor" : "sub.Tensor", {later, b("slice.Tensor", {x, dim, 0, -1})});
  }
  return x.id() == self.id() ? clone(b, self) : x;
}

/// In place, the dtype of the result is that of self.
void add_in_place_scan(Registry& ops, const std::string& name) {
  const auto rule = [name](Builder& b, const Tensor& self, int64_t dim, std::optional<DType> dtype) {
    if (dtype && dtype != self.dtype()) fail("dtype is {}, but must be that of self {}", *dtype, self);
    copy_(b, self, b(name, {self, dim, self.dtype()}));
    return self;
  };
  add_composite(ops, {
                         .signature = name + "_(Tensor(a!) self, int dim, *, ScalarType? dtype=None) -> Tensor(a!)",
                         .doc = ops.at(name).doc,
                         .rule = rule,
                     });
}

}  // namespace

void define_scans(Registry& ops) {
  ops.add({
      .signature = "cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
      .doc = "The running product along a dim.",
      .meta = ops.at("cumsum").meta,
      .rule = cumprod,
  });
  add_in_place_scan(ops, "cumsum");
  add_in_place_scan(ops, "cumprod");
  ops.add({
      .signature = "logcumsumexp(Tensor self, int dim) -> Tensor",
      .doc = "`log(cumsum(exp(self)))`, without overflow.",
      .meta = logcumsumexp_meta,
      .rule = logcumsumexp,
  });
  add_running_extreme(ops, "max", "largest");
  add_running_extreme(ops, "min", "smallest");
  add_composite(ops, "diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
                "The differences of neighbours along a dim, `n` times over.", diff);
}

}  // namespace primref
