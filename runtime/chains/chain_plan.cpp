#include "chain_plan.h"

#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>

#include "effort.h"
#include "row_form.h"
#include "writes.h"

namespace primref {
namespace {

constexpr int64_t kFewestRows = 4;
/// Each chain that reads a value may recompute it, if the value has `kLeastGrowth` times the elements of its sources
/// and takes at most `kMostStepsAnew` nodes.
constexpr int64_t kLeastGrowth = 8;
constexpr size_t kMostStepsAnew = 12;
/// Recomputing pays for a cheap value, such as a mask, from `kLargeMask` elements for each byte of a block. A costly
/// value must be too large for a cache, which takes the bytes of `kLargeValue` blocks.
constexpr int64_t kLargeMask = 4;
constexpr int64_t kLargeValue = 256;

/// Each round of planning may find more values that chains recompute although they are stored anyway. Stopping early
/// leaves such work in the plan, but never changes a result.
constexpr int kMostRounds = 4;

int64_t bytes_of(const Tensor& tensor) { return (tensor.numel() * size_of(tensor.dtype())).value(); }

/// The widest step decides how many rows a block has. If the average operand is far narrower, as when a `cat` joins
/// hundreds of parts, the overhead of each call on a block would exceed its work.
bool is_even_enough(const Chain& chain) {
  constexpr int64_t kMostRatio = 64;
  int64_t widest = 0;
  int64_t bytes = 0;
  int64_t operands = 0;
  for (const Chain::Step& step : chain.steps) {
    widest = std::max(widest, step.row_bytes());
    bytes += step.row_bytes();
    operands += std::ssize(step.operands);
  }
  return widest * operands <= kMostRatio * bytes;
}

class Planner {
 public:
  Planner(const Graph& graph, const Schedule& schedule, SizeMap symbols, int64_t block_bytes,
          llvm::DenseSet<size_t>& stored)
      : graph_(graph), schedule_(schedule), symbols_(std::move(symbols)), block_bytes_(block_bytes), stored_(stored) {}

  /// Adds to `stored` each node that a chain recomputes although another reader needs the stored result.
  std::vector<ChainPlan::Step> plan() {
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      effort_.pass_node();
      if (schedule_.steps[i].is_skipped || (!steps_.empty() && steps_[i].is_put_off)) continue;
      const Node& node = graph_.nodes[i];
      if (copied_.contains(i) && uses_.lookup(node.results[0].tensor().id()) == 0) {
        steps_[i].is_put_off = true;
        count_uses(node, -1);
      } else if (std::optional<GrownChain> best = best_chain(i)) {
        adopt(std::move(*best));
      }
    }
    for (const size_t copy : copied_) {
      if (!steps_[copy].is_put_off) stored_.insert(copy);
    }
    if (!steps_.empty()) place_frees();
    return std::move(steps_);
  }

 private:
  Size guess(const Size& size) {
    symbols_(size).for_each_symbol([&](const Size& symbol) {
      // Each symbol gets a different guess, so that no chain relies on two symbols being equal.
      const auto large = block_bytes_ + 2 * static_cast<int64_t>(symbols_.size()) + 1;
      const std::optional<Size> bound = symbol.symbolic_bound();
      const int64_t most = std::min(symbol.range().high, bound ? guess(*bound).value() : INT64_MAX);
      symbols_.add(symbol, std::max(std::min(large, most), symbol.range().low));
    });
    return symbols_(size);
  }

  Tensor sized(const Tensor& tensor) {
    if (tensor.is_concrete()) return tensor;
    Tensor& known = sized_[tensor.id()];
    if (known) return known;
    Shape shape = tensor.shape();
    Shape strides = tensor.strides();
    for (Size& size : llvm::concat<Size>(shape, strides)) size = guess(size);
    return known = tensor.view(std::move(shape), std::move(strides), guess(tensor.offset()));
  }

  Value sized(const Value& value) {
    return value.map_expressions([&](const Tensor& tensor) { return sized(tensor); },
                                 [&](const Size& size) { return guess(size); });
  }

  void count_uses(const Node& node, int each) {
    node.for_each_operand([&](const Tensor& operand) { uses_[operand.id()] += each; });
  }

  void count_all_uses() {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (!schedule_.steps[i].is_skipped) count_uses(graph_.nodes[i], 1);
      if (const auto& check = graph_.nodes[i].range_check) ++uses_[check->index.id()];
    }
    for (const Output& output : graph_.outputs)
      output.value.for_each_tensor([&](const Tensor& tensor) { ++uses_[tensor.id()]; });
    for (const Mutation& mutation : graph_.mutations) ++uses_[mutation.value.id()];
  }

