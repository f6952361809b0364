// Calls of the ops that take lists of tensors side by side.
#include "calls.h"
#include "check/memory.h"

namespace primref {
namespace {

using Type = Parameter::Type;

/// The tensors at one position of the lists share a shape, and now and then have a dtype of their own.
Args foreach (Draw& d, const Op& op) {
  const llvm::ArrayRef<Parameter> parameters = op.signature.parameters;
  const bool has_numbers = llvm::any_of(parameters, [](const Parameter& each) { return each.type == Type::scalar; });
  if (has_numbers) d.tame();
  const bool multiplies = op.family() == "_foreach_mm";
  const Category lowest = multiplies ? Category::integer : Category::boolean;
  const DType usual = d.chance(0.6) ? d.floating() : d.dtype(lowest);
  const int64_t count = d.slips() ? 0 : d.between(1, 3);
  std::vector<Value::List> lists(parameters.size());
  for (int64_t item = 0; item < count; ++item) {
    const Ints shape = multiplies ? d.shape(2, 2) : d.shape();
    const DType dtype = d.chance(0.15) ? d.dtype(lowest) : usual;
    bool is_first = true;
    for (const auto& [parameter, list] : llvm::zip(parameters, lists)) {
      if (!parameter.is_list || (item > 0 && d.slips() && d.chance(0.3))) continue;
      if (parameter.type == Type::scalar) {
        list.emplace_back(d.number(dtype));
      } else if (std::exchange(is_first, false)) {
        list.emplace_back(parameter.is_written ? d.target(shape, dtype) : d.tensor(shape, dtype));
      } else {
        list.emplace_back(d.tensor(multiplies ? Ints{shape[1], d.small_size()} : d.narrower(shape), d.like(dtype)));
      }
    }
  }
  Kwargs chosen;
  for (const auto& [parameter, list] : llvm::zip(parameters, lists)) {
    if (parameter.is_list) {
      chosen.emplace_back(parameter.name, list);
    } else if (parameter.name == "ord") {
      chosen.emplace_back(parameter.name, d.one_of<Scalar>({2, 2, 1, 0, 3, 0.5, -1, HUGE_VAL}));
    } else if (parameter.type == Type::scalar && d.chance(0.8)) {
      chosen.emplace_back(parameter.name, d.number(usual));
    } else if (parameter.type == Type::tensor) {
      const Ints shape = d.near(parameter.name == "scalars" ? Ints{count} : Ints());
      chosen.emplace_back(parameter.name, contiguous_copy(d.tensor(shape, d.like(usual))));
    }
  }
  return by_signature(d, op, chosen);
}

Tensor single(DType dtype, const Scalar& number) { return make_tensor(dtype, {}, {number}); }

/// PyTorch reads each tensor as if it were contiguous, and checks little.
Args optimizer(Draw& d, const Op& op) {
  d.be_careful();
  const DType dtype = d.floating();
  std::vector<Ints> shapes(d.between(1, 2));
  for (Ints& shape : shapes) shape = d.shape();
  const auto list = [&](bool is_used, double low, double high) {
    Tensors tensors;
    for (const Ints& shape : is_used ? shapes : std::vector<Ints>())
      tensors.push_back(contiguous_copy(d.within(shape, dtype, low, high)));
    return tensors;
  };
  Tensors steps(shapes.size());
  for (Tensor& count : steps) count = single(DType::float32, d.one_of({1, 2, 1000}));
  const bool keeps_largest = d.chance(0.5);
  const double momentum = d.one_of({0.0, 0.9});
  const double rate = d.one_of({0.5, 0.01});
  return by_signature(d, op,
                      {{"self", list(true, -2, 2)},
                       {"grads", list(true, -2, 2)},
                       {"exp_avgs", list(true, -2, 2)},
                       {"exp_avg_sqs", list(true, 0, 4)},
                       {"max_exp_avg_sqs", list(keeps_largest, 0, 4)},
                       {"momentum_buffer_list", list(momentum != 0, -2, 2)},
                       {"state_sums", list(true, 0, 4)},
                       {"state_steps", steps},
                       {"lr", op.signature.overload.empty() ? Value(rate) : Value(single(DType::float32, rate))},
                       {"beta1", d.one_of({0.9, 0.25})},
                       {"beta2", d.one_of({0.999, 0.5})},
                       {"weight_decay", d.one_of({0.0, 0.1})},
                       {"momentum", momentum},
                       {"amsgrad", keeps_largest},
                       {"grad_scale", d.chance(0.3) ? Value(single(DType::float32, 4)) : Value()},
                       {"found_inf", d.chance(0.3) ? Value(single(DType::float32, d.between(0, 1))) : Value()}});
}

Args unscale(Draw& d, const Op& /*op*/) {
  d.be_careful();
  const DType dtype = d.floating();
  Tensors grads(d.between(1, 3));
  for (Tensor& grad : grads) grad = d.target(d.shape(), dtype);
  return {grads, single(DType::float32, d.chance(0.2) ? 1 : 0), single(DType::float32, d.one_of({1.0, 0.25, 0.3}))};
}

Args update_scale(Draw& d, const Op& /*op*/) {
  return {single(d.like(DType::float32), d.one_of({65536.0, 0.3, 3e38})),
          single(d.like(DType::int32), d.between(0, 2)),
          single(d.like(DType::float32), d.chance(0.3) ? 1 : 0),
          d.one_of({2.0, 1.1}),
          d.one_of({0.5, 0.9}),
          d.between(1, 3)};
}

}  // namespace

DrawArguments list_arguments(const Op& op) {
  if (op.family().starts_with("_foreach_")) return foreach;
  return llvm::StringSwitch<DrawArguments>(op.family())
      .Cases("_fused_adam", "_fused_adamw", "_fused_sgd", "_fused_adagrad", optimizer)
      .Case("_amp_foreach_non_finite_check_and_unscale", unscale)
      .Case("_amp_update_scale", update_scale)
      .Default(nullptr);
}

}  // namespace primref
