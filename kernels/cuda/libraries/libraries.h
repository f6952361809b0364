// The work that NVIDIA's libraries do. A problem is prepared once for its layouts, and then run on any memory.
#pragma once

#include <primref/core/tensor.h>

#include <map>
#include <mutex>

namespace primref::cuda {

class Machine;
struct Attend;

/// In bytes. No library gains by more.
inline constexpr int64_t kFullAlignment = 16;

// The tensors of a problem are concrete and not empty, and give only dtypes, shapes and strides. An absent one is left
// out. Every address will be a multiple of `alignment` bytes.

/// `result = left @ right + bias`, for matrices or batches of them. It accumulates in float32 or wider.
struct ProductProblem {
  /// Contiguous, in the operands' dtype. With half-precision operands the result may be float32.
  Tensor result;
  Tensor left;
  Tensor right;
  /// One contiguous row, in the result's dtype. It is added before the result is rounded.
  Tensor bias;
  int64_t alignment = kFullAlignment;

  Tensors tensors() const { return {result, left, right, bias}; }
};

/// ATen's `convolution`, with an entry in each list for each spatial dim. It accumulates in float32 or wider. The
/// three tensors have one dtype, and all are contiguous or all have their channels last.
struct ConvolutionProblem {
  Tensor result;
  Tensor input;
  Tensor weight;
  /// Contiguous, and in the same dtype. It is added before the result is rounded.
  Tensor bias;
  Ints stride;
  Ints padding;
  Ints dilation;
  bool transposed = false;
  int64_t groups = 1;
  /// Whether float32 operands were widened from half precision, so that TF32 holds them exactly.
  bool is_widened = false;
  int64_t alignment = kFullAlignment;

  Tensors tensors() const { return {result, input, weight, bias}; }
};

/// ATen's `scaled_dot_product_attention` without dropout, on [batch, heads, length, width] tensors of float32 or half
/// precision. The keys and values may have fewer heads. A query that sees no key gives zeros.
struct AttentionProblem {
  Tensor result;
  Tensor query;
  Tensor key;
  Tensor value;
  /// Added to the scores. The bias has 4 dims and the query's dtype or float32, and its first two sizes may be 1.
  Tensor bias;
  bool is_causal = false;
  double scale = 1;
  int64_t alignment = kFullAlignment;

  Tensors tensors() const { return {result, query, key, value, bias}; }
};

/// Fourier transforms over all dims but the first, of which there are up to three. Nothing is normalized, and both
/// tensors are contiguous. If one is real, the other has only the non-negative frequencies of the last dim. A real
/// input goes forward. A real result goes backward, and spoils the input.
struct TransformProblem {
  Tensor result;
  Tensor input;
  bool forward = true;
  int64_t alignment = kFullAlignment;

  Tensors tensors() const { return {result, input}; }
};

class LibraryCall {
 public:
  virtual ~LibraryCall() = default;
  /// Queues the call on the calling thread's stream, which may be recording. `tensors` has the addresses of the
  /// problem's tensors in order, with null for an absent tensor. An absent last tensor may be left out. `workspace` has
  /// `workspace_bytes`, aligned to 256.
  virtual void run(llvm::ArrayRef<void*> tensors, void* workspace) const = 0;

  int64_t workspace_bytes = 0;
};

/// Each gives null for a problem that the library does not take. Equal problems give the same call, whose results
/// repeat bit for bit. A library that is not installed is an error that names its package.
class Libraries {
 public:
  explicit Libraries(Machine& machine) : machine(machine) {}
  virtual ~Libraries() = default;

  std::shared_ptr<const LibraryCall> prepare(const ProductProblem& problem);
  std::shared_ptr<const LibraryCall> prepare(const ConvolutionProblem& problem);
  /// cuDNN gets large problems in half precision. primref's own kernel gets the rest, and needs no compiler.
  std::shared_ptr<const LibraryCall> prepare(const AttentionProblem& problem);
  std::shared_ptr<const LibraryCall> prepare(const TransformProblem& problem);

  // What primref's own attention needs of the machine.
  virtual int multiprocessors() = 0;
  virtual void launch(const Attend& call) = 0;

  Machine& machine;

 protected:
  /// `make` is called once for each problem, by one thread at a time, and only if the problem suits the library
  /// (`layouts.h`).
  virtual std::shared_ptr<const LibraryCall> make(const ProductProblem& problem) = 0;
  virtual std::shared_ptr<const LibraryCall> make(const ConvolutionProblem& problem) = 0;
  virtual std::shared_ptr<const LibraryCall> make(const AttentionProblem& problem) = 0;
  virtual std::shared_ptr<const LibraryCall> make(const TransformProblem& problem) = 0;

 private:
  /// All the numbers that describe a problem.
  using Key = llvm::SmallVector<int64_t, 64>;

  template <class Problem>
  std::shared_ptr<const LibraryCall> cached(Key key, const Problem& problem);
  template <class Problem>
  std::shared_ptr<const LibraryCall> choose(const Problem& problem);
  std::shared_ptr<const LibraryCall> choose(const AttentionProblem& problem);

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const LibraryCall>> calls_;
};

}  // namespace primref::cuda
