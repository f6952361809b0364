#include "import.h"

#include <primref/core/element.h>
#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/graph_builder.h>
#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

#include "compiled_plan.h"
#include "known_values.h"
#include "lowered_attention.h"
#include "reductions.h"

namespace primref::cuda::compiler {
namespace {

using Kind = Expr::Kind;

/// A loop with more steps than this is left to the executor.
constexpr int kMostUnrolled = 512;
constexpr size_t kMostExprs = 1 << 20;

}  // namespace

const Target& compiled_target() {
  static const Target target = [] {
    Target made = Target::explicit_form();
    for (const Op* whole : {&aten().attention, &aten().fft_of_real}) made.ops.insert(whole);
    return made;
  }();
  return target;
}

/// Reads one graph or region, node by node.
class Importer::Reader {
 public:
  Reader(Importer& importer, const Graph& source) : importer_(importer), graph_(importer.graph_), source_(source) {}

  std::vector<Expr*> read(llvm::ArrayRef<Expr*> inputs) {
    for (const auto& [input, value] : llvm::zip(source_.inputs, inputs)) {
      if (value != nullptr) values_[input.value.tensor().id()] = value;
    }
    Args ends;
    for (const Output& output : source_.outputs) ends.push_back(output.value);
    for (const Mutation& mutation : source_.mutations) ends.emplace_back(mutation.value);
    llvm::DenseMap<const void*, int> uses;
    const auto count = [&](const Tensor& tensor) { ++uses[tensor.id()]; };
    for (const Node& node : source_.nodes) node.for_each_operand(count);
    Value(ends).for_each_tensor(count);

    for (const Node& node : source_.nodes) {
      if (!is_static(node) || graph_.size() > kMostExprs) fail(ErrorKind::unsupported, "{} cannot be planned", node);
      node_ = &node;
      const std::vector<Expr*> results = read_node();
      known_.add(node);
      for (const auto& [declared, value] : llvm::zip(node.results, results)) {
        values_[declared.tensor().id()] = value;
        producers_[declared.tensor().id()] = &node;
        if (uses.lookup(declared.tensor().id()) > 1) base_of(value)->is_shared = true;
      }
    }
    return values_of(ends);
  }

 private:
  using Values = std::vector<Expr*>;
  using Handler = Expr* (Reader::*)();

  static const llvm::DenseMap<const Op*, Handler>& handlers() {
    static const auto table = [] {
      const std::pair<std::string_view, Handler> rows[] = {
          {"_to_copy", &Reader::converted},
          {"full", &Reader::full},
          {"arange.start_step", &Reader::arange},
          {"view_copy", &Reader::reshaped},
          {"permute_copy", &Reader::permuted},
          {"expand_copy", &Reader::expanded},
          {"slice_copy.Tensor", &Reader::sliced},
          {"diagonal_copy", &Reader::diagonal},
          {"slice_scatter", &Reader::slice_replaced},
          {"cat", &Reader::joined},
          {"view_copy.dtype", &Reader::reinterpreted},
          {"view_as_real_copy", &Reader::reinterpreted},
          {"view_as_complex_copy", &Reader::reinterpreted},
          {"index.Tensor", &Reader::gathered},
          {"index_put", &Reader::put},
          {"scatter_reduce.two", &Reader::scatter_reduced},
          {"sum.dim_IntList", &Reader::reduced},
          {"prod.dim_int", &Reader::reduced},
          {"amax", &Reader::reduced},
          {"amin", &Reader::reduced},
          {"all.dims", &Reader::reduced},
          {"mm", &Reader::multiplied},
          {"bmm", &Reader::multiplied},
          {"mm.dtype", &Reader::multiplied},
          {"bmm.dtype", &Reader::multiplied},
          {"convolution", &Reader::convolved},
          {"scaled_dot_product_attention", &Reader::attended},
      };
      llvm::DenseMap<const Op*, Handler> by_op;
      for (const auto& [name, handler] : rows) by_op[&builtin_ops().at(name)] = handler;
      return by_op;
    }();
    return table;
  }

