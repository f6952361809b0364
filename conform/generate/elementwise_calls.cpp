// Calls of the elementwise ops whose numbers or operands have a narrower domain than their types.
#include "calls.h"

namespace primref {
namespace {

/// Slopes, scales and thresholds.
Args activation(Draw& d, const Op& op) {
  const Ints shape = d.shape(0, 4);
  Args args{d.target(shape, d.floating())};
  for (int64_t left = d.between(0, std::ssize(op.signature.parameters) - 1); left > 0; --left)
    args.emplace_back(d.slips() ? Scalar(Complex(1, 2)) : d.one_of<Scalar>({1, 2, 0.5, 0.3, -1.5}));
  return args;
}

Args prelu(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape(0, 4);
  const Tensor self = d.image(shape, d.floating());
  const Ints slopes = d.near(shape.size() > 1 && d.chance(0.6) ? Ints{shape[1]} : Ints(d.between(0, 1), 1));
  return {self, d.tensor(slopes, d.like(self.dtype()))};
}

Args power(Draw& d, const Op& op) {
  if (op.signature.parameters[1].type == Parameter::Type::tensor || d.chance(0.3)) return by_signature(d, op);
  // PyTorch has a kernel of its own for each of these.
  return by_signature(d, op, {{"exponent", d.one_of<Scalar>({0, 1, 2, 3, -1, -2, 0.5, -0.5, 2.0})}});
}

Args shift(Draw& d, const Op& op) {
  const Ints shape = d.shape();
  const Tensor self = d.target(shape, d.dtype(Category::integer, Category::integer));
  const auto count = [&] { return Scalar(d.one_of({0, 1, 2, 3, 7, 8, 15, 31, 32, 62, 63, 64, -1})); };
  if (op.signature.parameters[1].type != Parameter::Type::tensor) return {self, count()};
  const DType dtype = d.like(self.dtype());
  return {self, d.filled(d.narrower(shape), dtype, true, count)};
}

Args dropout(Draw& d, const Op& op) {
  // In training, dropout is random unless p is 0 or 1.
  const bool trains = d.chance(0.5);
  const double p = d.slips() ? 1.5 : trains ? d.one_of({0.0, 1.0}) : d.one_of({0.0, 0.3, 1.0});
  return by_signature(d, op, {{"p", p}, {"train", trains}});
}

Args nan_to_num(Draw& d, const Op& op) {
  const auto stand_in = [&] { return d.one_of<Value>({{}, 1.5, -7.0, 1e6, HUGE_VAL}); };
  return by_signature(d, op, {{"nan", stand_in()}, {"posinf", stand_in()}, {"neginf", stand_in()}});
}

/// One element, and a message if the op takes one.
Args single_value(Draw& d, const Op& op) {
  const Ints shape = d.near(Ints(d.between(0, 2), 1));
  const Tensor self =
      d.tensor(shape, d.dtype(Category::boolean, op.is_assert() ? Category::complex : Category::floating));
  const bool takes_tensor = op.signature.parameters[0].type == Parameter::Type::tensor;
  return by_signature(d, op, {{"self", takes_tensor ? Value(self) : Value(d.chance(0.7))}});
}

Args size_constraint(Draw& d, const Op& /*op*/) {
  return {d.between(-1, 5), d.one_of<Value>({{}, 0, 1}), d.one_of<Value>({{}, 4})};
}

Args metadata(Draw& d, const Op& /*op*/) {
  const Ints shape = d.shape();
  const Tensor self = d.tensor(shape, d.dtype());
  return {self, d.near(shape), d.chance(0.5) ? Value(self.strides()) : Value(), d.like(self.dtype())};
}

}  // namespace

DrawArguments elementwise_arguments(const Op& op) {
  const std::string_view family = op.family();
  return llvm::StringSwitch<DrawArguments>(family)
      .Cases("leaky_relu", "celu", "elu", "softplus", "hardshrink", "softshrink", activation)
      .Case("prelu", prelu)
      .Case("pow", power)
      .Cases("bitwise_left_shift", "bitwise_right_shift", "__lshift__", "__rshift__", shift)
      .Cases("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", "native_dropout", dropout)
      .Case("nan_to_num", nan_to_num)
      .Cases("_assert_async", "_assert_scalar", "_local_scalar_dense", "item", single_value)
      .Cases("sym_constrain_range", "sym_constrain_range_for_size", size_constraint)
      .Case("_assert_tensor_metadata", metadata)
      .Default(nullptr);
}

}  // namespace primref
