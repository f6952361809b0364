// Products of narrow integers, which are summed in a wider dtype.
#include "elementwise/formula.h"
#include "families.h"

namespace primref {
namespace {

Tensor int_mm(const Term& self, const Term& mat2) {
  if ((self.dtype() != DType::int8 && self.dtype() != DType::uint8) || mat2.dtype() != DType::int8)
    fail("{} must be int8 or uint8, and {} int8", self, mat2);
  return self.to(DType::int32)("mm", mat2.to(DType::int32));
}

Tensor int8_weights(Builder& b, const Term& self, const Term& weight, const Term& scales) {
  if (accumulator(self.dtype()) != DType::float32 || weight.dtype() != DType::int8)
    fail("{} must be float32, float16 or bfloat16, and {} int8", self, weight);
  require_same_dtype(self, "scales", scales);
  require(b, equal_sizes(scales.shape(), weight.size(0)), "scales {} must have an element for each row of {}", scales,
          weight);
  return (self.wide()("mm", weight.to(DType::float32)("t")) * scales.wide()).to(self.dtype());
}

Tensor out_dtype(Builder& b, llvm::StringRef op, DType dtype, Args operands) {
  Args widest{Tensor::fresh(dtype, Size(1))};
  for (const Value& operand : operands) {
    if (operand.get_if<Tensor>() != nullptr) widest.push_back(operand);
  }
  const DType common = accumulator(result_type(widest));
  for (Value& operand : operands) {
    if (operand.get_if<Tensor>() != nullptr) operand = cast(b, operand.tensor(), common);
  }
  op.consume_front("torch.ops.");
  return cast(b, b(op, std::move(operands)), dtype);
}

}  // namespace

void define_integer_products(Registry& ops) {
  add_declared(ops, "_int_mm", "The product of 8-bit matrices, in int32.", int_mm);
  add_declared(ops, "_weight_int8pack_mm", "`self @ mat2.T * scales`, with an int8 `mat2`.", int8_weights);
  add_composite(ops, "higher_order::out_dtype(str op, ScalarType output_dtype, Any[] args) -> Tensor",
                "Calls an op on operands that are first made as wide as its result is to be.",
                [](Builder& b, std::string_view op, DType dtype, const Value& args) {
                  return out_dtype(b, op, dtype, args.get<Value::List>());
                });
}

}  // namespace primref
