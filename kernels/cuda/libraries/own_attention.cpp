#include "own_attention.h"

#include <llvm/Support/MathExtras.h>

#include "../device/dense/attention.h"
#include "layouts.h"

namespace primref::cuda {
namespace {

HeadMatrices matrices_of(const Tensor& tensor, const AttentionProblem& problem) {
  if (!tensor) return {};
  const auto size = [&](int64_t dim) { return static_cast<int32_t>(tensor.size(dim).value()); };
  const auto stride = [&](int64_t dim) { return size(dim) == 1 ? 0 : tensor.stride(dim).value(); };
  const bool has_quads = size(3) % 4 == 0 && has_aligned_rows(tensor) && problem.alignment >= kFullAlignment;
  return {.first = {.dtype = tensor.dtype(),
                    .has_quads = has_quads,
                    .rows = size(2),
                    .columns = size(3),
                    .row_stride = stride(2),
                    .column_stride = stride(3)},
          .batch_stride = stride(0),
          .head_stride = stride(1),
          .group = static_cast<int32_t>(problem.query.size(1).value() / size(1))};
}

template <class Sizes>
AttentionSchedule schedule_of(const AttentionProblem& problem, int multiprocessors, bool keeps_tiles_whole) {
  const auto parts = [](const Size& whole, int part) {
    return static_cast<int32_t>(llvm::divideCeil(whole.value(), part));
  };
  AttentionSchedule schedule{.tile_rows = Sizes::kRows,
                             .step_keys = Sizes::kKeys,
                             .heads = static_cast<int32_t>(problem.query.size(1).value()),
                             .tiles_per_head = parts(problem.query.size(2), Sizes::kRows),
                             .most_steps = parts(problem.key.size(2), Sizes::kKeys)};
  constexpr int kDiagonalSteps = Sizes::kRows / Sizes::kKeys;
  if (problem.is_causal && !keeps_tiles_whole)
    schedule.short_tiles = std::min(schedule.tiles_per_head, (schedule.most_steps - 1) / kDiagonalSteps);
  schedule.all_steps = schedule.steps_before(schedule.tiles_per_head) * schedule.heads * problem.query.size(0).value();
  // Sharing out fewer steps than this would not pay for the merge.
  constexpr int64_t kLeastQuota = 4;
  const bool is_short = schedule.most_steps <= kLeastQuota && schedule.short_tiles == 0;
  const auto even_share =
      static_cast<int64_t>(llvm::divideCeil(schedule.all_steps, multiprocessors * Sizes::kResidentBlocks));
  schedule.quota = is_short || keeps_tiles_whole ? schedule.most_steps : std::max(even_share, kLeastQuota);
  return schedule;
}

/// A single query would leave a tile nearly empty, so the heads that share their keys become rows of one tile.
AttentionProblem with_groups_as_rows(AttentionProblem problem) {
  const Size heads = problem.key.size(1);
  if (!same(problem.query.size(2), 1) || problem.is_causal || !same(problem.value.size(1), heads)) return problem;
  const Size group = floor_div(problem.query.size(1), heads);
  for (Tensor* tensor : {&problem.result, &problem.query, &problem.bias}) {
    if (!*tensor) continue;
    const Size step = same(tensor->size(1), 1) ? 0 : tensor->stride(1);
    *tensor = Tensor::fresh(tensor->dtype(), {tensor->size(0), heads, group, tensor->size(3)},
                            {tensor->stride(0), step * group, step, tensor->stride(3)});
  }
  return problem;
}

class OwnAttention final : public LibraryCall {
 public:
  OwnAttention(Libraries& libraries, const Attend& call, std::shared_ptr<const LibraryCall> mended)
      : libraries_(libraries), call_(call), mended_(std::move(mended)) {
    workspace_bytes = mended_ ? mended_->workspace_bytes : call.partial_quads() * static_cast<int64_t>(sizeof(Quad));
  }

  void run(llvm::ArrayRef<void*> tensors, void* workspace) const override {
    if (mended_) mended_->run(tensors, workspace);
    Attend call = call_;
    const std::array operands{&call.result, &call.query, &call.key, &call.value, &call.bias};
    for (const auto& [operand, address] : llvm::zip(operands, tensors)) operand->first.data = address;
    call.partials = static_cast<Quad*>(workspace);
    libraries_.launch(call);
  }

 private:
  Libraries& libraries_;
  Attend call_;
  std::shared_ptr<const LibraryCall> mended_;
};

}  // namespace

std::shared_ptr<const LibraryCall> own_attention(Libraries& libraries, const AttentionProblem& given,
                                                 std::shared_ptr<const LibraryCall> mended) {
  const AttentionProblem problem = with_groups_as_rows(given);
  const int64_t width = std::max(problem.key.size(3).value(), problem.value.size(3).value());
  const int64_t heads = problem.query.size(0).value() * problem.query.size(1).value();
  const int64_t queries = problem.query.size(2).value();
  if (width > 128 || std::max(heads * queries, problem.key.size(2).value()) > INT32_MAX / 2) return nullptr;
  // A tall tile reads each key for twice as many queries, but leaves few queries with too few blocks.
  const TileShape narrow = queries > 256 ? TileShape::tall_and_narrow : TileShape::short_and_narrow;
  Attend call{.result = matrices_of(problem.result, problem),
              .query = matrices_of(problem.query, problem),
              .key = matrices_of(problem.key, problem),
              .value = matrices_of(problem.value, problem),
              .bias = matrices_of(problem.bias, problem),
              .scale = static_cast<float>(problem.scale),
              .is_causal = problem.is_causal,
              .only_masked_tiles = mended != nullptr,
              .tiling = width > 64 ? TileShape::wide : narrow};
  with_tiling(call.tiling, [&]<class Sizes>(Sizes) {
    call.width = Sizes::kWidth;
    call.schedule = schedule_of<Sizes>(problem, libraries.multiprocessors(), call.only_masked_tiles);
  });
  return std::make_shared<OwnAttention>(libraries, call, std::move(mended));
}

}  // namespace primref::cuda
