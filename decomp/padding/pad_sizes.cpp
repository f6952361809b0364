// Pads each size that depends on data to its bound. Its true value travels beside it, as a 0-dim tensor.
//
//   before   y: float32[u0] = ...;   s = sum(y, [0])
//   after    y: float32[8] = ...;    s = sum(where(lt(arange(8), count), y, 0), [0])
#include <primref/graph/regions.h>
#include <primref/prims/prims.h>

#include "explicit/records.h"
#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

/// The extra inputs and outputs that a region needs once sizes are padded.
struct RegionEdges {
  const PaddingBuilder* outer = nullptr;
  /// The enclosing graph's symbols that the region uses. Their true values are the region's last inputs.
  Sizes captured;
  /// The results of the node that has the region. Null for a loop's condition.
  const Results* results = nullptr;
  /// The shape to which each result is padded.
  llvm::ArrayRef<Shape> shapes;
  /// Pairs of a result and a dim. The true sizes of these dims are the region's last outputs.
  llvm::ArrayRef<std::pair<size_t, int64_t>> open_dims;
};

class Padder : PaddingBuilder, public Rewriter {
 public:
  Padder(const Scope& scope, const RegionEdges& edges)
      : PaddingBuilder(scope.ops(), scope.graph, edges.outer),
        Rewriter(scope, *this, {.restores_layouts = false}),
        edges_(edges) {
    if (!is_region_) return;
    const size_t own = source_.inputs.size();
    for (size_t i = 0; i < edges.captured.size(); ++i)
      define(edges.captured[i], add_input({.name = names.take("size"), .value = scope.inputs[own + i]}).tensor());
    for (size_t i = 0; i < own; ++i) {
      const Size* number = source_.inputs[i].value.expression_if();
      if (number != nullptr && scope.inputs[i].get_if<Tensor>() != nullptr) define(*number, scope.inputs[i].tensor());
    }
  }

 private:
  bool is_data(const Value& value) const {
    return value.expression_if() != nullptr && depends_on_data(*value.expression_if());
  }

  /// Symbols stay, since each rule decides whether it needs a size's true value or its bound.
  Value with_padded_tensors(const Value& value) {
    return value.map([&](const Tensor& tensor) { return mapped(tensor); });
  }

