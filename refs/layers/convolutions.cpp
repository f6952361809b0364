// The named forms of `convolution`, which also take unbatched and complex inputs.
#include <primref/prims/convolution.h>

#include "families.h"

namespace primref {
namespace {

/// `args` are those of `convolution`. A complex one is four real ones.
Tensor convolve_complex(Builder& b, Args args) {
  const Tensor input = args[0].tensor();
  const Tensor weight = args[1].tensor();
  const auto bias = unpack<Tensor>(std::exchange(args[2], {}));
  require_same_dtype(input, "weight", weight);
  if (bias) require_same_dtype(input, "bias", bias);
  const auto parts = [&](const Tensor& z) {
    return z ? std::array{cast(b, z, real_dtype(z.dtype())), cast(b, mul(b, z, Complex(0, -1)), real_dtype(z.dtype()))}
             : std::array<Tensor, 2>();
  };
  const auto x = parts(input);
  const auto w = parts(weight);
  const auto shift = parts(bias);
  const auto term = [&](const Tensor& from, const Tensor& filter, const Tensor& added) {
    args[0] = from;
    args[1] = filter;
    args[2] = added;
    return b("convolution", args);
  };
  const Tensor real = sub(b, term(x[0], w[0], shift[0]), term(x[1], w[1], {}));
  const Tensor imaginary = add(b, term(x[0], w[1], shift[1]), term(x[1], w[0], {}));
  return add(b, real, mul(b, imaginary, Complex(0, 1)));
}

Tensor convolve(Builder& b, int64_t axes, Args args) {
  const Tensor input = args[0].tensor();
  const bool is_batched = input.rank() == axes + 2;
  if (!is_batched && input.rank() != axes + 1) fail("input {} must have {} or {} dims", input, axes + 1, axes + 2);
  if (!is_batched) args[0] = unsqueeze(b, input, 0);
  const Tensor result =
      is_complex(input.dtype()) ? convolve_complex(b, std::move(args)) : b("convolution", std::move(args));
  return is_batched ? result : select(b, result, 0, 0);
}

/// For a call of `conv1d` and its like, whose input and padding have been worked out.
Tensor forward(Call& call, int64_t axes, const Tensor& input, const Value& padding) {
  const Args& args = call.args;
  return convolve(call.builder, axes, {input, args[1], args[2], args[3], padding, args[5], false, Ints(axes), args[6]});
}

Tensor with_named_padding(Call& call, int64_t axes) {
  const auto input = call.arg<Tensor>(0);
  const auto weight = call.arg<Tensor>(1);
  const auto padding = call.arg<std::string_view>(4);
  if (padding == "valid") return forward(call, axes, input, Ints(axes));
  if (padding != "same") fail("padding is '{}', but must be valid or same", padding);
  if (weight.rank() != axes + 2) fail("weight {} must have {} dims", weight, axes + 2);
  const Ints stride = for_each_axis("stride", call.arg<Ints>(3), axes);
  if (stride != Ints(axes, 1)) fail("padding 'same' needs a stride of 1, not [{}]", joined(stride));
  const Ints dilation = for_each_axis("dilation", call.arg<Ints>(5), axes);
  // Where the two sides differ, the far one has an element more.
  Shape both_sides;
  Shape extra;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Size total = (weight.size(axis + 2) - 1) * dilation[axis];
    both_sides.push_back(floor_div(total, 2));
    extra.insert(extra.begin(), {0, mod(total, 2)});
  }
  const bool is_even = same(extra, Shape(extra.size(), 0));
  return forward(call, axes, is_even ? input : call.builder("constant_pad_nd", {input, extra}), both_sides);
}

void add_convolutions(Registry& ops, int64_t axes) {
  const std::string doc = fmt::format("`convolution` over {}; the batch dim is optional.", counted(axes, "dim"));
  const auto signature = [&](std::string_view overload, std::string_view padding) {
    return fmt::format(
        "conv{0}d{1}(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{0}] stride=1, {2}, "
        "SymInt[{0}] dilation=1, SymInt groups=1) -> Tensor",
        axes, overload, padding);
  };
  add_composite(ops,
                {
                    .signature = signature("", fmt::format("SymInt[{}] padding=0", axes)),
                    .doc = doc,
                    .rule = [=](Call& call, const Tensor& input) { return forward(call, axes, input, call.args[4]); },
                });
  add_composite(ops, {
                         .signature = signature(".padding", R"(str padding="valid")"),
                         .doc = doc,
                         .rule = [=](Call& call) { return with_named_padding(call, axes); },
                     });
  const auto transposed = [=](Call& call) {
    const Args& args = call.args;
    return convolve(call.builder, axes, {args[0], args[1], args[2], args[3], args[4], args[7], true, args[5], args[6]});
  };
  add_composite(ops,
                {
                    .signature = fmt::format(
                        "conv_transpose{0}d{1}(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{0}] stride=1, "
                        "SymInt[{0}] padding=0, SymInt[{0}] output_padding=0, SymInt groups=1, "
                        "SymInt[{0}] dilation=1) -> Tensor",
                        axes, axes == 1 ? "" : ".input"),
                    .doc = "A transposed " + doc,
                    .rule = transposed,
                });
}

}  // namespace

void define_convolutions(Registry& ops) {
  for (const int64_t axes : {1, 2, 3}) add_convolutions(ops, axes);
}

}  // namespace primref
