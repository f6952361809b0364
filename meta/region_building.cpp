// Makes regions, and inlines them.
#include <llvm/ADT/DenseSet.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/meta/graph_builder.h>

namespace primref {
namespace {

/// Adds a region's nodes to another graph.
class Inliner {
 public:
  Inliner(GraphBuilder& builder, llvm::StringMap<Size> symbols) : b_(builder), symbols_(std::move(symbols)) {}

  Results run(const Graph& region, const Args& inputs) {
    if (inputs.size() != region.inputs.size())
      fail(ErrorKind::value, "the region has {}, but gets {}", counted(region.inputs.size(), "input"), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) bind(region.inputs[i].value, inputs[i]);
    for (size_t i = 0; i < inputs.size(); ++i) match_layout(region, region.inputs[i], inputs[i]);
    for (const Node& node : region.nodes) within(describe(node), [&] { append(node); });
    Results results;
    for (const Output& output : region.outputs) results.push_back(mapped(output.value));
    Tensors values;
    for (const Mutation& mutation : region.mutations) values.push_back(b_("clone", {mapped(mutation.value)}));
    for (size_t i = 0; i < values.size(); ++i) b_("copy_", {mapped(region.mutations[i].input), values[i]});
    return results;
  }

 private:
  /// The region's views count on the strides that it declares.
  void match_layout(const Graph& region, const Input& input, const Value& given) {
    if (const auto difference = type_difference(input.value, given))
      fail(ErrorKind::value, "the region's input '{}' gets {}", input.name, *difference);
    const auto* declared = input.value.get_if<Tensor>();
    const auto order = declared != nullptr ? dense_order(*declared) : std::nullopt;
    if (!order || has_strides(given.tensor(), dense_strides(given.tensor().shape(), *order))) return;
    const auto writes_it = [&](const Node& node) {
      return llvm::any_of(effects_of(node).writes,
                          [&](const Tensor& other) { return other.shares_storage(*declared); });
    };
    if (llvm::any_of(region.nodes, writes_it))
      fail(ErrorKind::unsupported, "the region writes to '{}', and gets it in another layout than it declares",
           input.name);
    Ints inverse(order->size());
    for (int64_t dim = 0; dim < declared->rank(); ++dim) inverse[(*order)[dim]] = dim;
    const Tensor ordered = b_("clone", {b_("permute", {given, *order}), MemoryFormat::contiguous_format});
    tensors_[declared->id()] = b_("permute", {ordered, inverse});
  }

  void append(const Node& old) {
    Node node{.op = old.op,
              .origin = old.origin,
              .in_range = old.in_range,
              .on_host = old.on_host,
              .may_overflow = old.may_overflow};
    for (const Value& arg : old.args) node.args.push_back(mapped(arg));
    for (const std::string& name : old.names) node.names.push_back(b_.names.take(name));
    for (const Value& result : old.results)
      node.results.push_back(result.map([&](const Tensor& tensor) { return layout_of(tensor, old); },
                                        [&](const Size& symbol) { return mapped_size(symbol); }));
    if (old.range_check) {
      auto check = std::make_shared<RangeCheck>(*old.range_check);
      check->index = mapped(check->index).tensor();
      check->low = mapped_size(check->low);
      check->high = mapped_size(check->high);
      node.range_check = std::move(check);
    }
    for_each_region(old, [&](size_t position, const Region* region, const Graph& graph) {
      if (region == nullptr) return;
      const auto copy = [&](GraphBuilder& inner, const Args& inputs) {
        return Inliner(inner, symbols_).run(graph, inputs);
      };
      node.args[position] = build_region(b_, region_inputs(b_, *old.op, *region, node.args), copy, &graph);
    });
    const Results results = b_.append(std::move(node));
    for (size_t i = 0; i < results.size(); ++i) bind(old.results[i], results[i]);
  }

  void bind(const Value& old, const Value& now) {
    const auto bind_symbol = [&](const Size& was, const Size& is) {
      if (was.is_symbol()) symbols_.try_emplace(describe(was), is);
    };
    if (old.size_if() != nullptr && now.size_if() != nullptr) bind_symbol(*old.size_if(), *now.size_if());
    const auto* was = old.get_if<Tensor>();
    const auto* is = now.get_if<Tensor>();
    if (was == nullptr || is == nullptr || was->rank() != is->rank()) return;
    for (int64_t dim = 0; dim < was->rank(); ++dim) bind_symbol(was->size(dim), is->size(dim));
    tensors_[was->id()] = *is;
  }

  Size mapped_size(const Size& size) const {
    return size.substitute([&](const Size& symbol) {
      const auto found = symbols_.find(describe(symbol));
      return found == symbols_.end() ? symbol : found->second;
    });
  }

  Value mapped(const Value& value) const {
    return value.map([&](const Tensor& tensor) { return tensors_.lookup(tensor.id()); },
                     [&](const Size& symbol) { return mapped_size(symbol); });
  }

  /// A result of `node` in the new graph's symbols, on the storage of the operand that it aliases or on a new one.
  Tensor layout_of(const Tensor& result, const Node& node) const {
    auto storage = std::make_shared<Storage>();
    node.for_each_operand([&](const Tensor& operand) {
      if (operand.shares_storage(result)) storage = tensors_.lookup(operand.id()).storage();
    });
    return {result.dtype(), unpack<Shape>(mapped(result.shape())), unpack<Shape>(mapped(result.strides())),
            mapped_size(result.offset()), storage};
  }

  GraphBuilder& b_;
  llvm::StringMap<Size> symbols_;
  llvm::DenseMap<const void*, Tensor> tensors_;
};

}  // namespace

Results GraphBuilder::call_region(const Graph& region, const Args& inputs, size_t /*owned*/) {
  return Inliner(*this, {}).run(region, inputs);
}

Args region_inputs(GraphBuilder& outer, const Op& op, const Region& region, const Args& args) {
  return region_inputs(op, region, args, [&] { return Size::symbol(outer.names.take_symbol(), {}); });
}

Value::Subgraph build_region(Builder& outer, const Args& inputs,
                             llvm::function_ref<Results(GraphBuilder&, const Args&)> body, const Graph* like) {
  GraphBuilder b(outer.ops());
  if (auto* around = dynamic_cast<GraphBuilder*>(&outer)) b.nest_in(*around);
  llvm::SmallDenseSet<const Storage*> taken;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_named = like != nullptr && i < like->inputs.size();
    b.add_input({.name = b.names.take(is_named ? like->inputs[i].name : fmt::format("arg_{}", i)), .value = inputs[i]});
    inputs[i].for_each_tensor([&](const Tensor& input) { taken.insert(input.storage().get()); });
  }
  std::vector<Output> outputs;
  for (Value& result : body(b, inputs)) {
    const auto* tensor = result.get_if<Tensor>();
    if (tensor != nullptr && !taken.insert(tensor->storage().get()).second) result = b("clone", {result});
    outputs.push_back({tensor != nullptr ? b.name_of(result.tensor()) : b.names.take("output"), result});
  }
  return std::make_shared<Graph>(b.finish(std::move(outputs)));
}

}  // namespace primref
