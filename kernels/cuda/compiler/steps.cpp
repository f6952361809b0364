#include "steps.h"

#include <set>

#include "arena.h"
#include "ordering.h"
#include "source.h"

namespace primref::cuda::compiler {
namespace {

using Kind = Expr::Kind;

Step kernel_step(const Group& group, const SourceOptions& options) {
  Step step{.kernel = source_of(group, options)};
  llvm::SetVector<std::string_view, std::vector<std::string_view>, std::set<std::string_view>> ops;
  for (const Expr* member : llvm::reverse(group.members)) {
    if (member->is_reduction()) ops.insert(member->is(Kind::ranged) ? "scatter" : "reduce");
    if (member->is(Kind::map)) ops.insert(member->functor);
    if (member->is(Kind::gather)) ops.insert("gather");
    if (member->is(Kind::run_start)) ops.insert("search");
  }
  std::vector<std::string> results;
  for (const Group::Store& store : group.stores) {
    const Expr& x = *store.value;
    results.push_back(fmt::format("{}[{}]", x.is(Kind::check) ? "check" : describe(x.dtype), joined(x.shape)));
    if (x.home) step.result_bytes += x.bytes();
  }
  step.description = fmt::format("kernel to {}: {}", joined(results), ops.empty() ? "copy" : joined(ops));
  return step;
}

Step call_step(const Expr& x, ExprGraph& graph, Machine& machine) {
  Step step{.call = x.call};
  int64_t alignment = kWidestAccess;
  for (const Window& window : llvm::concat<const Window>(x.call->results, x.call->operands))
    alignment = std::min(alignment, window.alignment());
  if (x.call->prepare) step.library = x.call->prepare(machine.libraries(), alignment);
  if (step.library && step.library->workspace_bytes > 0)
    step.workspace = graph.new_window(DType::uint8, {step.library->workspace_bytes}, {1}).buffer;
  const Tensor result = x.call->results.front().on();
  step.description = fmt::format("{} to {}{}", x.call->name, result, step.library ? ", by a library" : "");
  step.result_bytes = result.bytes_needed();
  return step;
}

void for_each_buffer(Step& step, llvm::function_ref<void(Buffer*&)> visit) {
  for (KernelSource::Argument& argument : step.kernel.arguments) {
    if (auto* address = std::get_if<KernelSource::Address>(&argument)) visit(address->buffer);
  }
  if (step.workspace != nullptr) visit(step.workspace);
  if (!step.call) return;
  for (Window& window : llvm::concat<Window>(step.call->results, step.call->operands)) visit(window.buffer);
}

/// Moves the buffers out of the graph of expressions, which is about to go, and gives each its memory.
void place_buffers(Steps& steps) {
  llvm::DenseMap<const Buffer*, size_t> numbers;
  std::vector<Lifetime> lifetimes;
  for (size_t position = 0; position < steps.all.size(); ++position) {
    for_each_buffer(steps.all[position], [&](Buffer*& buffer) {
      const auto [found, is_new] = numbers.try_emplace(buffer->resolved(), steps.buffers.size());
      if (is_new) {
        steps.buffers.push_back(*buffer->resolved());
        lifetimes.push_back({buffer->resolved()->bytes, position});
      }
      lifetimes[found->second].last = position;
      buffer = &steps.buffers[found->second];
    });
  }
  std::vector<Lifetime> in_arena;
  size_t loose = 0;
  for (const auto& [buffer, lifetime] : llvm::zip(steps.buffers, lifetimes)) {
    if (buffer.kind == Buffer::Kind::arena) {
      buffer.position = in_arena.size();
      in_arena.push_back(lifetime);
    } else if (buffer.kind == Buffer::Kind::loose) {
      buffer.position = loose++;
      Step& first = steps.all[lifetime.first];
      if (!first.call) first.allocates.push_back(&buffer);
      steps.all[lifetime.last].frees.push_back(&buffer);
    }
  }
  Arena arena(in_arena);
  steps.arena_offsets = std::move(arena.offsets);
  steps.arena_bytes = arena.bytes;
}

}  // namespace

Steps::Steps(const PlanRequest& request, Machine& machine) {
  ExprGraph graph;
  const Ordering ordering = ordered_exprs(request, graph, machine.libraries());
  const llvm::DenseMap<const Expr*, Group> groups = fuse(graph, ordering.exprs);
  const SourceOptions options{machine.thresholds.wide_offset, request.fixed_sizes ? &*request.fixed_sizes : nullptr};
  std::vector<std::string> sources;
  for (size_t position = 0; position < ordering.exprs.size(); ++position) {
    const Expr* x = ordering.exprs[position];
    if (x->is(Kind::call)) {
      all.push_back(call_step(*x, graph, machine));
    } else if (const auto group = groups.find(x); group != groups.end()) {
      sources.push_back(std::move(all.emplace_back(kernel_step(group->second, options)).kernel.text));
    }
    if (position < ordering.checking) checking = all.size();
  }
  draws = graph.latest_draw() != nullptr;
  place_buffers(*this);

  const std::vector<std::shared_ptr<const Function>> functions = machine.compile(sources);
  auto function = functions.begin();
  for (Step& step : all) {
    if (!step.call) step.function = *function++;
  }
}

}  // namespace primref::cuda::compiler
