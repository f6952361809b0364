#include <primref/refs/refs.h>
#include <primref/runtime/eager_builder.h>

#include <set>

#include "cuda/compiler/arena.h"
#include "cuda/compiler/index.h"
#include "planned_runs.h"

namespace primref::cuda::compiler {
namespace {

using enum DType;

int64_t evaluated(const IndexAlgebra& algebra, const Index& x, const Ints& variables) {
  int64_t sum = x.offset;
  for (const auto& [number, factor] : x.terms) {
    using enum IndexAlgebra::Atom::Kind;
    const IndexAlgebra::Atom& atom = algebra.atom(number);
    const int64_t inner = atom.kind == variable ? variables[number] : evaluated(algebra, atom.dividend, variables);
    sum += factor * (atom.kind == variable   ? inner
                     : atom.kind == quotient ? inner / atom.divisor
                                             : inner % atom.divisor);
  }
  return sum;
}

TEST_CASE("simplifying an index keeps its value and its bound", "[cuda]") {
  std::mt19937 random(1);
  const auto some = [&] { return std::array<int64_t, 10>{1, 2, 3, 4, 4, 6, 8, 12, 16, 48}[random() % 10]; };
  for (int turn = 0; turn < 3000; ++turn) {
    IndexAlgebra algebra;
    Ints variables;
    std::vector<std::pair<Index, int64_t>> known;
    for (int i = 0; i < 3; ++i) {
      const int64_t extent = 2 * some();
      variables.push_back(static_cast<int64_t>(random() % extent));
      known.emplace_back(algebra.variable(extent, 0), variables.back());
    }
    for (int step = 0; step < 8; ++step) {
      const auto [x, a] = known[known.size() - 1 - random() % 3];
      const auto [y, b] = known[random() % known.size()];
      const int64_t m = some();
      const int64_t n = some();
      const Position digits{algebra.remainder(algebra.quotient(x, m), n), algebra.remainder(x, m), y};
      const std::array<std::pair<Index, int64_t>, 4> choices{
          {{x * m + y + (n - 1), a * m + b + n - 1},
           {algebra.quotient(x, m), a / m},
           {algebra.remainder(x, m), a % m},
           {algebra.offset_of(digits, {m, 1, n}), a / m % n * m + a % m + b * n}}};
      const auto& [index, wanted] = known.emplace_back(choices[random() % 4]);
      REQUIRE(evaluated(algebra, index, variables) == wanted);
      REQUIRE(algebra.largest(index) >= wanted);
    }
  }
}

TEST_CASE("the divisions of a reshape cancel in a contiguous load", "[cuda]") {
  IndexAlgebra algebra;
  const Index element = algebra.variable(5 * 7 * 6, 0) * 4 + algebra.variable(4, 0);
  const Ints strides{7 * 24, 24, 1};
  CHECK(algebra.offset_of(algebra.position_at(element, {5, 7, 24}, strides), strides) == element);
}

TEST_CASE("buffers that are live together do not overlap, and others do", "[cuda]") {
  std::mt19937 random(1);
  std::vector<Lifetime> buffers;
  for (size_t step = 0; step < 300; ++step)
    buffers.push_back({1 + static_cast<int64_t>(random() % 10'000), step, step + random() % 5});
  const Arena arena(buffers);
  for (size_t a = 0; a < buffers.size(); ++a) {
    REQUIRE(arena.offsets[a] + buffers[a].bytes <= arena.bytes);
    for (size_t b = a + 1; b <= buffers[a].last && b < buffers.size(); ++b)
      REQUIRE((arena.offsets[a] + buffers[a].bytes <= arena.offsets[b] ||
               arena.offsets[b] + buffers[b].bytes <= arena.offsets[a]));
  }
  CHECK(arena.bytes < 8 * 10'000);
}

/// A backend that keeps the sources that it is given.
struct Watched {
  std::vector<std::string> sources;
  CudaBackend backend{host_machine({}, nullptr, &sources)};
};

Array message_passing(In x) {
  const Array messages = x[0].index(In{x[1]}).call("mul.Tensor", {x[3].call("unsqueeze", {1})});
  return x[0].call("zeros_like").call("index_add", {0, x[2], messages}).call("relu");
}

Array centred(In x) {
  const Array sum = x[0].call("add.Tensor", {x[1]});
  return sum.call("sub.Tensor", {sum.call("amax", {Ints{-1}, true})});
}

TEST_CASE("other sizes need no other kernels", "[cuda]") {
  const Size nodes = Size::symbol("nodes", {1, 1 << 20});
  const Size edges = Size::symbol("edges", {0, 1 << 20});
  const Graph graph = traced(
      {{"x", float32, {nodes, 16}}, {"source", int64, {edges}}, {"target", int32, {edges}}, {"w", float32, {edges}}},
      message_passing);
  Watched watched;
  Executor executor(graph, watched.backend);
  std::mt19937 random(1);
  const auto kernels_after = [&](int rows, int count) {
    const Tensors inputs{whole_numbers(random, float32, {rows, 16}), whole_numbers(random, int64, {count}, -rows, rows),
                         whole_numbers(random, int32, {count}, 0, rows), whole_numbers(random, float32, {count})};
    CHECK_FALSE(check_runs(executor, inputs).front().starts_with("no plan"));
    return std::set(watched.sources.begin(), watched.sources.end()).size();
  };
  const size_t at_first = kernels_after(37, 1001);
  CHECK(kernels_after(61, 1507) == at_first);
  CHECK(kernels_after(1, 0) > at_first);
}

TEST_CASE("the hot kernels load 16 bytes at a time, and do not spill", "[cuda]") {
  if (!has_nvrtc()) {
    WARN("NVRTC is not installed, so no kernel's instructions were looked at");
    return;
  }
  std::mt19937 random(1);
  const auto check_last_kernel = [](const Tensors& inputs, llvm::function_ref<Array(In)> program, int wide_loads) {
    Watched watched;
    Executor executor(traced(declared_like(inputs), program), watched.backend);
    check_runs(executor, inputs);
    const Assembly assembly = assembly_of(watched.sources.back());
    INFO(watched.sources.back());
    const llvm::StringRef ptx = assembly.ptx;
    CHECK(static_cast<int>(ptx.count("ld.global.v4.") + ptx.count("ld.global.v2.b64") +
                           ptx.count("ld.global.v2.u64")) >= wide_loads);
    CHECK(ptx.count("ld.global.v4.u16") + ptx.count("ld.global.v4.b16") == 0);
    CHECK(assembly.stack_bytes == 0);
    CHECK(assembly.registers <= 64);
  };
  check_last_kernel({whole_numbers(random, float32, {50, 64}), whole_numbers(random, int64, {900}, 0, 50),
                     whole_numbers(random, int32, {900}, 0, 50), whole_numbers(random, float32, {900})},
                    message_passing, 4);
  for (const DType dtype : {float32, bfloat16}) {
    const Tensors pair{whole_numbers(random, dtype, {40, 768}), whole_numbers(random, dtype, {768})};
    check_last_kernel(pair, centred, 2);
    check_last_kernel(
        pair, [](In x) { return x[0].call("mul.Tensor", {x[1]}).call("relu"); }, 2);
  }
}

TEST_CASE("a long chain is cut into kernels of a few kinds", "[cuda]") {
  std::mt19937 random(1);
  const Tensors inputs{whole_numbers(random, int32, {3, 2, 8}), whole_numbers(random, int32, {3, 1, 8})};
  Watched watched;
  Executor executor(traced(declared_like(inputs),
                           [](In x) {
                             Array sum = x[0];
                             for (int i = 0; i < 1300; ++i) sum = sum.call("add.Tensor", {x[1]});
                             return sum;
                           }),
                    watched.backend);
  CHECK(check_runs(executor, inputs).size() <= 5);
  CHECK(std::set(watched.sources.begin(), watched.sources.end()).size() <= 2);
}

TEST_CASE("a single op whose rule has a loop compiles nothing", "[cuda]") {
  std::mt19937 random(1);
  Watched watched;
  const Tensor matrix = watched.backend.from_host(whole_numbers(random, float32, {40, 40}));
  CHECK(EagerBuilder(watched.backend).call(builtin_ops().at("linalg_lu_factor_ex"), {matrix}).size() == 3);
  CHECK(watched.sources.empty());
}

TEST_CASE("an input at any alignment is read by a plan", "[cuda]") {
  std::mt19937 random(1);
  CudaBackend& backend = planning_backend();
  const Tensor all = whole_numbers(random, float32, {67});
  Executor executor(traced({{"x", float32, {64}}}, [](In x) { return x[0].call("neg"); }), backend);
  for (const int64_t offset : {0, 1, 2}) {
    std::vector<double> wanted = values_of<double>(all.view({64}, {1}, offset));
    for (double& value : wanted) value = -value;
    const Value result = executor.run({{"x", backend.from_host(all).view({64}, {1}, offset)}}).front();
    CHECK(values_of<double>(backend.to_host(result.tensor())) == wanted);
  }
}

TEST_CASE("where sizes depend on data, the large stretches between those nodes have plans", "[cuda]") {
  std::mt19937 random(1);
  const Tensors inputs{whole_numbers(random, float32, {20, 16}), whole_numbers(random, int64, {300}, 0, 20),
                       whole_numbers(random, int64, {300}, 0, 20), whole_numbers(random, float32, {300})};
  const auto without_loops = [](In x) {
    const Array keeps = x[1].call("ne.Tensor", {x[2]});
    return message_passing({x[0], x[1].index(In{keeps}), x[2].index(In{keeps}), x[3].index(In{keeps})});
  };
  Executor executor(traced(declared_like(inputs), without_loops), planning_backend());
  CHECK(check_runs(executor, inputs).back() == "aten.relu.default");
  executor.fusion.block_bytes = 1024;
  const std::vector<std::string> steps = check_runs(executor, inputs);
  CHECK(steps.front() == "no plan: a size depends on data");
  CHECK_THAT(steps.back(), mentions("kernel to float32[20, 16]") && mentions("gather") && mentions("scatter"));
  inputs[2].data_as<int64_t>()[7] = 20;
  CHECK(check_runs(executor, inputs).back() != steps.back());
}

}  // namespace
}  // namespace primref::cuda::compiler
