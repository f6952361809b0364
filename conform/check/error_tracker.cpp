#include "error_tracker.h"

#include <primref/conform/compare.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>

#include <cstring>

#include "rounding.h"

namespace primref {
namespace {

using namespace rounding;

template <class Update>
void update(const Tensor& errors, Update next) {
  const Elements elements(errors);
  for_each_position(errors.shape(), [&](Position at) { elements.set<double>(at, next(at, elements.get<double>(at))); });
}

Args mapped(Args args, llvm::function_ref<Tensor(const Tensor&)> replace) {
  for (Value& arg : args) arg = arg.map(replace, [](const Size& symbol) { return symbol; });
  return args;
}

}  // namespace

ErrorTracker::ErrorTracker(llvm::ArrayRef<BoundOverride> overrides) : overrides_(overrides) {
  const auto leave_open = [this](const Result& out) {
    update(errors_of(out), [](Position, double) { return kAnything; });
  };
  add_kernel("empty_strided", {.run = leave_open});
}

Tensor ErrorTracker::errors_of(const Tensor& tensor) {
  auto& storage = errors_[tensor.storage()];
  if (!storage) {
    const int64_t count = tensor.storage()->bytes / size_of(tensor.dtype());
    storage = std::make_shared<Storage>(allocate(count * size_of(DType::float64)));
  }
  return {DType::float64, tensor.shape(), tensor.strides(), tensor.offset(), storage};
}

void ErrorTracker::run_plain_loop(Call& call) {
  const Op& op = call.op;
  // These loops call the same op again, with the masks' positions.
  if ((&op == &aten().index || &op == &aten().index_put_) && has_mask(call.arg<Tensors>(1))) return op.loop(call);
  const bool scatters = &op == &aten().index_put_ || &op == &aten().scatter_reduce_;
  if (scatters) track_writes(call);
  op.loop(call);
  const auto* result = call.results.empty() ? nullptr : call.results[0].get_if<Tensor>();
  if (scatters || result == nullptr || same(result->numel(), 0) || op.error.is_bit_exact) return;

  if (op.kind == OpKind::move || !op.condition.empty()) return track_move(call);
  if (op.kind == OpKind::copy) return track_conversion(*result, call.args[op.copied_argument()].tensor());
  op.error.terms != nullptr && !is_exact(result->dtype()) ? track_sum(call, op.error.terms(call))
                                                          : track_function(call);
  if (&op == &aten().sort && !is_stable) track_ties(call);
}

void ErrorTracker::track_move(const Call& call) {
  Args args = call.args;
  for (size_t i = 0; i < args.size(); ++i) {
    if (call.op.holds_values(i))
      args[i] = mapped({args[i]}, [&](const Tensor& tensor) { return errors_of(tensor); }).front();
  }
  const Tensor errors = errors_of(call.results[0].tensor());
  copy_elements(errors, plain_.call(call.op, std::move(args)).front().tensor());
  if (call.op.condition.empty()) return;
  // Where the condition could have gone either way, so could the result.
  const Elements doubt(errors_of(call.args[0].tensor()));
  const Elements if_true(call.args[1].tensor());
  const Elements if_false(call.args[2].tensor());
  update(errors, [&](Position at, double error) {
    return doubt.get<double>(at) > 0 ? error + magnitude(if_true.get<Complex>(at) - if_false.get<Complex>(at)) : error;
  });
}

void ErrorTracker::track_conversion(const Tensor& target, const Tensor& source) {
  const Tensor errors = errors_of(target);
  copy_elements(errors, errors_of(source));
  const DType from = source.dtype();
  const DType to = target.dtype();
  if (from == to) return;
  const Elements values(source);
  const Interval range = is_integer(to) ? integer_range(to) : Interval();
  // PyTorch goes by way of float32, and rounding once is no worse.
  const bool may_round_twice = is_half(to) && real_dtype(from) != DType::float32 && size_of(from) >= 4;
  update(errors, [&](Position at, double error) {
    const auto value = values.get<Complex>(at);
    const bool fits =
        value.real() > static_cast<double>(range.low) - 1 && value.real() < static_cast<double>(range.high);
    if (is_integer(to) && !is_exact(from) && !fits && value.real() != static_cast<double>(range.high)) return kAnything;
    if (is_exact(to)) return error > kComputed ? error + 1 : 0;
    const bool is_rounded =
        error > kComputed || (may_round_twice && magnitude(value) != static_cast<float>(magnitude(value)));
    return is_rounded ? error + ulp(magnitude(value), to) : error;
  });
}

Tensor ErrorTracker::widened(const Tensor& tensor, bool as_magnitude, double errors) {
  const DType dtype = is_complex(tensor.dtype()) && !as_magnitude ? DType::complex128 : DType::float64;
  Tensor wide = Tensor::on_host(dtype, tensor.shape());
  const Elements from(tensor);
  const Elements error(errors_of(tensor));
  const Elements to(wide);
  for_each_position(tensor.shape(), [&](Position at) {
    const auto value = from.get<Complex>(at);
    const double shift = errors == 0 ? 0 : errors * std::max(error.get<double>(at), 0.0);
    to.set<Complex>(at, (as_magnitude ? magnitude(value) : value) + shift);
  });
  return wide;
}

bool ErrorTracker::has_errors(const Call& call) {
  bool found = false;
  mapped(call.args, [&](const Tensor& tensor) {
    if (errors_.contains(tensor.storage()))
      found = found || llvm::any_of(values_of<double>(errors_of(tensor)), [](double e) { return e > kComputed; });
    return tensor;
  });
  return found;
}

/// The same op on absolute values gives the size of each element's terms, and on the errors how they grow.
void ErrorTracker::track_sum(const Call& call, int64_t terms) {
  const Tensor& result = call.results[0].tensor();
  const bool is_pair = call.op.kind == OpKind::elementwise;
  const auto sizes = [&](double errors) {
    Args args = mapped(call.args, [&](const Tensor& tensor) { return widened(tensor, true, errors); });
    for (Value& arg : args) {
      if (arg.get_if<DType>() != nullptr) arg = {};
      if (is_pair && arg.get_if<Scalar>() != nullptr) arg = magnitude(arg.get<Scalar>().as<Complex>());
    }
    return plain_.call(is_pair ? aten().add.tensor : call.op, std::move(args)).front().tensor();
  };
  const Tensor exact = sizes(0);
  const Tensor with_errors = has_errors(call) ? sizes(1) : exact;
  const Elements size(exact);
  const Elements grown(with_errors);
  const DType dtype = result.dtype();
  update(errors_of(result), [&](Position at, double) {
    const auto total = grown.get<double>(at);
    if (!std::isfinite(total)) return kAnything;
    const double rounding = after_steps(terms, total, accumulator(dtype)) + after_steps(2, total, dtype);
    return total - size.get<double>(at) + rounding;
  });
  add_rounding(call.op.family(), result, 0);
}

/// Errors pass through any other prim as they would if each argument were at one end of its interval.
void ErrorTracker::track_function(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  const Tensor errors = errors_of(result);
  const ErrorBound& bound = call.op.error;
  double own = is_exact(result.dtype()) ? 0 : kComputed;
  if (bound.magnitude != nullptr && own > 0) own = 2 * ulp(bound.magnitude(call), result.dtype());
  update(errors, [&](Position, double) { return own; });

  if (has_errors(call) && !(call.op.gives_positions && call.results.size() == 1)) {
    int operands = 0;
    const auto at_corner = [&](std::optional<int> corner) {
      operands = 0;
      const auto shifted = [&](const Tensor& tensor) {
        if (is_exact(tensor.dtype())) return tensor;
        const int side = ((corner.value_or(0) >> operands++) & 1) * 2 - 1;
        return widened(tensor, false, corner ? side : 0);
      };
      return plain_.call(call.op, mapped(call.args, shifted)).front().tensor();
    };
    const Tensor middle = at_corner(std::nullopt);
    const Elements centre(middle);
    for (int corner = 0; corner < 1 << operands; ++corner) {
      const Tensor moved = at_corner(corner);
      const Elements edge(moved);
      update(errors, [&](Position at, double error) {
        return std::fmax(error, std::abs(edge.get<Complex>(at) - centre.get<Complex>(at)));
      });
    }
  }
  open_overflows(call);
  if (is_exact(result.dtype())) return;
  const bool is_of_complex = call.args[0].get_if<Tensor>() != nullptr && is_complex(call.args[0].tensor().dtype());
  double ulps = bound.ulps;
  if (is_complex(result.dtype()) || is_of_complex) ulps = bound.complex_ulps.value_or(4 * std::max(ulps, 1.0));
  if (bound.roundings != nullptr) ulps *= static_cast<double>(bound.roundings(call));
  add_rounding(call.op.family(), result, ulps);
}

/// A value that has overflowed need not have in a wider or a fused step, and what is open stays so.
void ErrorTracker::open_overflows(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  const Elements values(result);
  const bool may_overflow = call.op.error.may_be_fused && !is_exact(result.dtype());
  std::vector<std::pair<Elements, Elements>> operands;
  mapped(call.args, [&](const Tensor& operand) {
    if (surely(broadcasts_to(operand.shape(), result.shape()))) operands.emplace_back(operand, errors_of(operand));
    return operand;
  });
  update(errors_of(result), [&](Position at, double error) {
    bool is_finite = true;
    for (const auto& [operand, errors] : operands) {
      if (errors.get<double>(at) == kAnything) return kAnything;
      is_finite = is_finite && std::isfinite(std::abs(operand.get<Complex>(at)));
    }
    return may_overflow && is_finite && std::isinf(std::abs(values.get<Complex>(at))) ? kAnything : error;
  });
}

/// Unless a stable order was asked for, equal values may come in any.
void ErrorTracker::track_ties(const Call& call) {
  const Tensor& sorted = call.results[0].tensor();
  if (sorted.rank() == 0) return;
  const int64_t dim = wrap_dim(call.arg<int64_t>(1), sorted);
  const Elements values(sorted);
  const Elements indices(call.results[1].tensor());
  const Elements errors(errors_of(call.results[1].tensor()));
  for_each_position(with_size(sorted.shape(), dim, 1), [&](Position line) {
    Ints first;
    for (Ints at(line.begin(), line.end()); at[dim] < sorted.size(dim).value(); ++at[dim]) {
      if (at[dim] == 0 || !is_close(values.at(first), values.at(at), sorted.dtype(), {})) {
        first = at;
        contenders.emplace_back();
      }
      std::memcpy(contenders.back().emplace_back().data(), indices.at(at), sizeof(int64_t));
      errors.set(at, -static_cast<double>(contenders.size()));
    }
  });
}

void ErrorTracker::add_rounding(std::string_view op, const Tensor& result, double ulps) {
  // Approximations of functions often flush what is near the least normal value.
  double atol = ulps >= 4 ? std::ldexp(2.0, format_of(result.dtype()).least_exponent) : 0;
  for (const BoundOverride& own : overrides_) {
    if (own.op == op && own.dtype.value_or(result.dtype()) == result.dtype())
      std::tie(ulps, atol) = std::tie(own.ulps, own.atol);
  }
  if (ulps == 0 && atol == 0) return;
  const Elements values(result);
  update(errors_of(result), [&](Position at, double error) {
    const double rounding =
        is_exact(result.dtype()) ? 0 : ulps * ulp(magnitude(values.get<Complex>(at)), result.dtype());
    return error < 0 ? error : error + rounding + atol;
  });
}

}  // namespace primref
