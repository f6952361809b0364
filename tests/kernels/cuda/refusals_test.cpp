#include <primref/core/elements.h>
#include <primref/kernels/cuda/backend.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>
#include <primref/runtime/eager_builder.h>

#include "cuda/checks.h"
#include "rig.h"
#include "support/catch.h"

namespace primref::cuda {
namespace {

using enum DType;

TEST_CASE("a bad index is reported in the reference's words, and nothing is written", "[cuda]") {
  Rig rig(GENERATE(Thresholds{}, kEverythingIsLarge));
  rig.backend.options.atomics = GENERATE(false, true);
  const Tensor self = rig.values(float32, {10, 68});
  const Tensor source = rig.values(float32, {40, 68});
  const Tensor index = rig.values(int64, {40}, 0, 10);
  // Cut to 32 bits it would be in range.
  index.data_as<int64_t>()[1] = (int64_t{1} << 32) + 2;
  const auto refused = Catch::Matchers::Matches("both refuse: .* is 4294967298, outside .*");
  CHECK_THAT(rig.disagreement("index_select", {self, 0, index}), refused);
  CHECK_THAT(rig.disagreement("index_add_", {self, 0, index, source}), refused);
  CHECK_THAT(rig.disagreement("index_copy_", {self, 0, index, source}), refused);
  CHECK_THAT(rig.disagreement("index_copy_", {self, 0, index.view({1}, {1}, 1), source.view({1, 68}, {68, 1}, 0)}),
             refused);
  CHECK_THAT(rig.disagreement("index_put_", {self, Tensors{index}, rig.values(float32, {68})}), refused);
  CHECK_THAT(rig.disagreement("take", {self, index}), refused);
  CHECK_THAT(rig.disagreement("embedding_bag", {self, index, make_tensor(int64, Size(1), {0})}), refused);
}

TEST_CASE("bad offsets are reported in the rule's words", "[cuda]") {
  Rig rig;
  const auto with_offsets = [&](int first, int second, int third) {
    return rig.disagreement("embedding_bag", {rig.values(float32, {4, 4}), rig.values(int64, {9}, 0, 4),
                                              make_tensor(int64, Size(3), {first, second, third})});
  };
  CHECK(with_offsets(1, 2, 3) == "both refuse: embedding_bag: offsets must start at 0");
  CHECK(with_offsets(0, 5, 3) == "both refuse: embedding_bag: offsets must not decrease");
  CHECK(with_offsets(0, 5, 10) == "both refuse: embedding_bag: offsets must not pass the end of indices");
}

TEST_CASE("a deferred report comes later, and once", "[cuda]") {
  CudaBackend backend(host_machine());
  backend.options.defer_errors = true;
  EagerBuilder b(backend);
  const Tensor self = full(b, Size(3), 0, int64);
  const Tensor good = backend.from_host(make_tensor(int64, Size(2), {0, 2}));
  const Tensor bad = backend.from_host(make_tensor(int64, Size(2), {1, 3}));
  const auto add_at = [&](const Tensor& index) { b("index_add_", {self, 0, index, full(b, Size(2), 1, int64)}); };
  const auto report = [&] { return error_of([&] { backend.report_errors(); }); };
  const std::string message = "index_add_: index[1] is 3, outside [0, 3) for dim 0 of self int64[3]";

  add_at(bad);
  add_at(good);
  CHECK(values_of<int64_t>(backend.to_host(self)) == std::vector<int64_t>{1, 0, 1});
  SECTION("when asked for") { CHECK(report() == message); }
  SECTION("even if the index has changed") {
    copy_(b, bad, good);
    CHECK_THAT(report(), mentions("overwritten since"));
  }
  SECTION("unasked, when too many checks are waiting") {
    for (size_t waiting = 2; waiting < PendingChecks::kMost; ++waiting) add_at(good);
    CHECK_THAT(error_of([&] { add_at(good); }), mentions("an earlier call was refused: " + message));
  }
  CHECK(report() == "no error");
}

TEST_CASE("no prim needs the host", "[cuda]") {
  const Rig rig;
  for (const Op& op : builtin_ops().all()) {
    if (op.loop && !op.rule && op.regions.empty() && !rig.backend.has_kernel(op)) FAIL_CHECK(op.name());
  }
}

TEST_CASE("an op with only a plain loop is named, unless the host may run it", "[cuda]") {
  Registry ops(&builtin_ops());
  ops.add({.signature = "own::same(Tensor self) -> Tensor",
           .doc = "A copy.",
           .meta = [](const Tensor& self) { return Tensor::fresh(self.dtype(), self.shape()); },
           .loop = [](const Result& out, const Tensor& self) { copy_elements(out, self); }});
  CudaBackend backend(host_machine());
  EagerBuilder b(backend, ops);
  const auto run = [&] { return b.call(ops.at("own.same.default"), {full(b, Size(2), 7, int64)}).front().tensor(); };
  CHECK_THAT(error_of(run), mentions("no kernel for own.same.default"));
  backend.options.host_fallback = &reference_backend();
  CHECK(values_of<int64_t>(backend.to_host(run())) == std::vector<int64_t>{7, 7});
}

TEST_CASE("a GPU that cannot be had is a system error", "[cuda]") {
  CHECK_THAT(error_of([] { backend(1000); }),
             mentions("without the CUDA toolkit") || mentions("driver") || mentions("looking for a GPU"));
}

}  // namespace
}  // namespace primref::cuda
