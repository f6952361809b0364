// Non-maximum suppression.
#include <primref/refs/overlap_bound.h>

#include <cmath>

#include "table.h"

namespace primref::onnx {
namespace {

Ssa suppress(const Step& s) {
  Function& f = s.f;
  const Expr dets = s.self();
  const auto threshold = s.arg<double>("iou_threshold");
  const Size count = dets.shape.front();
  const bool is_taken = dets.dtype == DType::float32 && f.takes("NonMaxSuppression", dets.dtype);
  if (!is_taken || same(count, 0) || !(threshold >= 0 && threshold <= 1)) return {};

  // ONNX would turn a box around whose corners are swapped. For torchvision it overlaps nothing, as an empty one does.
  const Expr low(f, f.slice(dets, 1, 0, 2));
  const Expr high(f, f.slice(dets, 1, 2, 2));
  const Expr is_proper(f, f.broadcast(f.reduce(high > low, {1}, Combine::both), dets.shape, {0}));
  const Ssa boxes = f.reshape(is_proper.pick(dets, 0), {1, count, 4});
  // A NaN is the best score.
  const Expr scores = s.operand("scores");
  const Ssa ranked =
      f.reshape(scores.is_nan().pick(HUGE_VAL, scores(Basic::minimum, largest_finite(scores.dtype))), {1, 1, count});

  const Size kept = s.shape().front();
  const Expr chosen = f.op("NonMaxSuppression",
                           {boxes, ranked, f.vector_of(count),
                            f.constant_tensor(dets.dtype, Size(1), Scalar(overlap_bound(threshold, dets.dtype)))},
                           DType::int64, {kept, 3});
  f.bind_symbols(emit::Declared{s.result(), chosen});
  return f.reshape(f.slice(chosen, 1, 2, 1), kept);
}

}  // namespace

void add_detection(Table& table) { table.add("torchvision.nms.default", suppress); }

}  // namespace primref::onnx