  Values read_node() {
    const Op& op = *node_->op;
    if (&op == &aten().assert_async) return note_condition();
    if (op.asserts_sizes && unpack<bool>(node_->args[0])) return {};
    if (&op == &aten().while_loop) return unrolled();
    if (&op == &aten().cond) return region(op.regions[is_true(arg("pred")) ? 0 : 1], operands_of(op.regions[0]));
    if (!op.is_known() || op.is_assert()) fail(ErrorKind::unsupported, "{} cannot be planned", *node_);
    Values nothing;
    for (const Value& result : node_->results)
      nothing.push_back(graph_.constant(0, result.tensor().dtype(), concrete(result.tensor().shape())));
    if (nothing.front()->count() == 0) return nothing;
    if (const Handler handler = handlers().lookup(&op)) return {(this->*handler)()};
    return op.kind == OpKind::elementwise ? Values{mapped()} : by_ordinary_kernel();
  }

  const Value& named(std::string_view name) const { return node_->args[*node_->op->signature.position_of(name)]; }
  int64_t number(std::string_view name) const { return unpack<int64_t>(named(name)); }
  Expr* value_of_tensor(const Tensor& tensor) const { return values_.lookup(tensor.id()); }
  Expr* arg(std::string_view name) const { return value_of_tensor(named(name).tensor()); }
  Expr* self() const { return value_of_tensor(node_->args[0].tensor()); }
  DType dtype() const { return node_->results[0].tensor().dtype(); }
  Ints shape() const { return concrete(node_->results[0].tensor().shape()); }

  /// Null for each that is no tensor.
  Values values_of(llvm::ArrayRef<Value> list) const {
    Values found;
    for (const Value& item : list)
      found.push_back(item.get_if<Tensor>() != nullptr ? value_of_tensor(item.tensor()) : nullptr);
    return found;
  }
  Values operands() const {
    Values found;
    node_->for_each_operand([&](const Tensor& operand) { found.push_back(value_of_tensor(operand)); });
    return found;
  }

  /// The node's arguments with other tensors, in their order.
  static Args with_operands(const Args& args, const Tensors& tensors) {
    const Tensor* next = tensors.begin();
    return Value(args).map([&](const Tensor&) { return *next++; }, std::identity()).get<Value::List>();
  }

  /// The reference computes an elementwise node of constants, which lets a loop count its steps here.
  Expr* folded() {
    Tensors elements;
    for (const Expr* operand : operands()) {
      if (!operand->is(Kind::constant)) return nullptr;
      std::memcpy(elements.emplace_back(Tensor::on_host(operand->dtype, {})).data(), &operand->bits,
                  size_of(operand->dtype));
    }
    Expr result{Kind::constant, dtype(), shape()};
    const Results computed = EagerBuilder(reference_backend()).call(*node_->op, with_operands(node_->args, elements));
    std::memcpy(&result.bits, computed[0].tensor().data(), size_of(dtype()));
    return graph_.add(std::move(result));
  }

  Expr* with_attention_fused(Expr* quotient) {
    const std::optional<Attention> found = attention_behind(graph_, quotient, dtype());
    return found ? fused_attention(graph_, importer_.libraries_, *found) : nullptr;
  }

  Expr* mapped() {
    if (Expr* constant = folded()) return constant;
    const Op& op = *node_->op;
    const Values x = operands();
    if (&op == &aten().pow && is_constant(*x[1], 2) && !is_complex(dtype())) return graph_.map("mul", {x[0], x[0]});
    for (const int side : {0, 1}) {
      if (&op == &aten().bitwise_and && dtype() == DType::boolean && is_constant(*x[side], 1)) return x[1 - side];
      if (Expr* sum = &op == &aten().add.tensor ? product_plus(graph_, x[side], x[1 - side]) : nullptr) return sum;
    }
    Expr* result = graph_.map(&op == &aten().div_rounded ? "div_trunc" : op.family(), x, dtype());
    Expr* fused = with_attention_fused(result);
    return fused != nullptr ? fused : result;
  }

  Expr* converted() {
    Expr* result = folded();
    if (result == nullptr) result = product_as(graph_, self(), dtype());
    if (result == nullptr) result = convolution_as(graph_, self(), dtype());
    if (result == nullptr) result = with_attention_fused(self());
    return result != nullptr ? result : graph_.convert(self(), dtype());
  }

