#include "libraries.h"

#include <bit>

#include "layouts.h"

namespace primref::cuda {
namespace {

enum Kind : int64_t { kProduct, kConvolution, kAttention, kTransform };

/// A program whose sizes keep changing must not keep a plan for each.
constexpr size_t kMostCalls = 4096;

void append(llvm::SmallVectorImpl<int64_t>& key, std::initializer_list<Tensor> tensors) {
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
std::shared_ptr<const LibraryCall> Libraries::cached(const Key& key, const Problem& problem) {
  const std::lock_guard lock(mutex_);
  if (const auto found = calls_.find(key); found != calls_.end()) return found->second;
  if (calls_.size() >= kMostCalls) std::erase_if(calls_, [](const auto& kept) { return kept.second.use_count() <= 1; });
  return calls_.emplace(key, suits_library(problem) ? make(problem) : nullptr).first->second;
}

std::shared_ptr<const LibraryCall> Libraries::prepare(const ProductProblem& problem) {
  Key key{kProduct, problem.alignment};
  append(key, {problem.result, problem.left, problem.right, problem.bias});
  return cached(key, problem);
}

std::shared_ptr<const LibraryCall> Libraries::prepare(const ConvolutionProblem& problem) {
  Key key{kConvolution, problem.alignment, problem.transposed, problem.groups};
  append(key, {problem.result, problem.input, problem.weight});
  for (const Ints* list : {&problem.stride, &problem.padding, &problem.dilation}) key.append(*list);
  return cached(key, problem);
}

std::shared_ptr<const LibraryCall> Libraries::prepare(const AttentionProblem& problem) {
  Key key{kAttention, problem.alignment, problem.is_causal, std::bit_cast<int64_t>(problem.scale)};
  append(key, {problem.result, problem.query, problem.key, problem.value, problem.bias});
  return cached(key, problem);
}

std::shared_ptr<const LibraryCall> Libraries::prepare(const TransformProblem& problem) {
  Key key{kTransform, problem.alignment, problem.forward};
  append(key, {problem.result, problem.input});
  return cached(key, problem);
}

}  // namespace primref::cuda
