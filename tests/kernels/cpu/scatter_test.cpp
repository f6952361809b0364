#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

TEST_CASE("cpu: the last write wins", "[cpu]") {
  Inputs in;
  for (const DType dtype : {boolean, float16, float32, float64, complex128}) {
    for (const int64_t width : {1, 5, 67}) {
      const int64_t count = 100'003 / width;
      const Tensor ids = in.ids(int32, {count}, 1201, Spread::with_negatives);
      check_exact("index_put_", {in.bits(dtype, {1201, width}), Tensors{ids}, in.bits(dtype, {count, width})});
    }
  }
  const Tensor table = in.bits(float32, {83, 1009});
  check_exact("index_copy_", {table, 1, in.ids(int64, {777}, 1009), in.bits(float32, {83, 777})});
  check_exact("index_copy_", {table, 1, in.ids(int64, {1}, 1009), in.bits(float32, {83, 1})});
  check_exact("scatter_.src", {table, 0, in.ids(int32, {90, 1001}, 83), in.bits(float32, {91, 1003})});
  check_exact("index_fill_.int_Scalar", {table, 0, in.ids(int64, {50}, 83), 2.5});
  check_exact("index_put_", {table, Tensors{in.mask({83, 1009}, 0.3)}, in.fractions(float32, {})});
  // Both dims of these indices can meet at one element, so neither may be moved past the other.
  const Tensors pairs{in.ids(int64, {5000, 3}, 9), in.ids(int32, {5000, 3}, 1009)};
  check_exact("index_put_", {table, pairs, in.bits(float32, {5000, 3})});
}

TEST_CASE("cpu: rows are added in the order of their indices", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64, float16, bfloat16}) {
    for (const int64_t width : {3, 23, 151}) {
      const int64_t rows = 280'001 / width;
      const int64_t count = rows / (is_half(dtype) ? 4 : 1);
      const Tensor ids = in.ids(width == 23 ? int64 : int32, {count}, rows, Spread::skewed);
      check_exact("index_add_", {in.fractions(dtype, {rows, width}), 0, ids, in.fractions(dtype, {count, width})});
    }
  }
  for (const DType dtype : {boolean, uint8, int8, int16, int32, int64, complex64, complex128}) {
    const Tensors ids{in.ids(int32, {1201}, 999, Spread::with_negatives)};
    check_exact("index_put_", {in.fractions(dtype, {999, 9}), ids, in.fractions(dtype, {1201, 9}), true});
  }
}

