// Ops that find elements by their rank.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

using OptionalDim = std::optional<int64_t>;

Ints named_dims(const Tensor& self, OptionalDim dim) { return dim ? Ints{wrap_dim(*dim, self)} : iota(self.rank()); }

/// The shape that is left when one element is picked from a dim, or from all.
Shape picked_shape(Checker& m, const Tensor& self, OptionalDim dim, bool keepdim) {
  const Ints dims = named_dims(self, dim);
  for (const int64_t each : dims)
    m.require(ErrorKind::index, self.size(each) > 0, "dim {} of {} has no element to pick", each, self);
  return reduced_shape(self, dims, keepdim);
}

Tensors values_and_indices(const Tensor& self, Sizes shape) {
  return {Tensor::fresh(self.dtype(), shape), Tensor::fresh(DType::int64, shape)};
}

Tensor position_meta(Checker& m, const Tensor& self, OptionalDim dim, bool keepdim) {
  require_arithmetic(self.dtype(), Category::integer, Category::floating);
  return Tensor::fresh(DType::int64, picked_shape(m, self, dim, keepdim));
}

void add_extreme(Registry& ops, const std::string& name, std::string_view adjective) {
  const auto position = [extreme = "a" + name](Builder& b, const Result& out, const Tensor& self, OptionalDim dim) {
    const Term x(b, dim ? at_least_1d(b, self) : flatten(b, self));
    const int64_t along = wrap_dim(dim.value_or(0), x);
    Term is_extreme = x.is(x(extreme, Ints{along}, true));
    if (is_floating(x.dtype())) is_extreme = is_extreme | x("isnan");
    const Tensor steps = along_dim(b, arange(b, x.size(along), DType::int64), along, x.rank());
    return view(b, is_extreme.pick(steps, x.size(along))("amin", Ints{along}), out.shape());
  };
  ops.add({
      .signature = fmt::format("arg{}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", name),
      .doc = fmt::format("The position of the first {} element; NaN wins.", adjective),
      .meta = position_meta,
      .rule = position,
      .kind = OpKind::reduction,
      .gives_positions = true,
  });
  ops.add({
      .signature = name + ".dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      .doc = fmt::format("`a{0}` and `arg{0}` over one dim.", name),
      .meta =
          [](Checker& m, const Tensor& self, int64_t dim, bool keepdim) {
            require_arithmetic(self.dtype(), Category::boolean, Category::floating);
            return values_and_indices(self, picked_shape(m, self, dim, keepdim));
          },
      .rule =
          [name](Builder& b, const Tensor& self, int64_t dim, bool keepdim) {
            const Tensor numbers = self.dtype() == DType::boolean ? cast(b, self, DType::uint8) : self;
            return Tensors{b("a" + name, {self, Ints{dim}, keepdim}), b("arg" + name, {numbers, dim, keepdim})};
          },
      .kind = OpKind::reduction,
      .gives_positions = true,
  });
  add_composite(ops, {
                         .signature = name + "(Tensor self) -> Tensor",
                         .doc = fmt::format("The {} of all elements.", adjective),
                         .rule = [name](Builder& b, const Tensor& self) { return b("a" + name, {self}); },
                         .kind = OpKind::reduction,
                         .range = among_operands,
                     });
}

Tensors aminmax(Builder& b, const Tensor& self, OptionalDim dim, bool keepdim) {
  require_arithmetic(self.dtype(), Category::boolean, Category::floating);
  const Ints dims = named_dims(self, dim);
  return {b("amin", {self, dims, keepdim}), b("amax", {self, dims, keepdim})};
}

Results sorted(Builder& b, const Tensor& self, int64_t dim, bool descending) {
  return b.call(b.ops().at("sort"), {self, dim, descending});
}

Tensors topk_meta(Checker& m, const Tensor& self, const Size& k, int64_t dim) {
  dim = wrap_dim(dim, self);
  m.require(k >= 0 && k <= self.size(dim), "k is {}, outside [0, {}] for dim {} of {}", k, self.size(dim), dim, self);
  require_arithmetic(self.dtype(), Category::integer, Category::floating);
  return values_and_indices(self, with_size(self.shape(), dim, k));
}

Tensors topk(Builder& b, const Result& out, const Tensor& self, const Size& /*k*/, int64_t dim, bool largest) {
  if (self.rank() == 0) return {clone(b, self), scalar_tensor(b, 0, DType::int64)};
  Tensors results;
  for (const Value& whole : sorted(b, self, dim, largest))
    results.push_back(clone(b, corner(b, whole.tensor(), out.shape()), MemoryFormat::contiguous_format));
  return results;
}

}  // namespace

void define_ordering(Registry& ops) {
  add_extreme(ops, "max", "largest");
  add_extreme(ops, "min", "smallest");
  ops.add({
      .signature = "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> "
                   "(Tensor values, Tensor indices)",
      .doc = "The first `k` results of `sort`.",
      .meta = topk_meta,
      .rule = topk,
      .gives_positions = true,
  });
  add_composite(ops, "aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)",
                "`amin` and `amax`.", aminmax, OpKind::reduction);
  const auto add_sorting = [&](std::string_view signature, std::string doc, Stage rule) {
    add_composite(ops,
                  {.signature = signature, .doc = std::move(doc), .rule = std::move(rule), .gives_positions = true});
  };
  add_sorting(
      "sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
      "`sort`, which is always stable.",
      [](Builder& b, const Tensor& self, const Value& /*stable*/, int64_t dim, bool descending) {
        return sorted(b, self, dim, descending);
      });
  add_sorting("argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor", "The indices of `sort`.",
              [](Builder& b, const Tensor& self, int64_t dim, bool descending) {
                return sorted(b, self, dim, descending)[1].tensor();
              });
  add_sorting("argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor",
              "The indices of `sort`.",
              [](Builder& b, const Tensor& self, bool /*stable*/, int64_t dim, bool descending) {
                return sorted(b, self, dim, descending)[1].tensor();
              });
}

}  // namespace primref
