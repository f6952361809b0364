// Dropout.
#include <cmath>

#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

void require_probability(double p) {
  if (!(p >= 0 && p <= 1)) fail("p is {}, but must lie in [0, 1]", p);
}

bool trains(const Args& args) { return unpack<std::optional<bool>>(args[2]).value_or(true); }

bool changes_nothing(const Tensor& input, double p, bool train) { return !train || p == 0 || same(input.numel(), 0); }

Term kept(Builder& b, Sizes shape, double p) { return Term(b, b("rand", {shape})) >= p; }

/// Which of the four dropouts an op is.
struct Variant {
  std::string_view name;
  std::string_view doc;

  bool drops_channels() const { return name.starts_with("feature"); }
  bool keeps_moments() const { return name.find("alpha") != std::string_view::npos; }

  Tensor plan(Checker& m, const Tensor& input, double p, bool train) const {
    require_probability(p);
    if (changes_nothing(input, p, train)) return input;
    if (p < 1) require_arithmetic(input.dtype(), Category::floating, Category::floating);
    if (p < 1 && drops_channels() && input.rank() < 2) fail("{} must have a batch dim and a channel dim", input);
    return pointwise_result(m, input.dtype(), input.dtype(), {input});
  }

  Tensor apply(const Term& input, double p, bool train) const {
    if (changes_nothing(input, p, train)) return input;
    if (p == 1) return input * input.constant(0);
    Shape shape = input.shape();
    if (drops_channels()) std::fill(shape.begin() + 2, shape.end(), 1);
    const Term noise = kept(*input.b, shape, p).to(input.dtype());
    if (!keeps_moments()) return input * (noise / (1 - p));
    // What is dropped takes the value that `selu` tends to, and the whole is then scaled back to mean 0 and variance 1.
    constexpr double kDepth = 1.7580993408473766;
    const double scale = 1 / std::sqrt((kDepth * kDepth * p + 1) * (1 - p));
    return input * (noise * scale) + ((noise - 1) * (kDepth * scale) + kDepth * scale * p);
  }
};

constexpr std::array kVariants{
    Variant{"dropout", "In training, zeroes each element with the probability `p` and scales the rest up."},
    Variant{"feature_dropout", "`dropout` of whole channels."},
    Variant{"alpha_dropout", "A `dropout` that keeps the mean and the variance of `selu`."},
    Variant{"feature_alpha_dropout", "`alpha_dropout` of whole channels."},
};

Tensors native_dropout_meta(const Tensor& input, double p, std::optional<bool> train) {
  // The mask of an empty input has the input's dtype.
  if (same(input.numel(), 0)) return {input, preserving_result(input)};
  if (train.value_or(true)) {
    require_probability(p);
    require_arithmetic(input.dtype(), Category::floating);
  }
  return {preserving_result(input), Tensor::fresh(DType::boolean, input.shape(), strides_like(input))};
}

Tensors native_dropout(Builder& b, const Tensor& input, double p, std::optional<bool> train) {
  if (same(input.numel(), 0)) return {input, clone(b, input)};
  if (changes_nothing(input, p, train.value_or(true)))
    return {clone(b, input), full(b, input.shape(), true, DType::boolean)};
  const Term mask = p == 1 ? Term(b, full(b, input.shape(), false, DType::boolean)) : kept(b, input.shape(), p);
  return {mask * input * (p == 1 ? 0 : 1 / (1 - p)), mask};
}

}  // namespace

void define_dropout(Registry& ops) {
  for (const Variant& variant : kVariants) {
    const std::string_view name = variant.name;
    Op op{
        .signature = fmt::format("{}(Tensor input, float p, bool train) -> Tensor", name),
        .doc = std::string(variant.doc),
        .meta = [&variant](Checker& m, const Tensor& input, double p,
                           bool train) { return variant.plan(m, input, p, train); },
        .rule = [&variant](const Term& input, double p, bool train) { return variant.apply(input, p, train); },
        .aliasing = Aliasing::same_handle,
        .is_random = trains,
    };
    const Op& functional = ops.add(op);
    op.signature = fmt::format("{}_(Tensor(a!) self, float p, bool train) -> Tensor(a!)", name);
    op.form = Op::Form::in_place;
    op.aliasing = Aliasing::as_schema;
    op.twin = &functional;
    op.meta = [&variant](Checker& m, const Tensor& self, double p, bool train) {
      variant.plan(m, self, p, train);
      if (!changes_nothing(self, p, train)) require_unexpanded(self);
    };
    op.rule = [&variant](Builder& b, const Term& self, double p, bool train) {
      if (!changes_nothing(self, p, train)) copy_(b, self, variant.apply(self, p, train));
    };
    ops.add(op);
  }
  ops.add({
      .signature = "native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
      .doc = "A copy of what `dropout` gives, and the mask of the elements that it kept.",
      .meta = native_dropout_meta,
      .rule = native_dropout,
      .aliasing = Aliasing::view,
      .is_random = trains,
  });
}

}  // namespace primref
