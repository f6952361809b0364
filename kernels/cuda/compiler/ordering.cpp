#include "ordering.h"

#include <bit>

#include "import.h"

namespace primref::cuda::compiler {
namespace {

using Kind = Expr::Kind;
using Exprs = std::vector<Expr*>;
using Readers = llvm::DenseMap<const Expr*, Exprs>;

/// The roots and all that they depend on, in the order of creation.
Exprs needed_for(const Exprs& roots) {
  llvm::DenseSet<const Expr*> seen;
  Exprs found;
  const auto note = [&](Expr* x) {
    if (seen.insert(x).second) found.push_back(x);
  };
  llvm::for_each(roots, note);
  for (size_t next = 0; next < found.size(); ++next) llvm::for_each(Exprs(found[next]->operands), note);
  llvm::sort(found, [](const Expr* a, const Expr* b) { return a->id < b->id; });
  return found;
}

/// A root counts as a reader of itself.
Readers readers_within(const Exprs& roots) {
  Readers readers;
  for (Expr* root : roots) readers[root].push_back(root);
  for (Expr* x : needed_for(roots)) {
    for (const Expr* operand : x->operands) readers[operand].push_back(x);
  }
  return readers;
}

bool is_same_place(const Window& a, const Window& b) {
  return a.buffer->resolved() == b.buffer->resolved() && a.offset == b.offset &&
         same_strides(a.shape, a.strides, b.strides);
}

/// Makes the value's buffer the output, or else copies it there.
Expr* as_output(ExprGraph& graph, Expr* x, size_t position, const Tensor& layout) {
  const Ints strides = concrete(layout.strides());
  auto [base, window] = graph.place(x, strides);
  const bool is_spare = window.buffer->kind == Buffer::Kind::arena || window.buffer->kind == Buffer::Kind::loose;
  if (!is_spare || window.buffer->bytes != x->bytes()) {
    window = graph.new_window(x->dtype, x->shape, strides);
    base = graph.copy_to(x, window);
  }
  window.buffer->kind = Buffer::Kind::output;
  window.buffer->position = position;
  return base;
}

/// Lets a scatter write into its base and not into a copy, where nothing else reads the base.
void update_in_place(Expr& call, const Readers& readers, bool may_write_inputs,
                     const llvm::DenseSet<const Expr*>& state) {
  const Window& home = call.call->results[0];
  Expr* source = call.operands[0]->operands[0];
  Expr* base = base_of(source);
  for (const Expr* link = source;; link = link->operands[0]) {
    if (readers.find(link)->second.size() > 1) return;
    if (link == base) break;
  }
  const bool is_own = base->is(Kind::held) && (base->operands.empty() || base->operands[0]->is(Kind::call));
  if (!is_own || home.buffer->kind != Buffer::Kind::arena || base->count() != source->count()) return;
  Buffer* memory = base->home->buffer->resolved();
  const bool is_free = memory->kind == Buffer::Kind::input ? may_write_inputs && state.contains(base)
                                                           : memory->kind == Buffer::Kind::arena;
  const std::optional<Window> window = window_of(*source, *base, *base->home);
  if (!is_free || !window || window->alignment() < kWidestAccess || window->offset != 0 ||
      !same_strides(home.shape, home.strides, window->strides))
    return;
  home.buffer->merged_into = memory;
  call.operands[0] = base;
}

/// A cat with many parts, or a cat that has to be stored anyway, is written part by part.
void assemble(ExprGraph& graph, Expr& cat) {
  constexpr size_t kMostChoices = 3;
  if (!cat.home && cat.operands.size() <= kMostChoices) return;
  graph.stored(&cat);
  cat.kind = Kind::assembly;
  Window window = *cat.home;
  for (Expr*& part : cat.operands) {
    window.shape = part->shape;
    part = graph.copy_to(part, window);
    window.offset += part->shape[cat.dim] * window.strides[cat.dim];
  }
}

/// Appends each expression after its operands. A part of an assembly comes right after its value, so that one kernel
/// can write both.
class Sequencer {
 public:
  explicit Sequencer(Exprs& sequence) : sequence_(sequence) {}