  Expr* full() { return graph_.constant(named("fill_value").get<Scalar>(), dtype(), shape()); }
  Expr* arange() { return graph_.iota(shape()[0], dtype()); }
  Expr* reshaped() { return graph_.reshape(self(), shape()); }
  Expr* permuted() { return graph_.permute(self(), unpack<Ints>(named("dims"))); }
  Expr* reinterpreted() { return graph_.reinterpret(self(), dtype(), shape()); }
  Expr* joined() { return graph_.cat(operands(), number("dim")); }
  Expr* gathered() { return graph_.gather(self(), values_of(named("indices").get<Value::List>())); }
  Expr* multiplied() { return product(graph_, self(), arg("mat2"), dtype()); }

  Expr* expanded() {
    const bool is_simple = base_of(self())->operands.empty();
    Expr* simpler = is_simple ? nullptr : known_.simplest_form(graph_, node_->args[0].tensor());
    return graph_.broadcast(simpler != nullptr ? simpler : self(), shape(), iota(self()->rank()));
  }

  Expr* sliced() {
    const int64_t dim = number("dim");
    return graph_.slice(self(), dim, number("start"), shape()[dim], number("step"));
  }

  Expr* diagonal() {
    const int64_t last = self()->rank() - 2;
    std::vector<ViewDim> dims;
    for (int64_t dim = 0, kept = 0; dim < self()->rank(); ++dim) {
      const int64_t shift = dim == number("dim1") ? -number("offset") : number("offset");
      const bool is_walked = dim == number("dim1") || dim == number("dim2");
      dims.push_back(is_walked ? ViewDim{last, 1, std::max<int64_t>(shift, 0)} : ViewDim{kept++});
    }
    return graph_.view(self(), shape(), std::move(dims));
  }

  Expr* reduced() {
    const Op& op = *node_->op;
    const std::string_view functor = &op == &aten().sum    ? "add"
                                     : &op == &aten().prod ? "mul"
                                     : &op == &aten().amax ? "maximum"
                                     : &op == &aten().amin ? "minimum"
                                                           : "bitwise_and";
    const Ints dims = &op == &aten().prod ? Ints{number("dim")} : unpack<Ints>(named("dim"));
    return reduce(graph_, functor, self(), dims);
  }

  Expr* convolved() {
    if (self()->count() == 0 || arg("weight")->count() == 0) return graph_.constant(0, dtype(), shape());
    return convolution(graph_, *node_, {self(), arg("weight")});
  }

  bool is_state(Expr* x) const { return importer_.state.contains(base_of(x)); }

  Expr* with_slice(Expr* x, Expr* part, int64_t dim, int64_t start) {
    const int64_t end = start + part->shape[dim];
    return graph_.cat({graph_.slice(x, dim, 0, start), part, graph_.slice(x, dim, end, x->shape[dim] - end)}, dim);
  }

  Expr* slice_replaced() {
    const int64_t dim = number("dim");
    Expr* part = arg("src");
    if (!is_state(self()) || 4 * part->count() > self()->count()) return with_slice(self(), part, dim, number("start"));
    Ints order = iota(part->rank());
    std::swap(order[0], order[dim]);
    Expr* positions = graph_.map_number("add", graph_.iota(part->shape[dim], DType::int64), number("start"));
    return graph_.permute(scattered({graph_.permute(self(), order), {positions}, graph_.permute(part, order)}), order);
  }

  Expr* put() {
    const std::string_view sum = dtype() == DType::boolean ? "bitwise_or" : "add";
    return scattered({self(), values_of(named("indices").get<Value::List>()), arg("values"),
                      unpack<bool>(named("accumulate")) ? sum : ""});
  }

