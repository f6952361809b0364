// Losses over classes, which lie along the second dim, or along the only one.
#include "families.h"
#include "reduction.h"

namespace primref {
namespace {

int64_t class_dim(const Tensor& scores) {
  if (scores.rank() == 0) fail(ErrorKind::value, "a 0-dim tensor has no classes");
  return scores.rank() == 1 ? 0 : 1;
}

/// Ready to broadcast to the scores.
Term class_weights(const Term& scores, const Term& weight) {
  require(*scores.b, equal_sizes(weight.shape(), scores.size(class_dim(scores))),
          "weight {} must have an element for each class of {}", weight, scores);
  return scores.of(along_dim(*scores.b, weight.wide(), class_dim(scores), scores.rank()));
}

/// A class for each sample, or a mark that it is to be ignored.
struct Labels {
  Labels(const Term& scores, const Term& target, const Term& weight, const Size& ignore_index)
      : dim(class_dim(scores)), counts(target), classes(target), weights(target) {
    require_floats(scores);
    if (target.dtype() != DType::int64 && (target.dtype() != DType::uint8 || scores.rank() > 2))
      fail("target {} must be int64", target);
    const Shape samples = without_dim(scores.shape(), dim);
    const bool is_single = scores.rank() == 1 && target.rank() == 1;
    require(*scores.b, equal_sizes(target.shape(), is_single ? Shape{1} : samples),
            "target {} must have a class for each sample of {}", target, scores);
    const Term given = target.to(DType::int64).reshaped(samples);
    counts = given.is_not(ignore_index);
    classes = counts.pick(given, 0).unsqueezed(dim);
    weights = counts.to(accumulator(scores.dtype()));
    if (!weight) return;
    require_same_dtype(scores, "weight", weight);
    weights = counts.pick(picked(class_weights(scores, weight).expanded(scores.shape())), 0);
  }

  Term picked(const Term& scores) const { return scores("gather", dim, classes).selected(dim, 0); }
  /// A mean is over the samples' weights.
  Term reduce(const Term& losses, int64_t code) const {
    const LossReduction reduction = loss_reduction(code);
    return reduction == LossReduction::none  ? losses.dense()
           : reduction == LossReduction::sum ? losses("sum")
                                             : losses("sum") / weights("sum");
  }
  Term likelihood_loss(const Term& scores) const { return counts.pick(-picked(scores).wide() * weights, 0); }

