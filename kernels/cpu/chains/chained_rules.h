// A rule that runs op by op writes each of its values to memory. So a large call of a ref that chains can take is
// lowered and run as a graph, which a thread keeps for the next call like it.
#pragma once

#include <primref/decomp/decompose.h>
#include <primref/runtime/backend.h>

namespace primref::cpu {

class ChainedRules {
 public:
  /// The backend has all its kernels.
  explicit ChainedRules(const Backend& backend);

  /// See `Backend::may_fuse` and `Backend::run_fused`.
  bool takes(const Call& call, const Fusion& fusion) const;
  bool run(Call& call, const Fusion& fusion) const;

 private:
  /// About how many bytes the largest value of a call's rule has.
  using Estimate = double (*)(const Call&);

  llvm::DenseMap<const Op*, Estimate> estimates_;
  DecomposeOptions options_;
};

}  // namespace primref::cpu
