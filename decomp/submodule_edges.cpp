// Marks the edges of each submodule's call with ops that no pass looks across.
//
//   before   y = relu(a);  z = mul(y, a)                  (the relu is the submodule "inner")
//   after    a1 = submodule_edge(a);  submodule_enter("inner", [a1]);  y = relu(a1)
//            y1 = submodule_edge(y);  submodule_leave("inner", [a1], [y1]);  z = mul(y1, a)
#include <primref/decomp/submodule_edges.h>
#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/refs/refs.h>

#include "rewriter.h"

namespace primref {
namespace {

/// The positions of the nodes that create and write a storage.
struct Life {
  /// -1 for the storage of an input.
  int64_t birth = -1;
  llvm::SmallVector<int64_t, 0> writes;
  bool is_addressed = false;

  bool is_written_in(size_t first, size_t end) const {
    return llvm::any_of(writes, [&](size_t time) { return first <= time && time < end; });
  }
};

/// An edge is an unknown view, and functionalization refuses an unknown view of a written tensor. So a written tensor
/// crosses the edge as a copy, unless the other side has to see a write.
class EdgeMarker : GraphBuilder, public Rewriter {
 public:
  EdgeMarker(const Graph& graph, llvm::ArrayRef<SubmoduleCall> calls)
      : GraphBuilder(ops_for(graph)), Rewriter(graph, *this), calls_(calls) {
    graph.for_each_input([&](const Tensor& tensor) { lives_.try_emplace(tensor.storage().get()); });
    for (int64_t time = 0; time < std::ssize(graph.nodes); ++time) {
      graph.nodes[time].for_each_result(
          [&](const Tensor& tensor) { lives_.try_emplace(tensor.storage().get(), Life{time}); });
      const Effects effects = effects_of(graph.nodes[time]);
      effects.for_each_changed([&](const Tensor& tensor) { life_of(tensor).writes.push_back(time); });
      for (const Tensor& tensor : effects.addressed) life_of(tensor).is_addressed = true;
    }
  }

 private:
  struct OpenCall {
    const SubmoduleCall* call;
    /// The new value of each of the call's inputs: in the caller, and within the submodule.
    Tensors outside;
    Tensors inside;
  };

  Life& life_of(const Tensor& old) { return lives_[old.storage().get()]; }

  /// A submodule's call is closed just before the node that follows it, when the call's last results have been bound.
  Results rewrite(const Node& old) override {
    const std::string prefix = name_prefix;
    leave_calls_before(now());
    for (const SubmoduleCall& call : calls_) {
      if (call.first < call.end && std::cmp_equal(call.first, now())) enter(call);
    }
    name_prefix = prefix;
    return append(mapped(old));
  }

  std::vector<Mutation> mutations() override {
    leave_calls_before(source_.nodes.size());
    for (const SubmoduleCall& call : calls_) {
      if (call.first == call.end)
        add_bracket(leave_, {call.name, mapped(Value(call.inputs)), mapped(Value(call.outputs))}, call);
    }
    return Rewriter::mutations();
  }

  bool can_copy(const Tensor& old) { return dense_order(old) && same(old.offset(), 0) && !life_of(old).is_addressed; }

  void enter(const SubmoduleCall& call) {
    OpenCall open{&call};
    origin = call.outside;
    name_prefix = "argument_";
    for (const Tensor& old : call.inputs) {
      const Life& life = life_of(old);
      const bool is_returned =
          llvm::any_of(call.outputs, [&](const Tensor& other) { return other.shares_storage(old); });
      const bool copies =
          !life.writes.empty() && !life.is_written_in(call.first, call.end) && !is_returned && can_copy(old);
      open.outside.push_back(mapped(old));
      open.inside.push_back(edge(copies ? copy(mapped(old)) : mapped(old)));
    }
    for (const auto& [old, inside] : llvm::zip(call.inputs, open.inside)) stand_in(old, inside);
    add_bracket(enter_, {call.name, open.inside}, call);
    open_.push_back(std::move(open));
  }

  void leave_calls_before(size_t position) {
    while (!open_.empty() && open_.back().call->end <= position) leave(open_.pop_back_val());
  }

  void leave(const OpenCall& open) {
    const SubmoduleCall& call = *open.call;
    const auto is_own = [&](const Tensor& old) {
      const auto shares = [&](const Tensor& other) { return other.shares_storage(old); };
      return std::cmp_greater_equal(life_of(old).birth, call.first) && llvm::count_if(call.outputs, shares) == 1 &&
             can_copy(old);
    };
    origin = call.inside;
    name_prefix = "result_";
    Tensors results;
    for (const Tensor& old : call.outputs) {
      const bool copies = is_own(old) && life_of(old).is_written_in(0, call.end);
      results.push_back(edge(copies ? copy(mapped(old)) : mapped(old)));
    }
    add_bracket(leave_, {call.name, open.inside, results}, call);
    origin = call.outside;
    for (const auto& [old, outside] : llvm::zip(call.inputs, open.outside)) stand_in(old, outside);
    for (const auto& [old, result] : llvm::zip(call.outputs, results)) {
      const bool copies = is_own(old) && life_of(old).is_written_in(call.end, source_.nodes.size());
      stand_in(old, copies ? copy(result) : result);
    }
  }

  Tensor copy(const Tensor& tensor) { return GraphBuilder::call(aten().clone, {tensor}).front().tensor(); }

  Tensor edge(const Tensor& tensor) {
    Node node{.op = edge_, .args = {tensor}, .results = {tensor.alias()}, .origin = origin};
    node.names.push_back(names.take(name_prefix + "edge"));
    return append(std::move(node)).front().tensor();
  }

  void add_bracket(const std::shared_ptr<const Op>& op, Args args, const SubmoduleCall& call) {
    append({.op = op, .args = std::move(args), .origin = op == enter_ ? call.inside : call.outside});
  }

  const std::shared_ptr<const Op> edge_ =
      unknown_op(kSubmoduleEdge, {{.name = "self"}}, false, "primref::submodule_edge(Tensor(a) self) -> Tensor(a)");
  const std::shared_ptr<const Op> enter_ = unknown_op(kSubmoduleEnter, {{.name = "name"}, {.name = "inputs"}}, false,
                                                      "primref::submodule_enter(str name, Tensor[] inputs) -> ()");
  const std::shared_ptr<const Op> leave_ =
      unknown_op(kSubmoduleLeave, {{.name = "name"}, {.name = "inputs"}, {.name = "outputs"}}, false,
                 "primref::submodule_leave(str name, Tensor[] inputs, Tensor[] outputs) -> ()");
  llvm::ArrayRef<SubmoduleCall> calls_;
  llvm::SmallVector<OpenCall, 0> open_;
  llvm::DenseMap<const Storage*, Life> lives_;
};

}  // namespace

Graph with_submodule_edges(const Graph& graph, llvm::ArrayRef<SubmoduleCall> calls) {
  return EdgeMarker(graph, calls).run();
}

}  // namespace primref
