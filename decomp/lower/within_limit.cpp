// Restates a call that is beyond its op's limit on dtypes, ranks or `alpha`.
//
//   before   y = exp(x: float16[2, 3, 4])                          (exp takes float32, and one dim)
//   after    y = view(float16(exp(float32(flatten(x)))), [2, 3, 4])
#include <primref/prims/prims.h>

#include "operands.h"
#include "strategies.h"

namespace primref {
namespace {

/// Whether computing in float32 and rounding the results keeps the call's meaning. A write to another argument, such as
/// the running statistics of a batch norm, would go to a float32 copy and be lost.
bool can_widen(const Call& call) {
  const Op& op = call.op;
  const bool has_other_writes = op.signature.writes.size() > (op.mutates() ? 1 : 0) || !op.also_writes.empty();
  if (has_other_writes && (op.writes_if == nullptr || op.writes_if(call.args))) return false;
  if (op.uses_addresses || op.depends_on_precision || (op.is_random != nullptr && op.is_random(call.args)))
    return false;
  return Value(call.args).any_tensor([](const Tensor& x) { return is_half(x.dtype()); }) &&
         !implies_conversion(op, call.args, call.results);
}

struct Restatement {
  bool widens;
  bool flattens;
  /// Multiplies `other` by `alpha` before the call.
  bool scales;

  Args arguments(const Call& call, Builder& b) const {
    const auto restated = [&](Tensor x) {
      // A 0-dim tensor ranks lower in type promotion, so flattening it could change the result's dtype.
      if (flattens && x.rank() > 0) x = flatten(b, expand(b, x, call.result().shape()));
      return widens && is_half(x.dtype()) ? cast(b, x, DType::float32) : x;
    };
    Node node{.op = unowned(call.op), .args = Value(call.args).map(restated).get<Value::List>()};
    if (!scales) return node.args;
    const DType dtype = call.result().dtype();
    const Tensor other = cast(b, node.arg<Tensor>("other"), widens ? accumulator(dtype) : dtype);
    node.set("other", mul(b, other, node.arg<Scalar>("alpha").cast_to(dtype)));
    node.set("alpha", 1);
    return node.args;
  }

  /// A ref may refuse float32 beside a `dtype` argument, or give other results for it, as `embedding_bag` does.
  bool helps(const Call& call, const Target& target) const {
    MetaBuilder planner(call.builder.ops());
    const Args args = arguments(call, planner);
    if (target.excess(call.op, args)) return false;
    const auto has_same_shape = [&](const Value& was, const Value& now) {
      return flattens || was.get_if<Tensor>() == nullptr ||
             possibly(equal_sizes(was.tensor().shape(), now.tensor().shape()));
    };
    if (call.op.is_prim()) return true;
    const std::optional<Results> results = results_unless_refused(call.op, args, planner.ops());
    return results && std::ranges::equal(call.results, *results, has_same_shape);
  }

  void operator()(Call& call) const {
    Builder& b = call.builder;
    const Results results = b.call(call.op, arguments(call, b));
    if (call.op.mutates()) return copy_(b, call.self(), results.front().tensor());
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor planned = call.results[i].tensor();
      const Tensor result = cast(b, results[i].tensor(), planned.dtype());
      call.results[i] = flattens ? view(b, result, planned.shape()) : result;
    }
  }
};

}  // namespace

Stage within_limit(const Problem& p) {
  const Op& op = p.op;
  const Results& results = p.call.results;
  if (p.obstacle != Obstacle::limit || op.form != Op::Form::defined) return {};
  // A conversion cannot be widened without the same conversion, and a widened view or alias would be a new tensor.
  const bool converts = op.kind == OpKind::copy && (op.mutates() || op.signature.dtype_position());
  if (converts || op.kind == OpKind::view || op.aliasing != Aliasing::as_schema) return {};
  if (results.empty() || results.front().get_if<Tensor>() == nullptr) return {};
  const bool can_flatten = op.kind == OpKind::elementwise && !op.mutates();
  const bool can_scale = has_alpha(op, p.call.args) && p.call.named("other").get_if<Tensor>() != nullptr;
  // Each bit is one change, and the fewest changes come first.
  for (const int changes : {1, 2, 4, 3, 5, 6, 7}) {
    const Restatement how{(changes & 1) != 0, (changes & 2) != 0, (changes & 4) != 0};
    if ((how.widens && !can_widen(p.call)) || (how.flattens && !can_flatten) || (how.scales && !can_scale)) continue;
    if (how.helps(p.call, p.target)) return how;
  }
  return {};
}

}  // namespace primref
