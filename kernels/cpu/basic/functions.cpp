// Functions of one element.
#include "maps.h"
#include "simd/bounded_curves.h"

namespace primref::cpu {
namespace {

/// Vector loops that stand in for a functor.
struct VectorLoops {
  std::optional<Curve> floats;
  std::optional<BoundedCurve> bounded_floats;
  std::optional<BoundedCurve> doubles;
};

template <class Work>
void map_bounded(BoundedCurve curve, const Tensor& out, const Tensor& x) {
  map_elements<Work>(
      out, x, [curve](Work* to, const Work* from, int64_t count) { apply_curve(curve, to, from, count); },
      Effort::heavy);
}

template <Vectors kVectors = Vectors::yes, class Function>
void add_unary(AddKernel add, std::string_view name, Function function, VectorLoops loops = {}) {
  const auto run = [=](Builder& b, const Result& out, const Value& self) {
    const Tensor x = operand_in(b, self, out.dtype());
    const DType work = accumulator(out.dtype());
    if (work == DType::float32 && loops.floats) return map_curve(*loops.floats, out, x);
    if (work == DType::float32 && loops.bounded_floats) return map_bounded<float>(*loops.bounded_floats, out, x);
    if (work == DType::float64 && loops.doubles) return map_bounded<double>(*loops.doubles, out, x);
    map_each<kVectors>(out, x, function);
  };
  add(name, {.run = run, .accepts = gives_arithmetic});
}

template <class Function>
void add_rounding(AddKernel add, std::string_view name, Function function) {
  const auto run = [=](Builder& b, const Result& out, const Value& self) {
    const Tensor x = operand_in(b, self, out.dtype());
    is_exact(out.dtype()) ? map_each(out, x, []<std::integral T>(T whole) { return whole; })
                          : map_each(out, x, function);
  };
  add(name, {.run = run, .accepts = gives_arithmetic});
}

/// The squares of floats neither overflow nor vanish in double.
void float_lengths(float* out, const Complex64* z, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const double x = z[i].real;
    const double y = z[i].imag;
    const double length = std::sqrt(x * x + y * y);
    out[i] = static_cast<float>(std::fabs(x) == HUGE_VAL || std::fabs(y) == HUGE_VAL ? HUGE_VAL : length);
  }
}

void double_lengths(double* out, const Complex128* z, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = functors::abs(z[i]);
}

void abs_kernel(const Result& out, const Tensor& self) {
  if (self.dtype() == DType::complex64)
    return map_elements<float, Complex64>(out, self, widest<float, float_lengths>(), Effort::heavy);
  if (self.dtype() == DType::complex128)
    return map_elements<double, Complex128>(out, self, double_lengths, Effort::heavy);
  map_each(out, self, []<Real T>(T x) { return functors::abs(x); });
}

}  // namespace

void add_functions(AddKernel add) {
  add_unary(add, "neg", [](auto x) { return functors::neg(x); });
  add("abs",
      {.run = abs_kernel, .accepts = [](const Call& call) { return has_arithmetic(call.args[0].tensor().dtype()); }});
  add_rounding(add, "floor", []<std::floating_point T>(T x) { return std::floor(x); });
  add_rounding(add, "ceil", []<std::floating_point T>(T x) { return std::ceil(x); });
  add_rounding(add, "trunc", []<std::floating_point T>(T x) { return std::trunc(x); });
  add_rounding(add, "round", []<std::floating_point T>(T x) { return std::rint(x); });
  add_unary(add, "sqrt", []<Inexact T>(T x) { return functors::sqrt(x); });
  constexpr auto kInverseRoot = []<std::floating_point T>(T x) { return 1 / functors::sqrt(x); };
  add("rsqrt", {.run = [=](Builder& b, const Result& out,
                           const Value& self) { map_each(out, operand_in(b, self, out.dtype()), kInverseRoot); },
                .accepts = gives_floats});

  const auto add_curve = [&](std::string_view name, VectorLoops loops, auto function) {
    add_unary<Vectors::no>(add, name, function, loops);
  };
  using enum BoundedCurve;
  add_curve("exp", {.floats = Curve::exp, .doubles = exp}, []<Inexact T>(T x) { return functors::exp(x); });
  add_curve("expm1", {.floats = Curve::expm1, .doubles = expm1}, []<Inexact T>(T x) { return functors::expm1(x); });
  add_curve("tanh", {.floats = Curve::tanh, .doubles = tanh}, []<Inexact T>(T x) { return functors::tanh(x); });
  add_curve("erf", {.floats = Curve::erf}, []<std::floating_point T>(T x) { return functors::erf(x); });
  add_curve("log", {.bounded_floats = log, .doubles = log}, []<Inexact T>(T x) { return functors::log(x); });
  add_curve("log1p", {.bounded_floats = log1p, .doubles = log1p}, []<Inexact T>(T x) { return functors::log1p(x); });
  add_curve("sin", {.bounded_floats = sin, .doubles = sin}, []<Inexact T>(T x) { return functors::sin(x); });
  add_curve("cos", {.bounded_floats = cos, .doubles = cos}, []<Inexact T>(T x) { return functors::cos(x); });

  // The rules of these refs take several functions each. They still serve complex numbers.
  const auto add_ref = [&](std::string_view name, BoundedCurve curve, bool (*accepts)(const Call&) = gives_floats) {
    const auto run = [curve](Builder& b, const Result& out, const Value& self) {
      (out.dtype() == DType::float64 ? map_bounded<double> : map_bounded<float>)(curve, out,
                                                                                 operand_in(b, self, out.dtype()));
    };
    add(name, {.run = run, .accepts = accepts});
  };
  add_ref("log2", log2, gives_narrow_floats);
  add_ref("log10", log10, gives_narrow_floats);
  add_ref("tan", tan);
  add_ref("asin", asin);
  add_ref("acos", acos);
  add_ref("atan", atan);
  add_ref("sinh", sinh);
  add_ref("cosh", cosh);
  add_ref("asinh", asinh);
  add_ref("acosh", acosh);
  add_ref("atanh", atanh);
  const auto erfinv = [](const Result& out, const Tensor& self) {
    map_elements<float>(out, self, apply_erfinv, Effort::heavy);
  };
  add("erfinv", {.run = erfinv, .accepts = gives_narrow_floats});
  for (const auto& [name, curve] : {std::pair("erfc", Curve::erfc), std::pair("exp2", Curve::exp2)}) {
    const auto run = [curve = curve](const Result& out, const Tensor& self) { map_curve(curve, out, self); };
    add(name, {.run = run, .accepts = gives_narrow_floats});
  }
}

}  // namespace primref::cpu
