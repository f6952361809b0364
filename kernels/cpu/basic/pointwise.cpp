// The common pointwise prims on real dtypes.
#include <primref/core/elements.h>
#include <primref/meta/promotion.h>

#include "kernels.h"
#include "support/blocks.h"
#include "support/packed.h"

namespace primref::cpu {
namespace {

/// `out = f(x, y)`, where `out` is one block and `x` doesn't repeat.
template <class Out, class Work>
using Loop = void (*)(Out* out, Lines<Work> x, Lines<Work> y, int64_t lines, int64_t length);

template <class Function, class Out, class Work>
void binary_loop(Out* out, Lines<Work> x, Lines<Work> y, int64_t lines, int64_t length) {
  for (int64_t line = 0; line < lines; ++line, out += length) {
    const Work* first = x.data + line * x.pitch;
    const Work* second = y.data + line * y.pitch;
    if (y.repeats) {
      const Work number = *second;
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) out[i] = Function()(first[i], number);
    } else {
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) out[i] = Function()(first[i], second[i]);
    }
  }
}

template <class Out, class Work>
void map_blocks(const Tensor& out, const Tensor& x, const Tensor& y, Loop<Out, Work> loop) {
  const BlockAccess<Out> results(out);
  const BlockAccess<Work> left(x);
  const BlockAccess<Work> right(y);
  const auto map = [&](const Stretch& at) {
    Block<Out> room;
    Block<Work> left_room, right_room;
    Out* values = results.place(at, 0, room);
    const Lines<Work> first = at.strides[1] == 0 ? Lines<Work>{left.read(at, 1, left_room), at.length, false}
                                                 : left.read_lines(at, 1, left_room);
    loop(values, first, right.read_lines(at, 2, right_room), at.lines, at.length);
    results.write(at, 0, values);
  };
  for_each_block({out, x, y}, map, [&](const Stretch& at) {
    return results.is_direct(at, 0) && left.is_direct(at.strides[1]) && right.has_direct_lines(at, 2);
  });
}

template <class Function, class Work>
void unary_loop(Work* out, const Work* x, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = Function()(x[i]);
}

/// An operand as a tensor whose values are those that it has in `dtype`.
Tensor operand_in(Builder& b, const Value& operand, DType dtype) {
  if (const auto* number = operand.get_if<Scalar>()) return make_tensor(dtype, {}, *number);
  const Tensor& tensor = operand.tensor();
  // Reading into a working type converts as a cast would, unless `dtype` is narrower than that type.
  const bool is_read_right = is_real(tensor.dtype()) && size_of(dtype) >= 4;
  return tensor.dtype() == dtype || is_read_right ? tensor : b("_to_copy", {tensor, dtype});
}

/// Whether a single number beside a 16-bit float keeps float32's precision.
enum class Numbers : bool { rounded, widened };

DType promoted(const Call& call) { return result_type(llvm::ArrayRef<Value>(call.args).take_front(2)); }

struct Operands {
  Operands(const Call& call, Numbers numbers)
      : out(call.results[0].tensor()), common(out.dtype() == DType::boolean ? promoted(call) : out.dtype()) {
    const Value& other = call.args[1];
    const bool is_number = other.get_if<Scalar>() != nullptr || same(other.tensor().numel(), 1);
    x = operand_in(call.builder, call.args[0], common);
    y = operand_in(call.builder, other, numbers == Numbers::widened && is_number ? accumulator(common) : common);
  }

  Tensor out;
  DType common;
  Tensor x;
  Tensor y;
};

template <class Function, Numbers kNumbers = Numbers::rounded>
void binary_kernel(Call& call) {
  const Operands operands(call, kNumbers);
  with_working_type(operands.common, [&]<class Work>(Work) {
    if constexpr (std::is_invocable_v<Function, Work, Work>) {
      using Out = std::conditional_t<std::is_same_v<std::invoke_result_t<Function, Work, Work>, bool>, uint8_t, Work>;
      map_blocks<Out, Work>(operands.out, operands.x, operands.y, widest<Work, binary_loop<Function, Out, Work>>());
    }
  });
}

template <class Function>
void float_kernel(Call& call, const Result& out) {
  const Tensor x = operand_in(call.builder, call.args[0], out.dtype());
  if (out.dtype() == DType::float64) return map_elements<double>(out, x, unary_loop<Function, double>);
  map_elements<float>(out, x, widest<float, unary_loop<Function, float>>());
}

constexpr auto kPower = []<std::floating_point T>(T x, T y) { return functors::pow(x, y); };

/// The small powers that models use are products or roots.
void power_kernel(Call& call, const Result& out, const Value& /*self*/, const Scalar& exponent) {
  constexpr auto kSquare = [](auto x) { return x * x; };
  constexpr auto kCube = [](auto x) { return x * x * x; };
  constexpr auto kRoot = [](auto x) { return functors::sqrt(x); };
  constexpr auto kInverseRoot = []<class T>(T x) { return static_cast<T>(1 / functors::sqrt(static_cast<double>(x))); };
  // PyTorch takes no root for float16, which shows at -0 and at minus infinity.
  if (const auto power = exponent.as<double>(); std::abs(power) == 0.5 && out.dtype() != DType::float16)
    return power > 0 ? float_kernel<decltype(kRoot)>(call, out) : float_kernel<decltype(kInverseRoot)>(call, out);
  if (exponent.equals(2)) return float_kernel<decltype(kSquare)>(call, out);
  exponent.equals(3) ? float_kernel<decltype(kCube)>(call, out) : binary_kernel<decltype(kPower)>(call);
}