  Expr* scatter_reduced() {
    const Reduction reduction = parse_reduction(unpack<std::string_view>(named("reduce")));
    const std::string_view functor = reduction == Reduction::prod   ? "mul"
                                     : reduction == Reduction::amax ? "maximum"
                                                                    : "minimum";
    if (self()->rank() == 0) return graph_.map(functor, {self(), arg("src")});
    Ints order = iota(self()->rank());
    std::swap(order[0], order[number("dim")]);
    Scatter scatter{graph_.permute(self(), order),
                    {graph_.permute(arg("index"), order)},
                    graph_.permute(arg("src"), order),
                    functor};
    const Ints& block = scatter.values->shape;
    for (int64_t dim = 1; dim < self()->rank(); ++dim)
      scatter.indices.push_back(graph_.broadcast(graph_.iota(block[dim], DType::int64), block, {dim}));
    scatter.widen_rows(graph_);
    if (scatter.values->count() == 0 || SortedScatters::suits(scatter))
      return graph_.permute(scattered(scatter), order);
    return updated(operands(), [&op = aten().scatter_reduce_, args = node_->args](Builder& b, const Tensors& given) {
      b.call(op, with_operands(args, given));
    });
  }

  Expr* scattered(Scatter scatter) {
    if (scatter.values->count() == 0) return scatter.base;
    scatter.widen_rows(graph_);
    const auto& [base, indices, values, functor] = scatter;
    const bool replaces_state = functor.empty() && is_state(base);
    if (!replaces_state && functor.empty() && indices.size() == 1 && scatter.entries() == 1 &&
        indices[0]->is(Kind::constant)) {
      Ints row = base->shape;
      row[0] = 1;
      const int64_t at = std::clamp<int64_t>(value_of(*indices[0]).as<int64_t>(), 0, base->shape[0] - 1);
      return with_slice(base, graph_.reshape(values, row), 0, at);
    }
    if (!replaces_state && SortedScatters::suits(scatter)) return importer_.scatters.result_of(scatter);
    Values given{base, values};
    llvm::append_range(given, indices);
    return updated(given, [adds = static_cast<Accumulate>(!functor.empty())](Builder& b, const Tensors& tensors) {
      index_put_(b, tensors[0], {tensors.begin() + 2, tensors.end()}, tensors[1], adds);
    });
  }

  /// An ordinary kernel writes into a copy of the first operand.
  Expr* updated(const Values& given, std::function<void(Builder&, const Tensors&)> write) {
    Expr* base = given[0];
    const Window home =
        graph_.new_window(base->dtype, base->shape, strides_without_gaps(base->shape, base->natural_strides));
    std::vector<Placed> placed{{graph_.copy_to(base, home), home}};
    for (Expr* operand : llvm::drop_begin(given)) placed.push_back(graph_.place_anyhow(operand));
    const auto compute = [write = std::move(write)](Builder& b, const Tensors& tensors) {
      write(b, tensors);
      return Tensors{tensors[0]};
    };
    Expr* result = graph_.call({.name = "scatter", .results = {home}, .compute = compute, .updates = true}, placed)[0];
    if (is_state(base)) importer_.state.insert(result);
    return result;
  }

  Values by_ordinary_kernel() {
    const Op& op = *node_->op;
    ExternalCall call{.name = std::string(op.family()), .is_random = op.is_random != nullptr};
    for (const Value& result : node_->results) {
      const Ints sizes = concrete(result.tensor().shape());
      call.results.push_back(
          graph_.new_window(result.tensor().dtype(), sizes, strides_without_gaps(sizes), Buffer::Kind::loose));
    }
    call.compute = [&op, args = node_->args](Builder& b, const Tensors& given) {
      Tensors results;
      for (const Value& result : b.call(op, with_operands(args, given))) results.push_back(result.tensor());
      return results;
    };
    std::vector<Placed> placed;
    for (Expr* operand : operands()) placed.push_back(graph_.place(operand, strides_without_gaps(operand->shape)));
    return graph_.call(std::move(call), placed);
  }

  Expr* attention_by_library() {
    Attention attention{arg("query"), arg("key"), arg("value"), nullptr, unpack<bool>(named("is_causal"))};
    const Ints& query = attention.query->shape;
    const auto suits = [&](const Expr* x) {
      return x->rank() == 4 && x->count() > 0 && x->shape[0] == query[0] && x->shape[1] == attention.key->shape[1];
    };
    if (query.size() != 4 || !suits(attention.key) || !suits(attention.value) || attention.key->shape[1] > query[1] ||
        !is_floating(dtype()) || unpack<double>(named("dropout_p")) != 0)
      return nullptr;
    attention.scale = unpack<std::optional<double>>(named("scale")).value_or(1 / std::sqrt(query.back()));
    if (!named("attn_mask").is_none()) {
      Expr* mask = arg("attn_mask");
      for (int64_t dim = 0; dim < mask->rank(); ++dim) mask = graph_.without_repeats(mask, dim);
      if (mask->dtype == DType::boolean) {
        mask = graph_.map("where", {mask, graph_.constant(0, dtype(), mask->shape),
                                    graph_.constant(-HUGE_VAL, dtype(), mask->shape)});
      }
      Ints places = iota(4);
      places.erase(places.begin(), places.end() - mask->rank());
      attention.bias = graph_.broadcast(mask, {query[0], query[1], query[2], attention.key->shape[2]}, places);
    }
    return fused_attention(graph_, importer_.libraries_, attention);
  }

