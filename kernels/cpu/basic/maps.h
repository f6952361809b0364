// Turns a function of one or two elements into a kernel, for each working type that the function takes.
#pragma once

#include "kernels.h"
#include "support/blocks.h"

namespace primref::cpu {

/// `out = f(x, y, constant)`, where `out` is one block and `x` doesn't repeat.
template <class Out, class Work>
using Loop = void (*)(Out* out, Lines<Work> x, Lines<Work> y, Work constant, int64_t lines, int64_t length);

/// A function may do without the constant.
template <class Function, class Work>
requires std::invocable<Function, Work, Work> || std::invocable<Function, Work, Work, Work>
[[gnu::always_inline]] inline auto applied(Work x, Work y, [[maybe_unused]] Work constant) {
  if constexpr (std::invocable<Function, Work, Work>) {
    return Function()(x, y);
  } else {
    return Function()(x, y, constant);
  }
}

template <class Function, class Out, class Work>
void binary_loop(Out* out, Lines<Work> x, Lines<Work> y, Work constant, int64_t lines, int64_t length) {
  for (int64_t line = 0; line < lines; ++line, out += length) {
    const Work* first = x.data + line * x.pitch;
    const Work* second = y.data + line * y.pitch;
    if (y.repeats) {
      const Work number = *second;
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) out[i] = applied<Function>(first[i], number, constant);
    } else {
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) out[i] = applied<Function>(first[i], second[i], constant);
    }
  }
}

/// An operand as a tensor whose values are those that it has in `dtype`.
Tensor operand_in(Builder& b, const Value& operand, DType dtype);
/// The dtype that the first two arguments promote to.
DType promoted(const Call& call);
bool has_arithmetic_operands(const Call& call);
bool gives_arithmetic(const Call& call);
bool gives_floats(const Call& call);
/// Whether the result is computed in float32.
bool gives_narrow_floats(const Call& call);
bool is_one_number(const Value& operand);

/// Whether a single number beside a 16-bit float keeps float32's precision.
enum class Numbers : bool { rounded, widened };

struct Operands {
  explicit Operands(const Call& call, Numbers numbers = Numbers::rounded);
  Operands(Tensor out, Tensor x, Tensor y) : out(std::move(out)), x(std::move(x)), y(std::move(y)) {}

  /// `Out` is `Work`, or a byte for a bool.
  template <class Out, class Work>
  void map(Loop<Out, Work> loop) const;

  Tensor out;
  DType common = out.dtype();
  Tensor x;
  Tensor y;
  /// For a function of three arguments.
  Scalar constant = 0;
};

/// Whether a compiler can put a function into vectors. If not, one loop serves all processors.
enum class Vectors : bool { no, yes };

template <Vectors kVectors, class Work, auto kLoop>
auto loop_for() {
  if constexpr (kVectors == Vectors::yes) {
    return widest<Work, kLoop>();
  } else {
    return kLoop;
  }
}

template <Vectors kVectors = Vectors::yes, class Function>
void map_pairs(const Operands& operands, Function /*function*/) {
  with_working_type(operands.common, [&]<class Work>(Work) {
    if constexpr (requires(Work x) { applied<Function>(x, x, x); }) {
      constexpr bool kGivesBool = std::is_same_v<decltype(applied<Function, Work>({}, {}, {})), bool>;
      using Out = std::conditional_t<kGivesBool, uint8_t, Work>;
      operands.map<Out, Work>(loop_for<kVectors, Work, binary_loop<Function, Out, Work>>());
    } else {
      fail(ErrorKind::defect, "an elementwise kernel has no loop for {}", operands.common);
    }
  });
}

template <class Function, Numbers kNumbers = Numbers::rounded>
void binary_kernel(Call& call) {
  map_pairs(Operands(call, kNumbers), Function());
}

/// For an op that takes two tensors and a number.
template <class Function>
void with_number_kernel(Call& call) {
  Operands operands(call);
  operands.constant = call.arg<Scalar>(2);
  map_pairs(operands, Function());
}

/// Adds `name.Tensor` and `name.Scalar`.
void add_overloads(AddKernel add, std::string_view name, const Stage& run, std::string_view suffix = "");

template <class Function, class Work>
void unary_loop(Work* out, const Work* x, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = Function()(x[i]);
}

/// `x` is read in the dtype of `out`.
template <Vectors kVectors = Vectors::yes, class Function>
void map_each(const Tensor& out, const Tensor& x, Function /*function*/) {
  with_working_type(out.dtype(), [&]<class Work>(Work) {
    if constexpr (std::is_invocable_v<Function, Work>) {
      map_elements<Work>(out, x, loop_for<kVectors, Work, unary_loop<Function, Work>>(),
                         kVectors == Vectors::yes ? Effort::light : Effort::heavy);
    } else {
      fail(ErrorKind::defect, "an elementwise kernel has no loop for {}", out.dtype());
    }
  });
}

template <class Function>
void unary_kernel(const Result& out, const Tensor& self) {
  map_each(out, self, Function());
}

}  // namespace primref::cpu
