// Computes ops one call at a time, without a graph.
//
//   EagerBuilder b(reference_backend());
//   const Tensor y = b("sin", {make_tensor(DType::float32, {2}, {1, 2})});
#pragma once

#include <primref/graph/builder.h>
#include <primref/runtime/backend.h>

namespace primref {

class Program;

/// Computes each call on a backend. It is cheap to make, and belongs to one thread.
class EagerBuilder : public Builder {
 public:
  explicit EagerBuilder(Backend& backend);
  /// For rules that call ops of your own.
  EagerBuilder(Backend& backend, const Registry& ops);

  Results call(const Op& op, Args args) override;
  Results call_region(const Graph& region, const Args& inputs, size_t owned = 0) override;
  /// Like `call`, but the caller gives up the first argument, so an op that would copy the argument can reuse its
  /// memory.
  Results call_donating(const Op& op, Args args);

  Backend& backend() const { return backend_; }

  /// The fusion settings for the regions that this builder runs.
  Fusion fusion;

 protected:
  // Only these three read or write elements.
  virtual bool run_fused(Call& call);
  virtual void check_ranges(const Call& call);
  /// Without a kernel it runs the op's plain loop, if there is one.
  virtual void run_kernel(Call& call, const Kernel* kernel);

 private:
  using Programs = llvm::SmallDenseMap<const Graph*, std::unique_ptr<Program>, 2>;

  Results compute(const Op& op, Args args);
  bool write_in_place(const Call& call);
  void check_operands(const Call& call) const;

  Backend& backend_;
  Tensor donated_;
  /// The regions of the op that is running, prepared once for all turns of a loop.
  Programs* regions_ = nullptr;
  bool is_nested_ = false;
  /// Whether the op whose rule or kernel is running guarantees that the indices it passes on are in range.
  bool indices_in_range_ = false;
};

/// For a kernel: the backend that runs it.
inline Backend& backend_of(Builder& builder) { return static_cast<EagerBuilder&>(builder).backend(); }

}  // namespace primref