  /// Whether the node can be deferred until just before the root without changing its result or the order of refusals.
  bool may_wait_for(size_t position, size_t root) const {
    const Node& node = graph_.nodes[position];
    // A node that may refuse must not be deferred past a write that the caller can see. The root's own write is safe,
    // because the root checks the chain's indices first.
    bool is_spoilt = node.may_refuse && writes_.are_visible(position, root - 1);
    node.for_each_operand([&](const Tensor& operand) {
      is_spoilt = is_spoilt || writes_.reach(operand.storage().get(), position, root);
    });
    return !is_spoilt;
  }

  bool is_read_only_by_chain(size_t position, int uses) const {
    const Tensor& result = graph_.nodes[position].results[0].tensor();
    return uses == uses_.lookup(result.id()) && !schedule_.written.contains(result.storage().get());
  }

  /// A product packs its second matrix, and reads the whole matrix for each block. That pays only with enough rows.
  static bool repays_packing(const Chain::Step& step) {
    if (step.kind != Chain::Kind::product) return true;
    const Tensor& left = step.args[0].tensor();
    return left.size(left.rank() - 2).value() >= 2 * std::min(step.operands.front().row_shape[0], step.row_shape[0]);
  }

  struct Recipe {
    /// The most elements that a source of the recomputed value may have.
    int64_t most;
    /// Whether the recipe may include gathers and floating-point arithmetic.
    bool may_be_costly;
    llvm::SmallDenseSet<size_t, 16> nodes;
  };

  /// Whether the node's result follows from small operands, by the nodes that this adds to the recipe.
  bool extends(Recipe& recipe, size_t position, size_t root) {
    if (!recipe.nodes.insert(position).second) return true;
    const Node& node = graph_.nodes[position];
    const bool gathers = node.op.get() == &aten().index;
    if (recipe.nodes.size() > kMostStepsAnew || stored_.contains(position) || !node.op->is_prim() ||
        !(gathers || node.op->kind == OpKind::elementwise))
      return false;
    const Tensor& result = node.results[0].tensor();
    const bool is_cheap = !gathers && (is_exact(result.dtype()) || !node.op->condition.empty());
    bool holds = (is_cheap || recipe.may_be_costly) && may_have_row_form(*node.op) &&
                 !schedule_.written.contains(result.storage().get()) && may_wait_for(position, root) &&
                 (steps_.empty() || !steps_[position].is_put_off);
    const auto is_small = [&](const Tensor& operand) { return sized(operand).numel().value() <= recipe.most; };
    if (gathers) return holds && is_small(node.args[0].tensor());
    node.for_each_operand([&](const Tensor& operand) {
      const auto producer = schedule_.producers.find(operand.id());
      holds = holds &&
              (is_small(operand) || (producer != schedule_.producers.end() && extends(recipe, producer->second, root)));
    });
    return holds;
  }

  bool is_computed_anew(size_t position, size_t root, bool is_read_by_copy) {
    const auto* declared = graph_.nodes[position].results[0].get_if<Tensor>();
    if (declared == nullptr) return false;
    const Tensor result = sized(*declared);
    const int64_t elements = result.numel().value();
    const bool is_shared = is_read_by_copy || copied_.contains(position) || uses_.lookup(declared->id()) > 1;
    Recipe recipe{elements / kLeastGrowth, is_shared && bytes_of(result) >= kLargeValue * block_bytes_};
    return elements >= kLargeMask * block_bytes_ && extends(recipe, position, root);
  }

  /// About how many bytes the chain keeps out of memory, or 0 if its blocks would be too small.
  int64_t gain_of(const Chain& chain) const {
    int64_t gain = 0;
    int64_t widest = 0;
    for (const Chain::Step& step : llvm::ArrayRef<Chain::Step>(chain.steps).drop_back()) {
      widest = std::max(widest, step.row_bytes());
      gain += (Size(chain.rows) * step.row_bytes()).value() / (step.row_bytes() > block_bytes_ ? 2 : 1);
    }
    const Chain::Step& root = chain.steps.back();
    const bool has_blocks = root.kind == Chain::Kind::scatter
                                ? chain.period == chain.rows
                                : chain.period > 1 && chain.period * widest >= block_bytes_ / 8;
    return has_blocks && chain.rows >= kFewestRows && repays_packing(root) && is_even_enough(chain) ? gain : 0;
  }

