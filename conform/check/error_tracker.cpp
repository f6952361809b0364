#include "error_tracker.h"

#include <llvm/ADT/StringSwitch.h>
#include <primref/conform/compare.h>
#include <primref/meta/dims.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include <cstring>

#include "rounding.h"

namespace primref {
namespace {

using namespace rounding;

/// For a prim that neither moves nor adds.
double default_ulps(std::string_view prim) {
  return llvm::StringSwitch<double>(prim)
      .Cases("sqrt", "remainder", "prod", 1)
      .Cases("mul", "div", 2)
      .Cases("neg", "abs", "floor", "maximum", "minimum", "amax", "amin", "sort", "arange", 0)
      .Case("pow", 8)
      .Default(4);
}

/// How many terms meet in an element of the result, for a prim that adds.
std::optional<int64_t> term_count(const Call& call) {
  const std::string_view prim = call.op.family();
  const auto operand = [&](size_t position) { return call.args[position].tensor(); };
  if (prim == "add" || prim == "sub") return 3;
  if (prim == "sum") return operand(0).numel().value() / call.results[0].tensor().numel().value();
  if (prim == "cumsum") return operand(0).size(wrap_dim(call.arg<int64_t>(1), operand(0))).value();
  if (prim == "mm" || prim == "bmm") return operand(0).shape().back().value() + 1;
  if (prim != "convolution") return std::nullopt;
  const bool is_transposed = call.arg<bool>(6);
  return product(without_dim(operand(1).shape(), is_transposed ? 1 : 0)).value() + 2;
}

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
  const std::string_view prim = call.op.family();
  // These loops call the same op again, with the masks' positions.
  if ((prim == "index" || prim == "index_put") && has_mask(call.arg<Tensors>(1))) return call.op.loop(call);
  const bool writes = prim == "index_put" || prim == "scatter_reduce";
  if (writes) track_writes(call);
  call.op.loop(call);
  const auto* result = call.results.empty() ? nullptr : call.results[0].get_if<Tensor>();
  if (writes || result == nullptr || same(result->numel(), 0) || prim == "full") return;

  if (prim == "index" || prim == "cat") return track_move(call, 0);
  if (prim == "where") return track_move(call, {1, 2});
  if (prim == "copy") return track_conversion(*result, call.args[1].tensor());
  if (prim == "clone" || prim == "_to_copy") return track_conversion(*result, call.args[0].tensor());
  const std::optional<int64_t> terms = term_count(call);
  terms && !is_exact(result->dtype()) ? track_sum(call, *terms) : track_function(call);
  if (prim == "sort" && !is_stable) track_ties(call);
}

void ErrorTracker::track_move(const Call& call, llvm::ArrayRef<size_t> moved) {
  Args args = call.args;
  for (const size_t position : moved)
    args[position] = mapped({args[position]}, [&](const Tensor& tensor) { return errors_of(tensor); }).front();
  const Tensor errors = errors_of(call.results[0].tensor());
  copy_elements(errors, plain_.call(call.op, std::move(args)).front().tensor());
  if (call.op.family() != "where") return;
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
  const bool is_pair = call.op.family() == "add" || call.op.family() == "sub";
  const auto sizes = [&](double errors) {
    Args args = mapped(call.args, [&](const Tensor& tensor) { return widened(tensor, true, errors); });
    for (Value& arg : args) {
      if (arg.get_if<DType>() != nullptr) arg = {};
      if (is_pair && arg.get_if<Scalar>() != nullptr) arg = magnitude(arg.get<Scalar>().as<Complex>());
    }
    return plain_.call(is_pair ? builtin_ops().at("add.Tensor") : call.op, std::move(args)).front().tensor();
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
  const std::string_view prim = call.op.family();
  double own = is_exact(result.dtype()) ? 0 : kComputed;
  if (prim == "arange" && own > 0)
    own = 2 * ulp(magnitude(call.arg<Scalar>(0).as<Complex>()) + magnitude(call.arg<Scalar>(1).as<Complex>()),
                  result.dtype());
  update(errors, [&](Position, double) { return own; });

  if (has_errors(call) && prim != "nonzero") {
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
  double ulps = default_ulps(prim);
  if (is_complex(result.dtype()) || is_of_complex) ulps = prim == "neg" ? 0 : 4 * std::max(ulps, 1.0);
  if (prim == "prod") ulps *= static_cast<double>(floor_div(call.args[0].tensor().numel(), result.numel()).value());
  add_rounding(prim, result, ulps);
}

/// A value that has overflowed need not have in a wider or a fused step, and what is open stays so.
void ErrorTracker::open_overflows(const Call& call) {
  const Tensor& result = call.results[0].tensor();
  const Elements values(result);
  const bool may_overflow = call.op.family() == "mul" && !is_exact(result.dtype());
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
