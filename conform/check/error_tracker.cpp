#include "error_tracker.h"

#include <primref/conform/compare.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/dims.h>
#include <primref/meta/index_plan.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include <cstring>

#include "programs/program.h"
#include "rounding.h"
#include "sparse_storage.h"

namespace primref {
namespace {

using namespace rounding;

/// A prim with at least this bound is approximated, where the others are rounded.
constexpr double kUlpsOfFunctions = 4;

Args mapped(Args args, llvm::function_ref<Tensor(const Tensor&)> replace) {
  for (Value& arg : args) arg = arg.map(replace, [](const Size& symbol) { return symbol; });
  return args;
}

bool is_of_complex(const Call& call) {
  return call.args[0].get_if<Tensor>() != nullptr && is_complex(call.args[0].tensor().dtype());
}

/// Whether the op declares `terms` of its own. A prim's forms and synonyms share the prim's `terms`, and do not count.
bool has_own_terms(const Op& op) {
  static const auto of_prims = [] {
    std::set<decltype(ErrorBound::terms)> all{nullptr};
    for (const Op& each : builtin_ops().all()) all.insert(each.is_prim() ? each.error.terms : nullptr);
    return all;
  }();
  return !of_prims.contains(op.error.terms);
}

bool asks_for_stability(const Kwargs::value_type& keyword) {
  constexpr std::string_view kStable = "stable";
  return keyword.first == kStable && unpack<std::optional<bool>>(keyword.second).value_or(false);
}

}  // namespace

ErrorTracker::ErrorTracker(Accuracy accuracy, Sum::Order order, TrustsExactSums trusts)
    : accuracy_(std::move(accuracy)), order_(order), trusts_exact_sums_(trusts == TrustsExactSums::yes) {
  const auto leave_open = [this](const Result& out) {
    update(errors_of(out), [](Position, double) { return kAnything; });
  };
  add_kernel("empty_strided", {.run = leave_open});
  for (const char* view : {"view_as_real", "view_as_complex"})
    add_kernel(view, {.run = [this](const Tensor& self) { share_between_parts(self); }});
}

/// There is an error slot for each real number. A complex number keeps its error in the first of its two slots.
Tensor ErrorTracker::errors_of(const Tensor& tensor) {
  const Storage& storage = *tensor.storage();
  const int64_t size = size_of(real_dtype(tensor.dtype()));
  const auto start = reinterpret_cast<intptr_t>(storage.data.get());
  auto block = blocks_.lower_bound(start);
  if (block == blocks_.end() || start + storage.bytes > block->first + block->second.values.bytes)
    block = blocks_.insert_or_assign(start, Block{storage}).first;
  auto& errors = block->second.errors[size];
  if (!errors) {
    const int64_t bytes = block->second.values.bytes / size * size_of(DType::float64);
    errors = std::make_shared<Storage>(is_sparse(storage) ? sparse_storage(bytes) : allocate(bytes));
  }
  const int64_t parts = is_complex(tensor.dtype()) ? 2 : 1;
  Shape strides = tensor.strides();
  for (Size& stride : strides) stride *= parts;
  return {DType::float64, tensor.shape(), strides, tensor.offset() * parts + (start - block->first) / size, errors};
}

ErrorTracker::Operand ErrorTracker::operand(const Value& value) {
  const auto* number = value.get_if<Scalar>();
  const Tensor tensor = number != nullptr ? make_tensor(DType::complex128, {}, *number) : value.tensor();
  return {tensor, Elements(tensor), Elements(errors_of(tensor))};
}

void ErrorTracker::share_between_parts(const Tensor& tensor) {
  const Storage& errors = *errors_of(tensor).storage();
  if (is_sparse(errors)) return;  // It holds an argument that is only read.
  paired_.insert(&errors);
  auto* slots = reinterpret_cast<double*>(errors.data.get());
  for (int64_t i = 1; i < errors.bytes / size_of(DType::float64); i += 2) {
    if (slots[i - 1] != slots[i])
      slots[i - 1] = slots[i] = std::min(slots[i - 1], slots[i]) < 0 ? kAnything : slots[i - 1] + slots[i];
  }
}

Results ErrorTracker::run(const Invocation& call) {
  if (call.program) {
    return each_run(call, [&](const Tensors& inputs) {
      Bindings bindings;
      for (const auto& [input, value] : llvm::zip(call.program->inputs, inputs)) bindings.bind(input.value, value);
      for (const Node& node : call.program->nodes) {
        const Invocation step = Invocation::of(*node.op, bindings(node.args));
        has_held = has_held && is_well_conditioned(step, node.results);
        bindings.bind(node.results, run(step));
      }
      Results outputs;
      for (const Output& output : call.program->outputs) outputs.push_back(bindings(output.value));
      for (const auto& [input, value] : call.program->mutations)
        run(Invocation::of(aten().copy_, bindings(Args{input, value})));
      return outputs;
    });
  }
  const Op* op = outer_op_ = call.definition();
  is_stable_ = llvm::any_of(call.kwargs, asks_for_stability);
  note_precision_of(call);
  EagerBuilder builder(*this);
  Results results = call.apply(builder);
  // A prim's own rounding has been added when its loop was tracked. This adds only what the backend declares for a
  // whole op.
  if (op == nullptr || !op->loop || op->mutates())
    Value(results).for_each_tensor([&](const Tensor& result) { add_rounding(call.family(), result, 0); });
  if (op != nullptr && !op->loop && op->error.magnitude != nullptr) {
    const Tensor& result = results.front().tensor();
    const double size = op->error.magnitude(Call(builder, *op, call.completed().flattened(), results));
    // An integer is cut from a value that may have been rounded either way.
    const double rounding = is_exact(result.dtype()) ? 1 : 4 * ulp(size, result.dtype());
    update(errors_of(result), [&](Position, double error) { return error + rounding; });
  }
  if (op != nullptr && has_own_terms(*op)) allow_one_sum(Call(builder, *op, call.completed().flattened(), results));
  return results;
}

Results ErrorTracker::run_step(const Invocation& call) {
  is_computation_ = true;
  has_held = has_held && !uses_doubtful_positions(call);
  Results results = run(call);
  // A view finds its errors by its address, once the whole storage is known.
  Value(results).for_each_tensor([&](const Tensor& result) { errors_of(result); });
  const Op& op = *call.definition();
  if (op.gives_positions && op.signature.writes.empty()) track_positions(call, results.back().tensor());
  return results;
}

void ErrorTracker::note_precision_of(const Invocation& call) {
  DType dtype = call.dtype();
  if (is_half(dtype)) half_dtype_ = dtype;
  for (const Value& arg : call.flattened()) dtype = arg.get_if<DType>() != nullptr ? arg.get<DType>() : dtype;
  const auto asks = [&, family = call.family()](const BoundOverride& own) {
    return own.rounds_each_step && own.op == family && own.dtype.value_or(dtype) == dtype;
  };
  step_dtype_ = is_half(dtype) && llvm::any_of(accuracy_.overrides, asks) ? std::optional(dtype) : std::nullopt;
}

void ErrorTracker::allow_flushing(const Tensor& tensor) {
  if (!accuracy_.flushes_subnormals || is_exact(tensor.dtype())) return;
  const double least = least_normal(tensor.dtype());
  const Elements values(tensor);
  update(errors_of(tensor), [&](Position at, double error) {
    const auto is_tiny = [&](double part) {
      return (part != 0 || error > kComputed) && std::abs(part) - error < least;
    };
    const auto value = values.get<Complex>(at);
    if (error < 0 || !(is_tiny(value.real()) || (is_complex(tensor.dtype()) && is_tiny(value.imag())))) return error;
    return error + (is_complex(tensor.dtype()) ? 2 * least : std::min(std::abs(value.real()), least));
  });
}

void ErrorTracker::run_plain_loop(Call& call) {
  if (has_trusted_wrongly) return call.op.loop(call);
  track(call);
  if (accuracy_.rounds_steps_to) allow_rounded_step(call);
  if (call.op.mutates() && paired_.contains(errors_of(call.args[0].tensor()).storage().get()))
    share_between_parts(call.args[0].tensor());
  Value(call.results).for_each_tensor([&](const Tensor& result) { allow_flushing(result); });
}

void ErrorTracker::track(Call& call) {
  const Op& op = call.op;
  // These loops call the same op again, with the masks' positions.
  if ((&op == &aten().index || &op == &aten().index_put_) && has_mask(call.arg<Tensors>(1))) return op.loop(call);
  const bool scatters = &op == &aten().index_put_ || &op == &aten().scatter_reduce_;
  if (scatters) track_writes(call);
  op.loop(call);
  const auto* result = call.results.empty() ? nullptr : call.results[0].get_if<Tensor>();
  if (scatters || result == nullptr || same(result->numel(), 0) || op.error.is_bit_exact) return;

  if (op.kind == OpKind::move || !op.condition.empty()) return track_move(call);
  if (&op == &aten().fft) return track_transform(call);
  if (op.kind == OpKind::copy) return track_conversion(*result, call.args[op.copied_argument()].tensor());
  if (op.error.terms != nullptr && !is_exact(result->dtype())) {
    track_sum(call);
  } else {
    has_trusted_wrongly = has_trusted_a_sum_;
    trusts_exact_sums_ = false;
    track_function(call);
  }
  if (step_dtype_ && is_floating(result->dtype())) {
    const Elements values(*result);
    update(errors_of(*result), [&](Position at, double error) {
      return error + after_steps(1, magnitude(values.get<Complex>(at)), *step_dtype_);
    });
  }
  if (&op == &aten().sort && !is_stable_) track_ties(call);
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
  const Elements inherited(errors_of(source));
  update(errors, [&](Position at, double) { return error_at(inherited, at); });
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

/// Each element of a signal has its part in each of the result.
void ErrorTracker::track_transform(const Call& call) {
  Call on_errors(call.builder, call.op, call.args, call.results);
  on_errors.args[0] = errors_of(call.args[0].tensor());
  const Tensor& result = call.results[0].tensor();
  const double error = 2 * ulp(call.op.error.magnitude(call), result.dtype()) + call.op.error.magnitude(on_errors);
  update(errors_of(result), [&](Position, double) { return error; });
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

void ErrorTracker::allow_rounded_step(const Call& call) {
  const auto* result = call.results.empty() ? nullptr : call.results[0].get_if<Tensor>();
  if (result == nullptr || call.op.kind == OpKind::view || same(result->numel(), 0)) return;
  bool is_statistic = true;
  Value(call.args).for_each_tensor([&](const Tensor& tensor) {
    const bool counts = !is_exact(tensor.dtype()) && !same(tensor.numel(), 0);
    is_statistic = is_statistic && (!counts || statistics_.contains(errors_of(tensor).storage().get()));
  });
  const Tensor errors = errors_of(*result);
  if (is_statistic || call.op.kind == OpKind::reduction) {
    statistics_.insert(errors.storage().get());
    return;
  }
  statistics_.erase(errors.storage().get());
  const bool computes = call.op.kind != OpKind::move && call.op.kind != OpKind::copy && !call.op.mutates();
  if (!computes || !call.op.condition.empty() || !is_floating(result->dtype())) return;
  const Elements values(*result);
  update(errors, [&](Position at, double error) {
    const double size = magnitude(values.get<double>(at));
    return error > kComputed && size > 0 ? error + std::min(ulp(size, *accuracy_.rounds_steps_to) / 2, size) : error;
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
  // The zero that a sum of squares gives has an error only for underflow, which cannot take it out of a root's domain.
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
  // A complex number's error lies in a square, which has two diagonals.
  for (const Complex way : is_of_complex(call) ? std::vector<Complex>{{1, 1}, {1, -1}} : std::vector<Complex>{1}) {
    for (int corner = 0; corner < 1 << operands; ++corner)
      reach(at([&](const Tensor& tensor, int i) { return widened(tensor, (corner >> i & 1) == 0 ? -way : way); }));
  }
  // A pole or a kink at 0 lies between the corners.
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

/// Unless the call asks for a stable sort, equal values may come in any order.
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
  double atol = ulps >= kUlpsOfFunctions ? 2 * least_normal(result.dtype()) : 0;
  for (const BoundOverride& own : accuracy_.overrides) {
    if (own.op == op && (!own.rounds_each_step || own.ulps > 0 || own.atol > 0) &&
        own.dtype.value_or(result.dtype()) == result.dtype())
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
