// Makes a graph safe for PyTorch, which runs it on inputs of any layout.
//
//   before   y = view(x[2, 3], [6])
//   after    y = view(clone(x, memory_format=contiguous_format), [6])
#include <primref/decomp/layouts.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/graph_builder.h>
#include <primref/prims/prims.h>

#include "dependence.h"

namespace primref {
namespace {

constexpr std::string_view kGuardOrigin = "primref.layout.";

std::string origin_for(LayoutNeed need) { return fmt::format("{}{}", kGuardOrigin, need); }

/// Splitting a dim, or adding and dropping dims of size 1, works on any strides.
bool merges_dims(const Node& node) {
  if (!node.is(aten().view) || same(node.self().numel(), 0)) return false;
  const Tensor& self = node.self();
  Shape apart;
  for (int64_t dim = 0; dim < self.rank(); ++dim)
    apart.push_back(Size::symbol(fmt::format("stride {}", dim), {1, 1 << 30}));
  return !view_strides(self.view(self.shape(), apart, 0), node.result().shape());
}

void add_addressed(const Graph& /*graph*/, const Node& node, Tensors& used) {
  if (node.op->uses_addresses) used.push_back(node.self());
}

void add_viewed(const Graph& /*graph*/, const Node& node, Tensors& used) {
  if (merges_dims(node)) used.push_back(node.self());
}

class Guarder {
 public:
  explicit Guarder(const Graph& graph)
      : source_(graph), addressed_(layout_sources(graph, add_addressed)), viewed_(layout_sources(graph, add_viewed)) {}

  std::optional<Graph> run() {
    const auto is_free = [](const Input& input) { return input.layout_need == LayoutNeed::any; };
    if (addressed_.empty() && viewed_.empty() && llvm::all_of(source_.inputs, is_free)) return std::nullopt;
    graph_ = source_;
    graph_.nodes.clear();
    names_.reserve_all_of(source_);
    for (Input& input : graph_.inputs) {
      if (input.role == Role::input && input.value.get_if<Tensor>() != nullptr) guard(input);
    }
    for (const Node& node : source_.nodes) {
      // At a size of 1, PyTorch may choose another layout for a result than it does at large sizes.
      if (node.op->uses_addresses && !node.self().is_concrete())
        require_strides(node.self(), "the operand of " + node.op->signature.base, LayoutNeed::any);
      graph_.nodes.push_back(node);
    }
    for (const auto& [given, copy] : written_copies_) add(aten().copy_, {given, copy, false}, {given.alias()});
    return std::move(graph_);
  }

 private:
  void guard(Input& input) {
    const Tensor tensor = input.value.tensor();
    const bool is_addressed = addressed_.contains(tensor.id());
    const bool counts_on_layout = (is_addressed || viewed_.contains(tensor.id())) && tensor.rank() > 0;
    if (input.layout_need == LayoutNeed::any && counts_on_layout && can_copy(tensor, is_addressed)) return copy(input);
    const std::string what = fmt::format("the input '{}'", input.name);
    // A `view` refuses impossible strides by itself, so an input that is only viewed needs no assert.
    if (input.layout_need != LayoutNeed::any || is_addressed) require_strides(tensor, what, input.layout_need);
    // PyTorch's `copy` and `slice_scatter` keep their operand's offset, so it can matter beyond the input's own
    // storage.
    if (input.layout_need >= LayoutNeed::offset || (is_addressed && any_node(source_, has_absolute_offset))) {
      require(read(aten().sym_storage_offset, {tensor}, input.layout_need) == tensor.offset(),
              fmt::format("{} must start at element {} of its storage", what, tensor.offset()), input.layout_need);
    }
  }

