#include "harness.h"

namespace primref::cpu::testing {

using enum DType;

TEST_CASE("cpu: rows of every width and element size are gathered", "[cpu]") {
  Inputs in;
  for (const DType dtype : {uint8, bfloat16, float32, int64, complex128}) {
    for (const int64_t width : {1, 3, 17, 67}) {
      const Tensor table = in.bits(dtype, {301, width});
      check_exact("index_select", {table, 0, in.ids(int32, {70'003 / width}, 301)});
      check_exact("index.Tensor", {table, Tensors{in.ids(int64, {1031}, 301, Spread::with_negatives)}});
    }
  }
  check_exact("embedding", {in.bits(float32, {999, 77}), in.ids(int64, {41, 53}, 999, Spread::skewed)});
  check_exact("index_select", {in.bits(float64, {5, 40'009}), 0, in.ids(int64, {2}, 5)});
}

TEST_CASE("cpu: a result larger than the cache is gathered at any alignment", "[cpu]") {
  Inputs in;
  for (const int64_t width : {64, 65}) {
    check_exact("index_select", {in.bits(complex128, {97, width}), 0, in.ids(int32, {16'411}, 97)});
  }
}

TEST_CASE("cpu: gathers take any dim and any strides", "[cpu]") {
  Inputs in;
  const Tensor cube = in.bits(float32, {37, 43, 62});
  for (const Tensor& table : {cube, permute(in.b, cube, {2, 0, 1}), every_other(cube)}) {
    const auto ids = [&](int64_t dim, const Ints& shape) { return in.ids(int32, shape, table.size(dim).value()); };
    for (const int64_t dim : {0, 1, 2}) {
      check_exact("index_select", {table, dim, every_other(ids(dim, {58}))});
      check_exact("index_select", {table, dim, ids(dim, {3})});
      check_exact("gather", {table, dim, ids(dim, {35, 37, 31})});
    }
    check_exact("index.Tensor", {table, Tensors{ids(0, {23, 1}), {}, cast(in.b, ids(2, {19}), int64)}});
    check_exact("index.Tensor", {table, Tensors{ids(0, {140'003}), ids(1, {140'003}), ids(2, {1})}});
  }
  check_exact("gather", {in.bits(int16, {263, 4099}), 1, in.ids(int64, {263, 1025}, 4099)});
  check_exact("index_select", {in.bits(float32, {131, 2053}), 1, in.ids(int64, {1100}, 2053)});
}

TEST_CASE("cpu: a run of single elements may meet a negative or a bad index anywhere", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64, int64}) {
    const DType index = dtype == float64 ? int64 : int32;
    for (const int64_t place : {0, 13, 700, 1026}) {
      const Tensor table = in.whole_numbers(dtype, {37, 50});
      const Tensor rows = in.ids(index, {1027}, 37);
      const Tensor columns = in.ids(index, {1027}, 50);
      const auto check_both = [&](auto check) {
        for (const Tensors& indices : {Tensors{rows, columns}, Tensors{{}, columns}, Tensors{columns, rows}}) {
          const bool is_swapped = indices.back().id() == rows.id();
          const Tensor self = is_swapped ? in.whole_numbers(dtype, {50, 37}) : table;
          const Tensor values = in.whole_numbers(dtype, indices.front() ? Ints{1027} : Ints{37, 1027});
          check("index.Tensor", Args{self, indices});
          check("index_put_", Args{self, indices, values, true});
        }
      };
      check_both(check_exact);
      Elements(columns).set(Ints{place}, int64_t{-50});
      check_both(check_exact);
      Elements(columns).set(Ints{place}, int64_t{50});
      check_both(check_refused);
    }
  }
}

TEST_CASE("cpu: an index is read in full even if it starts like an arange", "[cpu]") {
  Inputs in;
  const Tensor table = in.bits(float32, {3000, 5});
  const Tensor rising = in.b("arange.start_step", {7, 2900, 3});
  check_exact("index_select", {table, 0, rising});
  rising.data_as<int64_t>()[rising.numel().value() - 1] = 4;
  check_exact("index_select", {table, 0, rising});
  check_exact("index.Tensor", {table, Tensors{in.b("arange.start_step", {-5, 40})}});
  check_refused("index_select", {table, 0, in.b("arange.start_step", {1, 3001})});
}

TEST_CASE("cpu: masks select and list their true elements", "[cpu]") {
  Inputs in;
  for (const double density : {0.0, 0.001, 0.5, 1.0}) {
    const Tensor mask = in.mask({15, 101, 103}, density);
    check_exact("nonzero", {mask});
    check_exact("index.Tensor", {in.bits(float64, {15, 101, 103}), Tensors{mask}});
  }
  for (const DType dtype : {uint8, float16, float32, complex128}) {
    check_exact("index.Tensor", {in.bits(dtype, {135'003}), Tensors{in.mask({135'003}, 0.4)}});
  }
  check_exact("nonzero", {every_other(in.special_values(float32, {51, 302}))});
  check_exact("nonzero", {in.bits(uint8, {40'001})});
  check_exact("index.Tensor", {in.bits(float32, {2001, 19}), Tensors{in.mask({2001}, 0.5)}});
  check_exact("masked_select", {every_other(in.bits(int32, {99, 202})), in.mask({101}, 0.5)});
}

TEST_CASE("cpu: embedding_bag sums and averages bags of any size", "[cpu]") {
  Inputs in;
  constexpr int64_t kCount = 1501;
  const Tensor gaps = in.ids(int64, {100}, 60, Spread::skewed);
  const Tensor offsets = in.b("sub.Tensor", {in.b("cumsum", {gaps, 0}), gaps});
  for (const DType dtype : {float32, float64, bfloat16, float16}) {
    const Tensor table = slice(in.b, in.fractions(dtype, {211, 160}), 1, 3, 154);
    const Tensor ids = in.ids(int32, {kCount}, 211, Spread::skewed);
    check_exact("embedding_bag", {table, ids, cast(in.b, offsets, int32)});
    // The rule rounds a 16-bit product or sum before it goes on, so those get values that need no rounding.
    const Tensor exact = is_half(dtype) ? in.whole_numbers(dtype, {211, 23}) : table;
    check_exact("embedding_bag", {exact, ids, offsets, false, 0, false, in.whole_numbers(dtype, {kCount})});
    check_exact("embedding_bag.padding_idx", {exact, cast(in.b, ids, int64), offsets, false, 1, false, {}, true, 0});
  }
  const Tensor table = in.fractions(float32, {211, 67});
  const Tensor even_offsets = in.b("arange.start_step", {0, 9001, 37});
  check_exact("embedding_bag", {table, in.ids(int64, {9001}, 211), even_offsets});
  const Tensor last_is_bad = in.ids(int64, {9001}, 211);
  last_is_bad.data_as<int64_t>()[9000] = -1;
  check_refused("embedding_bag", {table, last_is_bad, even_offsets});
  check_exact("embedding_bag", {table, in.ids(int64, {kCount}, 211), offsets, false, 2});
  check_refused("embedding_bag", {table, in.ids(int64, {kCount}, 212), offsets});
  check_refused("embedding_bag", {table, in.ids(int64, {50}, 211), offsets});
  check_refused("embedding_bag",
                {table, in.ids(int64, {kCount}, 211), in.b("sub.Tensor", {gaps, select(in.b, gaps, 0, 0)})});
}

TEST_CASE("cpu: every row picks the same columns, some of which count up or down", "[cpu]") {
  Inputs in;
  const Tensor rising = in.b("arange.start_step", {3, 40, 1, int64});
  const Tensor columns =
      cat(in.b, {in.ids(int64, {5}, 50), rising, in.b("flip", {rising, Ints{0}}), in.ids(int64, {3}, 50)}, 0);
  for (const DType dtype : {uint8, bfloat16, float32, complex128}) {
    const Tensor table = in.bits(dtype, {3, 700, 50});
    check_exact("index_select", {table, 2, columns});
    check_exact("index_select", {every_other(in.bits(dtype, {20, 100})), 1, columns});
    check_exact("index.Tensor", {table, Tensors{{}, {}, sub(in.b, columns, 50)}});
    check_refused("index_select", {table, 2, add(in.b, columns, 11)});
  }
}

}  // namespace primref::cpu::testing
