#include <llvm/ADT/DenseSet.h>
#include <llvm/Support/Regex.h>
#include <llvm/Support/xxhash.h>
#include <primref/conform/operands.h>
#include <primref/conform/shrink.h>
#include <primref/core/elements.h>
#include <primref/graph/regions.h>

#include <set>

#include "check/sparse_storage.h"
#include "plugins/wire.h"
#include "programs/program.h"
#include "smaller_calls.h"

namespace primref {
namespace {

/// A dim of at most this size is shorter than any SIMD vector.
constexpr int64_t kLongestShortDim = 3;

/// A large case takes long to check, so it counts as several steps.
constexpr int64_t kElementsPerStep = 4096;

std::optional<Invocation> try_to_complete(const Invocation& call) {
  try {
    return call.is_subscript() || call.program || call.definition() != nullptr ? std::optional(call.completed())
                                                                               : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void add_index_traits(const Tensor& index, std::set<std::string>& traits) {
  if (index.dtype() != DType::int64)
    traits.insert(fmt::format("{} {}", index.dtype(), is_mask(index.dtype()) ? "mask" : "index"));
  if (is_mask(index.dtype()) || !is_exact(index.dtype())) return;
  if (llvm::any_of(values_of<int64_t>(index), [](int64_t value) { return value < 0; })) traits.insert("negative index");
}

/// A sub-graph's results may have dtypes that the model's lacked.
void inherit_tolerances(Case& smaller, const Case& failing) {
  std::tie(smaller.rtol, smaller.atol) = std::tie(failing.rtol, failing.atol);
  if (failing.outputs.empty() || !failing.outputs.front().tolerance) return;
  for (ExpectedOutput& output : smaller.outputs) {
    output.tolerance = Tolerance::for_models(output.values.dtype());
    for (const ExpectedOutput& old : failing.outputs) {
      if (old.values.dtype() == output.values.dtype()) output.tolerance = old.tolerance;
    }
  }
}

using Step = bool (*)(const Invocation&, Offer);

template <Step kStep>
bool on_inputs(const Invocation& program, Offer offer) {
  return kStep(program, [&](const Invocation& changed) { return offer_retraced(changed, offer); });
}

/// Adds the call to `tried`, and returns whether the call was new.
bool is_new(const Invocation& call, llvm::DenseSet<uint64_t>& tried) {
  WireWriter bytes;
  bytes.put(Case{.call = call});
  return tried.insert(llvm::xxHash64(bytes.framed()) >> 1).second;
}

/// Applies `steps` until `offer` accepts no smaller call, or until `offer` has used up `budget`.
Invocation smallest_by(Invocation current, std::initializer_list<Step> steps, Offer offer, const int64_t& budget) {
  Invocation taken;
  const auto take = [&](const Invocation& call) {
    if (!offer(call)) return false;
    taken = call;
    return true;
  };
  for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
    for (const Step step : steps) {
      while (budget > 0 && step(current, take)) {
        current = taken;
        has_shrunk = true;
      }
    }
  }
  return current;
}

Case shrink_by(const Case& failing, llvm::function_ref<bool(const Case&)> still_fails, int64_t budget,
               std::initializer_list<Step> steps) {
  const std::optional<Invocation> current = try_to_complete(failing.call);
  if (!current) return failing;
  const std::string reason = pattern_of(refusal_of(*current));
  Case smallest = failing;
  llvm::DenseSet<uint64_t> tried;
  const auto offer = [&](const Invocation& call) {
    if (budget <= 0 || !is_new(call, tried)) return false;
    // A program may lose the node that is refused, since its fault can lie in another.
    const std::string refusal = pattern_of(refusal_of(call));
    if (refusal != reason && !(call.program && refusal.empty())) return false;
    budget -= 1 + (call.program ? 0 : call.element_count() / kElementsPerStep);
    Case candidate = answer(failing.name, without_defaults(call));
    candidate.is_by_reference = failing.is_by_reference;
    if (call.program) inherit_tolerances(candidate, failing);
    if (!still_fails(candidate)) return false;
    smallest = std::move(candidate);
    return true;
  };
  // If the reference disagrees with a recorded answer, the reference cannot judge a smaller call either.
  if (offer(*current)) smallest_by(*current, steps, offer, budget);
  return smallest;
}

}  // namespace

std::string pattern_of(std::string_view message) {
  static const llvm::Regex particulars(R"(\[[^])]*[])]|[a-z]*-?[0-9][-+.0-9e]*|bool|nan|-?inf)");
  std::string pattern;
  llvm::StringRef rest = llvm::StringRef(message).split('\n').first;
  for (llvm::SmallVector<llvm::StringRef, 2> found; particulars.match(rest, &found);) {
    pattern.append(rest.begin(), found[0].begin());
    rest = rest.drop_front(found[0].end() - rest.begin());
  }
  return pattern + rest.str();
}

std::vector<std::string> traits_of(const Invocation& call) {
  std::set<std::string> traits;
  const Tensors tensors = call.tensors();
  const auto roles = call.index_roles();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    if (roles[i]) add_index_traits(tensor, traits);
    if (!roles[i] && tensor.dtype() != DType::float32) traits.emplace(describe(tensor.dtype()));
    if (!is_contiguous(tensor)) traits.insert("strided");
    if (has_huge_strides(tensor)) traits.insert("huge strides");
    if (!same(tensor.offset(), 0)) traits.insert("offset");
    if (same(tensor.numel(), 0)) traits.insert("empty");
    if (llvm::any_of(tensor.shape(), [](const Size& size) { return size.value() > kLongestShortDim; }))
      traits.insert("long");
  }
  if (call.program) {
    for_each_node(*call.program, [&](const Node& node) { traits.emplace(node.op->family()); });
    if (call.args.size() > 1) traits.insert("several runs");
  }
  const Op* op = call.definition();
  if (const auto whole = op != nullptr ? try_to_complete(call) : std::nullopt) {
    for (const auto& [parameter, value] : llvm::zip(op->signature.parameters, whole->flattened())) {
      const auto& usual = parameter.default_value;
      if (parameter.name == "out" || (usual && describe(*usual) != describe(value))) traits.insert(parameter.name);
      if (parameter.name == "reduce") traits.insert(value.get<std::string>());
    }
  }
  return {traits.begin(), traits.end()};
}

Case shrink(const Case& failing, llvm::function_ref<bool(const Case&)> still_fails, int64_t budget) {
  const auto shows_a_fault = [&](const Case& test) {
    return (!test.call.program || is_well_conditioned(test.call)) && still_fails(test);
  };
  if (failing.call.program) {
    return shrink_by(failing, shows_a_fault, budget,
                     {drop_runs, drop_nodes, bypass_nodes, drop_outputs, drop_arguments, on_inputs<simplify_layouts>,
                      on_inputs<cut_dims>, on_inputs<drop_dims>, on_inputs<simplify_dtypes>, on_inputs<simplify_values>,
                      drop_symbols});
  }
  return shrink_by(
      failing, still_fails, budget,
      {simplify_layouts, cut_dims, fill_empty_dims, simplify_arguments, drop_dims, simplify_dtypes, simplify_values});
}

Tensors shrink_operands(const Tensors& failing, llvm::function_ref<std::optional<bool>(const Tensors&)> still_fails) {
  llvm::DenseSet<uint64_t> tried;
  int64_t budget = 1;
  const auto offer = [&](const Invocation& call) {
    if (budget == 0 || !is_new(call, tried)) return false;
    const std::optional<bool> fails = still_fails(call.tensors());
    if (!fails) budget = 0;
    return fails.value_or(false);
  };
  const Invocation call{.op = "function", .args = {failing.begin(), failing.end()}};
  return smallest_by(call, {cut_dims, simplify_values}, offer, budget).tensors();
}

Case smallest_subgraph(const Case& failing, llvm::function_ref<bool(const Case&)> still_fails) {
  return shrink_by(failing, still_fails, INT64_MAX, {drop_nodes, drop_outputs});
}

}  // namespace primref
