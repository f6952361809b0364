// The ops of torchvision's detection models, besides those that pool boxes.
#include <primref/refs/overlap_bound.h>

#include "families.h"
#include "steps.h"

namespace primref {
namespace {

Tensor nms_meta(Checker& m, const Tensor& dets, const Tensor& scores) {
  if (dets.rank() != 2 || scores.rank() != 1) fail("dets {} and scores {} must have 2 dims and 1", dets, scores);
  m.require(equal_sizes(dets.shape(), {scores.size(0), 4}), "dets {} must have four coordinates for each of scores {}",
            dets, scores);
  require_same_dtype(dets, "scores", scores);
  if (same(dets.numel(), 0)) return Tensor::fresh(DType::int64, Size(0));
  require_floats(dets);
  if (is_half(dets.dtype())) fail("dets {} must be in single or double precision", dets);
  return Tensor::fresh(DType::int64, m.unknown_count(scores.size(0)));
}

/// In order of score, each box that is still there removes the later ones that overlap it too much.
Tensor nms(Builder& b, const Term& dets, const Term& scores, double threshold) {
  if (same(dets.numel(), 0)) return empty(b, Size(0), DType::int64);
  const Term order = scores.results("sort", {0, true})[1];
  const Term boxes = dets.at(0, order);
  const Term low = boxes.sliced(1, 0, 2).copied();
  const Term high = boxes.sliced(1, 2, 4).copied();
  const auto area = [](const Term& sides) { return sides.selected(1, 0) * sides.selected(1, 1); };
  const double bound = overlap_bound(threshold, dets.dtype());
  const auto step = [&](const Term& box, const Terms& state, const Terms& constants) {
    const auto& [starts, ends, areas] = std::tie(constants[0], constants[1], constants[2]);
    const Term shared = area((ends("minimum", ends.at(0, box)) - starts("maximum", starts.at(0, box)))("clamp", 0));
    const Term overlaps = shared / (areas.at(0, box) + areas - shared) > bound;
    const Term& is_kept = state[0];
    return Terms{is_kept & ~(overlaps & is_kept.at(0, box) & (areas.positions(0) > box))};
  };
  const Term all = dets.of(full(b, scores.shape(), true, DType::boolean));
  const Term is_kept = repeat_steps(scores.size(0), {all}, {low, high, area(high - low)}, step).front();
  return order.at(0, is_kept("nonzero").selected(1, 0));
}

}  // namespace

void define_detection(Registry& ops) {
  ops.add({.signature = "torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
           .doc = "The boxes that no better box overlaps too much, best first.",
           .meta = nms_meta,
           .rule = nms,
           .gives_positions = true});
}

}  // namespace primref
