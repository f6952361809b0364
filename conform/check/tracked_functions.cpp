// The errors of the prims that neither add nor move: each has its own rounding, and inherits its operands' errors.
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include "error_tracker.h"
#include "rounding.h"

namespace primref {
namespace {

using namespace rounding;

Args mapped(Args args, llvm::function_ref<Tensor(const Tensor&)> replace) {
  for (Value& arg : args) arg = arg.map(replace, [](const Size& symbol) { return symbol; });
  return args;
}

bool is_of_complex(const Call& call) {
  return call.args[0].get_if<Tensor>() != nullptr && is_complex(call.args[0].tensor().dtype());
}

}  // namespace

Tensor ErrorTracker::widened(const Tensor& tensor, Complex errors) {
  const DType dtype = is_complex(tensor.dtype()) ? DType::complex128 : DType::float64;
  Tensor wide = Tensor::on_host(dtype, tensor.shape());
  const Elements from(tensor);
  const Elements error(errors_of(tensor));
  const Elements to(wide);
  for_each_position(tensor.shape(), [&](Position at) {
    const auto value = from.get<Complex>(at);
    const Complex shift = errors == 0.0 ? 0 : errors * std::max(error.get<double>(at), 0.0);
    to.set<Complex>(at, value + shift);
  });
  return wide;
}

Tensor ErrorTracker::zeroed_within_error(const Tensor& tensor) {
  Tensor wide = widened(tensor, 0);
  const Elements values(wide);
  const Elements errors(errors_of(tensor));
  for_each_position(wide.shape(), [&](Position at) {
    const double size = modulus(values.get<Complex>(at));
    if (size > 0 && size <= errors.get<double>(at)) values.set<Complex>(at, 0);
  });
  return wide;
}

bool ErrorTracker::has_errors(const Call& call) {
  bool found = false;
  mapped(call.args, [&](const Tensor& tensor) {
    const Elements errors(errors_of(tensor));
    if (!found) for_each_position(tensor.shape(), [&](Position at) { found |= error_at(errors, at) > kComputed; });
    return tensor;
  });
  return found;
}

void ErrorTracker::track_function(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  const Tensor errors = errors_of(result);
  const ErrorBound& bound = call.op.error;
  double own = is_exact(result.dtype()) ? 0 : kComputed;
  if (bound.magnitude != nullptr && own > 0) own = 2 * ulp(bound.magnitude(call), result.dtype());
  update(errors, [&](Position, double) { return own; });

  if (has_errors(call) && !(call.op.gives_positions && call.results.size() == 1) && !inherit_by_formula(call))
    inherit_by_trial(call);
  open_overflows(call);
  if (is_exact(result.dtype())) return;
  double ulps = bound.ulps;
  if (is_complex(result.dtype()) || is_of_complex(call)) ulps = bound.complex_ulps.value_or(4 * std::max(ulps, 1.0));
  if (bound.roundings != nullptr) ulps *= static_cast<double>(bound.roundings(call));
  add_rounding(call.op.family(), result, ulps);
  if (accuracy_.approximates_functions && bound.ulps >= kUlpsOfFunctions && is_floating(result.dtype()))
    allow_approximation(call);
}

void ErrorTracker::allow_approximation(const Call& call) {
  const auto is_among = [&](std::initializer_list<const char*> names) {
    return llvm::any_of(names, [&](const char* name) { return call.op.is_form_of(builtin_ops().at(name)); });
  };
  // A direct call of `log1p` or `expm1` is made for precision near zero, so it gets no extra allowance.
  if (&call.op == outer_op_ && is_among({"log1p", "expm1"})) return;
  const bool is_power = is_among({"exp", "pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar"});
  const bool is_periodic = is_among({"sin", "cos"});
  const Tensor& result = call.results[0].tensor();
  const Elements values(result);
  const Operand x = operand(call.args[0]);
  update(errors_of(result), [&](Position at, double error) {
    const double size = magnitude(values.get<double>(at));
    const double of_power = size > 0 ? size * std::abs(std::log(size)) : 0;
    return error + ulp(is_power ? of_power : std::max(is_periodic ? x.size(at) : 0, 1.0), accumulator(result.dtype()));
  });
}

/// Large calls spend most of their time in `mul`, `div` and `exp`, and a formula takes a tenth as long as the trials.
bool ErrorTracker::inherit_by_formula(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  static const Op& exponential = builtin_ops().at("exp");
  static const std::array quotients{&builtin_ops().at("div.Tensor"), &builtin_ops().at("div.Scalar")};
  const bool is_product = &call.op == &aten().mul.tensor || &call.op == &aten().mul.scalar;
  const bool is_quotient = llvm::is_contained(quotients, &call.op);
  if (!is_floating(result.dtype()) || !(is_product || is_quotient || &call.op == &exponential)) return false;
  const Operand x = operand(call.args[0]);
  if (&call.op == &exponential) {
    update(errors_of(result), [&](Position at, double own) {
      const auto power = x.values.get<double>(at);
      return std::fmax(own, std::exp(power + x.error(at)) - std::exp(power));
    });
    return true;
  }
  const Operand y = operand(call.args[1]);
  // A half-precision kernel may round a computed factor before multiplying. The result's own rounding covers that
  // error, unless the factor underflows.
  const bool may_round = half_dtype_ && is_product && result.dtype() == DType::float32;
  const auto error_of = [&](const Operand& factor, Position at) {
    const double error = factor.error(at);
    const bool underflows = may_round && error > kComputed && factor.size(at) < least_normal(*half_dtype_);
    return underflows ? error + std::min(factor.size(at), ulp(0, *half_dtype_)) : error;
  };
  bool has_held_everywhere = true;
  update(errors_of(result), [&](Position at, double own) {
    const double left = std::abs(x.values.get<double>(at));
    const double right = std::abs(y.values.get<double>(at));
    const double error = is_quotient ? (x.error(at) + left / right * y.error(at)) / (right - y.error(at))
                                     : left * error_of(y, at) + error_of(x, at) * (right + y.error(at));
    const bool holds = std::isfinite(error) && (!is_quotient || right > y.error(at));
    has_held_everywhere = has_held_everywhere && holds;
    // A divisor that has overflowed may be the largest finite number in another formula.
    const bool may_be_finite = is_quotient && std::isinf(right) && y.error(at) > kComputed;
    return !holds ? own : std::max(own, may_be_finite ? left / largest_finite(result.dtype()) : error);
  });
  return has_held_everywhere;
}

/// Errors pass through a prim as they would if each argument were at one end of its interval.
void ErrorTracker::inherit_by_trial(const Call& call) {
  const Tensor errors = errors_of(call.results[0].tensor());
  int operands = 0;
  const auto at = [&](llvm::function_ref<Tensor(const Tensor&, int operand)> moved) {
    operands = 0;
    const auto shifted = [&](const Tensor& tensor) {
      return is_exact(tensor.dtype()) ? tensor : moved(tensor, operands++);
    };
    return plain_.call(call.op, mapped(call.args, shifted)).front().tensor();
  };
  const Tensor middle = at([&](const Tensor& tensor, int) { return widened(tensor, 0); });
  const Elements centre(middle);
  // A sum of squares that is zero has an error only from underflow. The sum cannot be negative, so its root is not NaN.
  const std::optional<Operand> first =
      call.op.kind == OpKind::elementwise ? std::optional(operand(call.args[0])) : std::nullopt;
  const double underflow = std::sqrt(least_normal(accumulator(call.results[0].tensor().dtype())));
  const auto reach = [&](const Tensor& moved) {
    const Elements edge(moved);
    update(errors, [&](Position place, double error) {
      const auto from = centre.get<Complex>(place);
      const auto to = edge.get<Complex>(place);
      if (from == 0.0 && std::isnan(modulus(to)) && first && first->size(place) == 0 && first->error(place) < underflow)
        return error;
      return std::isnan(modulus(from)) != std::isnan(modulus(to)) ? kAnything : std::fmax(error, modulus(to - from));
    });
  };
  // A complex number's error is a square in the plane, so try the ends of both diagonals.
  for (const Complex way : is_of_complex(call) ? std::vector<Complex>{{1, 1}, {1, -1}} : std::vector<Complex>{1}) {
    for (int corner = 0; corner < 1 << operands; ++corner)
      reach(at([&](const Tensor& tensor, int i) { return widened(tensor, (corner >> i & 1) == 0 ? -way : way); }));
  }
  // The corners miss a pole or a kink at 0, so also try 0 wherever an operand's interval contains it.
  reach(at([&](const Tensor& tensor, int) { return zeroed_within_error(tensor); }));
}

/// Leaves a result unconstrained if it has overflowed, since a wider or a fused step might not overflow, or if an
/// operand is unconstrained. Trials do not move bools and integers, so in a computation a doubtful bool or integer also
/// leaves the result unconstrained. Generated programs never have such operands.
void ErrorTracker::open_overflows(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  const Elements values(result);
  const bool may_overflow = is_complex(result.dtype()) || (call.op.error.may_be_fused && !is_exact(result.dtype()));
  std::vector<std::tuple<Elements, Elements, bool>> operands;
  mapped(call.args, [&](const Tensor& operand) {
    const bool is_discrete = is_computation_ && is_exact(operand.dtype()) && call.op.kind == OpKind::elementwise;
    if (surely(broadcasts_to(operand.shape(), result.shape())))
      operands.emplace_back(operand, errors_of(operand), is_discrete);
    return operand;
  });
  update(errors_of(result), [&](Position at, double error) {
    const bool has_overflowed = may_overflow && !std::isfinite(modulus(values.get<Complex>(at)));
    bool were_finite = true;
    for (const auto& [operand, errors, is_discrete] : operands) {
      if (error_at(errors, at) == kAnything) return kAnything;
      if (is_discrete && error_at(errors, at) > kComputed) return result.dtype() == DType::boolean ? 1 : kAnything;
      were_finite = were_finite && (!has_overflowed || std::isfinite(modulus(operand.get<Complex>(at))));
    }
    return has_overflowed && were_finite ? kAnything : error;
  });
}

}  // namespace primref
