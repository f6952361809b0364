// Computes the values that are known before a run, and makes constants of those that the rest of the graph reads.
//
//   before   i = arange(4);  mask = le(i[None], i[:, None]);  y = where(mask, x, 0)
//   after    input mask: bool[4, 4], a constant;              y = where(mask, x, 0)
#include <primref/core/elements.h>
#include <primref/graph/effects.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/rewrite.h>

#include <cstring>

#include "analysis/storage_uses.h"
#include "passes.h"

namespace primref {
namespace {

/// A value is folded only if it has no more elements than this, or than its operands have together.
constexpr int64_t kSmall = 4096;

/// Runs the prims' plain loops, as the reference backend does.
class Calculator : public Builder {
 public:
  using Builder::Builder;

  Results call(const Op& op, Args args) override {
    Call call(*this, op, std::move(args));
    for (const IndexRange& range : call.checks.ranges()) {
      if (const auto failure = RangeCheck::of(op, range).first_failure(range.index)) throw Error(*failure);
    }
    if (op.rule) return apply_rule(call, op.rule);
    if (!op.regions.empty()) fail(ErrorKind::unsupported, "control flow is not folded");
    separate_inputs(call);
    Value(call.results).for_each_tensor([](const Tensor& result) {
      if (!result.has_data() && result.is_concrete()) *result.storage() = Storage::on_host(result.bytes_needed());
    });
    if (op.loop) op.loop(call);
    return std::move(call.results);
  }
};

class Folder {
 public:
  Folder(Graph& graph, Folding folding) : graph_(graph), uses_(storage_uses(graph)), calculator_(ops_for(graph)) {
    for (const Input& input : graph.inputs) {
      const bool may_fold = input.role == Role::constant || (input.role != Role::input && folding == Folding::weights);
      if (may_fold && input.weights && !input.weights->is_blank && never_changes(input.value.tensor()))
        weights_[input.value.tensor().id()] = &input;
    }
  }

  void run() {
    std::vector<bool> is_known;
    for (const Node& node : graph_.nodes) is_known.push_back(can_fold(node) && compute(node));
    for (const Output& output : graph_.outputs) note_read(output.value);
    for (const Mutation& mutation : graph_.mutations) note_read(mutation.value);
    std::vector<Node> kept;
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      const Node& node = graph_.nodes[i];
      if (is_known[i] && is_replaced(node)) continue;
      need_operands_of(node);
      kept.push_back(node);
    }
    graph_.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
    std::erase_if(graph_.inputs, [&](const Input& input) {
      const auto* tensor = input.value.get_if<Tensor>();
      return tensor != nullptr && weights_.count(tensor->id()) != 0 && !read_.contains(tensor->id());
    });
    const auto is_argument = [](const Input& input) { return input.role == Role::input; };
    graph_.inputs.insert(llvm::find_if(graph_.inputs, is_argument), constants_.rbegin(), constants_.rend());
  }

 private:
  bool never_changes(const Tensor& tensor) const {
    const StorageUse use = uses_.lookup(tensor.storage().get());
    return use.last_write < 0 && !use.has_hidden_aliases && !use.is_addressed;
  }

  bool can_fold(const Node& node) const {
    const Op& op = *node.op;
    if (!op.is_known() || !op.regions.empty() || op.leaves_values_unset || op.reshapes_handle || !is_static(node))
      return false;
    bool is_known = true;
    int64_t given = 0;
    node.for_each_operand([&](const Tensor& operand) {
      is_known = is_known && (values_.count(operand.id()) != 0 || weights_.count(operand.id()) != 0);
      if (is_known) given += operand.numel().value();
    });
    const auto is_fit = [&](const Value& result) {
      const auto* tensor = result.get_if<Tensor>();
      return tensor != nullptr && never_changes(*tensor) && tensor->numel().value() <= std::max(kSmall, given);
    };
    return is_known && llvm::all_of(node.results, is_fit) && !effects_of(node).is_random;
  }

  /// Returns false if the node refuses its operands. The node then stays in the graph, so that each run refuses.
  bool compute(const Node& node) {
    const Value args = Value(node.args).map([&](const Tensor& operand) { return value_of(operand); });
    try {
      const Results results = calculator_.call(*node.op, args.get<Value::List>());
      for (const auto& [declared, value] : llvm::zip(node.results, results))
        values_[declared.tensor().id()] = value.tensor();
      return true;
    } catch (const Error& error) {
      if (!error.is_refusal() && error.kind() != ErrorKind::unsupported) throw;
      return false;
    }
  }