  int64_t dim;
  Term counts;
  Term classes;
  Term weights;
};

void require_rank(const Call& call, const Tensor& scores) {
  const std::string_view name = call.op.family();
  if (name.ends_with("nd")) return;
  const bool is_spatial = name.find("2d") != std::string_view::npos;
  if (is_spatial ? scores.rank() != 4 : scores.rank() > 2)
    fail("{} must have {} dims", scores, is_spatial ? "4" : "1 or 2");
}

Tensors nll_loss(Call& call, const Term& self, const Term& target, const Term& weight, int64_t reduction,
                 const Size& ignore_index) {
  require_rank(call, self);
  const Labels labels(self, target, weight, ignore_index);
  const Term losses = labels.likelihood_loss(self);
  Tensors results{labels.reduce(losses, reduction).to(self.dtype())};
  if (call.op.signature.result_alias_sets.size() == 1) return results;
  const bool has_total = self.rank() == 1 || loss_reduction(reduction) != LossReduction::none;
  results.push_back(has_total ? labels.weights("sum").to(self.dtype()) : self.constant(0));
  return results;
}

Tensor nll_loss_backward(Call& call, const Term& grad, const Term& self, const Term& target, const Term& weight,
                         int64_t code, const Size& ignore_index, const Term& total_weight) {
  require_rank(call, self);
  const Labels labels(self, target, weight, ignore_index);
  const LossReduction reduction = loss_reduction(code);
  const Term each = grad.wide().reshaped(reduction == LossReduction::none ? labels.counts.shape() : Shape());
  const Term scaled = reduction == LossReduction::mean ? each / total_weight.wide().reshaped({}) : each;
  const Term shares = labels.counts.pick(-scaled * labels.weights, 0).to(self.dtype());
  return self("new_zeros", self.shape())("scatter.src", labels.dim, labels.classes, shares.unsqueezed(labels.dim));
}

Tensor cross_entropy(const Term& self, const Term& target, const Term& weight, int64_t reduction,
                     const Size& ignore_index, double smoothing) {
  if (smoothing > 1) fail("label_smoothing is {}, but must be at most 1", smoothing);
  require_floats(self);
  const int64_t dim = class_dim(self);
  const Size classes = self.size(dim);
  const Term logarithms = self.wide()("log_softmax.int", dim);
  const Term scaled = weight ? logarithms * class_weights(self, weight) : logarithms;
  if (target.rank() == self.rank() && is_floating(target.dtype())) {
    require(*self.b, equal_sizes(target.shape(), self.shape()) && ignore_index < 0,
            "probabilities {} need the shape of {}, and no ignore_index", target, self);
    const Term wanted =
        smoothing > 0 ? target.wide() * (1 - smoothing) + scaled.constant(smoothing) / classes : target.wide();
    const Term loss = reduced(-(scaled * wanted).summed({dim}), reduction);
    // Without classes, PyTorch counts no samples, and their mean is NaN.
    const bool may_lack_samples = loss_reduction(reduction) == LossReduction::mean && possibly(classes == 0);
    return (may_lack_samples ? loss * (loss.constant(1) * classes / classes) : loss).to(result_type({self, target}));
  }
  const Labels labels(self, target, weight, ignore_index);
  const Term losses = labels.likelihood_loss(logarithms);
  if (!(smoothing > 0)) return labels.reduce(losses, reduction).to(self.dtype());
  const Term spread = labels.counts.pick(-scaled.summed({dim}), 0) / classes;
  return labels.reduce(losses * (1 - smoothing) + spread * smoothing, reduction).to(self.dtype());
}

/// The margin losses take a batch of rows, one row, or one score.
Term as_rows(const Term& self) {
  require_floats(self);
  if (self.rank() > 2 || is_half(self.dtype()))
    fail("{} must have at most 2 dims, in single or double precision", self);
  require(*self.b, self.length(-1) > 0, "{} has no classes", self);
  return self("atleast_2d");
}

/// What the gradient of a margin loss means for each row's total, as a column.
Term gradient_of_rows(const Term& grad, const Term& rows, int64_t code) {
  require_same_dtype(rows, "grad_output", grad);
  const LossReduction reduction = loss_reduction(code);
  const Term each = grad.reshaped({reduction == LossReduction::none ? rows.size(0) : 1, 1});
  return each / (reduction == LossReduction::mean ? rows.numel() : rows.size(1));
}

/// By how much each other class comes within the margin of a row's own.
struct Margins {
  Margins(const Term& self, const Term& target, const Scalar& p, const Scalar& margin)
      : rows(as_rows(self)), classes(target), excess(self), is_close(self) {
    // Eager cuts p to a whole number.
    const int64_t power = surely(p.fits(DType::int32)) ? p.as<int64_t>() : 0;
    if (power != 1 && power != 2) fail("p is {}, but must be 1 or 2", p);
    is_squared = power == 2;
    require(*self.b, margin.fits(self.dtype()) || rows.size(0) == 0, "margin is {}, which {} cannot hold", margin,
            self.dtype());
    if (target.rank() > 1 || target.dtype() != DType::int64) fail("target {} must be an int64 vector", target);
    classes = target.reshaped({rows.size(0), 1});
    const Scalar real_margin = margin.is_concrete() ? Scalar(margin.as<double>()) : margin;
    excess = rows - (rows("gather", 1, classes) - real_margin);
    is_close = (excess > 0) & rows.positions(1).is_not(classes);
  }

  /// The terms of the classes that are close, times the weight of the row's own.
  Term counted(const Term& terms, const Term& weight) const {
    const Term kept = is_close.pick(terms, 0);
    return weight ? kept * class_weights(rows, weight).at(0, classes) : kept;
  }