  bool has_large_operand(const Node& node) {
    bool found = false;
    node.for_each_operand([&](const Tensor& operand) {
      found = found || (schedule_.producers.count(operand.id()) != 0 && bytes_of(sized(operand)) >= block_bytes_ / 8);
    });
    return found;
  }

  /// Blocks are in row-major order. Elementwise ops on transposed tensors are quicker alone, in their own order.
  bool crosses_its_layout(const Node& root) {
    if (root.op->kind != OpKind::elementwise) return false;
    const Tensor result = sized(root.results[0].tensor());
    return result.rank() > 1 && result.shape().back().value() > 1 && result.strides().back().value() > 1;
  }

  bool has_enough_rows(const Node& root, int64_t row_rank) {
    return product(Sizes(sized(root.results[0].tensor()).shape()).take_front(row_rank)).value() >= kFewestRows;
  }

  std::optional<GrownChain> best_chain(size_t root) {
    const Node& node = graph_.nodes[root];
    const bool scatters = is_scatter(*node.op);
    if (node.results.size() != 1 || !(scatters || may_have_row_form(*node.op))) return std::nullopt;
    std::optional<GrownChain> best;
    try {
      if (!has_large_operand(node) || crosses_its_layout(node) || !effort_.may_try(root)) return std::nullopt;
      if (uses_.empty()) count_all_uses();
      int64_t best_gain = 2 * block_bytes_ - 1;
      for (int64_t row_rank = 1; row_rank <= (scatters ? 1 : node.results[0].tensor().rank()); ++row_rank) {
        if (!scatters && !has_enough_rows(node, row_rank)) continue;
        effort_.start_growth();
        auto grown = grow_chain(
            graph_, schedule_, root, row_rank,
            {[&](const Value& value) { return sized(value); },
             [&](size_t position, int uses) {
               return is_read_only_by_chain(position, uses) && effort_.may_visit(position);
             },
             [&](size_t position, const Chain::Step& step) {
               return may_wait_for(position, root) && repays_packing(step);
             },
             [&](size_t position, bool is_read_by_copy) { return is_computed_anew(position, root, is_read_by_copy); }});
        if (!grown || gain_of(grown->chain) <= best_gain) continue;
        best_gain = gain_of(grown->chain);
        best = std::move(grown);
      }
    } catch (const Error& error) {
      // The node refuses these sizes, which may be only guesses. If the real sizes are invalid too, the node reports
      // that when it runs.
      if (!error.is_refusal()) throw;
    }
    return best;
  }

  void adopt(GrownChain grown) {
    steps_.resize(graph_.nodes.size());
    for (const Tensor& read : grown.copied_reads) --uses_[read.id()];
    for (const size_t member : llvm::ArrayRef<size_t>(grown.nodes.members).drop_back()) {
      if (!grown.nodes.is_copy(member)) {
        steps_[member].is_put_off = true;
        continue;
      }
      copied_.insert(member);
      graph_.nodes[member].for_each_operand([&](const Tensor& operand) {
        const auto producer = schedule_.producers.find(operand.id());
        if (producer == schedule_.producers.end() || !grown.nodes.is_copy(producer->second)) ++uses_[operand.id()];
      });
    }
    const size_t root = grown.nodes.root();
    steps_[root].chain = {std::move(grown.nodes)};
  }

  void place_frees() {
    llvm::DenseMap<const void*, size_t> last_roots;
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!steps_[i].chain) continue;
      for (const size_t member : steps_[i].chain->members)
        graph_.nodes[member].for_each_operand([&](const Tensor& operand) { last_roots[operand.id()] = i; });
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (const void* id : schedule_.steps[i].frees) steps_[std::max(i, last_roots.lookup(id))].frees.push_back(id);
    }
  }

  const Graph& graph_;
  const Schedule& schedule_;
  SizeMap symbols_;
  int64_t block_bytes_;
  llvm::DenseSet<size_t>& stored_;
  Writes writes_{schedule_};
  Effort effort_{graph_};
  std::vector<ChainPlan::Step> steps_;
  llvm::DenseMap<const void*, Tensor> sized_;
  /// For each value, the number of reads by the nodes and chains that will run.
  llvm::DenseMap<const void*, int> uses_;
  llvm::DenseSet<size_t> copied_;
};

}  // namespace

ChainPlan::ChainPlan(const Graph& graph, const Schedule& schedule, const SizeMap& symbols, int64_t block_bytes) {
  llvm::DenseSet<size_t> stored;
  for (int round = 0; round < kMostRounds; ++round) {
    const size_t known = stored.size();
    steps = Planner(graph, schedule, symbols, block_bytes, stored).plan();
    if (stored.size() == known) break;
  }
}

}  // namespace primref