TEST_CASE("cpu: sums take any dim and any strides", "[cpu]") {
  Inputs in;
  const Tensor cube = in.fractions(float32, {67, 73, 62});
  for (const Tensor& table : {cube, permute(in.b, cube, {2, 0, 1}), every_other(cube)}) {
    for (const int64_t dim : {0, 1, 2}) {
      const int64_t extent = table.size(dim).value();
      Ints shape = concrete(table.shape());
      shape[dim] = 41;
      check_exact("index_add_", {table, dim, in.ids(int64, {41}, extent), in.fractions(float32, shape)});
      check_exact("scatter_add_",
                  {table, dim, in.ids(int32, {61, 59, 29}, extent), in.fractions(float32, {61, 70, 29})});
    }
  }
  const Tensor table = in.fractions(float32, {701, 307});
  const Tensors points{in.ids(int32, {140'003}, 701, Spread::skewed), in.ids(int32, {140'003}, 307)};
  check_exact("index_put_", {table, points, in.fractions(float32, {140'003}), true});
  check_exact("index_add_", {table, 1, in.ids(int32, {200}, 307), in.fractions(float32, {701, 200}), 0.5});
  const Tensor messages = expand(in.b, in.ids(int64, {503, 1}, 701, Spread::skewed), {503, 307});
  check_exact("scatter_add_", {table, 0, messages, in.fractions(float32, {503, 307})});
  const Tensor gradients = in.fractions(float32, {29, 31, 101});
  check_exact("embedding_dense_backward", {gradients, in.ids(int32, {29, 31}, 400, Spread::skewed), 390, 1, false});
  check_exact("embedding_dense_backward", {gradients, in.ids(int64, {29, 31}, 400), 400, -1, false});
}

TEST_CASE("cpu: many terms for a small table lose nothing and repeat", "[cpu]") {
  Inputs in;
  constexpr int64_t kCount = 270'001;
  const Tensor ids = in.ids(int32, {kCount}, 211, Spread::skewed);
  for (const DType dtype : {float32, float64, bfloat16, float16, int64, uint8}) {
    check_exact("index_add_", {every_other(in.whole_numbers(dtype, {500})), 0, ids, in.whole_numbers(dtype, {kCount})});
  }
  check_exact("index_add_", {in.whole_numbers(bfloat16, {211, 7}), 0, slice(in.b, ids, 0, 0, 20'000),
                             in.whole_numbers(bfloat16, {20'000, 7})});
  check_close("index_add_", {in.fractions(float32, {211}), 0, ids, in.fractions(float32, {kCount})}, 0.1);
}

TEST_CASE("cpu: 16-bit floats are summed in float32 and rounded once", "[cpu]") {
  Inputs in;
  for (const DType dtype : {bfloat16, float16}) {
    const int start = dtype == bfloat16 ? 256 : 2048;
    for (const int64_t rows : {1, 100}) {
      in_each_setting([&](Builder& b) {
        const Tensor table = full(b, {rows, 19}, start, dtype);
        b("index_add_", {table, 0, full(b, Size(4), 0, int32), full(b, {4, 19}, 1, dtype)});
        CHECK(load<double>(table.data(), dtype) == start + 4);
      });
    }
    // Elements that receive nothing keep even the bits of a NaN.
    const Tensor table = in.bits(dtype, {301, 400});
    const Tensor corner = slice(in.b, table, 1, 0, 200);
    copy_(in.b, corner, in.whole_numbers(dtype, {301, 200}));
    check_exact("index_add_", {table, 1, in.ids(int64, {250}, 200), in.whole_numbers(dtype, {301, 250})});
    // Every kind of value: subnormals, overflows, ties and NaNs.
    check_close("index_add_", {in.bits(dtype, {1500, 87}), 0, in.ids(int64, {1000}, 1500), in.bits(dtype, {1000, 87})},
                0);
  }
}

TEST_CASE("cpu: scatter_reduce_ agrees with the reference in every reduction", "[cpu]") {
  Inputs in;
  const Tensor rows = expand(in.b, in.ids(int64, {701, 1}, 300), {701, 13});
  const Tensor elements = in.ids(int32, {701, 5}, 300);
  for (const DType dtype : {float32, float64, bfloat16, int32, boolean}) {
    for (const std::string_view reduce : {"sum", "prod", "mean", "amax", "amin"}) {
      if ((reduce == "mean" && is_exact(dtype)) || (reduce == "prod" && is_half(dtype))) continue;
      const auto values = [&](int64_t count) {
        if (reduce.starts_with("am")) return in.special_values(dtype, {count, 13});
        return is_half(dtype) ? in.whole_numbers(dtype, {count, 13}) : in.fractions(dtype, {count, 13});
      };
      const Tensor table = values(350);
      const Tensor source = values(701);
      check_exact("scatter_reduce_.two", {table, 0, rows, source, reduce, dtype == float32});
      check_exact("scatter_reduce_.two", {table, 0, elements, source, reduce, dtype != float32});
    }
  }
  const Tensor many = expand(in.b, in.ids(int64, {70'001, 1}, 3001, Spread::skewed), {70'001, 8});
  for (const char* reduce : {"amax", "mean"}) {
    check_exact("scatter_reduce_.two",
                {in.fractions(float32, {3001, 8}), 0, many, in.fractions(float32, {70'001, 8}), reduce, false});
  }
}

TEST_CASE("cpu: integer means, narrow products and narrow extremes have kernels", "[cpu]") {
  Inputs in;
  const Tensor index = expand(in.b, in.ids(DType::int64, {90, 1}, 60), {90, 37});
  const auto args = [&](const Tensor& self, const Tensor& source, const char* reduce, bool include_self) {
    return Args{self, 0, index, source, reduce, include_self};
  };
  for (const bool include_self : {false, true}) {
    for (const DType dtype : {DType::int8, DType::int64})
      check_exact("scatter_reduce_.two",
                  args(in.bits(dtype, {60, 37}), in.bits(dtype, {90, 37}), "mean", include_self));
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      for (const char* reduce : {"amax", "amin", "prod"}) {
        check_close("scatter_reduce.two",
                    args(in.special_values(dtype, {60, 37}), in.special_values(dtype, {90, 37}), reduce, include_self),
                    0);
      }
    }
    check_close(
        "scatter_reduce.two",
        args(in.fractions(DType::complex64, {60, 37}), in.fractions(DType::complex64, {90, 37}), "prod", include_self),
        1e-5);
  }
  check_refused("scatter_reduce_.two",
                args(in.bits(DType::int32, {50, 37}), in.bits(DType::int32, {90, 37}), "mean", true));
}

}  // namespace primref::cpu::testing
