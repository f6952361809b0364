#include <primref/api/backends.h>
#include <primref/decomp/check.h>

#include "support/graphs.h"

namespace primref {
namespace {

using Integers = std::vector<int64_t>;

/// [[0, 1, 2], [3, 4, 5]]
Array grid() { return Array::of(DType::int64, {2, 3}, {0, 1, 2, 3, 4, 5}); }
Array positions(llvm::ArrayRef<Scalar> values) { return Array::of(DType::int32, {std::ssize(values)}, values); }

TEST_CASE("a braced list is parsed like Python's key") {
  const Array x = grid();
  const Array mask = Array::of(DType::boolean, {3}, {true, false, true});
  CHECK(x.index({1, Slice(1, None, 2)}).values<int64_t>() == Integers{4});
  CHECK(x.index({Ellipsis, -1}).values<int64_t>() == Integers{2, 5});
  CHECK(x.index({Slice(), mask}).values<int64_t>() == Integers{0, 2, 3, 5});
  CHECK(describe(x.index({Slice(1, None, 2), None, Ellipsis, true, mask}).shape()) == "[1, 1, 2]");
  CHECK(describe(x.index({false}).shape()) == "[0, 2, 3]");
  CHECK_THAT(error_of([&] { x.index({Slice(None, None, -1)}); }), mentions("must be positive"));
  CHECK_THAT(error_of([&] { x.index({0, 0, 0}); }), mentions("indexes 3 dims"));

  x.index_put_({0, mask}, 9).index_put_({1}, Array::of(DType::int64, {1, 3}, {6, 7, 8}));
  CHECK(x.values<int64_t>() == Integers{9, 1, 9, 6, 7, 8});
}

TEST_CASE("a getter gives a new view, even for x[...]") {
  const Array x = grid();
  for (const Array& whole : {x.index({Ellipsis}), x.index({Slice()}), x.index({})}) {
    CHECK(whole.value().id() != x.value().id());
    CHECK(whole.value().shares_storage(x.value()));
  }
}

TEST_CASE("an explicit list goes straight to the prim") {
  const Array x = grid();
  const Array one = Array::of(DType::int64, {}, {1});
  CHECK(x.index({one}).value().shares_storage(x.value()));
  CHECK_FALSE(x.index(std::vector{one}).value().shares_storage(x.value()));
  x.index_put_(std::vector<std::optional<Array>>{std::nullopt, positions({2, 2})}, one, true);
  CHECK(x.values<int64_t>() == Integers{0, 1, 4, 3, 4, 7});
}

TEST_CASE("the same code traces, and a full slice stays a node") {
  const Size n = Size::symbol("n", {0, INT64_MAX});
  const Graph graph = trace({{"x", DType::float32, {n, 3}}, {"t", DType::int64, {}}}, [](llvm::ArrayRef<Array> in) {
    in[0].index_put_({in[1], Slice(None, 2)}, -1);
    return std::vector{in[0].index({Slice(), -2})};
  });
  CHECK(ops_of(graph) == "full _local_scalar_dense select slice copy_ slice select");
  CHECK(numbers(run(graph, {{"x", counting({3, 3})}, {"t", make_tensor(DType::int64, {}, {-1})}})[0]) ==
        Numbers{1, 4, -1});
  CHECK(numbers(run(graph, {{"x", counting({1, 3})}, {"t", make_tensor(DType::int64, {}, {0})}})[0]) == Numbers{-1});
}

TEST_CASE("an error names the op, the index, its value and the bounds") {
  for (const char* name : {"reference", "cpu"}) {
    Backend& backend = backend_named(name);
    const Array x = Array::of(backend, DType::float32, {10, 4}, std::vector<Scalar>(40, 0));
    const Array source = x.index({Slice(None, 4)}).call("ones_like");
    CHECK(error_of([&] {
            x.call("index_add_", {0, positions({0, 1, 2, 12}), source});
          }) == "index_add_: index[3] is 12, outside [0, 10) for dim 0 of self float32[10, 4]");
    CHECK(x.values<double>() == Numbers(40, 0));
    CHECK(error_of([&] {
            x.call("index_copy_", {0, positions({0, 1, 2, 3}), source});
          }) == "index_copy_: index must be int64, not int32[4]");
  }
}

TEST_CASE("half-precision sums round once, and dtypes without arithmetic are moved") {
  for (const char* name : {"reference", "cpu"}) {
    Backend& backend = backend_named(name);
    const Array total = Array::of(backend, DType::bfloat16, {1}, {256});
    total.call("index_add_", {0, positions({0, 0, 0, 0}), Array::of(backend, DType::bfloat16, {4}, {1, 1, 1, 1})});
    CHECK(total.values<double>() == Numbers{260});
    for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2, DType::uint16, DType::uint32, DType::uint64}) {
      const Array x = Array::of(backend, dtype, {3}, {1, 2, 3});
      CHECK(x.call("index_select", {0, positions({2, 0})}).values<double>() == Numbers{3, 1});
      CHECK_THAT(error_of([&] { x.call("index_add", {0, positions({0, 1, 2}), x}); }), mentions("not defined on"));
    }
  }
}

}  // namespace
}  // namespace primref