  void add_all(const Exprs& roots) {
    const Exprs needed = needed_for(roots);
    for (const Expr* x : needed) {
      if (!x->is(Kind::assembly)) continue;
      for (Expr* part : x->operands) parts_[base_of(part->operands[0])].push_back(part);
    }
    for (Expr* x : needed) add(x);
  }

 private:
  void add(Expr* wanted) {
    for (Exprs stack{wanted}; !stack.empty();) {
      Expr* x = stack.back();
      const size_t waiting = stack.size();
      for (Expr* operand : llvm::reverse(x->operands)) {
        if (!done_.contains(operand)) stack.push_back(operand);
      }
      if (stack.size() > waiting) continue;
      stack.pop_back();
      if (!done_.insert(x).second) continue;
      sequence_.push_back(x);
      if (!x->is(Kind::constant) && !x->operands.empty()) llvm::append_range(stack, parts_.lookup(x));
    }
  }

  Exprs& sequence_;
  llvm::DenseSet<const Expr*> done_;
  Readers parts_;
};

Exprs imported_inputs(const PlanRequest& request, ExprGraph& graph) {
  Exprs inputs;
  for (const Tensor& given : request.inputs)
    inputs.push_back(given ? graph.input(inputs.size(), given, Plan::alignment_of(given)) : nullptr);
  return inputs;
}

}  // namespace

Ordering ordered_exprs(const PlanRequest& request, ExprGraph& graph, Libraries& libraries) {
  const Graph& source = request.graph;
  const Exprs inputs = imported_inputs(request, graph);
  Importer importer(graph, libraries);
  Exprs written;
  for (const Mutation& mutation : source.mutations) {
    const auto is_it = [&](const Input& input) {
      return input.value.get_if<Tensor>() != nullptr && input.value.tensor().id() == mutation.input.id();
    };
    written.push_back(inputs[llvm::find_if(source.inputs, is_it) - source.inputs.begin()]);
    importer.state.insert(written.back());
  }
  const Exprs values = importer.import(source, inputs);
  const Exprs checks = importer.checks();

  Exprs roots = checks;
  if (graph.latest_draw() != nullptr) roots.push_back(graph.latest_draw());
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    if (values[i]->count() > 0) roots.push_back(as_output(graph, values[i], i, request.outputs[i]));
  }
  const auto new_values = llvm::ArrayRef<Expr*>(values).drop_front(source.outputs.size());
  std::vector<std::optional<Placed>> places;
  for (Expr* value : new_values) {
    places.push_back(value->count() > 0 ? std::optional(graph.place_anyhow(value)) : std::nullopt);
    if (places.back()) roots.push_back(places.back()->base);
  }

  importer.scatters.carry_payloads(readers_within(roots));
  const Readers readers = readers_within(roots);
  const Exprs checking = needed_for(checks);
  const llvm::DenseSet<const Expr*> is_checking(checking.begin(), checking.end());
  for (Expr* x : needed_for(roots)) {
    if (x->is(Kind::call) && x->call->updates) update_in_place(*x, readers, !is_checking.contains(x), importer.state);
  }

  // All new values are read before any is written, since one may lie in another input.
  std::vector<std::pair<Expr*, const Expr*>> write_backs;
  for (const auto& [input, value, place] : llvm::zip(written, new_values, places)) {
    if (!place || is_same_place(place->window, *input->home)) continue;
    Expr* held = place->base == base_of(value) ? value : place->base;
    if (place->window.buffer->resolved()->kind == Buffer::Kind::input)
      held = graph.copy_to(held, graph.new_window(held->dtype, held->shape, strides_without_gaps(held->shape)));
    write_backs.emplace_back(held, input);
    roots.push_back(held);
  }
  for (Expr* x : needed_for(roots)) {
    if (x->is(Kind::cat)) assemble(graph, *x);
  }

  Ordering ordering;
  Sequencer sequencer(ordering.exprs);
  sequencer.add_all(checks);
  ordering.checking = ordering.exprs.size();
  sequencer.add_all(roots);
  for (const auto& [held, input] : write_backs) {
    ordering.exprs.push_back(graph.copy_to(held, *input->home));
    ordering.exprs.back()->is_visible = true;
  }
  return ordering;
}

}  // namespace primref::cuda::compiler
