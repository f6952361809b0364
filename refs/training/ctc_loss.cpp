// Connectionist temporal classification.
#include "families.h"
#include "reduction.h"
#include "steps.h"

namespace primref {
namespace {

Term lengths_of(Builder& b, const Value& given, const Size& batch) {
  Tensors parts{empty(b, Size(0), DType::int64)};
  if (const auto* tensor = given.get_if<Tensor>()) {
    require_arithmetic(tensor->dtype(), Category::integer, Category::integer);
    parts.push_back(flatten(b, *tensor));
  } else {
    for (const Size& length : unpack<Shape>(given)) parts.push_back(full(b, Size(1), length, DType::int64));
  }
  const Term lengths(b, cat(b, parts, 0));
  require(b, lengths.size(0) == batch, "there must be a length for each of {} samples", batch);
  require(b, lengths >= 0, "ctc_loss: no length may be negative");
  return lengths;
}

/// A row for each sample, with a blank before and after each label, and blanks to fill it up.
Term with_blanks(const Term& targets, const Term& lengths, int64_t blank) {
  Builder& b = *targets.b;
  const Size longest =
      targets.rank() == 2 ? targets.size(1) : min(max(item(b, largest_or(lengths, {0}, 0)), 0), targets.size(0));
  const Term steps = lengths.of(arange(b, longest, DType::int64));
  Term rows = targets;
  if (targets.rank() == 1) {
    require(b, lengths("sum").is(targets.size(0)), "ctc_loss: the target lengths must add up to the number of targets");
    rows =
        targets.at(0, ((lengths("cumsum", 0) - lengths).unsqueezed(1) + steps)("clamp", Value(), targets.size(0) - 1));
  }
  require(b, lengths <= longest, "ctc_loss: a target length exceeds the row of targets");
  const Term labels = (steps < lengths.unsqueezed(1)).pick(rows, blank);
  const Term paired =
      labels.unsqueezed(2)("constant_pad_nd", Ints{1, 0}, blank).reshaped({lengths.size(0), longest * 2});
  return paired("constant_pad_nd", Ints{0, 1}, blank);
}

Term shifted(const Term& x, int64_t places, const Scalar& fill) {
  return x("constant_pad_nd", Ints{places, 0}, fill).sliced(1, 0, x.size(1));
}

/// The forward algorithm: for each prefix of the labels, the log-probability that the steps so far have spelled it.
Tensor ctc_loss(Builder& b, const Term& log_probs, const Term& targets, const Value& input_lengths,
                const Value& target_lengths, int64_t blank, int64_t reduction, bool zero_infinity) {
  if (log_probs.dtype() != DType::float32 && log_probs.dtype() != DType::float64)
    fail("{} must be float32 or float64", log_probs);
  if (targets.dtype() != DType::int32 && targets.dtype() != DType::int64)
    fail("targets {} must be int32 or int64", targets);
  if ((log_probs.rank() != 2 && log_probs.rank() != 3) || (targets.rank() != 1 && targets.rank() != 2))
    fail("{} must have 2 or 3 dims, and targets {} 1 or 2", log_probs, targets);
  const Term scores = log_probs.rank() == 3 ? log_probs : log_probs.unsqueezed(1);
  require(b, scores.numel() > 0 && Size(blank) >= 0 && scores.size(2) > blank, "{} must have elements, and a class {}",
          log_probs, blank);
  const Term frames = lengths_of(b, input_lengths, scores.size(1));
  const Term counts = lengths_of(b, target_lengths, scores.size(1));
  require(b, frames <= scores.size(0), "ctc_loss: an input length exceeds the number of steps");
  const Term labels = with_blanks(targets, counts, blank);
  const Term may_skip = labels.is_not(shifted(labels, 2, blank));
  const Term start = labels.positions(1).is(0).pick(scores.constant(0), -kInfinity).expanded(labels.shape());
  const auto step = [](const Term& time, const Terms& state, const Terms& constants) {
    const Term& before = state[0];
    const Term arrived = before("logaddexp", shifted(before, 1, -kInfinity))(
        "logaddexp", constants[2].pick(shifted(before, 2, -kInfinity), -kInfinity));
    return Terms{(constants[3].unsqueezed(1) > time)
                     .pick(arrived + constants[0].at(0, time)("gather", 1, constants[1]), before)};
  };
  const Term last = repeat_steps(scores.size(0), {start}, {scores, labels, may_skip, frames}, step).front();
  const Term ends = last("logaddexp", shifted(last, 1, -kInfinity));
  Term losses = -ends("gather", 1, (counts * 2).unsqueezed(1)).selected(1, 0);
  if (zero_infinity) losses = losses.is(kInfinity).pick(0, losses);
  if (loss_reduction(reduction) == LossReduction::mean) losses = losses / counts("clamp", 1).to(losses.dtype());
  return reduced(log_probs.rank() == 3 ? losses : losses.selected(0, 0), reduction);
}

}  // namespace

void define_ctc_loss(Registry& ops) {
  add_each(ops, {"ctc_loss.IntList", "ctc_loss.Tensor"},
           "Minus the log-probability of all alignments that spell each target.", ctc_loss);
}

}  // namespace primref
