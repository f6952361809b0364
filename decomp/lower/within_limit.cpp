#include <primref/internal/named_ops.h>
#include <primref/meta/promotion.h>
#include <primref/prims/prims.h>

#include "operands.h"
#include "workarounds.h"

namespace primref {
namespace {

Args mapped(Args args, llvm::function_ref<Tensor(const Tensor&)> replace) {
  for (Value& arg : args) arg = arg.map(replace, [](const Size& symbol) { return symbol; });
  return args;
}

bool can_flatten(const Op& op) { return op.kind == OpKind::elementwise && !op.mutates(); }

bool can_scale(const Call& call) { return has_alpha(call.op, call.args) && call.args[1].get_if<Tensor>() != nullptr; }

/// The half-precision dtype to which an elementwise op converts its operands, if that is what it does.
std::optional<DType> half_dtype_of(const Call& call) {
  if (call.op.kind != OpKind::elementwise) return std::nullopt;
  Args operands;
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.op.holds_values(i)) operands.push_back(call.args[i]);
  }
  const DType dtype = result_type(operands);
  return is_half(dtype) ? std::optional(dtype) : std::nullopt;
}

/// Eager finds `x == 0.1` with the float16 nearest to 0.1, which float32 must be given too.
Args with_operands_rounded(const Call& call, DType half, Builder& b) {
  Args args = call.args;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!call.op.holds_values(i) || args[i].is_none() || stays_unrounded(call, i)) continue;
    const auto* tensor = args[i].get_if<Tensor>();
    args[i] = tensor != nullptr ? Value(cast(b, *tensor, half)) : Value(args[i].get<Scalar>().cast_to(half));
  }
  return args;
}

/// Whether a write would go to a float32 copy and be lost, as one to the running statistics of a batch norm would.
bool writes_beside_its_result(const Call& call) {
  const Op& op = call.op;
  const bool has_other_writes = op.signature.writes.size() > (op.mutates() ? 1 : 0) || !op.also_writes.empty();
  return has_other_writes && (op.writes_if == nullptr || op.writes_if(call.args));
}

/// Whether a result in float32, once rounded, is not the one in half precision.
bool depends_on_dtype(const Call& call) {
  const Op& op = call.op;
  return op.uses_addresses || op.aliasing != Aliasing::as_schema || op.is_form_of(aten().nextafter) ||
         op.is_form_of(aten().div_rounded) || (op.is_random != nullptr && op.is_random(call.args));
}

/// Only a ref's rule says which numbers it rounds, and what it puts for a float that is left out, as `nan_to_num` does.
bool has_numbers_that_widen(const Call& call) {
  const bool is_elementwise = call.op.kind == OpKind::elementwise;
  const DType dtype = half_dtype_of(call).value_or(call.results.front().tensor().dtype());
  if (!is_half(dtype)) return true;
  for (size_t i = 0; i < call.args.size(); ++i) {
    const bool is_float = is_elementwise && call.op.signature.parameters[i].type == Parameter::Type::real;
    if (is_float && call.args[i].is_none()) return false;
    const auto* number = is_float || call.op.holds_values(i) ? call.args[i].get_if<Scalar>() : nullptr;
    if (number == nullptr) continue;
    if (!number->is_concrete()) return false;
    if (!call.op.is_prim() && number->cast_to(dtype).as<double>() != number->as<double>()) return false;
  }
  return true;
}

/// Half precision in float32, an elementwise op with one dim, and `alpha` as a product.
struct Restatement {
  bool widens;
  bool flattens;
  bool scales;

  /// Without a builder, only the dtypes and shapes are right.
  Args arguments(const Call& call, Builder* b) const {
    const Shape& shape = call.results.front().tensor().shape();
    const std::optional<DType> half = widens && b != nullptr ? half_dtype_of(call) : std::nullopt;
    Args args = mapped(half ? with_operands_rounded(call, *half, *b) : call.args, [&](Tensor tensor) {
      const DType dtype = widens && is_half(tensor.dtype()) ? DType::float32 : tensor.dtype();
      // A tensor without dims has less say in the result's dtype, so it stays as it is.
      const bool is_flattened = flattens && tensor.rank() > 0;
      if (b == nullptr) return Tensor::fresh(dtype, is_flattened ? Shape{product(shape)} : tensor.shape());
      if (is_flattened) tensor = flatten(*b, expand(*b, tensor, shape));
      return cast(*b, tensor, dtype);
    });
    if (!scales) return args;
    const DType dtype = call.results.front().tensor().dtype();
    if (b != nullptr)
      args[1] = mul(*b, cast(*b, args[1].tensor(), widens ? accumulator(dtype) : dtype),
                    args[2].get<Scalar>().cast_to(dtype));
    args[2] = 1;
    return args;
  }

  void operator()(Call& call) const {
    Builder& b = call.builder;
    const Results results = b.call(call.op, arguments(call, &b));
    if (call.op.mutates()) return copy_(b, call.args[0].tensor(), results.front().tensor());
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor planned = call.results[i].tensor();
      const Tensor result = cast(b, results[i].tensor(), planned.dtype());
      call.results[i] = flattens ? view(b, result, planned.shape()) : result;
    }
  }
};

/// A ref may refuse float32 beside a `dtype` argument, or give other results for it, as `embedding_bag` does.
bool keeps_its_results(const Call& call, const Restatement& how) {
  if (call.op.is_prim() || how.flattens) return true;
  try {
    const Call restated(call.builder, call.op, how.arguments(call, nullptr));
    return std::ranges::equal(call.results, restated.results, [](const Value& was, const Value& now) {
      return was.get_if<Tensor>() == nullptr || possibly(equal_sizes(was.tensor().shape(), now.tensor().shape()));
    });
  } catch (const Error& error) {
    if (!error.is_refusal()) throw;
    return false;
  }
}

}  // namespace

Stage within_limit(const Call& call, const Target& target) {
  const Op& op = call.op;
  const bool copies = (op.kind == OpKind::copy && &op != &aten().clone) || op.kind == OpKind::view;
  if (call.results.empty() || call.results.front().get_if<Tensor>() == nullptr || copies) return {};
  const bool can_widen = !writes_beside_its_result(call) && !depends_on_dtype(call) && has_numbers_that_widen(call);
  for (const int choice : {1, 2, 4, 3, 5, 6, 7}) {
    const Restatement how{(choice & 1) != 0, (choice & 2) != 0, (choice & 4) != 0};
    if (how.widens && !can_widen) continue;
    // The result may have to be the operand itself.
    if (how.flattens && op.aliasing != Aliasing::as_schema) continue;
    if ((how.flattens && !can_flatten(op)) || (how.scales && !can_scale(call))) continue;
    if (!target.excess(op, how.arguments(call, nullptr)) && keeps_its_results(call, how)) return how;
  }
  return {};
}

}  // namespace primref
