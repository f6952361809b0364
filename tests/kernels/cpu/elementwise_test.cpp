#include <primref/prims/random.h>
#include <primref/refs/refs.h>

#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

TEST_CASE("cpu: conversions of complex, float8 and wide unsigned dtypes", "[cpu]") {
  Inputs in;
  for (const DType rare :
       {complex64, complex128, float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e8m0fnu, uint16, uint32}) {
    const Tensor values = cast(in.b, in.special_values(is_exact(rare) ? int64 : complex128, {203}), rare);
    for (const DType usual : {boolean, int32, bfloat16, float32, complex64}) {
      check_close("_to_copy", {values, usual}, 0);
      check_close("_to_copy", {every_other(in.fractions(usual, {134})), rare}, 0);
    }
  }
  for (const DType narrow : {int8, uint8, int32, float16}) check_exact("_to_copy", {in.bits(float32, {5003}), narrow});
  check_exact("clone", {transpose(in.b, in.bits(float32, {301, 259}), 0, 1), MemoryFormat::contiguous_format});
}

TEST_CASE("cpu: complex arithmetic, and sums with a factor", "[cpu]") {
  Inputs in;
  for (const DType dtype : {complex64, complex128}) {
    const Tensor x = in.whole_numbers(dtype, {3, 67});
    const Tensor y = in.whole_numbers(dtype, {67});
    for (const char* op : {"add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor", "eq.Tensor"})
      check_close(op, {x, y}, 1e-6);
    for (const char* op : {"neg", "abs", "exp", "sqrt"}) check_close(op, {x}, 1e-5);
    check_close("sum.dim_IntList", {x, Ints{1}}, 0);
    check_close("cumsum", {x, 0}, 0);
  }
  check_close("mul.Tensor", {in.fractions(complex64, {30'011}), in.fractions(complex64, {30'011})}, 1e-6);
  for (const DType dtype : {uint8, int16, int64, bfloat16, float32, complex64}) {
    for (const char* op : {"add.Tensor", "sub.Tensor"})
      check_close(op, {in.whole_numbers(dtype, {131}), in.whole_numbers(dtype, {131}), 3}, 0);
  }
  check_exact("add.Tensor", {in.mask({131}, 0.5), in.mask({131}, 0.5)});
}

TEST_CASE("cpu: rounded quotients, remainders and shifts", "[cpu]") {
  Inputs in;
  for (const DType dtype : {uint8, int8, int32, int64, float32, float64}) {
    const Tensor x = cat(in.b, {in.special_values(dtype, {150}), in.whole_numbers(dtype, {51})}, 0);
    const Tensor drawn = in.fractions(dtype, {201});
    const Tensor y = where(in.b, eq(in.b, drawn, 0), 5, drawn);
    for (const char* mode : {"floor", "trunc"}) check_close("div.Tensor_mode", {x, y, mode}, 0);
    check_close("remainder.Tensor", {x, y}, 0);
    if (!is_exact(dtype)) continue;
    check_refused("remainder.Tensor", {x, drawn});
    for (const char* side : {"left", "right"}) {
      check_exact(fmt::format("bitwise_{}_shift.Tensor", side), {x, in.ids(dtype, {201}, 70, Spread::with_negatives)});
      check_exact(fmt::format("bitwise_{}_shift.Tensor_Scalar", side), {x, 3});
    }
  }
}

TEST_CASE("cpu: rounding and bounds, also in place", "[cpu]") {
  Inputs in;
  for (const DType dtype : {int16, bfloat16, float32, float64}) {
    const Tensor x = in.special_values(dtype, {3, 67});
    const Tensor halves = cast(in.b, mul(in.b, in.whole_numbers(float32, {67}), 0.5), dtype);
    for (const char* op : {"round", "ceil", "trunc", "floor", "relu", "relu_"}) {
      for (const Tensor& values : {x, halves}) check_close(op, {values}, 0);
    }
    for (const char* op : {"clamp", "clamp_", "hardtanh_"}) check_close(op, {x, -1, 1}, 0);
    check_close("clamp", {x, {}, 1}, 0);
    if (!is_exact(dtype)) check_close("clamp", {x, 0, NAN}, 0);
    check_close("add_.Tensor", {transpose(in.b, x, 0, 1), in.whole_numbers(dtype, {3})}, 0);
  }
}

