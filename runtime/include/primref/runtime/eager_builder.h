#pragma once

#include <primref/graph/builder.h>
#include <primref/runtime/backend.h>

namespace primref {

/// Computes each call on a backend. It is cheap to make, and belongs to one thread.
class EagerBuilder : public Builder {
 public:
  explicit EagerBuilder(Backend& backend);
  /// For rules that call ops of your own.
  EagerBuilder(Backend& backend, const Registry& ops);

  Results call(const Op& op, Args args) override;
  Results call_region(const Graph& region, const Args& inputs, size_t owned = 0) override;
  /// `call` for a caller who has no more use for the first argument, so that a copy of it can take its memory.
  Results call_donating(const Op& op, Args args);

  Backend& backend() const { return backend_; }

  /// For the regions that it runs.
  Fusion fusion;

 private:
  Results compute(const Op& op, Args args);
  void check_operands(const Call& call) const;

  Backend& backend_;
  Tensor donated_;
  bool is_nested_ = false;
  /// Whether the op whose rule or kernel is running guarantees that the indices it passes on are in range.
  bool indices_in_range_ = false;
};

/// For a kernel: the backend that runs it.
inline Backend& backend_of(Builder& builder) { return static_cast<EagerBuilder&>(builder).backend(); }

}  // namespace primref
