// Seeded random programs give the same in chains as on the reference.
#include <random>

#include "chain_runs.h"
#include "support/environment.h"

namespace primref::cpu::testing {
namespace {

using enum DType;

/// Draws steps of the kinds that chains take, and some that end them. Small whole numbers keep every sum exact.
Array random_steps(In x, std::mt19937& random) {
  const auto one_in = [&](size_t count) { return random() % count; };
  std::vector<Array> values{x[0], x[1].index(In{x[2]})};
  const auto pick = [&] { return values[one_in(3) == 0 ? one_in(values.size()) : values.size() - 1]; };
  const auto with_fewer = [&](const Array& value) { return value.index({Ellipsis, Slice(0, 1)}); };
  const auto step = [&](const Array& a) {
    const int64_t dim = static_cast<int64_t>(one_in(3));
    switch (one_in(14)) {
      case 0:
        return a.call("sub.Tensor", {pick()});
      case 1:
        return a.call("maximum", {with_fewer(pick())});
      case 2:
        return a.call("add.Tensor", {a.call(one_in(2) == 0 ? "amax" : "sum.dim_IntList", {Ints{dim}, true})});
      case 3:
        return a.call("matmul", {x[3]});
      case 4:
        return a.call("matmul", {a.call("transpose.int", {1, 2})}).call("matmul", {pick()});
      case 5:
        return x[4].call("where.self", {a, a.call("amin", {Ints{2}, true})});
      case 6:
        return a.call("masked_fill.Scalar", {x[4].call("logical_not"), dim % 2});
      case 7:
        return a.call("reshape", {Ints{-1, 40}}).call("neg").call("reshape", {a.shape()});
      case 8:
        return a.call("transpose.int", {0, 1}).call("abs").call("transpose.int", {0, 1});
      case 9:
        return a.call("to.dtype", {int32}).call("bitwise_not").call("to.dtype", {a.dtype()});
      case 10:
        return a.index({Ellipsis, x[2].call("flatten.using_ints").index({Slice(0, 40)})});
      case 11:
        return a.call("cumsum", {dim});
      case 12:
        return pick().call("neg_"), a;
      default:
        (one_in(2) == 0 ? x[1] : x[1].call("neg")).index_put_(In{x[2]}, a, one_in(2) == 0);
        return x[1].index(In{x[2]});
    }
  };
  for (size_t count = 2 + one_in(7); count > 0; --count) values.push_back(step(pick()).call("clamp", {-3, 3}));
  return values.back();
}

int program_count() { return static_cast<int>(number_from("PRIMREF_PROGRAMS", 40)); }

TEST_CASE("cpu: random steps give the same in chains as on the reference", "[cpu]") {
  Inputs in;
  const int count = program_count();
  int chains = 0;
  for (int seed = 0; seed < count; ++seed) {
    std::mt19937 random(seed);
    const DType dtype = seed % 3 == 0 ? float64 : float32;
    const Tensor mask = in.b("tril", {in.mask({9, 40}, 0.9), seed % 40});
    const Tensors inputs{in.whole_numbers(dtype, {5, 9, 40}), in.whole_numbers(dtype, {23, 40}),
                         in.ids(int32, {5, 9}, seed % 10 == 9 ? 24 : 23, Spread::with_negatives),
                         in.whole_numbers(dtype, {40, 40}), mask};
    const Graph graph = lowered(
        inputs, [&](In x) { return random_steps(x, random); }, seed % 2 == 0);
    INFO("seed " << seed << "\n" << to_text(graph));
    const Outcome actual = outcome_of(graph, backend(), inputs, {true, int64_t{64} << seed % 6});
    compare(outcome_of(graph, reference_backend(), inputs), actual, 1e-9);
    chains += static_cast<int>(actual.chains.size());
  }
  CHECK(chains > count);
}

/// Draws values with a row for each edge, which several later steps read, between writes to the tables `x0` and `x1`.
Array random_messages(In x, std::mt19937& random) {
  const auto one_in = [&](size_t count) { return random() % count; };
  const auto ends = [&] { return x[2 + one_in(2)]; };
  std::vector<Array> tables{x[0], x[1]};
  const auto gathered = [&] {
    const Array table = tables[one_in(tables.size())];
    return table.index(In{ends()});
  };
  std::vector<Array> values{gathered()};
  const auto pick = [&] { return values[one_in(values.size())]; };
  const auto scatter = [&](const Array& table) {
    const Array at = ends();
    const Array rows = pick();
    return table.index_put_(In{at}, rows, one_in(4) != 0);
  };
  for (size_t count = 4 + one_in(9); count > 0; --count) {
    const Array last = values.back();
    const size_t kind = one_in(12);
    if (kind < 2) values.push_back(last.call("sub.Tensor", {gathered()}));
    if (kind == 2 || kind == 3) values.push_back(last.call("maximum", {pick()}).call("neg"));
    if (kind == 4) values.push_back(gathered().call("mul.Tensor", {last.call("amax", {Ints{1}, true}).call("sign")}));
    if (kind == 5) values.push_back(last.call("minimum", {pick().call("amin", {Ints{0}})}));
    if (kind == 6) (one_in(2) == 0 ? pick() : tables[one_in(tables.size())]).call("neg_");
    if (kind == 7) scatter(x[one_in(2)]).call("clamp_", {-3, 3});
    if (kind > 7) tables.push_back(scatter(x[0].call("zeros_like")).call("clamp", {-3, 3}));
  }
  return one_in(4) == 0 ? values.back() : scatter(tables.back().call("neg"));
}

TEST_CASE("cpu: random messages give the same in chains as on the reference", "[cpu]") {
  Inputs in;
  int unstored = 0;
  for (int seed = 0; seed < program_count(); ++seed) {
    std::mt19937 random(seed);
    Tensors inputs{in.whole_numbers(float32, {19, 16}), in.whole_numbers(float32, {19, 16}),
                   in.ids(int32, {307}, 19, Spread::with_negatives), in.ids(int64, {307}, 19, Spread::with_negatives)};
    if (seed % 5 == 4) Elements(inputs[2 + seed % 2]).set(Ints{300}, int64_t{19});
    const Graph graph = lowered(
        inputs, [&](In x) { return random_messages(x, random); }, seed % 3 == 0);
    INFO("seed " << seed << "\n" << to_text(graph));
    const Outcome actual = outcome_of(graph, backend(), inputs, {true, 64});
    compare(outcome_of(graph, reference_backend(), inputs), actual, 0);
    unstored += actual.error.empty() && actual.largest_result < 307 * 16 * 4 ? 1 : 0;
  }
  CHECK(unstored > program_count() / 10);
}

}  // namespace
}  // namespace primref::cpu::testing
