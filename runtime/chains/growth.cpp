#include "growth.h"

#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>

#include <map>
#include <numeric>

#include "row_form.h"

namespace primref {
namespace {

/// Whether the node is a view with its operand's elements in their row-major order.
bool only_regroups(const Node& node) {
  if (node.op.get() == &aten().view) return true;
  if (node.op->kind != OpKind::view || node.op->uses_addresses) return false;
  int operands = 0;
  node.for_each_operand([&](const Tensor&) { ++operands; });
  const auto* base = node.args[0].get_if<Tensor>();
  const auto* view = node.results[0].get_if<Tensor>();
  return operands == 1 && base != nullptr && view != nullptr && view->shares_storage(*base) &&
         view->dtype() == base->dtype() && same(view->numel(), base->numel()) && same(view->offset(), base->offset()) &&
         !is_complex(base->dtype()) && is_contiguous(*base) && is_contiguous(*view);
}

/// How many of the last rows are evenly spaced.
int64_t period_of(const Tensor& tensor, int64_t row_rank) {
  int64_t period = 1;
  int64_t stride = 0;
  for (int64_t dim = row_rank - 1; dim >= 0; --dim) {
    if (same(tensor.size(dim), 1)) continue;
    if (period == 1) stride = tensor.stride(dim).value();
    if (tensor.stride(dim).value() != stride * period) break;
    period *= tensor.size(dim).value();
  }
  return period;
}

/// Copies only the shorter list, so that a long run of views does not copy its lists again and again.
template <class List>
void merge(List& into, List other) {
  if (into.size() < other.size()) into.swap(other);
  into.append(other);
}

class Grower {
 public:
  Grower(const Graph& graph, const Schedule& schedule, const GrowthRules& rules)
      : graph_(graph), schedule_(schedule), rules_(rules) {}

  std::optional<GrownChain> grow(size_t root, int64_t row_rank) {
    const Node& node = graph_.nodes[root];
    const Tensor result = rules_.concrete(node.results[0]).tensor();
    std::optional<Chain::Step> step = is_scatter(*node.op) ? scatter_form(*node.op, args_of(node))
                                                           : row_form(*node.op, args_of(node), result, row_rank);
    if (!step) return std::nullopt;
    const Tensor shaped = step->kind == Chain::Kind::scatter ? step->operands.front().tensor : result;
    const Shape frame = to_shape(Sizes(shaped.shape()).drop_back(step->row_shape.size()));
    grown_.chain.rows = product(frame).value();
    grown_.nodes.row_rank = row_rank;
    add(root, std::move(*step), frame, false);
    // Nodes are taken from last to first, so all of a value's readers have been seen before its producer is considered.
    while (!wanted_.empty()) {
      auto last = wanted_.extract(std::prev(wanted_.end()));
      consider(last.key(), std::move(last.mapped()));
    }
    return finish();
  }

 private:
  struct Member {
    size_t node;
    Chain::Step step;
    /// The leading dims that count as rows. A recomputed member takes its reader's frame, and may broadcast to that
    /// frame.
    Shape frame;
    bool is_copy;
  };
  /// A member, and one of its operands.
  using Reader = std::pair<size_t, size_t>;
  struct Wanted {
    int uses = 0;
    llvm::SmallVector<Reader, 2> readers;
    /// The view nodes between the value and its readers.
    llvm::SmallVector<size_t, 2> views;
  };

  Args args_of(const Node& node) const { return rules_.concrete(node.args).get<Value::List>(); }
  Chain::Operand& operand_of(Reader reader) { return members_[reader.first].step.operands[reader.second]; }

  size_t add(size_t position, Chain::Step step, const Shape& frame, bool is_copy) {
    const size_t member = members_.size();
    const bool is_scatter = step.kind == Chain::Kind::scatter;
    // A scatter divides the rows among threads by their indices, so the indices must be computed before the chain
    // starts.
    const size_t open_operands = is_scatter ? 1 : step.operands.size();
    members_.push_back({position, std::move(step), frame, is_copy});
    if (is_copy) copies_of_[position].push_back(member);
    for (size_t i = 0; i < open_operands; ++i) follow({member, i}, frame);
    return member;
  }

  void follow(Reader reader, const Shape& frame) {
    const Chain::Operand operand = operand_of(reader);
    const Value& arg = graph_.nodes[members_[reader.first].node].args[operand.argument];
    const Tensor& declared = operand.item ? arg.get<Value::List>()[*operand.item].tensor() : arg.tensor();
    const auto producer = schedule_.producers.find(declared.id());
    if (producer == schedule_.producers.end()) return;
    const bool is_read_by_copy = members_[reader.first].is_copy;
    const bool has_all_rows = same(operand.tensor.numel(), product(to_shape(operand.row_shape)) * grown_.chain.rows);
    const bool copies = rules_.copies(producer->second, is_read_by_copy);
    if (const auto copy = copies ? copy_of(producer->second, operand, frame, has_all_rows) : std::nullopt) {
      operand_of(reader).step = copy;
      if (!is_read_by_copy) grown_.copied_reads.push_back(declared);
      return;
    }
    if (is_read_by_copy || !has_all_rows) return;
    Wanted& wanted = wanted_[producer->second];
    ++wanted.uses;
    wanted.readers.push_back(reader);
  }

