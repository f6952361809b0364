// Merges dims, for a target that limits the rank of every op. All values are contiguous, so a reshape moves nothing.
//
//   before   y = expand_copy(view_copy(k, [2, 3, 1, 5, 8]), [2, 3, 4, 5, 8]);  z = view_copy(y, [2, 12, 5, 8])
//   after    y = expand_copy(view_copy(k, [6, 1, 40]), [6, 4, 40]);            z = view_copy(y, [2, 12, 5, 8])
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "explicit/records.h"
#include "passes.h"
#include "rewriter.h"
#include "target/fit.h"

namespace primref {
namespace {

enum class Way : uint8_t { none, reshape, elementwise, expand, permute, reduction, along_one_dim, factory };

Way way_for(const Op& given) {
  const NamedOps& ops = aten();
  const Op& op = given.uncopied();
  if (!op.is_known()) return Way::none;
  if (&op == &ops.view) return Way::reshape;
  if (&op == &ops.expand) return Way::expand;
  if (&op == &ops.permute) return Way::permute;
  if (op.kind == OpKind::elementwise || (op.kind == OpKind::copy && op.is_prim())) return Way::elementwise;
  if (op.kind == OpKind::reduction && op.is_prim()) return Way::reduction;
  if (&op == &ops.full || (op.is_prim() && op.is_random != nullptr)) return Way::factory;
  return op.works_along_dim ? Way::along_one_dim : Way::none;
}

/// A shape of three dims: the products of the sizes before `first`, in [first, end), and from `end` on.
Shape around(Sizes shape, size_t first, size_t end) {
  return {product(shape.take_front(first)), product(shape.slice(first, end - first)), product(shape.drop_front(end))};
}

Shape aligned(const Tensor& tensor, size_t rank) {
  Shape shape(rank - tensor.rank(), 1);
  shape.append(tensor.shape());
  return shape;
}

class RankLimiter {
 public:
  RankLimiter(Replacer& builder, int64_t most) : b_(builder), most_(most) {}

  Results restated(const Node& old) {
    Node node = b_.mapped(old);
    b_.note_replacement();
    const Shape shape = node.result().shape();
    node.names.clear();
    Results results = computed(way_for(*old.op), std::move(node), shape);
    for (Value& result : results) result = b_("view_copy", {unshaped(result.tensor()), shape});
    return results;
  }

 private:
  /// Computes the node with merged dims. The results have the right elements in row-major order, but may have any
  /// shape.
  Results computed(Way way, Node node, Sizes shape) {
    switch (way) {
      case Way::reshape:
        return {node.args[0]};
      case Way::expand:
        return {expanded(node.self(), shape)};
      case Way::permute:
        return {permuted(node.self(), node.arg<Ints>("dims"))};
      case Way::factory:
        node.set("size", Shape{product(shape)});
        break;
      case Way::elementwise:
        merge_alike_dims(node, shape);
        break;
      case Way::reduction:
        merge_reduced_dims(node);
        break;
      default:
        merge_other_dims(node);
    }
    return b_.append(std::move(node));
  }

  Tensor unshaped(Tensor x) const {
    while (x.rank() > most_ && b_.producer(x) != nullptr && b_.producer(x)->is(aten().view_copy))
      x = b_.producer(x)->self();
    return x;
  }

  Tensor shaped(const Tensor& x, Sizes shape) {
    const Tensor source = unshaped(x);
    return same(source.shape(), shape) ? source : b_("view_copy", {source, shape});
  }

  Tensor expanded(Tensor x, Sizes wanted) {
    Shape shape = aligned(x, wanted.size());
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (same(shape[dim], wanted[dim])) continue;
      const Tensor before = shaped(x, around(shape, dim, dim + 1));
      shape[dim] = wanted[dim];
      x = b_("expand_copy", {before, around(shape, dim, dim + 1)});
    }
    return x;
  }

  Tensor permuted(Tensor x, const Ints& dims) {
    // Dims that stay next to each other move as one run. The runs are in the order of the result.
    struct Run {
      int64_t first;
      int64_t end;
      Size length;
    };
    std::vector<Run> runs;
    for (const int64_t dim : wrap_dims(dims, x.rank())) {
      if (same(x.size(dim), 1)) continue;
      const bool goes_on = !runs.empty() && runs.back().end <= dim &&
                           same(product(Sizes(x.shape()).slice(runs.back().end, dim - runs.back().end)), 1);
      if (!goes_on) runs.push_back({dim, dim, 1});
      runs.back().end = dim + 1;
      runs.back().length *= x.size(dim);
    }
    Ints present = iota(std::ssize(runs));
    llvm::sort(present, [&](int64_t a, int64_t b) { return runs[a].first < runs[b].first; });
    const auto shape_now = [&] {
      Shape shape;
      for (const int64_t run : present) shape.push_back(runs[run].length);
      return shape;
    };
    if (std::ssize(runs) <= most_ && !llvm::is_sorted(present))
      return b_("permute_copy", {shaped(x, shape_now()), inverse_permutation(present)});
    // Each step brings the next run forward, together with all that follows it.
    for (int64_t run = 0; run < std::ssize(runs); ++run) {
      auto* const place = llvm::find(present, run);
      if (place == present.begin() + run) continue;
      x = b_("permute_copy", {shaped(x, around(shape_now(), run, place - present.begin())), Ints{0, 2, 1}});
      std::rotate(present.begin() + run, place, present.end());
    }
    return x;
  }

