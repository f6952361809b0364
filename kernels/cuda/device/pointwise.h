// The elementwise prims. There is one kernel for each type in which they compute, and it chooses
// the operation and the tensors' dtypes at run time.
#pragma once

#include "groups.h"

namespace primref::cuda {

// clang-format off
enum class Operation : uint8_t {
  add, sub, mul, div, div_floor, div_trunc, remainder, pow, atan2, maximum, minimum,
  eq, ne, lt, le, gt, ge, bitwise_and, bitwise_or, bitwise_xor,
  neg, abs, floor, exp, log, expm1, log1p, sqrt, sin, cos, tanh, erf,
  /// `x + alpha * y`.
  add_scaled,
  /// `pow`, but by products and roots where PyTorch takes those for an exponent that is a number.
  pow_by_number,
};
// clang-format on

/// The width of the groups that are computed as `Work`s.
template <class Work>
inline constexpr int kGroupWidth = sizeof(Work) == 4 ? 8
                                   : kHasParts<Work> ? 16 / sizeof(Work)
                                                     : 4;

/// What a kernel that computes in `Work` can read and write.
template <class Work>
struct Reach {
  using Inputs = Types<Work>;
  using Results = Types<Work, bool>;
};
template <>
struct Reach<float> {
  using Inputs = Types<float, BFloat16, Float16>;
  using Results = Types<float, BFloat16, Float16, bool>;
};
template <>
struct Reach<int32_t> {
  using Inputs = Types<bool, int32_t, uint8_t, int8_t, int16_t>;
  using Results = Inputs;
};
template <>
struct Reach<int64_t> {
  using Inputs = Types<int64_t, int32_t>;
  using Results = Types<int64_t, bool>;
};
template <class Part>
struct Reach<ComplexOf<Part>> {
  using Inputs = Types<ComplexOf<Part>>;
  using Results = Types<ComplexOf<Part>, Part, bool>;
};

using WorkingTypes = Types<int32_t, int64_t, float, double, ComplexOf<float>, ComplexOf<double>>;

/// The dtype of the working type for arithmetic in `dtype`.
inline DType working_dtype(DType dtype) { return is_exact(dtype) ? std::max(dtype, DType::int32) : accumulator(dtype); }

/// Constants have the working dtype.
struct Pointwise {
  Operation operation;
  DType working;
  uint64_t groups;
  Grouping grouping;
  Operand result;
  Input x;
  Input y;
  WidestWord alpha;

  void launch(auto run) const;
};

template <class T>
PRIMREF_DEVICE T power_by_number(T base, T exponent) {
  namespace f = functors;
  const auto is = [&](float number) { return f::eq(exponent, f::convert<T>(number)); };
  const T one = f::convert<T>(1);
  const auto inverted_if = [&](bool inverts, T power) { return inverts ? f::div(one, power) : power; };
  if (is(0)) return one;
  if (is(1) || is(-1)) return inverted_if(is(-1), base);
  if (is(0.5) || is(-0.5)) return inverted_if(is(-0.5), f::sqrt(base));
  if (is(2) || is(-2)) return inverted_if(is(-2), f::mul(base, base));
  return is(3) ? f::mul(f::mul(base, base), base) : f::pow(base, exponent);
}

/// The operations whose code is too long to repeat for each element of a group.
template <class T>
PRIMREF_LONG_FUNCTOR T long_operation(Operation operation, T x, T y) {
  namespace f = functors;
  using enum Operation;
  if constexpr (!kHasParts<T>) {
    if (operation == div_floor) return f::div_floor(x, y);
    if (operation == div_trunc) return f::div_trunc(x, y);
    if (operation == remainder) return f::remainder(x, y);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (operation == erf) return f::erf(x);
    if (operation == atan2) return f::atan2(x, y);
  }
  if constexpr (!std::is_integral_v<T>) {
    if (operation == div) return f::div(x, y);
    if (operation == exp) return f::exp(x);
    if (operation == log) return f::log(x);
    if (operation == expm1) return f::expm1(x);
    if (operation == log1p) return f::log1p(x);
    if (operation == sqrt) return f::sqrt(x);
    if (operation == sin) return f::sin(x);
    if (operation == cos) return f::cos(x);
    if (operation == tanh) return f::tanh(x);
    if (operation == pow_by_number) return power_by_number(x, y);
  }
  return f::pow(x, y);
}

template <class T>
struct PointwiseIn {
  static constexpr int kWidth = kGroupWidth<T>;
  using Values = Group<T, kWidth>;

  Pointwise plan;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto group = thread.item<uint64_t>();
    if (group >= plan.groups) return;
    const int size = plan.grouping.size_of(group);
    const Place second = plan.y.place(group, size);
    prefetch(second);
    Values values = read(plan.x, plan.x.place(group, size));
    compute(values, read(plan.y, second));
    write_group<typename Reach<T>::Results>(plan.result.place(group, size), plan.result.dtype, values);
  }

