#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

TEST_CASE("cpu: Fourier transforms of every kind of length", "[cpu]") {
  Inputs in;
  // Each radix, a large prime, and a length beyond a bundle.
  for (const int64_t length : {1, 2, 64, 120, 182, 37, 4500}) {
    const int64_t lines = length > 1000 ? 1 : 19;
    for (const bool forward : {true, false}) {
      check_close("_fft_c2c", {in.fractions(complex64, {lines, length}), Ints{1}, 1, forward}, 1e-5);
      check_close("_fft_r2c", {in.fractions(float32, {lines, length}), Ints{1}, 1, forward}, 1e-5);
    }
    check_close("_fft_c2r", {in.fractions(complex64, {lines, length + 1}), Ints{1}, 1, 2 * length}, 1e-5);
    check_close("_fft_c2c", {in.fractions(complex128, {length, 2}), Ints{0}, 1, true}, 1e-13);
  }
  check_close("_fft_r2c", {every_other(in.fractions(float64, {3, 10, 24})), Ints{2, 1}, 2, true}, 1e-14);
  check_close("_fft_c2r", {in.fractions(complex128, {3, 9, 5}), Ints{2, 1}, 2, 12}, 1e-14);
}

TEST_CASE("cpu: factorizations and solvers agree with their rules", "[cpu]") {
  Inputs in;
  for (const auto& [dtype, tolerance] : {std::pair(float32, 1e-3), std::pair(float64, 1e-11),
                                         std::pair(complex64, 1e-3), std::pair(complex128, 1e-11)}) {
    for (const Ints& shape : {Ints{2, 5, 5}, Ints{37, 37}}) {
      const int64_t order = shape.back();
      const Tensor a = in.fractions(dtype, shape);
      const Tensor dominant = add(in.b, a, mul(in.b, in.b("eye", {order, dtype}), 2 * order));
      const Tensor rhs = in.fractions(dtype, {order, order});
      for (const bool upper : {false, true}) {
        check_close("linalg_cholesky_ex", {dominant, upper}, tolerance);
        check_close("linalg_solve_triangular", {dominant, rhs, upper, true}, tolerance);
        check_close("linalg_solve_triangular", {dominant, rhs, upper, false}, tolerance);
      }
      check_close("linalg_solve", {a, rhs}, 10 * tolerance);
    }
    for (const Ints& shape : {Ints{40, 19}, Ints{19, 40}})
      check_close("linalg_lu_factor_ex", {in.fractions(dtype, shape)}, tolerance);
  }
  const Tensor singular = full(in.b, Shape{3, 3}, 1, float32);
  check_close("linalg_lu_factor_ex", {singular}, 0);
  check_refused("linalg_solve", {singular, singular});
  check_refused("linalg_cholesky", {singular});
}

TEST_CASE("cpu: a system that threads share has one solution, which solves it", "[cpu]") {
  Inputs in;
  const Tensor a = add(in.b, in.fractions(float64, {301, 301}), mul(in.b, in.b("eye", {301, float64}), 30));
  const Tensor rhs = in.fractions(float64, {301, 2});
  std::vector<double> alone;
  in_each_setting([&](Builder& b) {
    const Tensor x = b("linalg_solve", {a, rhs});
    if (num_threads() == 1) alone = values_of<double>(x);
    REQUIRE((values_of<double>(x) == alone));
    const Tensor residual = b("abs", {sub(b, b("mm", {a, x}), rhs)});
    REQUIRE(values_of<double>(amax(b, residual, {})).front() < 1e-11);
  });
}

TEST_CASE("cpu: a reduction to a few elements shares their terms among threads", "[cpu]") {
  Inputs in;
  check_close("sum.dim_IntList", {in.fractions(float32, {200'003}), Ints{0}}, 1e-3);
  check_exact("sum.dim_IntList", {in.bits(int32, {5, 3, 40'001}), Ints{0, 2}});
  check_exact("amax", {every_other(in.bits(int16, {2, 300'002})), Ints{1}});
}

TEST_CASE("cpu: distances between rows, in more than one block of pairs", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64}) {
    for (const double p : {1.0, 2.0, HUGE_VAL}) {
      check_close("_pdist_forward", {in.whole_numbers(dtype, {150, 5}), p}, 1e-6);
      check_close("_pdist_forward", {in.special_values(dtype, {35, 3}), p}, 1e-5);
      check_close("_cdist_forward", {in.special_values(dtype, {2, 1, 9, 3}), in.fractions(dtype, {3, 70, 3}), p, 2},
                  1e-5);
    }
  }
}

}  // namespace primref::cpu::testing
