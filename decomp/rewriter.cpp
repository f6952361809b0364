#include "rewriter.h"

#include <primref/graph/regions.h>
#include <primref/prims/prims.h>

#include "passes.h"

namespace primref {

std::optional<Graph> replace_nodes(const Graph& graph, Replacer::Selects selects, Replacer::Replace replace,
                                   RewriteOptions options) {
  return any_node(graph, selects) ? std::optional(Replacer(graph, selects, replace, options).run()) : std::nullopt;
}

Graph with_nodes_replaced(const Graph& graph, llvm::function_ref<Results(GraphBuilder&, Node)> replace) {
  const auto replace_mapped = [&](Replacer& r, const Node& old) { return replace(r, r.mapped(old)); };
  return Replacer(
             graph, [](const Node&) { return true; }, replace_mapped)
      .run();
}

Rewriter::Rewriter(const Scope& scope, GraphBuilder& builder, RewriteOptions options)
    : source_(scope.graph),
      is_region_(scope.is_region()),
      options_(options),
      builder_(builder),
      symbols_(scope.symbols) {
  const size_t values = source_.inputs.size() + source_.nodes.size();
  if (is_region_) builder.nest_in(*scope.outer);
  builder.names.reserve_all_of(source_);
  builder.expect(values);
  tensors_.reserve(values);
  storages_.reserve(values);
  if (options.adds_inputs && !is_region_) return;
  for (size_t i = 0; i < source_.inputs.size(); ++i) {
    Input input = source_.inputs[i];
    if (is_region_) {
      const auto layout = [&](const Tensor& old) { return layout_of(old); };
      input.value =
          scope.is_opaque() ? input.value.map(layout, [&](const Size& s) { return mapped_size(s); }) : scope.inputs[i];
    }
    stand_in(source_.inputs[i].value, builder.add_input(std::move(input)));
  }
}

Graph Rewriter::rewrite_region(const Scope& region) {
  return Replacer(region, [](const Node&) { return false; }, {}).run();
}

Scope Rewriter::scope_of(const Op& op, const Args& args, const Region* region, const Graph& graph) {
  Scope scope(graph);
  scope.outer = &builder_;
  scope.region = region;
  if (region != nullptr) scope.inputs = region_inputs(builder_, op, *region, args);
  scope.symbols = symbols_;
  return scope;
}

void Rewriter::stand_in(const Value& old, const Value& now) {
  if (old.expression_if() != nullptr && old.expression_if()->is_symbol() && now.get_if<Scalar>() != nullptr)
    symbols_.add(*old.expression_if(), now.get<Scalar>().encoded());
  for_each_symbol_in(old, [&](const Size& symbol) { symbols_.add(symbol, symbol); });
  old.for_each_tensor([&](const Tensor& tensor) {
    tensors_[tensor.id()] = now.tensor();
    storages_[tensor.storage().get()] = now.tensor().storage();
  });
}

Graph Rewriter::run() {
  for (const Node& node : source_.nodes) {
    try {
      const size_t first_new_node = builder_.graph().nodes.size();
      current_ = &node;
      builder_.origin = node.origin;
      builder_.name_prefix.clear();
      if (!node.names.empty()) builder_.name_prefix.append(node.names.front()) += '_';
      const Results results = rewrite(node);
      for (size_t i = 0; i < results.size(); ++i) bind(node, i, results[i], first_new_node);
    } catch (const Error& error) {
      throw error.within(describe(node));
    }
  }
  builder_.name_prefix.clear();
  std::vector<Mutation> written = mutations();
  Graph graph = builder_.finish(outputs(), std::move(written));
  graph.calling_convention = source_.calling_convention;
  graph.archive = source_.archive;
  graph.is_differentiable = source_.is_differentiable;
  if (options_.removes_dead_nodes) remove_dead_nodes(graph, is_region_);
  return graph;
}

void Rewriter::note_replacement() {
  if (builder_.origin && !builder_.origin->op.empty()) return;
  auto origin = std::make_shared<Origin>(builder_.origin ? *builder_.origin : Origin());
  origin->op = current_->op->name();
  builder_.origin = std::move(origin);
}

void Rewriter::bind(const Node& node, size_t position, const Value& result, size_t first_new_node) {
  const Value& old = node.results[position];
  const auto bind_symbol = [&](const Size& was, const Size& now) {
    if (was.is_symbol()) symbols_.add(was, now);
  };
  if (old.expression_if() != nullptr) return bind_symbol(*old.expression_if(), result.get<Scalar>().encoded());
  if (old.get_if<Tensor>() == nullptr) return;
  const Tensor& was = old.tensor();
  Tensor now = result.tensor();
  if (now.id() == was.id()) {
    tensors_[was.id()] = std::move(now);
    storages_.try_emplace(was.storage().get(), was.storage());
    return;
  }
  for (int64_t dim = 0; dim < was.rank(); ++dim) bind_symbol(was.size(dim), now.size(dim));

  const auto is_new = [&](const Tensor& tensor) {
    const Node* producer = builder_.producer(tensor);
    return producer != nullptr && producer >= builder_.graph().nodes.data() + first_new_node;
  };
  // A rewrite may change the strides of dims of size 1, and the layouts of later results can depend on those.
  const bool is_fresh = storages_.count(was.storage().get()) == 0;
  if (is_fresh && node.op->is_known() && !has_strides(now, was.strides()) && restores_layout(was)) {
    const Tensor layout = layout_of(was);
    if (same(now.shape(), layout.shape()) && !has_strides(now, layout.strides())) now = copy_as(builder_, now, layout);
  }
  storages_.try_emplace(was.storage().get(), now.storage());

  // The graph is easier to read if later nodes use the result of the node that wrote.
  if (node.op->mutates() && builder_.graph().nodes.size() > first_new_node) {
    const Results& last = builder_.graph().nodes.back().results;
    if (last.size() == 1 && last[0].get_if<Tensor>() && same_window(last[0].tensor(), now)) now = last[0].tensor();
  }
  const std::string& name = node.names[position];
  if (is_new(now) && builder_.name_of(now) != name) {
    // If the rewrite ends in a cast or a copy, that last value gets the result's name, so rename the earlier value.
    for (const Node& added : llvm::drop_begin(builder_.graph().nodes, first_new_node)) {
      if (position < added.names.size() && added.names[position] == name)
        builder_.rename(added.results[position].tensor(), builder_.names.take(name));
    }
    builder_.rename(now, name);
  }
  tensors_[was.id()] = std::move(now);
}

Tensor Rewriter::mapped(const Tensor& tensor) {
  const auto found = tensors_.find(tensor.id());
  if (found == tensors_.end()) fail(ErrorKind::value, "{} is used before it is defined", tensor);
  return found->second;
}

Size Rewriter::mapped_size(const Size& size) const { return symbols_(size); }

Value Rewriter::mapped(const Value& value) {
  return value.map_expressions([&](const Tensor& tensor) { return mapped(tensor); }, symbols_);
}

Tensor Rewriter::layout_of(const Tensor& old) const {
  const auto mapped_sizes = [&](Shape sizes) {
    for (Size& size : sizes) size = mapped_size(size);
    return sizes;
  };
  const auto found = storages_.find(old.storage().get());
  return {old.dtype(), mapped_sizes(old.shape()), mapped_sizes(old.strides()), mapped_size(old.offset()),
          found == storages_.end() ? old.storage() : found->second};
}

Node Rewriter::mapped(const Node& node) { return completed(with_args_mapped(node), node); }

Node Rewriter::carried(const Node& node) {
  Node copy = with_args_mapped(node);
  if (!node.is_settled) return completed(std::move(copy), node);
  llvm::SmallVector<const Tensor*, 8> before;
  node.for_each_operand([&](const Tensor& operand) { before.push_back(&operand); });
  bool is_alike = true;
  copy.results = node.results;
  size_t next = 0;
  copy.for_each_operand([&](const Tensor& now) {
    const Tensor& was = *before[next++];
    is_alike = is_alike && same_layout(was, now);
    for (size_t i = 0; i < node.results.size() && !was.shares_storage(now); ++i) {
      const auto* view = node.results[i].get_if<Tensor>();
      if (view != nullptr && view->shares_storage(was))
        copy.results[i] = Tensor(view->dtype(), view->shape(), view->strides(), view->offset(), now.storage());
    }
  });
  if (is_alike) {
    copy.is_settled = true;
    copy.may_refuse = node.may_refuse;
    return copy;
  }
  copy.results.clear();
  return completed(std::move(copy), node);
}

Node Rewriter::with_args_mapped(const Node& node) {
  Node copy{.op = node.op,
            .names = node.names,
            .origin = node.origin,
            .in_range = node.in_range,
            .on_host = node.on_host,
            .may_overflow = node.may_overflow};
  copy.args.reserve(node.args.size());
  for (const Value& arg : node.args) {
    const auto* list = arg.get_if<Value::List>();
    const bool is_plain = node.is_settled && list != nullptr && !list->empty() && list->front().size_if() != nullptr;
    copy.args.push_back(is_plain ? arg : mapped(arg));
  }
  return copy;
}

/// Adds the regions, the results and the range check.
Node Rewriter::completed(Node copy, const Node& node) {
  for_each_region(node, [&](size_t position, const Region* region, const Graph& graph) {
    within(region_name(*node.op, position), [&] {
      const Scope scope = scope_of(*node.op, copy.args, region, graph);
      const bool is_copied = scope.is_opaque() && !options_.enters_opaque_regions;
      Graph rewritten = is_copied ? Rewriter::rewrite_region(scope) : rewrite_region(scope);
      copy.args[position] = Value::Subgraph(std::make_shared<Graph>(std::move(rewritten)));
    });
  });
  for (const Value& result : node.results) {
    const auto* tensor = result.get_if<Tensor>();
    if (tensor == nullptr) {
      copy.results.push_back(mapped(result));
    } else {
      copy.results.push_back(node.op->is_known() && tensor->is_concrete() ? *tensor : layout_of(*tensor));
    }
  }
  if (node.range_check) {
    auto check = std::make_shared<RangeCheck>(*node.range_check);
    check->index = mapped(check->index);
    check->low = mapped_size(check->low);
    check->high = mapped_size(check->high);
    copy.range_check = std::move(check);
  }
  return copy;
}

std::vector<Mutation> Rewriter::mutations() {
  std::vector<Mutation> written = source_.mutations;
  for (Mutation& mutation : written) mutation = {Rewriter::mapped(mutation.input), mapped(mutation.value)};
  return written;
}

std::vector<Output> Rewriter::outputs() {
  std::vector<Output> results = source_.outputs;
  for (Output& output : results) output.value = mapped(output.value);
  return results;
}

}  // namespace primref
