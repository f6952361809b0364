// `clamp`, and `where` with numbers.
#include "families.h"

namespace primref {
namespace {

Tensor clamp_meta(Checker& m, const Tensor& self, const Value& low, const Value& high) {
  if (low.is_none() && high.is_none()) fail("min and max cannot both be None");
  const DType dtype = result_type({self, low, high});
  const bool is_one_tensor =
      (low.is_none() ? high : low).get_if<Tensor>() != nullptr && (low.is_none() || high.is_none());
  require_arithmetic(dtype, is_one_tensor ? Category::boolean : Category::integer, Category::floating);
  for (const Value* bound : {&low, &high}) {
    if (const auto* number = bound->get_if<Scalar>()) require_fits(m, "a bound", *number, dtype);
  }
  return pointwise_result(m, dtype, dtype, {self, low, high});
}

Tensor clamp(Builder& b, const Result& out, const Tensor& self, const Value& low, const Value& high) {
  const auto bound = [&](const Value& value) {
    return value.get_if<Tensor>() ? cast(b, value.tensor(), out.dtype()) : value;
  };
  Tensor x = cast(b, self, out.dtype());
  if (!low.is_none()) x = maximum(b, x, bound(low));
  return high.is_none() ? x : minimum(b, x, bound(high));
}

Tensor where_with_numbers(Builder& b, const Tensor& condition, const Value& self, const Value& other) {
  const DType dtype = result_type({self, other});
  const auto operand = [&](const Value& value) {
    return value.get_if<Tensor>() != nullptr ? cast(b, value.tensor(), dtype) : fill_value(b, value, dtype);
  };
  const Tensor if_true = operand(self);
  return where(b, condition, if_true, operand(other));
}

}  // namespace

void define_clamping(Registry& ops) {
  for (const char* signature : {"clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
                                "clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor"}) {
    add_in_place_form(ops, ops.add({.signature = signature,
                                    .doc = "Raises to `min`, then lowers to `max`.",
                                    .meta = clamp_meta,
                                    .rule = clamp,
                                    .kind = OpKind::elementwise,
                                    .range = among_operands}));
  }
  for (const char* signature : {"where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor",
                                "where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor",
                                "where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor"}) {
    add_composite(ops, {.signature = signature,
                        .doc = "`where` with numbers.",
                        .rule = where_with_numbers,
                        .kind = OpKind::elementwise,
                        .condition = "condition",
                        .range = among_operands});
  }
}

}  // namespace primref
