// Finds the nodes of an explicit graph whose indices name no element twice.
//
//   before   y = index_put(x, [add(arange(4), 2)], v)
//   after    the same node, with `unique_indices` set
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "passes.h"

namespace primref {
namespace {

/// A bit for each dim.
using DimSet = uint64_t;

DimSet dims_longer_than_1(const Tensor& tensor) {
  DimSet dims = 0;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) dims |= static_cast<DimSet>(!same(tensor.size(dim), 1)) << dim;
  return dims;
}

/// For each integer tensor, finds the dims along which equal values imply equal positions.
class Positions {
 public:
  void learn(const Node& node) {
    if (node.results.size() != 1 || node.results[0].get_if<Tensor>() == nullptr) return;
    const Tensor& result = node.result();
    if (result.dtype() != DType::int32 && result.dtype() != DType::int64) return;
    if (node.is(aten().full) && node.named("fill_value").size_if() != nullptr &&
        surely(node.arg<Size>("fill_value") != 0))
      nonzero_constants_.insert(result.id());
    if (const DimSet dims = follow(node, result)) told_[result.id()] = dims;
  }

  DimSet told_by(const Value& tensor) const { return told_.lookup(tensor.tensor().id()); }

 private:
  DimSet follow(const Node& node, const Tensor& result) const {
    const Op& op = *node.op;
    const NamedOps& ops = aten();
    if (&op == &ops.arange || (&op == &ops.nonzero && same(result.size(1), 1))) return 1;
    if (&op == &ops.to_copy || op.copies_view == &ops.slice) return told_by(node.args[0]);
    if (&op == &ops.add.tensor || &op == &ops.sub.tensor || &op == &ops.mul.tensor) {
      return nonzero_constants_.contains(node.arg<Tensor>("other").id()) ? told_by(node.args[0]) : 0;
    }
    if (op.copies_view == nullptr || told_by(node.args[0]) == 0) return 0;
    const Tensor& self = node.self();
    const DimSet told = told_by(self);
    if (op.copies_view == &ops.view) return (dims_longer_than_1(self) & ~told) == 0 ? dims_longer_than_1(result) : 0;
    if (op.copies_view != &ops.permute && op.copies_view != &ops.expand) return 0;
    const Ints sources = op.copies_view == &ops.permute ? node.arg<Ints>("dims") : iota(result.rank());
    DimSet dims = 0;
    for (int64_t dim = 0; dim < result.rank(); ++dim) {
      const int64_t from = sources[dim];
      if (same(self.size(from), result.size(dim))) dims |= (told >> from & 1) << dim;
    }
    return dims;
  }

  llvm::DenseMap<const void*, DimSet> told_;
  llvm::DenseSet<const void*> nonzero_constants_;
};

bool has_unique_indices(const Node& node, const Positions& positions) {
  if (node.is(aten().scatter_reduce)) {
    const DimSet along = DimSet{1} << node.arg<int64_t>("dim");
    return (dims_longer_than_1(node.arg<Tensor>("index")) & along & ~positions.told_by(node.named("index"))) == 0;
  }
  if (!node.is(aten().index) && !node.is(aten().index_put)) return false;
  const auto& indices = node.named("indices").get<Value::List>();
  DimSet untold = dims_longer_than_1(indices.front().tensor());
  for (const Value& index : indices) untold &= ~positions.told_by(index);
  return untold == 0;
}

}  // namespace

void mark_explicit(Graph& graph) {
  graph.is_explicit = true;
  Positions positions;
  for (Node& node : graph.nodes) {
    if (node.on_host) continue;
    node.unique_indices = has_unique_indices(node, positions);
    positions.learn(node);
    for_each_region(node, [&](size_t position, const Region* region, const Graph& inner) {
      if (region == nullptr) return;
      auto marked = std::make_shared<Graph>(inner);
      mark_explicit(*marked);
      node.args[position] = Value::Subgraph(std::move(marked));
    });
  }
}

}  // namespace primref
