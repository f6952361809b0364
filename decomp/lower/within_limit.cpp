#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "workarounds.h"

namespace primref {
namespace {

Args mapped(Args args, llvm::function_ref<Tensor(const Tensor&)> replace) {
  for (Value& arg : args) arg = arg.map(replace, [](const Size& symbol) { return symbol; });
  return args;
}

bool can_flatten(const Op& op) { return op.kind == OpKind::elementwise && !op.mutates(); }

bool has_alpha(const Call& call) {
  return (aten().add.has(call.op) || aten().sub.has(call.op)) && !call.arg<Scalar>(2).equals(1) &&
         call.args[1].get_if<Tensor>() != nullptr;
}

/// Half precision in float32, an elementwise op with one dim, and `alpha` as a product.
struct Restatement {
  bool widens;
  bool flattens;
  bool scales;

  /// Without a builder, only the dtypes and shapes are right.
  Args arguments(const Call& call, Builder* b) const {
    const Shape& shape = call.results.front().tensor().shape();
    Args args = mapped(call.args, [&](Tensor tensor) {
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

}  // namespace

Stage within_limit(const Call& call, const Target& target) {
  const Op& op = call.op;
  const bool copies = (op.kind == OpKind::copy && &op != &aten().clone) || op.kind == OpKind::view;
  if (call.results.empty() || call.results.front().get_if<Tensor>() == nullptr || copies) return {};
  for (const int choice : {1, 2, 4, 3, 5, 6, 7}) {
    const Restatement how{(choice & 1) != 0, (choice & 2) != 0, (choice & 4) != 0};
    if ((how.flattens && !can_flatten(op)) || (how.scales && !has_alpha(call))) continue;
    if (!target.excess(op, how.arguments(call, nullptr))) return how;
  }
  return {};
}

}  // namespace primref
