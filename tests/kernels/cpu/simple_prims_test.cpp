#include <omp.h>

#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

constexpr std::array kRealDTypes{boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64};

TEST_CASE("cpu: copies take any layout", "[cpu]") {
  Inputs in;
  for (const DType dtype : {uint8, bfloat16, float32, complex128}) {
    const Tensor cube = in.bits(dtype, {3, 521, 38});
    for (const Tensor& from : {cube, permute(in.b, cube, {2, 0, 1}), every_other(cube), slice(in.b, cube, 2, 1, 30)}) {
      check_exact("clone", {from, MemoryFormat::contiguous_format});
    }
    check_exact("copy_", {cube, in.bits(dtype, {521, 1})});
    check_exact("copy_", {every_other(cube), in.bits(dtype, {19})});
    check_exact("full", {Ints{70'001}, 3, dtype});
  }
  check_exact("cat", {Tensors{in.bits(float32, {301, 70}), in.bits(float32, {0}), in.bits(int16, {301, 3})}, -1});
  check_exact("arange.start_step", {-5, 200'000, 3, int32});
  check_exact("arange.start_step", {0.5, 700, 0.3, float32});
}

TEST_CASE("cpu: conversions between real dtypes", "[cpu]") {
  Inputs in;
  for (const DType from : kRealDTypes) {
    const Tensor values = in.special_values(from, {2, 1030});
    for (const DType to : kRealDTypes) check_exact("_to_copy", {from == to ? every_other(values) : values, to});
  }
}

TEST_CASE("cpu: pointwise ops broadcast and promote", "[cpu]") {
  Inputs in;
  for (const DType dtype : kRealDTypes) {
    const Tensor x = in.special_values(dtype, {3, 523});
    const Tensor y = every_other(in.fractions(dtype, {1046}));
    for (const char* op :
         {"mul.Tensor", "div.Tensor", "maximum", "minimum", "eq.Tensor", "ne.Tensor", "lt.Tensor", "ge.Tensor"}) {
      check_close(op, {x, y}, 0);
    }
    check_close("mul.Scalar", {x, 0.3}, 0);
    check_exact("le.Scalar", {x, 0.3});
    check_exact("gt.Tensor", {x, in.bits(int16, {3, 1})});
    check_exact("where.self", {in.mask({3, 523}, 0.5), x, in.bits(int8, {523})});
    if (dtype != boolean) check_close("add.Tensor", {x, y}, 0);
    if (dtype != boolean) check_close("sub.Scalar", {x, 100}, 0);
    if (is_exact(dtype)) check_exact("bitwise_and.Tensor", {x, y});
    if (is_exact(dtype)) check_exact("bitwise_or.Tensor", {x, y});
    if (is_exact(dtype)) check_exact("bitwise_xor.Tensor", {x, y});
    if (is_exact(dtype)) check_exact("bitwise_not", {y});
  }
  check_exact("add.Tensor", {in.fractions(float32, {30'001, 3}), in.fractions(float32, {30'001, 1})});
  for (const char* op : {"neg", "exp", "log", "sqrt", "tanh", "erf"}) {
    check_close(op, {in.special_values(float32, {1001})}, 1e-6);
    check_close(op, {in.special_values(float64, {1001})}, 2e-15);
  }
}

TEST_CASE("cpu: powers and functions agree with the reference", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64}) {
    const Tensor x = in.special_values(dtype, {3, 523});
    for (const char* op : {"abs", "floor", "rsqrt", "expm1", "log1p", "log2", "log10", "sin", "cos"})
      check_close(op, {x}, 1e-6);
    for (const double exponent : {2.0, 3.0, -0.5}) check_close("pow.Tensor_Scalar", {x, exponent}, 1e-6);
    check_close("pow.Scalar", {1.5, x}, 1e-6);
    for (const char* op : {"pow.Tensor_Tensor", "atan2"}) check_close(op, {x, in.fractions(dtype, {523})}, 1e-6);
  }
}

TEST_CASE("cpu: sorts and selections break ties as the reference does", "[cpu]") {
  Inputs in;
  for (const DType dtype : {int8, int64, bfloat16, float64}) {
    const Tensor x = permute(in.b, in.special_values(dtype, {531, 3, 5}), {1, 2, 0});
    for (const int64_t dim : {0, 2}) {
      for (const bool descending : {false, true}) {
        check_close("sort", {x, dim, descending}, 0);
        check_close("topk", {every_other(x), 2, dim, descending}, 0);
        check_exact(descending ? "argmax" : "argmin", {x, dim});
      }
    }
    check_exact("argmax", {x});
    check_close("prod.dim_int", {x, 1}, 1e-12);
  }
}

TEST_CASE("cpu: reductions take any dims", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, bfloat16, float64, int32}) {
    const Tensor numbers = in.whole_numbers(dtype, {3, 17, 531});
    const Tensor special = permute(in.b, in.special_values(dtype, {531, 3, 5}), {1, 2, 0});
    for (const Ints& dims : {Ints{}, Ints{1}, Ints{2}, Ints{0, 2}}) {
      check_exact("sum.dim_IntList", {numbers, dims});
      check_close("amax", {special, dims}, 0);
      check_close("amin", {every_other(numbers), dims}, 0);
    }
    check_exact("cumsum", {in.fractions(dtype, {5, 1031}), 1});
    check_exact("cumsum", {in.fractions(dtype, {600, 7}), 0});
  }
  check_close("sum.dim_IntList", {in.fractions(float64, {301, 601}), Ints{1}}, 1e-11);
  check_exact("all.dims", {in.mask({301, 601}, 0.999), Ints{1}});
  check_exact("all", {in.mask({5001}, 1)});
  check_exact("all", {in.mask({5001}, 0.999)});
}

TEST_CASE("cpu: matrix products take any layout and repeat", "[cpu]") {
  Inputs in;
  const int host_threads = omp_get_max_threads();
  for (const DType dtype : {float32, float64, bfloat16}) {
    const Tensor left = in.whole_numbers(dtype, {3, 21, 34});
    check_exact("bmm", {left, transpose(in.b, in.whole_numbers(dtype, {3, 19, 34}), 1, 2)});
    check_exact("bmm", {transpose(in.b, left, 1, 2), expand(in.b, in.whole_numbers(dtype, {21, 1}), {3, 21, 5})});
    check_exact("mm", {every_other(select(in.b, left, 0, 1)), in.whole_numbers(dtype, {17, 1})});
  }
  // Each width of a tile, and each way to fill a panel.
  for (const int64_t columns : {4, 9, 16, 23, 32, 45, 64, 93}) {
    for (const DType dtype : {float32, float64}) {
      const Tensor left = in.whole_numbers(dtype, {13, 10});
      check_exact("mm", {left, in.whole_numbers(dtype, {10, columns})});
      check_exact("mm", {left, transpose(in.b, in.whole_numbers(dtype, {columns, 10}), 0, 1)});
      check_exact("mm", {left, every_other(in.whole_numbers(dtype, {10, 2 * columns}))});
    }
  }
  check_close("mm", {in.fractions(float32, {263, 9}), in.fractions(float32, {9, 517})}, 1e-5);
  check_close("bmm", {in.fractions(float32, {4, 9, 3001}), in.fractions(float32, {4, 3001, 11})}, 2e-3);
  CHECK(omp_get_max_threads() == host_threads);
}

}  // namespace primref::cpu::testing
