#include <primref/kernels/cpu/backend.h>
#include <primref/refs/refs.h>

#include <atomic>

#include "chains/chained_rules.h"
#include "kernels.h"
#include "simd/indices.h"
#include "support/block_cache.h"
#include "support/walk.h"

namespace primref::cpu {
namespace {

class CpuBackend : public Backend {
 public:
  CpuBackend() : Backend("cpu", {}, TrustsRules::yes) {
    for (const auto add_family : {add_indexing,       add_nonzero,
                                  add_embedding_bag,  add_copies,
                                  add_draws,          add_arithmetic,
                                  add_logic,          add_functions,
                                  add_formulas,       add_where,
                                  add_reductions,     add_scans,
                                  add_sorts,          add_searches,
                                  add_unique,         add_suppression,
                                  add_products,       add_integer_products,
                                  add_convolution,    add_fourier,
                                  add_linear_systems, add_activations,
                                  add_normalizations, add_norm_gradients,
                                  add_optimizers,     add_pads,
                                  add_pools,          add_pools_with_indices,
                                  add_distances,      add_grid_sampling,
                                  add_interpolation}) {
      add_family([&](std::string_view op, Kernel kernel) { add_kernel(op, std::move(kernel)); });
    }
    chained_rules_.emplace(*this);
  }

  Storage allocate(int64_t bytes) override { return cpu::allocate(bytes); }

  bool add_gathered(const Tensor& self, const Tensor& to, const Tensor& table, const Tensor& from) override {
    return add_gathered_rows(self, to, table, from);
  }

  bool runs_chains() const override { return true; }

  std::optional<int64_t> run_chain(const Chain& chain, const Fusion& fusion) override {
    const bool scatters = chain.steps.back().kind == Chain::Kind::scatter;
    return (scatters ? scatter_in_blocks : fill_in_blocks)(chain, fusion.block_bytes);
  }

  bool may_fuse(const Call& call, const Fusion& fusion) const override {
    return &call.op == &lstm_ || chained_rules_->takes(call, fusion);
  }

  bool run_fused(Call& call, const Fusion& fusion) override {
    return &call.op == &lstm_ ? run_lstm(call) : chained_rules_->run(call, fusion);
  }

  bool takes_followers(const Op& op) const override { return is_convolution(op); }

  std::optional<FusedCalls> fuse_followers(llvm::ArrayRef<Call> calls) override { return fuse_with_convolution(calls); }

  bool in_range(const Tensor& index, int64_t low, int64_t high) override {
    const bool is_usual = index.dtype() == DType::int32 || index.dtype() == DType::int64;
    if (!is_usual || high <= low || same(index.numel(), 0)) return Backend::in_range(index, low, high);
    const IndexPointer first = pointer_to(index);
    if (const int64_t count = index.numel().value(); is_contiguous(index) && threads_for(count) == 1)
      return all_within(first, 1, count, low, high - 1);
    Walk walk = Walk::over(index.shape(), index);
    llvm::erase_if(walk.dims, [](const Dim& dim) { return dim.strides[0] == 0; });
    walk.follow(0);
    walk.collapse();
    walk.pad_to(2);
    std::atomic<bool> holds = true;
    // Comparing a byte is several times quicker than moving it.
    parallel_parts(walk, size_of(index.dtype()) / 4, [&](const Walk& part) {
      constexpr int64_t kLinesAhead = 8;
      const Dim& line = part.dims.back();
      const Dim& run = part.dims.end()[-2];
      part.for_each(2, [&](const Ints& at) {
        for (int64_t i = 0; i < run.size; ++i) {
          const IndexPointer later = first + at[0] + std::min(i + kLinesAhead, run.size - 1) * run.strides[0];
          for (const int64_t j : {int64_t{0}, line.size / 2, line.size - 1})
            prefetch((later + j * line.strides[0]).data);
          if (!all_within(first + at[0] + i * run.strides[0], line.strides[0], line.size, low, high - 1)) holds = false;
        }
      });
    });
    return holds;
  }

 private:
  std::optional<ChainedRules> chained_rules_;
  const Op& lstm_ = builtin_ops().at("lstm.input");
};

}  // namespace

Backend& backend() {
  static CpuBackend instance;
  return instance;
}

}  // namespace primref::cpu