TEST_CASE("cpu: odd functions keep the sign of a zero", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64}) {
    for (const char* op :
         {"sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "log1p", "expm1", "round", "ceil"})
      check_exact(op, {full(in.b, Size(19), -0.0, dtype)});
  }
}

TEST_CASE("cpu: transcendental functions stay within a few ulps of the C library's", "[cpu]") {
  using Function = long double (*)(long double);
  const std::vector<std::pair<const char*, Function>> functions{
      {"exp2", std::exp2},   {"tan", std::tan},     {"asin", std::asin}, {"acos", std::acos},
      {"atan", std::atan},   {"sinh", std::sinh},   {"cosh", std::cosh}, {"asinh", std::asinh},
      {"acosh", std::acosh}, {"atanh", std::atanh}, {"erfc", std::erfc}, {"expm1", std::expm1}};
  Inputs in;
  // Numbers of every size, and those on both sides of 1.
  const Tensor sizes = in.b("exp", {in.b("arange.start_step", {-100.0, 88.0, 0.37, float64})});
  const Tensor positive = cat(in.b, {sizes, add(in.b, sizes, 1), in.b("rsub.Scalar", {sizes, 1})}, 0);
  const Tensor all = cat(in.b, {positive, mul(in.b, positive, -1), in.special_values(float64, {200})}, 0);
  for (const auto& [dtype, ulp] : {std::pair(float32, 0x1p-23), std::pair(float64, 0x1p-52)}) {
    const Tensor x = cast(in.b, all, dtype);
    const std::vector<double> operands = values_of<double>(x);
    in_each_setting([&, dtype = dtype, ulp = ulp](Builder& b) {
      for (const auto& [op, function] : functions) {
        const std::vector<double> actual = values_of<double>(b(op, {x}));
        for (size_t i = 0; i < actual.size(); ++i) {
          const auto exact = static_cast<double>(function(operands[i]));
          const double wanted = dtype == float32 ? static_cast<float>(exact) : exact;
          const bool is_same = actual[i] == wanted || (std::isnan(actual[i]) && std::isnan(wanted));
          if (!is_same &&
              !(std::isfinite(wanted) && std::fabs(actual[i] - wanted) <= 4 * ulp * std::fabs(wanted) + 0x1p-149))
            FAIL(fmt::format("{}({}) in {} is {}, not {}", op, operands[i], dtype, actual[i], wanted));
        }
      }
    });
  }
}

TEST_CASE("cpu: small formulas and remainders give what their rules give", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float16, bfloat16}) {
    const Tensor x = in.special_values(dtype, {3001});
    const Tensor y = in.special_values(dtype, {3001});
    for (const char* op : {"sigmoid_backward", "tanh_backward"}) check_close(op, {x, y}, 0);
    for (const char* op : {"fmod.Tensor", "remainder.Tensor"}) check_close(op, {in.bits(dtype, {3001}), y}, 0);
    for (const double weight : {0.3, 0.9}) check_close("lerp.Scalar", {x, y, weight}, 0);
    check_close("lerp.Tensor", {x, y, in.special_values(dtype, {2, 3001})}, 0);
    check_close("prelu", {in.special_values(dtype, {3, 5, 67}), in.fractions(dtype, {5})}, 0);
    check_close("threshold_backward", {x, y, 0.1}, 0);
    check_close("nan_to_num", {x, 0.1, {}, -7.0}, 0);
  }
}

TEST_CASE("cpu: exp2 of a whole number is exact, down to the subnormal numbers", "[cpu]") {
  Inputs in;
  check_exact("exp2", {in.b("arange.start_step", {-160, 140, 1, float32})});
}

TEST_CASE("cpu: erfinv in float32 is within an ulp of the rule's float64", "[cpu]") {
  Inputs in;
  const Tensor small = in.b("exp", {in.b("arange.start_step", {-40.0, 0.1, 0.05, float32})});
  const Tensor x = cat(in.b, {small, sub(in.b, small, 1), in.special_values(float32, {200})}, 0);
  const std::vector<double> exact = values_of<double>(in.b("erfinv", {cast(in.b, x, float64)}));
  in_each_setting([&](Builder& b) {
    const auto is_near = [](double actual, double wanted) {
      return actual == wanted || (std::isnan(actual) && std::isnan(wanted)) ||
             std::fabs(actual / wanted - 1) <= 0x1p-23;
    };
    CHECK(std::ranges::equal(values_of<double>(b("erfinv", {x})), exact, is_near));
  });
}

TEST_CASE("cpu: log10 of the subnormal number nearest to a power of 10 is no whole number", "[cpu]") {
  Inputs in;
  for (const auto& [dtype, x] : {std::pair<DType, double>(float32, 1e-44F), std::pair(float64, 1e-322)}) {
    const Tensor operand = full(in.b, Size(3), x, dtype);
    CHECK(std::fabs(values_of<double>(in.b("log10", {operand})).front() - std::log10(x)) < 1e-4);
    check_close("log10", {operand}, 1e-5);
  }
}

TEST_CASE("cpu: simple activations", "[cpu]") {
  Inputs in;
  const Tensor x = mul(in.b, in.special_values(float32, {301}), 2);
  for (const char* op : {"leaky_relu", "leaky_relu_", "hardsigmoid", "hardswish", "sign"}) check_close(op, {x}, 1e-6);
}

TEST_CASE("cpu: random draws are the reference's", "[cpu]") {
  for (const DType dtype : {bfloat16, float16, float32, float64}) {
    const auto drawn = [&](Backend& on) {
      const RandomStream stream(7);
      EagerBuilder b(on);
      const Args args{Ints{3, 701}, dtype};
      return values_of<double>(cat(b, {b("rand", args), b("randn", args)}, 0));
    };
    CHECK((drawn(backend()) == drawn(reference_backend())));
  }
}

TEST_CASE("cpu: a large call of a ref runs fused, and its graph serves only calls like it", "[cpu]") {
  Inputs in;
  EagerBuilder fused(backend());
  fused.fusion.block_bytes = 256;
  const Tensor x = in.fractions(float32, {61, 61});
  for (const Tensor& operand : {x, transpose(in.b, x, 0, 1), slice(in.b, x, 0, 1, 61), slice(in.b, x, 0, 0, 60)}) {
    for (const double bound : {0.25, 0.5}) {
      Call call(fused, builtin_ops().at("hardshrink"), {operand, bound});
      REQUIRE(backend().run_fused(call, fused.fusion));
      const Tensor expected = in.b("hardshrink", {operand, bound});
      CHECK(has_strides(call.results[0].tensor(), expected.strides()));
      CHECK((values_of<double>(call.results[0].tensor()) == values_of<double>(expected)));
    }
  }
  const Args by_zero{in.whole_numbers(int64, {61, 61}), in.whole_numbers(int64, {61, 61})};
  CHECK(error_of([&] { fused("fmod.Tensor", by_zero); }) == error_of([&] { in.b("fmod.Tensor", by_zero); }));
}

}  // namespace primref::cpu::testing