  /// Merges two neighbouring dims if each operand has both or broadcasts along both. Otherwise operands are expanded.
  void merge_alike_dims(Node& node, Sizes shape) {
    std::vector<Value*> operands;
    std::vector<Shape> shapes;
    for (Value& arg : node.args) {
      if (arg.get_if<Tensor>() == nullptr || arg.tensor().rank() == 0) continue;
      operands.push_back(&arg);
      shapes.push_back(aligned(arg.tensor(), shape.size()));
    }
    std::vector<Shape> merged(operands.size(), Shape{1});
    std::optional<size_t> last;
    bool is_sure = true;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (same(shape[dim], 1)) continue;
      const auto differs = [&](const Shape& own) { return same(own[dim], 1) != same(own[*last], 1); };
      const bool starts_a_dim = last && llvm::any_of(shapes, differs);
      for (size_t i = 0; i < shapes.size(); ++i) {
        is_sure = is_sure && (same(shapes[i][dim], 1) || same(shapes[i][dim], shape[dim]));
        if (starts_a_dim) merged[i].push_back(1);
        merged[i].back() *= shapes[i][dim];
      }
      last = dim;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      const Tensor operand = operands[i]->tensor();
      const bool can_merge = is_sure && std::ssize(merged[i]) <= most_;
      *operands[i] = can_merge ? shaped(operand, merged[i]) : shaped(expanded(operand, shape), product(shape));
    }
  }

  void merge_reduced_dims(Node& node) {
    Tensor x = node.self();
    const Ints dims = dims_reduced_by(b_.plan(*node.op, node.args));
    Shape shape{x.numel(), 1, 1};
    if (!dims.empty() && dims.back() - dims.front() + 1 == std::ssize(dims)) {
      shape = around(x.shape(), dims.front(), dims.back() + 1);
    } else if (!dims.empty()) {
      Ints order = iota(x.rank());
      std::stable_partition(order.begin(), order.end(), [&](int64_t dim) { return !llvm::is_contained(dims, dim); });
      Shape ordered;
      for (const int64_t dim : order) ordered.push_back(x.size(dim));
      shape = around(ordered, order.size() - dims.size(), order.size());
      x = permuted(x, order);
    }
    node.args[0] = shaped(x, shape);
    if (const auto position = node.op->signature.dim_position())
      node.args[*position] = node.op->signature.parameters[*position].is_list ? Value(Ints{1}) : Value(1);
  }

  void merge_other_dims(Node& node) {
    const int64_t rank = highest_rank(node.args, node.results);
    Value& given = node.args[*node.op->signature.dim_position()];
    const int64_t dim = wrap_dim(unpack<int64_t>(std::exchange(given, 1)), rank);
    const Shape whole = node.args[0].get_if<Tensor>() != nullptr ? node.self().shape() : node.result().shape();
    const Shape three = around(whole, dim, dim + 1);
    const auto merged = [&](const Tensor& x) {
      if (x.rank() == rank) return shaped(x, with_size(three, 1, x.size(dim)));
      // A tensor of another rank is the source of a `select_scatter`, or an empty vector in a `cat`.
      return x.rank() == 1 ? x : shaped(x, without_dim(three, 1));
    };
    for (Value& arg : node.args) arg = arg.map(merged);
  }

  Replacer& b_;
  int64_t most_;
};

}  // namespace

bool can_limit_rank(const Op& op) { return way_for(op) != Way::none; }

Outcome with_rank_limited(const Graph& graph, const Target& target) {
  const auto is_too_high = [&](const Node& node) {
    return highest_rank(node.args, node.results) > target.max_rank && can_limit_rank(*node.op);
  };
  const auto restate = [&](Replacer& r, const Node& old) { return RankLimiter(r, target.max_rank).restated(old); };
  return replace_nodes(graph, is_too_high, restate, kPrunedValues);
}

}  // namespace primref