  Term rows;
  Term classes;
  Term excess;
  Term is_close;
  bool is_squared = false;
};

Tensor multi_margin(const Term& self, const Term& target, const Scalar& p, const Scalar& margin, const Term& weight,
                    int64_t reduction) {
  const Margins m(self, target, p, margin);
  const Term losses = m.counted(m.is_squared ? m.excess * m.excess : m.excess, weight).summed({1}) / m.rows.size(1);
  return reduced(target.rank() == 0 ? losses.reshaped({}) : losses, reduction);
}

Tensor multi_margin_backward(const Term& grad, const Term& self, const Term& target, const Scalar& p,
                             const Scalar& margin, const Term& weight, int64_t reduction) {
  const Margins m(self, target, p, margin);
  const Term others = m.counted(m.is_squared ? m.excess : self.constant(1), weight);
  const Term slopes = m.rows.positions(1).is(m.classes).pick(-others.summed({1}, true), others);
  const Term factor = gradient_of_rows(grad, m.rows, reduction);
  return (slopes * (m.is_squared ? factor * 2 : factor)).dense().reshaped(self.shape());
}

/// `Margins` where each row of the target lists classes, up to its first -1.
struct ListedMargins {
  Term rows;
  /// With 0 in the places past a list's end.
  Term classes;
  Term is_target;
  /// These two have a dim for the rows, one for the places in the lists, and one for the other classes.
  Term excess;
  Term is_close;
};

ListedMargins listed_margins(const Term& self, const Term& target) {
  Builder& b = *self.b;
  const Term x = as_rows(self);
  if (target.dtype() != DType::int64) fail("target {} must be int64", target);
  require(b, equal_sizes(target("atleast_2d").shape(), x.shape()), "target {} must have the shape of {}", target, self);
  const Term listed = target.reshaped(x.shape());
  require(b, (listed >= -1) & (listed < x.size(1)), "multilabel_margin_loss: each target must be a class or -1");
  const Term counts = (listed < 0)("cumsum", 1).is(0);
  const Term classes = counts.pick(listed, 0);
  const Term is_target = x("zeros_like")("scatter_add", 1, classes, counts.to(x.dtype())) > 0;
  const Term excess = 1 - x("gather", 1, classes).unsqueezed(2) + x.unsqueezed(1);
  return {x, classes, is_target, excess, counts.unsqueezed(2) & ~is_target.unsqueezed(1) & (excess > 0)};
}

Tensors multilabel_margin(Call& call, const Term& self, const Term& target, int64_t reduction) {
  const ListedMargins m = listed_margins(self, target);
  const Term losses = m.is_close.pick(m.excess, 0).summed({1, 2}) / m.rows.size(1);
  Tensors results{reduced(self.rank() < 2 ? losses.reshaped({}) : losses, reduction)};
  if (call.op.signature.result_alias_sets.size() > 1)
    results.push_back(m.is_target.to(self.dtype()).dense().reshaped(target.shape()));
  return results;
}

Tensor multilabel_margin_backward(const Term& grad, const Term& self, const Term& target, int64_t reduction) {
  const ListedMargins m = listed_margins(self, target);
  const Term pairs = m.is_close.to(self.dtype());
  const Term slopes = pairs.summed({1})("scatter_add", 1, m.classes, -pairs.summed({2}));
  return (slopes * gradient_of_rows(grad, m.rows, reduction)).dense().reshaped(self.shape());
}

}  // namespace

void define_class_losses(Registry& ops) {
  add_each(ops, {"nll_loss", "nll_loss2d", "nll_loss_nd"},
           "Minus the score of each sample's class, times that class's weight.", nll_loss);
  add_each(ops, {"nll_loss_forward", "nll_loss2d_forward"}, "`nll_loss`, and the total weight.", nll_loss);
  add_each(ops, {"nll_loss_backward", "nll_loss2d_backward"}, "The gradient of `nll_loss`.", nll_loss_backward);
  add_declared(ops, "cross_entropy_loss", "`nll_loss` of `log_softmax`, for classes or for probabilities.",
               cross_entropy);
  add_declared(ops, "multi_margin_loss", "By how much the other classes come within a margin of the target.",
               multi_margin);
  add_each(ops, {"multilabel_margin_loss", "multilabel_margin_loss_forward"},
           "`multi_margin_loss` for several targets in each sample.", multilabel_margin);
  add_declared(ops, "multi_margin_loss_backward", "The gradient of `multi_margin_loss`.", multi_margin_backward);
  add_declared(ops, "multilabel_margin_loss_backward", "The gradient of `multilabel_margin_loss`.",
               multilabel_margin_backward);
}

}  // namespace primref
