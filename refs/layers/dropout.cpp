// Dropout, where it leaves nothing to chance.
#include "families.h"

namespace primref {
namespace {

void require_probability(double p) {
  if (!(p >= 0 && p <= 1)) fail("p is {}, but must lie in [0, 1]", p);
}

void require_certain(double p) {
  if (p == 0 || p == 1) return;
  fail(ErrorKind::unsupported, "training with p={} needs random numbers, which primref does not draw", p);
}

bool trains(const Args& args) { return unpack<std::optional<bool>>(args[2]).value_or(true); }

bool changes_nothing(const Tensor& input, double p, bool train) { return !train || p == 0 || same(input.numel(), 0); }

Tensor dropout_meta(Checker& m, const Tensor& input, double p, bool train) {
  require_probability(p);
  return changes_nothing(input, p, train) ? input : pointwise_result(m, input.dtype(), input.dtype(), {input});
}

Tensor dropout(Builder& b, const Tensor& input, double p, bool train) {
  if (changes_nothing(input, p, train)) return input;
  require_certain(p);
  return mul(b, input, scalar_tensor(b, 0, input.dtype()));
}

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
  const bool keeps_all = changes_nothing(input, p, train.value_or(true));
  return {keeps_all ? clone(b, input) : dropout(b, input, p, true), full(b, input.shape(), keeps_all, DType::boolean)};
}

}  // namespace

void define_dropout(Registry& ops) {
  for (const std::string_view name : {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}) {
    Op op{
        .signature = fmt::format("{}(Tensor input, float p, bool train) -> Tensor", name),
        .doc = "The input itself, unless it trains. Training takes a `p` of 0 or 1 only.",
        .meta = dropout_meta,
        .rule = dropout,
        .aliasing = Aliasing::same_handle,
        .is_random = trains,
    };
    const Op& functional = ops.add(op);
    op.signature = fmt::format("{}_(Tensor(a!) self, float p, bool train) -> Tensor(a!)", name);
    op.form = Op::Form::in_place;
    op.aliasing = Aliasing::as_schema;
    op.twin = &functional;
    op.meta = [](const Tensor& self, double p, bool train) {
      require_probability(p);
      if (!changes_nothing(self, p, train)) require_unexpanded(self);
    };
    op.rule = [](Builder& b, const Tensor& self, double p, bool train) {
      if (!changes_nothing(self, p, train)) copy_(b, self, dropout(b, self, p, train));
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