void inversion_kernel(const Result& out, const Tensor& self) {
  const Tensor ones = make_tensor(out.dtype(), {}, Scalar(-1));
  with_working_type(out.dtype(), [&]<class Work>(Work) {
    if constexpr (std::is_integral_v<Work>)
      map_blocks<Work, Work>(out, self, ones, binary_loop<std::bit_xor<Work>, Work, Work>);
  });
}

bool has_real_operands(const Call& call) { return is_real(promoted(call)); }
bool takes_floats(const Call& call) { return is_floating(call.args[0].tensor().dtype()); }
bool gives_floats(const Call& call) { return is_floating(call.results[0].tensor().dtype()); }

/// A sum of bools saturates, and an `alpha` takes part unrounded. The plain loop does both.
bool is_plain_sum(const Call& call) {
  return has_real_operands(call) && call.results[0].tensor().dtype() != DType::boolean && call.arg<Scalar>(2).equals(1);
}

template <Numbers kNumbers = Numbers::rounded, class Function>
void add_binary(AddKernel add, std::string_view name, Function /*function*/,
                bool (*accepts)(const Call&) = has_real_operands) {
  for (const char* overload : {"Tensor", "Scalar"}) {
    add(fmt::format("{}.{}", name, overload), {.run = binary_kernel<Function, kNumbers>, .accepts = accepts});
  }
}

template <class Function>
void add_float(AddKernel add, std::string_view name, Function /*function*/) {
  add(name, {.run = float_kernel<Function>, .accepts = gives_floats});
}

/// The same, with a vector loop for the dtypes that are computed in float32.
template <class Function>
void add_float(AddKernel add, std::string_view name, Function /*function*/, Curve curve) {
  const auto run = [curve, plain = Stage(float_kernel<Function>)](Call& call, const Result& out, const Value& self) {
    self.get_if<Tensor>() != nullptr&& works_in_float32(call) ? map_curve(curve, out, self.tensor()) : plain(call);
  };
  add(name, {.run = run, .accepts = gives_floats});
}

}  // namespace

void add_pointwise(AddKernel add) {
  add_binary(add, "add", kPlus, is_plain_sum);
  add_binary(
      add, "sub", [](auto x, auto y) { return functors::sub(x, y); }, is_plain_sum);
  add_binary<Numbers::widened>(add, "mul", kTimes);
  add_binary<Numbers::widened>(add, "div", []<std::floating_point T>(T x, T y) { return functors::div(x, y); });
  add("pow.Tensor_Scalar", {.run = power_kernel, .accepts = gives_floats});
  for (const char* op : {"pow.Tensor_Tensor", "pow.Scalar"})
    add(op, {.run = binary_kernel<decltype(kPower)>, .accepts = gives_floats});
  constexpr auto kAngle = []<std::floating_point T>(T y, T x) { return functors::atan2(y, x); };
  add("atan2", {.run = binary_kernel<decltype(kAngle)>});
  add("maximum", {.run = binary_kernel<decltype(kLarger)>, .accepts = has_real_operands});
  add("minimum", {.run = binary_kernel<decltype(kSmaller)>, .accepts = has_real_operands});

  add_binary(add, "eq", [](auto x, auto y) { return functors::eq(x, y); });
  add_binary(add, "ne", [](auto x, auto y) { return functors::ne(x, y); });
  add_binary(add, "lt", [](auto x, auto y) { return functors::lt(x, y); });
  add_binary(add, "le", [](auto x, auto y) { return functors::le(x, y); });
  add_binary(add, "gt", [](auto x, auto y) { return functors::gt(x, y); });
  add_binary(add, "ge", [](auto x, auto y) { return functors::ge(x, y); });
  add_binary(add, "bitwise_and", []<std::integral T>(T x, T y) { return functors::bitwise_and(x, y); });
  add_binary(add, "bitwise_or", []<std::integral T>(T x, T y) { return functors::bitwise_or(x, y); });
  add_binary(add, "bitwise_xor", []<std::integral T>(T x, T y) { return functors::bitwise_xor(x, y); });
  add("bitwise_not", {.run = inversion_kernel});

  add_float(add, "neg", [](auto x) { return functors::neg(x); });
  add_float(
      add, "exp", [](auto x) { return functors::exp(x); }, Curve::exp);
  add_float(add, "log", [](auto x) { return functors::log(x); });
  add_float(add, "sqrt", [](auto x) { return functors::sqrt(x); });
  add_float(add, "rsqrt", [](auto x) { return 1 / functors::sqrt(x); });
  add_float(
      add, "expm1", [](auto x) { return functors::expm1(x); }, Curve::expm1);
  add_float(add, "log1p", [](auto x) { return functors::log1p(x); });
  add_float(add, "floor", [](auto x) { return functors::floor(x); });
  add_float(add, "sin", [](auto x) { return functors::sin(x); });
  add_float(add, "cos", [](auto x) { return functors::cos(x); });
  add("abs", {.run = float_kernel<decltype([](auto x) { return functors::abs(x); })>, .accepts = takes_floats});
  add_float(
      add, "tanh", [](auto x) { return functors::tanh(x); }, Curve::tanh);
  add_float(
      add, "erf", [](auto x) { return functors::erf(x); }, Curve::erf);
}

}  // namespace primref::cpu