  Expr* attended() {
    if (Expr* fused = attention_by_library()) return fused;
    GraphBuilder b(builtin_ops());
    Tensors inputs;
    for (const Expr* operand : operands())
      inputs.push_back(b.add_input(fmt::format("operand_{}", inputs.size()), operand->dtype, to_shape(operand->shape)));
    const Graph alone = b.finish(b.numbered_outputs(b.call(*node_->op, with_operands(node_->args, inputs))));
    const Graph lowered = decompose(alone, {.target = Target::explicit_form()});
    return Reader(importer_, lowered).read(operands()).front();
  }

  Values note_condition() {
    // Each element can raise the alarm for itself, so nothing has to be reduced.
    Tensor condition = node_->args[0].tensor();
    while (const Node* maker = producers_.lookup(condition.id())) {
      if (maker->op.get() != &aten().all_dims && maker->op.get() != &aten().view_copy) break;
      condition = maker->args[0].tensor();
    }
    Expr* holds = value_of_tensor(condition);
    if (holds->count() > 0 && !is_constant(*holds, 1)) importer_.conditions_.push_back(holds);
    return {};
  }

  static bool is_true(const Expr* predicate) {
    if (predicate == nullptr || !predicate->is(Kind::constant))
      fail(ErrorKind::unsupported, "the way through a region depends on data");
    return !is_constant(*predicate, 0);
  }

  Values operands_of(const Region& which) const { return values_of(region_operands(*node_->op, which, node_->args)); }
  Values region(const Region& which, const Values& inputs) {
    // A region does not know who else reads its inputs.
    for (Expr* input : inputs) {
      if (input != nullptr) base_of(input)->is_shared = true;
    }
    return Reader(importer_, graph_of(*node_->op, which, node_->args)).read(inputs);
  }

  Values unrolled() {
    const std::vector<Region>& regions = node_->op->regions;
    Values carried = operands_of(regions[1]);
    for (int step = 0; is_true(region(regions[0], carried).front()); ++step) {
      if (step == kMostUnrolled) fail(ErrorKind::unsupported, "{} has too many steps to be planned", *node_);
      llvm::copy(region(regions[1], carried), carried.begin());
    }
    carried.resize(node_->results.size());
    return carried;
  }

  Importer& importer_;
  ExprGraph& graph_;
  const Graph& source_;
  const Node* node_ = nullptr;
  KnownValues known_;
  llvm::DenseMap<const void*, Expr*> values_;
  llvm::DenseMap<const void*, const Node*> producers_;
};

std::vector<Expr*> Importer::import(const Graph& source, llvm::ArrayRef<Expr*> inputs) {
  return Reader(*this, source).read(inputs);
}

std::vector<Expr*> Importer::checks() {
  constexpr size_t kMostInOne = 16;
  std::map<std::vector<int64_t>, std::vector<Expr*>> by_shape;
  for (Expr* holds : conditions_) by_shape[{holds->shape.begin(), holds->shape.end()}].push_back(holds);
  std::vector<Expr*> made;
  for (const auto& [shape, conditions] : by_shape) {
    for (size_t first = 0; first < conditions.size(); first += kMostInOne) {
      Expr* all = conditions[first];
      for (Expr* next : llvm::ArrayRef<Expr*>(conditions).drop_front(first).take_front(kMostInOne).drop_front())
        all = graph_.map("bitwise_and", {all, next});
      made.push_back(graph_.add({Kind::check, DType::boolean, all->shape, {all}}));
    }
  }
  return made;
}

}  // namespace primref::cuda::compiler