  Tensor value_of(const Tensor& operand) {
    if (Tensor known = values_.lookup(operand.id())) return known;
    const Input& input = *weights_.lookup(operand.id());
    const Tensor& held = input.held();
    Tensor value(held.dtype(), held.shape(), held.strides(), held.offset(),
                 std::make_shared<Storage>(input.weights->load()));
    if (input.host) value = as_declared(value, operand);
    return values_[operand.id()] = value;
  }

  /// The host's conversion, which refuses an integer that does not fit.
  static Tensor as_declared(const Tensor& value, const Tensor& declared) {
    Tensor copy(declared.dtype(), declared.shape(), declared.strides(), declared.offset(),
                std::make_shared<Storage>(Storage::on_host(declared.bytes_needed())));
    copy_elements(copy, value);
    if (declared.dtype() != value.dtype() && is_integer(value.dtype()) &&
        values_of<int64_t>(copy) != values_of<int64_t>(value))
      fail(ErrorKind::unsupported, "a weight {} has a value that does not fit in {}", value, declared.dtype());
    return copy;
  }

  /// Whether a computed node can be removed, because its results are unused or have now been stored as constants.
  bool is_replaced(const Node& node) {
    const auto is_in = [](const llvm::DenseSet<const void*>& values) {
      return [&values](const Value& result) { return values.contains(result.tensor().id()); };
    };
    if (llvm::none_of(node.results, is_in(read_))) return true;
    if (llvm::any_of(node.results, is_in(proofs_)) || !is_worth_storing(node)) return false;
    for (size_t i = 0; i < node.results.size(); ++i) {
      if (is_in(read_)(node.results[i])) add_constant(node.names[i], node.results[i].tensor());
    }
    return true;
  }

  /// Storing the result of a factory or an expand would only take room, and a view costs nothing at run time.
  bool is_worth_storing(const Node& node) const {
    const bool is_factory = !node.any_operand([](const Tensor&) { return true; });
    const auto can_be_input = [&](const Value& result) {
      const Tensor& tensor = result.tensor();
      return dense_order(tensor) && same(tensor.offset(), 0) && !uses_.lookup(tensor.storage().get()).escapes;
    };
    return !is_factory && !node.aliases_operand(node.result()) && node.op->copies_view != &aten().expand &&
           llvm::all_of(node.results, can_be_input);
  }

  void add_constant(const std::string& name, const Tensor& declared) {
    const Tensor stored = as_declared(values_.lookup(declared.id()), declared);
    const auto load = [stored] {
      Storage copy = Storage::on_host(stored.bytes_needed());
      std::memcpy(copy.data.get(), stored.data(), copy.bytes);
      return copy;
    };
    constants_.push_back({.name = name,
                          .value = declared,
                          .role = Role::constant,
                          .target = "folded_" + name,
                          .weights = std::make_shared<Weights>(Weights{stored.bytes_needed(), load})});
  }

  void note_read(const Value& value) {
    value.for_each_tensor([&](const Tensor& tensor) { read_.insert(tensor.id()); });
  }

  /// The proof that an index is not negative may rest on the nodes that compute the index, so those nodes stay.
  void need_operands_of(const Node& node) {
    const bool is_part_of_proof = node.any_result([&](const Tensor& result) { return proofs_.contains(result.id()); });
    for (size_t i = 0; i < node.args.size(); ++i) {
      const bool needs_proof = is_part_of_proof || (node.op->holds_indices(i) && !node.in_range);
      node.args[i].for_each_tensor([&](const Tensor& operand) {
        read_.insert(operand.id());
        if (needs_proof && is_integer(operand.dtype())) proofs_.insert(operand.id());
      });
    }
    if (node.range_check) read_.insert(node.range_check->index.id());
  }

  Graph& graph_;
  const StorageUses uses_;
  Calculator calculator_;
  /// The keys are the ids of the graph's tensors.
  llvm::DenseMap<const void*, const Input*> weights_;
  llvm::DenseMap<const void*, Tensor> values_;
  llvm::DenseSet<const void*> read_;
  llvm::DenseSet<const void*> proofs_;
  std::vector<Input> constants_;
};

}  // namespace

void fold_values(Graph& graph, Folding folding) {
  if (folding != Folding::none) Folder(graph, folding).run();
}

}  // namespace primref
