#include "libraries.h"

#include <bit>

#include "../machine.h"
#include "layouts.h"
#include "own_attention.h"

namespace primref::cuda {
namespace {

enum Kind : int64_t { kProduct, kConvolution, kAttention, kTransform };

/// A program whose sizes keep changing must not keep a plan for each.
constexpr size_t kMostCalls = 4096;

void append(llvm::SmallVectorImpl<int64_t>& key, const Tensors& tensors) {
  for (const Tensor& tensor : tensors) {
    key.push_back(tensor ? tensor.rank() : -1);
    if (!tensor) continue;
    key.push_back(static_cast<int64_t>(tensor.dtype()));
    for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
      const int64_t size = tensor.size(dim).value();
      key.append({size, size == 1 ? 0 : tensor.stride(dim).value()});
    }
  }
}

}  // namespace

template <class Problem>
std::shared_ptr<const LibraryCall> Libraries::choose(const Problem& problem) {
  return suits_library(problem) ? make(problem) : nullptr;
}

std::shared_ptr<const LibraryCall> Libraries::choose(const AttentionProblem& problem) {
  std::shared_ptr<const LibraryCall> own = own_attention(*this, problem);
  const Size scores = product(Sizes(problem.query.shape()).drop_back()) * problem.key.size(2);
  if (own != nullptr && scores.value() < machine.thresholds.many_scores) return own;
  std::shared_ptr<const LibraryCall> fused = choose<AttentionProblem>(problem);
  if (fused == nullptr) return own;
  // cuDNN does not say what a query gets whose scores are all minus infinity, or so low that they overflow when scaled.
  return problem.bias ? own_attention(*this, problem, fused) : fused;
}

template <class Problem>
std::shared_ptr<const LibraryCall> Libraries::cached(Key key, const Problem& problem) {
  key.push_back(problem.alignment);
  append(key, problem.tensors());
  const std::lock_guard lock(mutex_);
  if (const auto found = calls_.find(key); found != calls_.end()) return found->second;
  if (calls_.size() >= kMostCalls) std::erase_if(calls_, [](const auto& kept) { return kept.second.use_count() <= 1; });
  return calls_.emplace(key, choose(problem)).first->second;
}

std::shared_ptr<const LibraryCall> Libraries::prepare(const ProductProblem& problem) {
  return cached({kProduct}, problem);
}

std::shared_ptr<const LibraryCall> Libraries::prepare(const ConvolutionProblem& problem) {
  Key key{kConvolution, problem.transposed, problem.groups, problem.is_widened};
  for (const Ints* list : {&problem.stride, &problem.padding, &problem.dilation}) key.append(*list);
  return cached(key, problem);
}

std::shared_ptr<const LibraryCall> Libraries::prepare(const AttentionProblem& problem) {
  return cached({kAttention, problem.is_causal, std::bit_cast<int64_t>(problem.scale)}, problem);
}

std::shared_ptr<const LibraryCall> Libraries::prepare(const TransformProblem& problem) {
  return cached({kTransform, problem.forward}, problem);
}

}  // namespace primref::cuda
