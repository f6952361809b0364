// Keeps an error beside each element, and hands each prim to the tracker of its kind. Moves and conversions are here.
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
  if (is_sparse(errors)) return;  // `tensor` is an argument that is only read.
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
    // An integer result is truncated from a float that may have been rounded up or down.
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
  // With a mask, these loops call the same op again on the mask's positions, and that inner call is tracked.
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
    if (call.op.holds_values(i)) args[i] = args[i].map([&](const Tensor& tensor) { return errors_of(tensor); });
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
  // PyTorch converts by way of float32, and so rounds twice. The same bound covers a backend that rounds once.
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

/// Every element of the signal contributes to every element of the result, so all get the same error.
void ErrorTracker::track_transform(const Call& call) {
  Call on_errors(call.builder, call.op, call.args, call.results);
  on_errors.args[0] = errors_of(call.args[0].tensor());
  const Tensor& result = call.results[0].tensor();
  const double error = 2 * ulp(call.op.error.magnitude(call), result.dtype()) + call.op.error.magnitude(on_errors);
  update(errors_of(result), [&](Position, double) { return error; });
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