  /// An input cannot be copied if an output or another input aliases it.
  bool can_copy(const Tensor& tensor, bool is_addressed) const {
    int sharers = 0;
    const auto count = [&](const Tensor& other) { sharers += other.shares_storage(tensor) ? 1 : 0; };
    source_.for_each_input(count);
    source_.for_each_output(count);
    const bool is_plain = dense_order(tensor) && same(tensor.offset(), 0);
    const bool is_reshaped = llvm::any_of(
        input_reshapes(source_), [&](const auto& one) { return one.input->value.tensor().id() == tensor.id(); });
    return sharers == 1 && !is_reshaped && (is_plain || (!is_addressed && !is_expanded(tensor)));
  }

  /// Puts a new tensor in the input's place, and makes the declared tensor a copy of the new input.
  void copy(Input& input) {
    const Tensor declared = input.value.tensor();
    const Tensor given(declared.dtype(), declared.shape(), declared.strides(), declared.offset(),
                       std::make_shared<Storage>());
    const Tensor dense = Tensor::fresh(declared.dtype(), declared.shape(), strides_like(declared));
    const Ints order = dense_order(dense).value_or(iota(declared.rank()));
    if (order == iota(declared.rank())) {
      add(aten().clone, {given, MemoryFormat::contiguous_format}, {declared});
    } else {
      GraphBuilder planner(ops_for(source_));
      const Value ordered = Call(planner, aten().permute, {given, order}).results.front();
      const Tensor copied = Tensor::fresh(declared.dtype(), ordered.tensor().shape());
      add(aten().permute, {given, order}, {ordered});
      add(aten().clone, {ordered, MemoryFormat::contiguous_format}, {copied});
      add(aten().permute, {copied, inverse_permutation(order)}, {declared});
    }
    input.value = given;
    for (Mutation& mutation : graph_.mutations) {
      if (mutation.input.id() == declared.id()) mutation.input = given;
    }
    bool is_written = false;
    for (const Node& node : source_.nodes) {
      effects_of(node).for_each_changed(
          [&](const Tensor& t) { is_written = is_written || t.shares_storage(declared); });
    }
    if (is_written) written_copies_.emplace_back(given, declared);
  }

  void require_strides(const Tensor& tensor, std::string_view what, LayoutNeed need) {
    Condition holds = true;
    for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
      if (same(tensor.size(dim), 1)) continue;
      holds = holds && (tensor.size(dim) == 1 || read(aten().sym_stride, {tensor, dim}, need) == tensor.stride(dim));
    }
    const std::string message =
        fmt::format("the values depend on the layout, so {} must have the strides {}", what, tensor.strides());
    require(holds || tensor.numel() == 0, message, need);
  }

  /// A new symbol for a stride or an offset, which is known only when PyTorch runs the graph.
  Size read(const Op& op, Args args, LayoutNeed need) {
    Size symbol = Size::symbol(names_.take_symbol(), {0, INT64_MAX});
    add(op, std::move(args), {symbol}, need);
    return symbol;
  }

  void require(const Condition& holds, std::string_view message, LayoutNeed need) {
    if (!surely(holds)) add(aten().assert_scalar, {holds, message}, {}, need);
  }

  void add(const Op& op, Args args, Results results, LayoutNeed need = LayoutNeed::any) {
    Node node{.op = unowned(op),
              .args = std::move(args),
              .results = std::move(results),
              .origin = std::make_shared<Origin>(Origin{.op = origin_for(need)})};
    if (!node.results.empty()) node.names.push_back(names_.take("layout"));
    graph_.nodes.push_back(std::move(node));
  }

  const Graph& source_;
  llvm::DenseSet<const void*> addressed_;
  llvm::DenseSet<const void*> viewed_;
  Graph graph_;
  NamePool names_;
  std::vector<std::pair<Tensor, Tensor>> written_copies_;
};

}  // namespace

std::optional<Graph> with_layout_guards(const Graph& graph) { return Guarder(graph).run(); }

std::optional<LayoutNeed> guarded_need(const Origin& origin) {
  if (!origin.op.starts_with(kGuardOrigin)) return std::nullopt;
  return layout_need_named(std::string_view(origin.op).substr(kGuardOrigin.size()));
}

}  // namespace primref