  /// The member that computes a node's result anew for these rows.
  std::optional<size_t> copy_of(size_t position, const Chain::Operand& operand, const Shape& frame, bool has_all_rows) {
    for (const size_t known : copies_of_[position]) {
      if (same(members_[known].frame, frame) && members_[known].step.row_shape == operand.row_shape) return known;
    }
    const Node& node = graph_.nodes[position];
    const int64_t row_rank = operand.tensor.rank() - std::ssize(operand.row_shape);
    auto step = row_form(*node.op, args_of(node), operand.tensor, row_rank);
    // Only an elementwise op can be broadcast to the rows.
    if (!step || (step->kind != Chain::Kind::elementwise && !(has_all_rows && row_rank == std::ssize(frame))))
      return std::nullopt;
    return add(position, std::move(*step), frame, true);
  }

  void consider(size_t position, Wanted wanted) {
    const Node& node = graph_.nodes[position];
    if (node.results.size() != 1 || !rules_.admits(position, wanted.uses)) return;
    if (only_regroups(node)) {
      const auto base = schedule_.producers.find(node.args[0].tensor().id());
      if (base == schedule_.producers.end()) return;
      Wanted& passed = wanted_[base->second];
      ++passed.uses;
      merge(passed.readers, std::move(wanted.readers));
      merge(passed.views, std::move(wanted.views));
      passed.views.push_back(position);
      return;
    }
    if (!may_have_row_form(*node.op)) return;
    const Tensor result = rules_.concrete(node.results[0]).tensor();
    Shape frame;
    for (const Size& size : result.shape()) {
      frame.push_back(size);
      if (!same(product(frame), grown_.chain.rows)) continue;
      auto step = row_form(*node.op, args_of(node), result, std::ssize(frame));
      if (!step || !rules_.admits_step(position, *step)) continue;
      const size_t member = add(position, std::move(*step), frame, false);
      for (const Reader& reader : wanted.readers) operand_of(reader).step = member;
      llvm::append_range(grown_.nodes.members, wanted.views);
      return;
    }
  }

  /// Gives an operand from outside a position for each row.
  void spread(Chain::Operand& operand, const Shape& frame) {
    Shape shape = frame;
    llvm::append_range(shape, operand.row_shape);
    operand.tensor = operand.tensor.view(shape, broadcast_strides(operand.tensor, shape), operand.tensor.offset());
    grown_.chain.period = std::gcd(grown_.chain.period, period_of(operand.tensor, std::ssize(frame)));
  }

  GrownChain finish() {
    Chain& chain = grown_.chain;
    std::vector<size_t> order(members_.size());
    std::iota(order.begin(), order.end(), 0);
    llvm::stable_sort(order, [&](size_t a, size_t b) { return members_[a].node < members_[b].node; });
    std::vector<size_t> places(order.size());
    for (size_t i = 0; i < order.size(); ++i) places[order[i]] = i;

    chain.period = chain.rows;
    for (const size_t i : order) {
      auto& [node, step, frame, is_copy] = members_[i];
      for (Chain::Operand& operand : step.operands) {
        if (operand.step) {
          operand.step = places[*operand.step];
          operand.tensor = {};
        } else {
          spread(operand, frame);
        }
      }
      if (step.kind == Chain::Kind::product) chain.period = std::gcd(chain.period, frame.back().value());
      chain.steps.push_back(std::move(step));
      grown_.nodes.members.push_back(node);
      if (is_copy) grown_.nodes.copies.push_back(node);
    }
    if (const Node& root = graph_.nodes[members_.front().node]; !is_scatter(*root.op)) {
      const Tensor result = rules_.concrete(root.results[0]).tensor();
      chain.period = std::gcd(chain.period, period_of(result, grown_.nodes.row_rank));
    }
    for (std::vector<size_t>* nodes : {&grown_.nodes.members, &grown_.nodes.copies}) {
      llvm::sort(*nodes);
      nodes->erase(std::unique(nodes->begin(), nodes->end()), nodes->end());
    }
    return std::move(grown_);
  }

  const Graph& graph_;
  const Schedule& schedule_;
  const GrowthRules& rules_;
  GrownChain grown_;
  llvm::SmallVector<Member, 0> members_;
  /// The members that compute a node anew, by its position.
  llvm::DenseMap<size_t, llvm::SmallVector<size_t, 1>> copies_of_;
  /// By the position of the producer.
  std::map<size_t, Wanted> wanted_;
};

}  // namespace

std::optional<GrownChain> grow_chain(const Graph& graph, const Schedule& schedule, size_t root, int64_t row_rank,
                                     const GrowthRules& rules) {
  return Grower(graph, schedule, rules).grow(root, row_rank);
}

}  // namespace primref
