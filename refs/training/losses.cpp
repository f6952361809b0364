// Losses that compare element by element, or by distances.
#include <numbers>

#include "families.h"
#include "reduction.h"

namespace primref {
namespace {

/// Of a call's first two tensors after any gradient, in float32 or wider.
using PairLoss = Term (*)(const Call&, const Term& x, const Term& target);

Term squared(const Call& /*call*/, const Term& x, const Term& y) { return (x - y)("square"); }

double width_named(const Call& call, std::string_view name, bool may_be_zero) {
  const auto width = unpack<double>(call.named(name));
  if (!(may_be_zero ? width >= 0 : width > 0)) fail("{} is {}, which is too small", name, width);
  return width;
}

Term smooth_l1(const Call& call, const Term& x, const Term& y) {
  const double beta = width_named(call, "beta", true);
  const Term size = (x - y)("abs");
  return (size < beta).pick(size * 0.5 * size / beta, size - beta / 2);
}

Term smooth_l1_slope(const Call& call, const Term& x, const Term& y) {
  const auto beta = unpack<double>(call.named("beta"));
  const Term gap = x - y;
  return (gap <= -beta).pick(-1, (gap >= beta).pick(1, gap / beta));
}

Term huber(const Call& call, const Term& x, const Term& y) {
  const double delta = width_named(call, "delta", false);
  const Term size = (x - y)("abs");
  return (size < delta).pick(size * 0.5 * size, (size - delta / 2) * delta);
}

Term huber_slope(const Call& call, const Term& x, const Term& y) {
  const auto delta = unpack<double>(call.named("delta"));
  const Term gap = x - y;
  const auto held = Scalar(delta).cast_to(gap.dtype()).as<double>();
  if (held > 0) return gap("clamp", -held, held);
  // `clamp` would spread a NaN delta, and let the upper bound win where the bounds cross.
  return (gap < -held).pick(-held, (gap > held).pick(held, gap));
}

Term weighted(const Call& call, const Term& losses) {
  const auto weight = unpack<Tensor>(call.named("weight"));
  if (!weight) return losses;
  require(*losses.b, broadcasts_to(weight.shape(), losses.shape()), "weight {} does not broadcast to {}", weight,
          losses);
  return losses * weight;
}

Term binary_cross_entropy(const Call& call, const Term& x, const Term& y) {
  constexpr int kLeastLogarithm = -100;
  require(*x.b, equal_sizes(x.shape(), y.shape()), "{} and target {} differ in shape", x, y);
  require_same_dtype(call.arg<Tensor>(0), "target", call.arg<Tensor>(1));
  require(*x.b, (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1), "binary_cross_entropy: self and target must lie in [0, 1]");
  const Term loss = (y - 1) * (-x)("log1p")("clamp", kLeastLogarithm) - y * x("log")("clamp", kLeastLogarithm);
  return x.of(copy_as(*x.b, weighted(call, loss), preserving_result(call.arg<Tensor>(0))));
}

Term binary_cross_entropy_slope(const Call& call, const Term& x, const Term& y) {
  return weighted(call, (x - y) / ((1 - x) * x)("clamp", static_cast<double>(1e-12F)));
}

/// Eager also takes the gradient of `smooth_l1_loss` on integers. Its loops agree only on signed ones with a beta of 1.
bool is_integer_smooth_l1(const Call& call) {
  const DType dtype = unpack<Tensor>(call.named("self")).dtype();
  const auto is_alike = [&](std::string_view name) { return unpack<Tensor>(call.named(name)).dtype() == dtype; };
  return is_integer(dtype) && dtype != DType::uint8 && is_alike("target") && is_alike("grad_output") &&
         argument_or(call, "beta", 0.0) == 1;
}

Term integer_smooth_l1_gradient(const Term& grad, const Term& self, const Term& target, bool is_mean) {
  const Term each = (self - target)("sign") * grad;
  // The mean's factor is cut to an integer too.
  return (is_mean ? each * (self.numel() == 1).indicator() : each).dense();
}

enum class SlopeLayout : uint8_t { contiguous, like_self, elementwise };

void add_pair_loss(Registry& ops, const std::string& name, const std::string& doc, PairLoss loss, PairLoss slope,
                   SlopeLayout layout = SlopeLayout::contiguous) {
  const auto operands = [](Call& call, size_t first) {
    const DType dtype = result_type({call.args[first], call.args[first + 1]});
    require_arithmetic(dtype, Category::floating, Category::floating);
    return std::tuple(operand(call.builder, call.args[first], dtype),
                      operand(call.builder, call.args[first + 1], dtype), dtype);
  };
  add_declared(ops, name, doc, [=](Call& call) -> Tensor {
    const auto [x, y, dtype] = operands(call, 0);
    return reduced(loss(call, x, y), unpack<int64_t>(call.named("reduction"))).to(dtype);
  });
  add_declared(ops, name + "_backward", fmt::format("The gradient of `{}`.", name),
               [=](Call& call, const Term& grad) -> Tensor {
                 const bool is_mean = loss_reduction(unpack<int64_t>(call.named("reduction"))) == LossReduction::mean;
                 if (is_integer_smooth_l1(call))
                   return integer_smooth_l1_gradient(grad, call.arg<Term>(1), call.arg<Term>(2), is_mean);
                 const auto [x, y, dtype] = operands(call, 1);
                 const Term scaled = slope(call, x, y) * grad.wide();
                 const Term result = (is_mean ? scaled / x.numel() : scaled).to(dtype);
                 if (layout == SlopeLayout::like_self)
                   return copy_as(call.builder, result, preserving_result(call.arg<Tensor>(1)));
                 return layout == SlopeLayout::contiguous ? result.dense() : result;
               });
}

Tensor with_logits(Call& call, const Term& self, const Term& target, const Term& /*weight*/, const Term& pos_weight,
                   int64_t reduction) {
  require_floats(self);
  require_floats(target);
  const Term x = self.wide();
  const Term y = target.wide();
  require(*x.b, broadcasts_to(x.shape(), y.shape()) && broadcasts_to(y.shape(), x.shape()),
          "{} and target {} differ in shape", self, target);
  Term logarithm = x("log_sigmoid");
  if (pos_weight)
    require(*x.b, broadcasts_to(pos_weight.shape(), x.shape()), "pos_weight {} does not broadcast to {}", pos_weight,
            self);
  if (pos_weight) logarithm = logarithm * ((pos_weight.wide() - 1) * y + 1);
  return reduced(weighted(call, (1 - y) * x - logarithm), reduction).to(target.dtype());
}

Tensor kl_div(const Term& self, const Term& target, int64_t reduction, bool log_target) {
  require_floats(self);
  require_floats(target);
  return reduced(log_target ? target("exp") * (target - self) : target("xlogy.Tensor", target) - target * self,
                 reduction);
}

Tensor poisson_nll(const Term& input, const Term& target, bool log_input, bool full, double eps, int64_t reduction) {
  const Term loss = log_input ? input("exp") - target * input : input - target * (input + eps)("log");
  if (!full) return reduced(loss, reduction);
  const Term stirling = target * target("log") - target + (target * (2 * std::numbers::pi))("log") * 0.5;
  return reduced(loss + (target <= 1).pick(0, stirling), reduction);
}

Tensor hinge_embedding(const Term& self, const Term& target, double margin, int64_t reduction) {
  // Eager fills a tensor with the margin, and skips the check for a single element in half precision.
  require(*self.b, Scalar(margin).fits(self.dtype()) || self.numel() == 1, "margin is {}, which {} cannot hold", margin,
          self.dtype());
  const Term apart = target.is_not(1).pick((self.constant(margin) - self)("clamp", 0), 0);
  return reduced(apart + target.is_not(-1).pick(self, 0), reduction);
}

Tensor margin_ranking(const Term& first, const Term& second, const Term& target, double margin, int64_t reduction) {
  if (first.rank() != second.rank() || first.rank() != target.rank())
    fail("{}, {} and {} differ in rank", first, second, target);
  return reduced((-target * (first - second) + margin)("clamp", 0), reduction);
}

Tensor cosine_embedding(const Term& first, const Term& second, const Term& target, double margin, int64_t reduction) {
  constexpr double kEpsilon = 1e-12F;
  if (target.rank() > 1 || first.rank() != target.rank() + 1 || second.rank() != first.rank())
    fail("{} and {} must be vectors or matrices, with a dim more than target {}", first, second, target);
  const auto dot = [](const Term& x, const Term& y) { return (x * y).summed({-1}); };
  const Term cosine = dot(first, second) / ((dot(first, first) + kEpsilon) * (dot(second, second) + kEpsilon))("sqrt");
  return reduced(target.is(1).pick(1 - cosine, 0) + target.is(-1).pick((cosine - margin)("clamp", 0), 0), reduction);
}

Tensor triplet_margin(const Term& anchor, const Term& positive, const Term& negative, double margin, double p,
                      double eps, bool swap, int64_t reduction) {
  if (anchor.rank() != positive.rank() || anchor.rank() != negative.rank())
    fail("{}, {} and {} differ in rank", anchor, positive, negative);
  const auto distance = [&](const Term& x, const Term& y) { return x("pairwise_distance", y, p, eps); };
  Term apart = distance(anchor, negative);
  if (swap) apart = apart("minimum", distance(positive, negative));
  return reduced((distance(anchor, positive) + margin - apart)("clamp", 0), reduction);
}

}  // namespace

void define_losses(Registry& ops) {
  add_pair_loss(ops, "mse_loss", "The squared error.", squared,
                [](const Call&, const Term& x, const Term& y) { return (x - y) * 2; });
  add_pair_loss(ops, "smooth_l1_loss", "The absolute error, rounded off within `beta`.", smooth_l1, smooth_l1_slope);
  add_pair_loss(ops, "huber_loss", "Half the squared error within `delta`, and linear beyond.", huber, huber_slope);
  add_pair_loss(ops, "binary_cross_entropy", "The cross entropy of probabilities.", binary_cross_entropy,
                binary_cross_entropy_slope, SlopeLayout::like_self);
  add_pair_loss(
      ops, "soft_margin_loss", "`log(1 + exp(-self * target))`.",
      [](const Call&, const Term& x, const Term& y) { return (-x * y)("exp")("log1p"); },
      [](const Call&, const Term& x, const Term& y) { return -y * (-x * y)("sigmoid"); }, SlopeLayout::elementwise);
  add_declared(ops, "binary_cross_entropy_with_logits", "`binary_cross_entropy` of `sigmoid(self)`.", with_logits);
  add_declared(ops, "l1_loss", "The absolute error.", [](const Term& self, const Term& target, int64_t reduction) {
    return reduced((self - target)("abs"), reduction);
  });
  add_declared(ops, "kl_div", "The Kullback-Leibler divergence from log-probabilities.", kl_div);
  add_declared(ops, "poisson_nll_loss", "The negative log-likelihood of counts.", poisson_nll);
  add_declared(ops, "hinge_embedding_loss",
               "Self where the target is 1, and its shortfall from the margin where it is -1.", hinge_embedding);
  add_declared(ops, "margin_ranking_loss", "`max(0, margin - target * (input1 - input2))`.", margin_ranking);
  add_declared(ops, "cosine_embedding_loss",
               "`1 - cosine` where the target is 1, and its excess over the margin where it is -1.", cosine_embedding);
  add_declared(ops, "triplet_margin_loss",
               "By how much the negative fails to be a margin farther away than the positive.", triplet_margin);
}

}  // namespace primref
