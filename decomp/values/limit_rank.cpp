// Merges dims, for a target that limits the rank of every op. All values are contiguous, so a reshape moves nothing.
//
//   before   y = expand_copy(view_copy(k, [2, 3, 1, 5, 8]), [2, 3, 4, 5, 8]);  z = view_copy(y, [2, 12, 5, 8])
//   after    y = expand_copy(view_copy(k, [6, 1, 40]), [6, 4, 40]);            z = view_copy(y, [2, 12, 5, 8])
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "clean/clean_up.h"
#include "explicit/records.h"
#include "passes.h"
#include "rewriter.h"
#include "target/fit.h"

namespace primref {
namespace {

enum class Way : uint8_t { none, reshape, elementwise, expand, permute, reduction, along_one_dim, factory };

Way way_for(const Op& given) {
  const NamedOps& ops = aten();
  const Op& op = given.copies_view != nullptr ? *given.copies_view : given;
  if (!op.is_known()) return Way::none;
  if (&op == &ops.view) return Way::reshape;
  if (&op == &ops.expand) return Way::expand;
  if (&op == &ops.permute) return Way::permute;
  if (op.kind == OpKind::elementwise || (op.kind == OpKind::copy && op.is_prim())) return Way::elementwise;
  if (op.kind == OpKind::reduction && op.is_prim()) return Way::reduction;
  if (&op == &ops.full || (op.is_prim() && op.is_random != nullptr)) return Way::factory;
  const auto named = [](std::string_view name) { return &builtin_ops().at(name); };
  static const std::array kAlongOneDim{
      &ops.slice,  &ops.select, &ops.slice_scatter, named("select_scatter"), &ops.cat,
      &ops.cumsum, &ops.sort,   &ops.safe_softmax,  named("_softmax"),       named("_log_softmax")};
  return llvm::is_contained(kAlongOneDim, &op) ? Way::along_one_dim : Way::none;
}

/// The dims from `first` up to `end` as one, between all that come before and all that come after.
Shape around(Sizes shape, size_t first, size_t end) {
  return {product(shape.take_front(first)), product(shape.slice(first, end - first)), product(shape.drop_front(end))};
}

Shape aligned(const Tensor& tensor, size_t rank) {
  Shape shape(rank - tensor.rank(), 1);
  shape.append(tensor.shape());
  return shape;
}

Graph limited(const Scope& scope, int64_t most);

class RankLimiter : GraphBuilder, public Rewriter {
 public:
  RankLimiter(const Scope& scope, int64_t most) : GraphBuilder(scope.ops()), Rewriter(scope, *this), most_(most) {}

 private:
  Graph rewrite_region(const Scope& region) override {
    return region.is_opaque() ? Rewriter::rewrite_region(region) : limited(region, most_);
  }

  Results rewrite(const Node& old) override {
    Node node = mapped(old);
    const Way way = highest_rank(old.args, old.results) > most_ ? way_for(*old.op) : Way::none;
    if (way == Way::none) return append(std::move(node));
    note_replacement();
    const Results wanted = node.results;
    const Shape& shape = wanted.front().tensor().shape();
    node.names.clear();
    Results results = computed(way, std::move(node), shape);
    for (Value& result : results) result = (*this)("view_copy", {unshaped(result.tensor()), shape});
    return results;
  }

  /// In any shape that has the results' elements in row-major order.
  Results computed(Way way, Node node, Sizes shape) {
    switch (way) {
      case Way::reshape:
        return {node.args[0]};
      case Way::expand:
        return {expanded(node.args[0].tensor(), shape)};
      case Way::permute:
        return {permuted(node.args[0].tensor(), unpack<Ints>(node.args[1]))};
      case Way::factory:
        node.args[0] = Shape{product(shape)};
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
    return append(std::move(node));
  }

  Tensor unshaped(Tensor x) const {
    while (x.rank() > most_ && producer(x) != nullptr && producer(x)->op.get() == &aten().view_copy)
      x = producer(x)->args[0].tensor();
    return x;
  }

  Tensor shaped(const Tensor& x, Sizes shape) {
    const Tensor source = unshaped(x);
    return same(source.shape(), shape) ? source : (*this)("view_copy", {source, shape});
  }

  Tensor expanded(Tensor x, Sizes wanted) {
    Shape shape = aligned(x, wanted.size());
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (same(shape[dim], wanted[dim])) continue;
      const Tensor before = shaped(x, around(shape, dim, dim + 1));
      shape[dim] = wanted[dim];
      x = (*this)("expand_copy", {before, around(shape, dim, dim + 1)});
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
      return (*this)("permute_copy", {shaped(x, shape_now()), inverse_permutation(present)});
    // Each step brings the next run forward, together with all that follows it.
    for (int64_t run = 0; run < std::ssize(runs); ++run) {
      auto* const place = llvm::find(present, run);
      if (place == present.begin() + run) continue;
      x = (*this)("permute_copy", {shaped(x, around(shape_now(), run, place - present.begin())), Ints{0, 2, 1}});
      std::rotate(present.begin() + run, place, present.end());
    }
    return x;
  }

  /// Neighbours become one dim if each operand has both or broadcasts along both. Failing that, operands are expanded.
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
    Tensor x = node.args[0].tensor();
    const Ints dims = dims_reduced_by(plan(*node.op, node.args));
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
    const Shape whole = node.args[0].get_if<Tensor>() != nullptr ? node.args[0].tensor().shape()
                                                                 : node.results.front().tensor().shape();
    const Shape three = around(whole, dim, dim + 1);
    const auto merged = [&](const Tensor& x) {
      if (x.rank() == rank) return shaped(x, with_size(three, 1, x.size(dim)));
      // It is the source of a `select_scatter`, or an empty vector in a `cat`.
      return x.rank() == 1 ? x : shaped(x, without_dim(three, 1));
    };
    for (Value& arg : node.args) arg = arg.map(merged, std::identity());
  }

  bool restores_layout(const Tensor& /*old*/) const override { return false; }

  int64_t most_;
};

Graph limited(const Scope& scope, int64_t most) {
  Graph result = RankLimiter(scope, most).run();
  remove_dead_nodes(result, scope.is_region());
  return result;
}

}  // namespace

bool can_limit_rank(const Op& op) { return way_for(op) != Way::none; }

std::optional<Graph> with_rank_limited(const Graph& graph, int64_t most) {
  if (!any_node(graph, [&](const Node& node) { return highest_rank(node.args, node.results) > most; }))
    return std::nullopt;
  return limited(Scope(graph), most);
}

}  // namespace primref
