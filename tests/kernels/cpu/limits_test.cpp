// Refusals, huge offsets, and what the backend holds on to.
#include <dlfcn.h>
#include <sys/mman.h>

#include <thread>

#include "harness.h"

namespace primref::cpu::testing {
namespace {

using enum DType;

/// A copy of a matrix with its rows `pitch` apart. The pages between them are never touched.
Tensor spread_out(const Tensor& matrix, int64_t pitch) {
  const int64_t bytes = matrix.size(0).value() * pitch * size_of(matrix.dtype());
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  const auto storage = std::make_shared<Storage>();
  storage->data = {static_cast<std::byte*>(pages), [bytes](std::byte* first) { munmap(first, bytes); }};
  storage->bytes = bytes;
  Tensor spread(matrix.dtype(), matrix.shape(), {pitch, 1}, 0, storage);
  copy_elements(spread, matrix);
  return spread;
}

}  // namespace

TEST_CASE("cpu: one bad index anywhere is refused before anything is written", "[cpu]") {
  Inputs in;
  constexpr int64_t kCount = 140'003;
  constexpr int64_t kRows = 101;
  const Tensor table = in.fractions(float32, {kRows});
  const Tensor values = in.fractions(float32, {kCount});
  const auto check_all = [&](DType dtype, int64_t place, int64_t bad) {
    const Tensor ids = in.ids(dtype, {kCount}, kRows);
    Elements(ids).set({place}, bad);
    check_refused("index_select", {table, 0, ids});
    check_refused("index_add_", {table, 0, ids, values});
    check_refused("scatter_reduce_.two", {table, 0, ids, values, "sum", false});
    if (bad != -1) check_refused("index_put_", {table, Tensors{ids}, values});
  };
  check_all(int32, 0, kRows);
  check_all(int32, 513, -1);
  check_all(int32, 5000, INT32_MIN);
  check_all(int64, 2, -kRows - 1);
  check_all(int64, 6, int64_t{1} << 32);
  check_all(int64, 700, INT64_MIN);
  check_all(int64, kCount - 1, INT64_MAX);
  check_refused("index_add_", {in.fractions(bfloat16, {kRows}), 0, every_other(in.ids(int32, {2000}, kRows + 1)),
                               in.fractions(bfloat16, {1000})});
}

TEST_CASE("cpu: the range check takes bounds beyond the index's dtype", "[cpu]") {
  const Tensor ids = Inputs().ids(int32, {99}, 50, Spread::with_negatives);
  constexpr int64_t kFar = int64_t{1} << 32;
  in_each_setting([&](Builder& /*b*/) {
    CHECK(backend().in_range(ids, -kFar, kFar));
    CHECK_FALSE(backend().in_range(ids, 0, kFar));
    CHECK_FALSE(backend().in_range(ids, kFar - 50, kFar + 50));
  });
}

TEST_CASE("cpu: the range check finds a bad index in any thread's part", "[cpu]") {
  constexpr int64_t kCount = 1'100'003;
  const Tensor ids = Inputs().ids(int64, {kCount}, 50);
  in_each_setting([&](Builder& /*b*/) { CHECK(backend().in_range(ids, 0, 50)); });
  for (const int64_t place : {int64_t{0}, kCount / 2, kCount - 1}) {
    const int64_t good = std::exchange(ids.data_as<int64_t>()[place], 50);
    in_each_setting([&](Builder& /*b*/) { CHECK_FALSE(backend().in_range(ids, 0, 50)); });
    ids.data_as<int64_t>()[place] = good;
  }
}

TEST_CASE("cpu: int32 indices reach offsets beyond 2^31 and 2^32", "[cpu]") {
  Inputs in;
  const auto [rows, pitch] =
      GENERATE(std::pair<int64_t, int64_t>(40, (1 << 27) + 3), std::pair<int64_t, int64_t>(2, (int64_t{1} << 32) + 5));
  const DType dtype = GENERATE(float32, bfloat16);
  const Tensor compact = in.whole_numbers(dtype, {rows, 24});
  const Tensor ids = in.ids(int32, {203}, rows);
  const Tensor source = in.whole_numbers(dtype, {203, 24});
  const std::vector<std::pair<std::string, Args>> calls{
      {"index_select", {0, ids}},
      {"gather", {0, in.ids(int32, {7, 24}, rows)}},
      {"embedding_bag", {ids, in.b("arange.start_step", {0, 200, 9, int32})}},
      {"index_add_", {0, ids, source}},
      {"index_put_", {Tensors{ids}, source}},
  };
  const Tensor spread = spread_out(compact, pitch);
  for (const auto& call : calls) {
    INFO(call.first);
    const auto result_on = [&](Builder& b, const Tensor& table) {
      Args args = call.second;
      args.insert(args.begin(), table);
      return values_of<double>(b(call.first, args));
    };
    const std::vector<double> expected = result_on(in.b, clone(in.b, compact));
    in_each_setting([&](Builder& b) {
      copy_elements(spread, compact);
      REQUIRE(result_on(b, spread) == expected);
    });
  }
}

TEST_CASE("cpu: a large block is reused once it is free, and not before", "[cpu]") {
  constexpr int64_t kBytes = 4 << 20;
  release_cache();
  Storage first = backend().allocate(kBytes);
  const std::byte* place = first.data.get();
  const Storage second = backend().allocate(kBytes);
  CHECK(second.data.get() != place);
  first = {};
  CHECK(backend().allocate(kBytes + 1).data.get() != place);
  CHECK(backend().allocate(kBytes / 2).data.get() != place);
  release_cache();
  CHECK(cached_bytes() == 0);
  place = backend().allocate(kBytes).data.get();
  CHECK(cached_bytes() == kBytes);
  CHECK(backend().allocate(kBytes - 100).data.get() == place);
}

TEST_CASE("cpu: the cache of blocks stays under its cap", "[cpu]") {
  release_cache();
  constexpr int64_t kBytes = kCacheCap / 8 * 3;
  std::vector<Storage> blocks{backend().allocate(kBytes), backend().allocate(kBytes), backend().allocate(kBytes)};
  blocks.clear();
  CHECK(cached_bytes() == 2 * kBytes);
  release_cache();
}

TEST_CASE("cpu: several threads may call the backend at once", "[cpu]") {
  Inputs in;
  const Args args{in.fractions(float32, {500, 40}), 0, in.ids(int32, {2000}, 500)};
  std::array<Tensor, 3> results;
  std::vector<std::thread> callers;
  callers.reserve(results.size());
  for (Tensor& result : results) {
    callers.emplace_back([&] {
      EagerBuilder b(backend());
      for (int i = 0; i < 20; ++i) result = b("index_select", args);
    });
  }
  for (std::thread& caller : callers) caller.join();
  const std::vector<double> expected = values_of<double>(in.b("index_select", args));
  for (const Tensor& result : results) CHECK((values_of<double>(result) == expected));
}

#ifndef __clang__
TEST_CASE("cpu: a build by GCC does not bring in LLVM's OpenMP runtime as a second one", "[cpu]") {
  CHECK(dlsym(RTLD_DEFAULT, "__kmpc_fork_call") == nullptr);
}
#endif

TEST_CASE("cpu: a thread count below 1 is refused", "[cpu]") {
  CHECK_THAT(error_of([] { set_num_threads(0); }), mentions("at least 1"));
}

}  // namespace primref::cpu::testing
