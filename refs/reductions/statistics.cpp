// Covariances, histograms with edges, and means that skip NaN.
#include "families.h"
#include "steps.h"

namespace primref {
namespace {

Tensor nanmean(const Term& self, const Dims& dim, bool keepdim, OptionalDType dtype) {
  require_arithmetic(self.dtype(), Category::floating);
  require_arithmetic(dtype.value_or(self.dtype()), Category::floating);
  return self("nansum", dim, keepdim, dtype) / self.is(self)("sum.dim_IntList", dim, keepdim);
}

Tensor cov(Builder& b, const Term& self, int64_t correction, const Term& fweights, const Term& aweights) {
  if (self.rank() > 2 || self.dtype() == DType::boolean) fail("{} must be a matrix or a vector of numbers", self);
  const Term x = self.rank() == 2 ? self : self.reshaped({1, self.numel()});
  for (const auto& [weights, kind] :
       {std::pair(fweights, Category::integer), std::pair(aweights, Category::floating)}) {
    if (!weights) continue;
    require_arithmetic(weights.dtype(), kind, kind);
    require(b, Condition(weights.rank() <= 1) && weights.numel() == x.size(1),
            "the weights {} must have an element for each column of {}", weights, x);
    require(b, weights >= 0, "cov: no weight may be negative");
  }
  const Term& one = fweights ? fweights : aweights;
  const Term weights = fweights && aweights ? fweights * aweights : one;
  const Term total = weights ? weights("sum") : x.of(scalar_tensor(b, x.size(1), DType::int64));
  if (weights) require(b, total.is_not(0), "cov: the weights add up to 0");
  const Term deviations = x - (weights ? x * weights : x).summed({1}, true) / total;
  const Term freedom =
      aweights && correction != 0 ? total - (weights * aweights)("sum") * correction / total : total - correction;
  const Term products = deviations("mm", (weights ? deviations * weights : deviations).transposed()("conj_physical"));
  return (products / freedom("clamp", 0))("squeeze");
}

Tensor corrcoef(const Term& self) {
  const Term covariance = self("cov");
  if (covariance.rank() == 0) return covariance / covariance;
  const Term deviation = covariance("diagonal")("real")("sqrt");
  const Term ratio = covariance / deviation.unsqueezed(1) / deviation;
  return is_complex(ratio.dtype()) ? ratio("view_as_real")("clamp", -1, 1)("view_as_complex") : ratio("clamp", -1, 1);
}

Term even_edges(const Term& x, int64_t bins, const Value& range) {
  if (bins <= 0) fail("bins is {}, but must be positive", bins);
  Terms ends{x.constant(0), x.constant(1)};
  if (const auto* given = range.get_if<Value::List>()) {
    if (given->size() != 2) fail("range {} must have two entries", range);
    ends = {x.constant(unpack<double>(given->front())), x.constant(unpack<double>(given->back()))};
  } else if (!same(x.numel(), 0)) {
    ends = x.results("aminmax");
  }
  require(*x.b, ends[0]("isfinite") & ends[1]("isfinite") & (ends[0] <= ends[1]),
          "histogram: the range must be finite and must not fall");
  const Term margin = ends[0].is(ends[1]).to(x.dtype()) * 0.5;
  return (ends[0] - margin)("linspace.Tensor_Tensor", ends[1] + margin, bins + 1, x.dtype());
}

Tensors histogram(Call& call, Builder& b, const Term& self, const Value& bins) {
  if (self.dtype() != DType::float32 && self.dtype() != DType::float64) fail("{} must be float32 or float64", self);
  const Term x = self.reshaped(self.numel());
  const Term edges = bins.get_if<Tensor>() != nullptr ? x.of(bins.tensor()).copied()
                                                      : even_edges(x, unpack<int64_t>(bins), call.named("range"));
  require_same_dtype(self, "bins", edges);
  require(b, Condition(edges.rank() == 1) && edges.numel() > 1, "bins {} must be a vector of at least 2 edges", edges);
  const Term weight = x.of(unpack<Tensor>(call.named("weight")));
  if (weight) require_same_dtype(self, "weight", weight);
  if (weight) require(b, weight.numel() == self.numel(), "weight {} must have as many elements as {}", weight, self);
  const Size count = edges.size(0) - 1;
  const Term is_inside = (x >= edges.selected(0, 0)) & (x <= edges.selected(0, -1));
  const Term bin = (edges("searchsorted.Tensor", x, false, true) - 1)("clamp", 0, count - 1);
  const Term shares = is_inside.pick(weight ? weight.reshaped(x.shape()) : x.constant(1), 0);
  const Term counts = x.of(full(b, count, 0, x.dtype()))("index_put", Tensors{bin}, shares, true);
  return {unpack<bool>(call.named("density")) ? counts / counts("sum") / edges("diff") : counts, edges};
}

}  // namespace

void define_statistics(Registry& ops) {
  add_declared(ops, "nanmean", "`mean` of the elements that are not NaN.", nanmean);
  add_declared(ops, "cov", "The covariance of each pair of rows.", cov);
  add_declared(ops, "corrcoef", "The correlation of each pair of rows.", corrcoef);
  add_each(ops, {"histogram.bin_ct", "histogram.bins_tensor"},
           "The count or the weight in each bin, and the bins' edges.", histogram);
}

}  // namespace primref
