// Where gradients stop. To primref `detach` is a view, but PyTorch can differentiate a lowered program. So a `detach`
// that a gradient can reach stays, and any other goes.
//
//   before   y = add(x, detach(sub(round(x), x)));  n = detach(counter)
//   after    y = add(x, detach(sub(round(x), x)));  n = alias(counter)
#include <llvm/ADT/DenseSet.h>
#include <primref/decomp/gradients.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "analysis/storage_uses.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

constexpr std::string_view kDetachedOutput = "primref.detached_output";

bool detaches(const Node& node) { return is_detach(*node.op); }

/// Collects in `stops` the `detach` nodes that a gradient can reach. Any floating input of a region may have a
/// gradient.
void find_stops(const Graph& graph, llvm::DenseSet<const Node*>& stops) {
  // The ids of the tensors that may carry a gradient, and the storages to which such a tensor has been written.
  llvm::DenseSet<const void*> carriers;
  const auto add = [&](const Tensor& tensor) {
    if (!is_exact(tensor.dtype())) carriers.insert(tensor.id());
  };
  for (const Input& input : graph.inputs) {
    if (input.role == Role::input || input.role == Role::parameter) input.value.for_each_tensor(add);
  }
  for (const Node& node : graph.nodes) {
    const auto carries = [&](const Tensor& x) {
      return carriers.contains(x.id()) || carriers.contains(x.storage().get());
    };
    if (!node.any_operand(carries)) continue;
    if (detaches(node)) {
      stops.insert(&node);
      continue;
    }
    node.for_each_result(add);
    effects_of(node).for_each_changed([&](const Tensor& target) { carriers.insert(target.storage().get()); });
    for_each_region(node, [&](size_t, const Region*, const Graph& region) { find_stops(region, stops); });
  }
}

class OutputDetacher : GraphBuilder, public Rewriter {
 public:
  explicit OutputDetacher(const Graph& graph) : GraphBuilder(ops_for(graph)), Rewriter(graph, *this) {}

 private:
  Results rewrite(const Node& old) override { return append(carried(old)); }

  Tensor detached(const Tensor& value) {
    if (is_exact(value.dtype()) || producer(value) == nullptr) return value;
    origin = std::make_shared<Origin>(Origin{.op = std::string(kDetachedOutput)});
    Tensor& known = detached_[value.id()];
    if (!known) known = call(aten().detach, {value}).front().tensor();
    return known;
  }

  std::vector<Mutation> mutations() override {
    std::vector<Mutation> written = Rewriter::mutations();
    for (Mutation& mutation : written) mutation.value = detached(mutation.value);
    return written;
  }

  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    for (Output& output : results)
      output.value = output.value.map([&](const Tensor& value) { return detached(value); });
    return results;
  }

  llvm::DenseMap<const void*, Tensor> detached_;
};

}  // namespace

bool is_detach(const Op& op) { return &op.uncopied() == &aten().detach || &op == &aten().detach_; }

bool stops_gradients(const Graph& graph) {
  llvm::DenseSet<const Node*> stops;
  if (any_node(graph, detaches)) find_stops(graph, stops);
  return !stops.empty();
}

Outcome with_lasting_stops(const Graph& graph, const Target& target) {
  if (!target.layouts) return std::nullopt;
  llvm::DenseSet<const Node*> stops;
  find_stops(graph, stops);
  // Functionalization takes the views of a written tensor anew, as prims, and so would lose a `detach`.
  llvm::DenseSet<const Node*> follows_a_write;
  bool precedes_a_write = false;
  for_each_graph(graph, [&](const Graph& part) {
    const StorageUses uses = target.mutation ? StorageUses() : storage_uses(part);
    for (const Node& node : part.nodes) {
      const int64_t last_write = stops.contains(&node) ? uses.lookup(node.result().storage().get()).last_write : -1;
      if (last_write >= 0) follows_a_write.insert(&node);
      precedes_a_write = precedes_a_write || last_write > &node - part.nodes.data();
    }
  });
  if (precedes_a_write) return std::nullopt;
  return replace_nodes(graph, detaches, [&](Replacer& r, const Node& old) {
    r.note_replacement();
    Tensor value = r.mapped(old.self());
    if (old.op->copies_view != nullptr) value = clone(r, value, MemoryFormat::contiguous_format);
    if (!stops.contains(&old)) return Results{r("alias", {value})};
    return r.call(aten().detach, {follows_a_write.contains(&old) ? clone(r, value) : value});
  });
}

Graph with_outputs_detached(const Graph& graph) { return OutputDetacher(graph).run(); }

bool detaches_an_output(const Origin& origin) { return origin.op == kDetachedOutput; }

}  // namespace primref
