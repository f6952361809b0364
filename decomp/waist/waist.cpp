// The passes that take only explicit graphs. There a number is a typed `full`, so they cannot get promotion wrong.
// A graph comes here only if it needs one of them, and a target that broadcasts gets its expands folded back.
//
//   before     y = mul(abs(z: complex64[2, 3]), row[3])
//   explicit   y = mul(abs(z), expand_copy(view_copy(row, [1, 3]), [2, 3]))
//   after      y = mul(the modulus of z's two parts, row)
#include <primref/graph/regions.h>

#include "explicit/records.h"
#include "passes.h"

namespace primref {
namespace {

struct WaistPass {
  bool (*is_needed)(const Graph&, const Job&);
  /// Whether a listed ref has to be expanded first, because the pass has no rule for the ref. Null if the pass takes
  /// every ref.
  bool (*opens)(const Node&, const DataSizes&);
  Graph (*run)(const Graph&, const Job&);
};

bool has_complex(const Node& node) { return has_dtype(node, is_complex); }

/// The host converts no complex input or output, so a graph that has such an edge cannot fit anyway.
bool needs_real_parts(const Graph& graph, const Job& job) {
  if (job.target.holds(DType::complex64) || job.target.holds(DType::complex128)) return false;
  bool is_at_an_edge = false;
  const auto note = [&](const Tensor& tensor) { is_at_an_edge = is_at_an_edge || is_complex(tensor.dtype()); };
  graph.for_each_input(note);
  graph.for_each_output(note);
  return !is_at_an_edge && any_node(graph, has_complex);
}

/// The dtype of a model that is in half precision already. Converting a float32 model is the user's decision.
std::optional<DType> half_dtype_of(const Graph& graph, const Target& target) {
  std::optional<DType> half;
  for (const Input& input : graph.inputs) {
    const auto* tensor = input.value.get_if<Tensor>();
    if (tensor == nullptr) continue;
    if (tensor->dtype() == DType::float32 && input.role != Role::constant) return std::nullopt;
    if (!half && is_half(tensor->dtype()) && target.holds(tensor->dtype())) half = tensor->dtype();
  }
  const auto writes_float32 = [](const Mutation& mutation) { return mutation.input.dtype() == DType::float32; };
  return llvm::any_of(graph.mutations, writes_float32) ? std::nullopt : half;
}

/// Restating a number beside a half-precision tensor can bring float32 in.
bool needs_halves(const Graph& graph, const Job& job) {
  const auto has_float32 = [](const Node& node) {
    return has_dtype(node, [](DType dtype) { return dtype == DType::float32; });
  };
  return !job.target.holds(DType::float32) && half_dtype_of(graph, job.target) &&
         (job.target.is_explicit || any_node(graph, has_float32));
}

/// Every explicit prim, in the target's dtypes, and the target's own ops.
Job explicit_job(const Job& job) {
  Job made{.target = Target::explicit_form(), .verifies_each_pass = job.verifies_each_pass};
  made.target.ops.insert(job.target.ops.begin(), job.target.ops.end());
  made.target.unknown_ops = job.target.unknown_ops;
  made.target.dtypes = job.target.dtypes;
  made.target.registry = job.target.registry;
  made.target.normalize();
  return made;
}

/// Narrowing to int32 has run before this pass, so that the padding is not checked for overflow. Padding adds the true
/// sizes as new int64 values, so narrowing runs again.
Graph run_pad(const Graph& graph, const Job& job) {
  Graph padded = with_padded_sizes(graph);
  if (job.target.holds(DType::int64)) return padded;
  if (Outcome lowered = lower_for(padded, explicit_job(job).target)) padded = std::move(*lowered);
  return without_int64(padded, job.target).value_or(padded);
}

/// Folding comes first, so that a constant is computed in float32 and rounded once.
Graph run_narrow_floats(const Graph& graph, const Job& job) {
  const std::optional<DType> half = half_dtype_of(graph, job.target);
  Graph folded = graph;
  fold_values(folded, job.fold.value_or(Folding::none));
  return without_float32(folded, half.value_or(DType::float16));
}

constexpr auto kWaist = std::to_array<WaistPass>({
    {needs_real_parts, [](const Node& node, const DataSizes&) { return has_complex(node); },
     [](const Graph& graph, const Job&) { return without_complex_values(graph); }},
    {needs_padding, [](const Node& node, const DataSizes& sizes) { return sizes.are_in(node); }, run_pad},
    {needs_halves, nullptr, run_narrow_floats},
});

}  // namespace

bool has_dtype(const Node& node, llvm::function_ref<bool(DType)> is_wanted) {
  const auto has_it = [&](const Tensor& tensor) { return is_wanted(tensor.dtype()); };
  return node.any_operand(has_it) || node.any_result(has_it);
}

bool needs_padding(const Graph& graph, const Job& job) {
  const Target& target = job.target;
  if (job.partial || target.layouts || (!target.static_shapes && target.data_dependent_sizes)) return false;
  const DataSizes sizes(graph);
  return any_node(graph, [&](const Node& node) { return sizes.are_in(node); });
}

Outcome by_way_of_explicit_form(const Graph& source, const Job& job) {
  Outcome latest;
  for (const WaistPass& pass : kWaist) {
    const Graph& graph = latest ? *latest : source;
    if (job.partial || !pass.is_needed(graph, job)) continue;
    const DataSizes sizes(graph);
    const auto must_expand = [&](const Call& call) {
      const Op& op = call.op.uncopied();
      if (pass.opens == nullptr || !op.rule || record_of(op) != nullptr) return false;
      return pass.opens({.op = unowned(op), .args = call.args, .results = call.results}, sizes);
    };
    latest = pass.run(in_explicit_form(graph, explicit_job(job), must_expand), job);
  }
  if (!latest || job.target.is_explicit) return latest;
  const Graph values = without_layouts(*latest);
  return with_broadcasts_implied(values, job.target).value_or(values);
}

}  // namespace primref
