#pragma once

#include <primref/graph/graph.h>

namespace primref {

/// Keeps planning time linear in the number of nodes. If a root's chain does not pay, the planner tries the previous
/// node as a root, and that chain would grow over nearly the same nodes again. So only the first few roots visit a node
/// for free. Later visits draw on an allowance, which grows with each node that the planner passes.
class Effort {
 public:
  explicit Effort(const Graph& graph) : graph_(graph), visits_(graph.nodes.size()) {}

  void pass_node() { allowance_ += kEarnedByNode; }
  bool may_try(size_t root) {
    root_ = root;
    granted_ = allowance_;
    return visits_[root].roots < kFreeRoots || allowance_ >= kWorthTrying;
  }
  /// Each growth from the same root starts with the same allowance, since at most one of the chains is adopted.
  void start_growth() { left_ = granted_; }

  bool may_visit(size_t position) {
    Visits& visits = visits_[position];
    if (std::exchange(visits.last_root, root_) != root_) ++visits.roots;
    if (visits.roots <= kFreeRoots) return true;
    if (left_ <= 0) return false;
    graph_.nodes[position].for_each_operand([&](const Tensor&) {
      --left_;
      --allowance_;
    });
    return true;
  }

 private:
  static constexpr int kFreeRoots = 3;
  // These three are numbers of operands.
  static constexpr int64_t kFirstAllowance = 1 << 13;
  static constexpr int64_t kEarnedByNode = 4;
  static constexpr int64_t kWorthTrying = 64;

  struct Visits {
    int roots = 0;
    size_t last_root = SIZE_MAX;
  };

  const Graph& graph_;
  std::vector<Visits> visits_;
  size_t root_ = 0;
  int64_t allowance_ = kFirstAllowance;
  int64_t granted_ = 0;
  int64_t left_ = 0;
};

}  // namespace primref