  static PRIMREF_DEVICE Values read(const Input& input, Place place) {
    return input.data == nullptr ? input.repeated<T, kWidth>()
                                 : read_group<typename Reach<T>::Inputs, T, kWidth>(place, input.dtype);
  }

  PRIMREF_DEVICE void compute(Values& xs, const Values& ys) const {
    namespace f = functors;
    using enum Operation;
    const Operation operation = plan.operation;
    const auto each = [&](auto function) {
      PRIMREF_UNROLL_ALL
      for (int i = 0; i < kWidth; ++i) xs[i] = f::convert<T>(function(xs[i], ys[i]));
    };
    if (operation == add) return each([](T x, T y) { return f::add(x, y); });
    if (operation == sub) return each([](T x, T y) { return f::sub(x, y); });
    if (operation == mul) return each([](T x, T y) { return f::mul(x, y); });
    if (operation == eq) return each([](T x, T y) { return f::eq(x, y); });
    if (operation == ne) return each([](T x, T y) { return f::ne(x, y); });
    if (operation == neg) return each([](T x, T) { return f::neg(x); });
    if (operation == abs) return each([](T x, T) { return f::abs(x); });
    if (operation == add_scaled) {
      T alpha;
      memcpy(&alpha, &plan.alpha, sizeof alpha);
      return each([&](T x, T y) { return plus(x, f::mul(y, alpha)); });
    }
    if constexpr (!kHasParts<T>) {
      if (operation == lt) return each([](T x, T y) { return f::lt(x, y); });
      if (operation == le) return each([](T x, T y) { return f::le(x, y); });
      if (operation == gt) return each([](T x, T y) { return f::gt(x, y); });
      if (operation == ge) return each([](T x, T y) { return f::ge(x, y); });
      if (operation == maximum) return each([](T x, T y) { return f::maximum(x, y); });
      if (operation == minimum) return each([](T x, T y) { return f::minimum(x, y); });
      if (operation == floor) return each([](T x, T) { return f::floor(x); });
    }
    if constexpr (std::is_integral_v<T>) {
      if (operation == bitwise_and) return each([](T x, T y) { return f::bitwise_and(x, y); });
      if (operation == bitwise_or) return each([](T x, T y) { return f::bitwise_or(x, y); });
      if (operation == bitwise_xor) return each([](T x, T y) { return f::bitwise_xor(x, y); });
    }
    if constexpr (std::is_same_v<T, float>) {
      // On halves, a call for each element would take longer than the memory does.
      if (operation == div) return each([](T x, T y) { return f::div(x, y); });
      if (operation == exp) return each([](T x, T) { return f::exp(x); });
      if (operation == sqrt) return each([](T x, T) { return f::sqrt(x); });
      if (operation == tanh) return each([](T x, T) { return f::tanh(x); });
      if (operation == erf) return each([](T x, T) { return f::erf(x); });
    }
    each([&](T x, T y) { return long_operation(operation, x, y); });
  }
};

void Pointwise::launch(auto run) const {
  WorkingTypes::with(working, [&]<class T>(T) { run(PointwiseIn<T>{*this}, blocks_for(groups)); });
}

/// The width of the groups that `Where` moves.
constexpr int words_in_group(int64_t word_bytes) { return word_bytes == 1 ? 16 : word_bytes == 16 ? 1 : 8; }

/// Both choices have the result's dtype.
struct Where {
  uint64_t groups;
  Grouping grouping;
  Operand result;
  Operand condition;
  Input if_true;
  Input if_false;

  void launch(auto run) const;
};

template <class Word>
struct WhereWords {
  static constexpr int kWidth = words_in_group(sizeof(Word));

  Where plan;

  PRIMREF_DEVICE void operator()(Thread thread) const {
    const auto group = thread.item<uint64_t>();
    if (group >= plan.groups) return;
    const int size = plan.grouping.size_of(group);
    const Place first = plan.if_true.place(group, size);
    const Place second = plan.if_false.place(group, size);
    prefetch(first);
    prefetch(second);
    const auto holds = load_group<uint8_t, kWidth>(plan.condition.place(group, size));
    Group<Word, kWidth> chosen = read(plan.if_true, first);
    const Group<Word, kWidth> others = read(plan.if_false, second);
    for (int i = 0; i < kWidth; ++i) chosen[i] = functors::where(holds[i] != 0, chosen[i], others[i]);
    store_group(plan.result.place(group, size), chosen);
  }

  static PRIMREF_DEVICE Group<Word, kWidth> read(const Input& input, Place place) {
    return input.data == nullptr ? input.repeated<Word, kWidth>() : load_group<Word, kWidth>(place);
  }
};

void Where::launch(auto run) const {
  with_element_word(result.dtype, [&]<class Word>(Word) { run(WhereWords<Word>{*this}, blocks_for(groups)); });
}

}  // namespace primref::cuda
