// Small nodes spend more time in meta rules, rules and views than in kernels. A *replay* does that work once for a
// sequence of nodes, and keeps only the calls of kernels, whose memory it supplies on each run.
//
//   nodes    h = linear(x, w);  v = view(h, [2, 4]);  y = mul(v, 3)
//   replay   allocate h;  mm(x, w.T);  allocate y;  mul(v, 3);  free h
#pragma once

#include <functional>

#include "frame.h"

namespace primref {

/// A replay never writes to a value from outside its nodes, so after an error the nodes can run by themselves and
/// report it.
class Replay : private EagerBuilder {
 public:
  explicit Replay(const EagerBuilder& outer);

  /// Appends the first node, and those of its followers that fuse with it, at the frame's sizes and layouts. It
  /// computes nothing, and returns how many nodes it has taken. If that is none, no other may be appended.
  size_t append(llvm::ArrayRef<Node> with_followers, const Schedule::Step& step, const Frame& frame);
  /// No later node reads these values.
  void free(llvm::ArrayRef<const void*> ids);
  /// Comes after the last node and before the first run.
  void finish();

  /// Binds the values that later nodes read. Returns false, and binds nothing, if the frame has other sizes or layouts
  /// than were recorded, or if a node fails.
  bool run(Frame& frame);

 private:
  struct Action {
    std::function<void()> perform;
    /// The storages that it reads or writes.
    llvm::SmallVector<std::shared_ptr<Storage>, 4> uses;
    llvm::SmallVector<std::pair<Storage*, int64_t>, 1> allocates;
    llvm::SmallVector<Storage*, 2> frees;
  };
  /// A value of the graph, and the tensor that stands for it in the recorded calls.
  struct StandIn {
    Tensor declared;
    Tensor recorded;
  };

  bool run_fused(Call& call) override;
  void check_ranges(const Call& call) override;
  void run_kernel(Call& call, const Kernel* kernel) override;

  size_t record(llvm::ArrayRef<Node> with_followers, const Schedule::Step& step, const Frame& frame);
  void bind(const Value& declared, const Value& result, const Frame& frame);
  Value resolve(const Value& value, const Frame& frame);
  void require_recorded(llvm::ArrayRef<Value> values) const;
  void add_action(const Args& operands, const Results& results, std::function<void()> perform);
  bool is_input(const Storage* storage) const;
  bool suits(const Frame& frame) const;
  void bind_outputs(Frame& frame) const;

  bool is_recording_ = true;
  std::vector<Action> actions_;
  std::vector<StandIn> inputs_;
  std::vector<StandIn> outputs_;
  /// The symbolic sizes that the nodes use, with their recorded values.
  std::vector<std::pair<Size, Size>> sizes_;
  /// While recording: the live values, by the ids of the graph's tensors.
  llvm::DenseMap<const void*, StandIn> live_;
  /// While recording: the storages of the inputs, and those that an action allocates.
  llvm::DenseSet<const Storage*> known_;
  int64_t recorded_bytes_ = 0;
};

}  // namespace primref