  Results rewrite(const Node& old) override {
    if (old.op->regions.empty() && !data_sizes.are_in(old)) {
      Node node = old;
      // The index and the bounds of a range check may have been padded.
      if (old.range_check &&
          (is_data(old.range_check->low) || is_data(old.range_check->high) || !old.range_check->index.is_concrete()))
        node.range_check = nullptr;
      return append(mapped(node));
    }
    note_replacement();
    Args args = with_padded_tensors(old.args).get<Value::List>();
    Results results = old.op->regions.empty() ? pad_prim(old, std::move(args)) : pad_control_flow(old, std::move(args));
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* was = old.results[i].get_if<Tensor>();
      if (was == nullptr) continue;
      const Tensor now = results[i].tensor();
      for (int64_t dim = 0; dim < was->rank(); ++dim) limit(was->size(dim), now.size(dim));
      results[i] = fitted(now, padded(was->shape()));
    }
    return results;
  }

  Results pad_prim(const Node& old, Args args) {
    const PrimRecord* found = record_of(*old.op);
    if (found == nullptr || found->rules.pad == nullptr)
      fail(ErrorKind::unsupported, "a size of {} depends on data, and it has no rule by which to pad it",
           old.op->name());
    Padded node{*this, old, std::move(args)};
    return found->rules.pad(node);
  }

  /// The enclosing graph's symbols that the node's regions use.
  Shape captured_by(const Node& node) const {
    Shape captured;
    const auto note = [&](const Size& symbol) {
      const auto is_it = [&](const Size& known) { return same(known, symbol); };
      if (depends_on_data(symbol) && llvm::none_of(captured, is_it)) captured.push_back(symbol);
    };
    for (const Value& operand : region_operands(*node.op, node.op->regions.front(), node.args))
      for_each_symbol_in(operand, note);
    for_each_region(node, [&](size_t, const Region*, const Graph& region) { for_each_captured_symbol(region, note); });
    return captured;
  }

  Results pad_control_flow(const Node& old, Args args) {
    const Op& op = *old.op;
    const bool is_loop = op.is_loop();
    const Shape captured = captured_by(old);
    // Numbers that depend on data, and all that a loop carries, become tensors.
    for (const auto& [parameter, binding] : op.regions.front().inputs) {
      Value& list = args[*op.signature.position_of(parameter)];
      const bool is_carried = binding == Region::Binding::carried;
      Value::List operands = list.get<Value::List>();
      for (Value& operand : operands) {
        if (is_data(operand) || (is_carried && operand.size_if() != nullptr)) operand = value_of(operand.get<Scalar>());
      }
      for (const Size& symbol : is_carried ? Shape() : captured) operands.emplace_back(value_of(as_scalar(symbol)));
      list = std::move(operands);
    }
    std::vector<Shape> shapes;
    std::vector<std::pair<size_t, int64_t>> open_dims;
    for (size_t i = 0; i < old.results.size(); ++i) {
      const auto* tensor = old.results[i].get_if<Tensor>();
      shapes.push_back(tensor != nullptr ? padded(tensor->shape()) : Shape());
      for (int64_t dim = 0; tensor != nullptr && !is_loop && dim < tensor->rank(); ++dim) {
        if (tensor->size(dim).is_symbol() && depends_on_data(tensor->size(dim))) open_dims.emplace_back(i, dim);
      }
    }
    for_each_region(old, [&](size_t position, const Region* region, const Graph& graph) {
      const RegionEdges edges{this, captured, region->is_predicate ? nullptr : &old.results, shapes, open_dims};
      within(region_name(op, position), [&] {
        args[position] =
            Value::Subgraph(std::make_shared<Graph>(Padder(scope_of(op, args, region, graph), edges).run()));
      });
    });
    Results results = call(op, std::move(args));
    for (const auto& [result, dim] : llvm::reverse(open_dims))
      define(old.results[result].tensor().size(dim), results.pop_back_val().tensor());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_data(old.results[i])) continue;
      define(*old.results[i].expression_if(), results[i].tensor());
      results[i] = old.results[i];
    }
    return results;
  }

  std::vector<Output> outputs() override {
    origin = nullptr;
    std::vector<Output> results = source_.outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      Value& value = results[i].value;
      const bool is_number = is_data(value) || (edges_.results != nullptr && is_data((*edges_.results)[i]));
      results[i].is_number = results[i].is_number || (is_number && !is_region_);
      if (is_number) {
        const auto number = value.get<Scalar>();
        value =
            number.category() == Category::boolean ? cast(*this, value_of(number), DType::boolean) : value_of(number);
      } else {
        value = with_padded_tensors(value);
      }
      if (edges_.results != nullptr && value.get_if<Tensor>() != nullptr)
        value = fitted(value.tensor(), edges_.shapes[i]);
    }
    for (const auto& [result, dim] : edges_.open_dims)
      results.push_back({names.take("size"), value_of(source_.outputs[result].value.tensor().size(dim))});
    if (!is_region_) add_true_sizes(results);
    return results;
  }

  void add_true_sizes(std::vector<Output>& results) {
    llvm::StringMap<std::string> output_of_size;
    for (size_t i = 0; i < source_.outputs.size(); ++i) {
      const auto* tensor = source_.outputs[i].value.get_if<Tensor>();
      for (int64_t dim = 0; tensor != nullptr && dim < tensor->rank(); ++dim) {
        if (!depends_on_data(tensor->size(dim))) continue;
        std::string& name = output_of_size[brief(tensor->size(dim))];
        if (name.empty()) {
          name = names.take(fmt::format("{}_size_{}", results[i].name, dim));
          results.push_back({.name = name, .value = value_of(tensor->size(dim)), .is_size = true});
        }
        results[i].host_sizes.resize(tensor->rank());
        results[i].host_sizes[dim] = name;
      }
    }
    std::stable_partition(results.begin(), results.end(), [](const Output& output) { return !output.is_verdict; });
  }

  const RegionEdges& edges_;
};

}  // namespace

Graph with_padded_sizes(const Graph& graph) { return Padder(graph, {}).run(); }

}  // namespace primref
