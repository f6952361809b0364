#include "tangents.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringExtras.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include <numbers>

namespace primref {
namespace {

/// One operand's part in the tangent of a result.
struct Partial {
  Builder& b;
  const Op& op;
  const Args& args;
  const Results& results;
  size_t position;
  Tensor tangent;

  const Tensor& x() const { return args[position].tensor(); }
  const Tensor& y() const { return results.front().tensor(); }
  const Value& named(std::string_view parameter) const { return args[*op.signature.position_of(parameter)]; }
  Tensor times(const Value& slope) const { return mul(b, tangent, slope); }
  /// The slope of an elementwise op is the same in both directions, so its gradient gives its tangent too.
  Tensor by_gradient(std::string_view gradient, Args rest) const {
    rest.insert(rest.begin(), tangent);
    return b(gradient, std::move(rest));
  }
};
using Formula = Tensor (*)(const Partial&);

Tensor of_sum(const Partial& p) {
  if (p.position == 0) return p.tangent;
  const Tensor scaled = p.times(p.named("alpha"));
  return aten().sub.has(p.op) ? p.b("neg", {scaled}) : scaled;
}

Tensor of_quotient(const Partial& p) {
  return div(p.b, p.position == 0 ? p.tangent : p.b("neg", {p.times(p.y())}), p.named("other"));
}

/// As in PyTorch, the slope is 0 wherever the power is constant, although the formula would give NaN there.
Tensor of_power(const Partial& p) {
  const auto tensor = [&](const Value& operand) {
    const auto* number = operand.get_if<Scalar>();
    return number != nullptr ? scalar_tensor(p.b, *number, p.y().dtype()) : cast(p.b, operand.tensor(), p.y().dtype());
  };
  const Tensor base = tensor(p.named("self"));
  const Tensor exponent = tensor(p.named("exponent"));
  if (p.position == 0) {
    const Tensor slope = mul(p.b, exponent, p.b("pow.Tensor_Tensor", {base, sub(p.b, exponent, 1)}));
    return where(p.b, eq(p.b, exponent, 0), 0, p.times(slope));
  }
  const Tensor is_flat = logical_and(p.b, eq(p.b, base, 0), ge(p.b, exponent, 0));
  return where(p.b, is_flat, 0, p.times(mul(p.b, p.y(), p.b("log", {base}))));
}

/// Equal operands have half a share each.
Tensor of_extreme(const Partial& p) {
  const Tensor share = cast(p.b, eq(p.b, p.x(), p.y()), p.y().dtype());
  return p.times(where(p.b, eq(p.b, p.x(), p.args[1 - p.position]), 0.5, share));
}

/// The mean over the elements that tie.
Tensor of_extreme_along(const Partial& p) {
  const Ints dims = reduced_dims(p.x(), unpack<Dims>(p.named("dim")));
  const Tensor chosen = cast(p.b, eq(p.b, p.x(), reshape(p.b, p.y(), reduced_shape(p.x(), dims, true))), p.y().dtype());
  return reshape(p.b, div(p.b, sum(p.b, p.times(chosen), dims), sum(p.b, chosen, dims)), p.y().shape());
}

Tensor of_erf(const Partial& p) {
  return p.times(mul(p.b, p.b("exp", {p.b("neg", {mul(p.b, p.x(), p.x())})}), 2 * std::numbers::inv_sqrtpi));
}

/// For ops whose gradient takes their own arguments.
Tensor of_activation(const Partial& p) { return p.by_gradient(p.op.signature.base + "_backward", p.args); }

llvm::DenseSet<const Op*> ops_named(llvm::StringRef names) {
  llvm::DenseSet<const Op*> ops;
  for (const llvm::StringRef name : llvm::split(names, ' ')) {
    for (const Op* op : builtin_ops().matching(name)) ops.insert(op);
  }
  return ops;
}

Formula formula_for(const Op& op) {
  static const auto kFormulas = [] {
    llvm::DenseMap<const Op*, Formula> formulas;
    const auto define = [&](llvm::StringRef names, Formula formula) {
      for (const llvm::StringRef name : llvm::split(names, ' ')) formulas[&builtin_ops().at(name)] = formula;
    };
    using P = const Partial&;
    define("add.Tensor add.Scalar sub.Tensor sub.Scalar", of_sum);
    define("div.Tensor div.Scalar", of_quotient);
    define("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", of_power);
    define("maximum minimum", of_extreme);
    define("amax amin", of_extreme_along);
    define("erf", of_erf);
    define("gelu silu mish softplus hardtanh hardswish hardsigmoid", of_activation);
    define("leaky_relu", [](P p) { return p.by_gradient("leaky_relu_backward", {p.x(), p.args.back(), false}); });
    define("relu", [](P p) { return p.by_gradient("threshold_backward", {p.y(), 0}); });
    define("sigmoid", [](P p) { return p.by_gradient("sigmoid_backward", {p.y()}); });
    define("tanh", [](P p) { return p.by_gradient("tanh_backward", {p.y()}); });
    define("exp", [](P p) { return p.times(p.y()); });
    define("expm1", [](P p) { return p.times(add(p.b, p.y(), 1)); });
    define("log", [](P p) { return div(p.b, p.tangent, p.x()); });
    define("log1p", [](P p) { return div(p.b, p.tangent, add(p.b, p.x(), 1)); });
    define("sqrt", [](P p) { return div(p.b, p.tangent, mul(p.b, p.y(), 2)); });
    define("sin", [](P p) { return p.times(p.b("cos", {p.x()})); });
    define("cos", [](P p) { return p.times(p.b("neg", {p.b("sin", {p.x()})})); });
    define("abs", [](P p) { return p.times(p.b("sign", {p.x()})); });
    define("sort", [](P p) { return p.b("gather", {p.tangent, p.named("dim"), p.results.back()}); });
    return formulas;
  }();
  return kFormulas.lookup(&op);
}

bool has_no_tangent(const Op& op) {
  static const auto kOps = ops_named("detach detach_copy floor ceil round trunc sign");
  return kOps.contains(&op);
}

bool is_linear(const Op& op) {
  static const auto kOps =
      ops_named("neg where sum cumsum cat index_put slice_scatter select_scatter as_strided_scatter");
  return !op.reinterprets &&
         (op.kind == OpKind::view || op.kind == OpKind::move || op.kind == OpKind::copy || kOps.contains(&op));
}

bool is_product(const Op& op) {
  static const auto kOps = ops_named("mul mm bmm convolution");
  return kOps.contains(&op);
}

/// Ops without kinks, whose rules are made of prims that have the op's derivative between them.
bool has_smooth_rule(const Op& op) {
  static const auto kOps = ops_named(
      "linear addmm baddbmm matmul mv dot outer einsum conv1d conv2d conv3d conv_transpose1d conv_transpose2d mean "
      "softmax log_softmax _softmax _log_softmax layer_norm native_layer_norm group_norm native_group_norm rms_norm "
      "scaled_dot_product_attention avg_pool1d avg_pool2d adaptive_avg_pool2d rsqrt reciprocal square rsub addcmul "
      "stack flip roll repeat masked_fill gather index_select index_add scatter_add embedding pad constant_pad_nd "
      "to type_as contiguous dropout zeros_like ones_like full_like empty_like new_zeros new_ones new_full "
      "new_empty fill _assert_tensor_metadata");
  return kOps.contains(&op) || op.definition().is_prim();
}

/// A copy of the tangent in the dtype and the layout of its primal, so that the two have the same views.
Tensor laid_out_like(Builder& b, const Tensor& primal, const Tensor& tangent) {
  if (!has_strides(primal, contiguous_strides(primal.shape())) || !same(primal.offset(), 0))
    return b("copy", {primal, tangent});
  // PyTorch can differentiate these ops, and not `copy`.
  return clone(b, expand(b, cast(b, tangent, primal.dtype()), primal.shape()), MemoryFormat::contiguous_format);
}

}  // namespace

Tensor Tangents::with_tangent(const Tensor& primal, const Tensor& tangent) {
  Tensor dual = primal_of(primal);
  tangents_[dual.id()] = {dual, laid_out_like(outer_, primal, tangent)};
  return dual;
}

Tensor Tangents::primal_of(const Tensor& dual) { return outer_("alias", {dual}); }

Tensor Tangents::tangent_of(const Tensor& dual) {
  return tracks(dual) ? tangents_[dual.id()].second : outer_("zeros_like", {dual});
}

Tensor Tangents::stop_gradient(const Tensor& dual) {
  Tensor stopped = without_gradient(outer_, dual);
  const Tensor tangent = without_gradient(outer_, tangent_of(dual));
  tangents_[stopped.id()] = {stopped, tangent};
  return stopped;
}

bool Tangents::needs_whole(const Op& op) const {
  return op.form == Op::Form::in_place ? needs_whole(*op.twin) : !is_linear(op) && !has_smooth_rule(op);
}

Results Tangents::transform(const Op& op, Args args) {
  if (has_no_tangent(op) && !op.mutates()) return outer_.call(op, std::move(args));
  if (formula_for(op) != nullptr) return by_formula(op, args);
  if (op.form == Op::Form::in_place) {
    const Tensor target = args.front().tensor();
    write(target, transform(*op.twin, std::move(args)).front().tensor());
    return {target};
  }
  const auto is_inexact = [](const Value& result) {
    return result.get_if<Tensor>() != nullptr && !is_exact(result.tensor().dtype());
  };
  const auto any_size = [](Interval range) { return Size::symbol("count", range); };
  if (op.signature.writes.empty() && llvm::none_of(Call(*this, op, args, any_size).results, is_inexact))
    return outer_.call(op, std::move(args));
  if (needs_whole(op)) fail(ErrorKind::unsupported, "primref has no forward derivative of {}", op.name());
  return through_prims(op, args);
}

Results Tangents::transform_prim(const Op& op, Args args) {
  if (&op == &aten().copy_) {
    write(args[0].tensor(), args[1].tensor());
    return {args.front()};
  }
  if (formula_for(op) != nullptr) return by_formula(op, args);
  Results results = outer_.call(op, args);
  const auto* result = results.empty() ? nullptr : results.front().get_if<Tensor>();
  if (result == nullptr || is_exact(result->dtype()) || has_no_tangent(op)) return results;
  if (!is_product(op) && !is_linear(op))
    fail(ErrorKind::unsupported, "primref has no forward derivative of {}", op.name());
  const Tensor tangent = is_product(op) ? of_product(op, args) : of_linear(op, args);
  tangents_[result->id()] = {*result, op.kind == OpKind::view ? tangent : laid_out_like(outer_, *result, tangent)};
  return results;
}

Results Tangents::by_formula(const Op& op, const Args& args) {
  Results results = outer_.call(op, args);
  const Tensor result = results.front().tensor();
  Tensor total;
  for (size_t i = 0; i < args.size(); ++i) {
    const auto* operand = args[i].get_if<Tensor>();
    if (operand == nullptr || !tracks(*operand)) continue;
    if (is_complex(operand->dtype()))
      fail(ErrorKind::unsupported, "primref has no forward derivative of complex numbers");
    const Tensor part = formula_for(op)({outer_, op, args, results, i, tangent_of(*operand)});
    total = total ? add(outer_, total, part) : part;
  }
  tangents_[result.id()] = {result, laid_out_like(outer_, result, total)};
  return results;
}

Tensor Tangents::of_linear(const Op& op, Args args) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (!op.holds_values(i)) continue;
    args[i] = args[i].get_if<Scalar>() != nullptr
                  ? Value(0)
                  : args[i].map([&](const Tensor& operand) { return tangent_of(operand); }, std::identity());
  }
  return outer_.call(op, std::move(args)).front().tensor();
}

Tensor Tangents::of_product(const Op& op, const Args& args) {
  const size_t bias = op.signature.position_of("bias").value_or(args.size());
  Tensor total;
  for (size_t i = 0; i < args.size(); ++i) {
    const auto* operand = args[i].get_if<Tensor>();
    if (operand == nullptr || !tracks(*operand)) continue;
    Args changed = args;
    if (bias < args.size()) changed[bias] = Value();
    changed[i] = tangent_of(*operand);
    const Tensor part = i == bias ? along_dim(outer_, changed[i].tensor(), 1, args.front().tensor().rank())
                                  : outer_.call(op, std::move(changed)).front().tensor();
    total = total ? add(outer_, total, part) : part;
  }
  return total;
}

void Tangents::write(const Tensor& target, const Tensor& source) {
  if (tracks(target)) {
    copy_(outer_, tangent_of(target), tangent_of(source));
  } else if (tracks(source) && !is_exact(target.dtype())) {
    fail(ErrorKind::unsupported, "{} has no tangent, and primref cannot give it one by a write", target);
  }
  copy_(outer_, target, source);
}

}  // namespace primref
