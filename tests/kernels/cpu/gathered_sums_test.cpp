#include <primref/conform/compare.h>

#include "harness.h"
#include "support/graphs.h"

namespace primref::cpu::testing {
namespace {

using enum DType;

/// Runs of about nine equal rows, rising or in any order.
Tensor runs(Inputs& in, DType dtype, int64_t count, int64_t rows, bool rising) {
  std::vector<int64_t> picks = values_of<int64_t>(in.ids(int64, {count / 9 + 1}, rows));
  if (rising) llvm::sort(picks);
  std::vector<Scalar> to;
  for (int64_t i = 0; i < count; ++i) to.emplace_back(picks[i / 9]);
  return vector_of(dtype, to);
}

/// `sums[to] += table[from]`, and with `keeps_rows` the gathered rows too.
Graph passing(const Arguments& arguments, bool keeps_rows = false) {
  const auto input = [&](const char* name) {
    const Tensor& tensor = arguments.at(name).tensor();
    return fmt::format(R"({{"name":"{}","dtype":"{}","shape":{}}})", name, tensor.dtype(), tensor.shape());
  };
  return graph_of(joined(std::array{"sums", "to", "table", "from"}, ",", input),
                  R"({"op":"index.Tensor","args":[{"ref":"table"},[{"ref":"from"}]],"outputs":["rows"]},
                     {"op":"index_put_","args":[{"ref":"sums"},[{"ref":"to"}],{"ref":"rows"},true],"outputs":["y"]})",
                  keeps_rows ? R"("y","rows")" : R"("y")");
}

std::vector<Value> run_on_copy(Backend& on, Arguments arguments, bool keeps_rows = false) {
  EagerBuilder builder(reference_backend());
  arguments["sums"] = clone(builder, arguments["sums"].tensor());
  Executor executor(passing(arguments, keeps_rows), on);
  executor.fusion.block_bytes = 1024;
  return executor.run(arguments);
}

TEST_CASE("cpu: gathered rows are summed without a copy, in the order of their indices", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float64, bfloat16}) {
    for (const bool rising : {true, false}) {
      const Tensor to = runs(in, rising ? int32 : int64, 5003, 301, rising);
      const Tensor from = in.ids(rising ? int64 : int32, {5003}, 997);
      const Tensor sums = in.fractions(dtype, {301, 75});
      const Tensor table = in.fractions(dtype, {997, 75});
      const Arguments arguments{{"sums", sums}, {"to", to}, {"table", table}, {"from", from}};
      const Tensor expected = run_on_copy(reference_backend(), arguments)[0].tensor();
      in_each_setting([&](Builder&) { CHECK(!difference(expected, run_on_copy(backend(), arguments)[0].tensor())); });
      CHECK(backend().add_gathered(sums, to, table, from) == (rising || dtype != bfloat16));
    }
  }
}

TEST_CASE("cpu: a gather and a sum that cannot be joined run one after the other", "[cpu]") {
  Inputs in;
  Arguments arguments{{"sums", in.fractions(float32, {30, 7})},
                      {"to", runs(in, int32, 500, 30, true)},
                      {"table", in.fractions(float32, {50, 7})},
                      {"from", in.ids(int32, {500}, 50)}};
  const auto agrees = [&](bool keeps_rows) {
    return !difference(run_on_copy(reference_backend(), arguments, keeps_rows).back().tensor(),
                       run_on_copy(backend(), arguments, keeps_rows).back().tensor());
  };
  CHECK(agrees(true));
  arguments["from"] = in.ids(int32, {500}, 50, Spread::with_negatives);
  CHECK(agrees(false));
  arguments["from"] = in.ids(int32, {500}, 51);
  CHECK_THAT(error_of([&] { run_on_copy(backend(), arguments); }), mentions("node 'rows': index: indices[0]"));
  arguments["from"] = in.ids(int32, {500}, 50);
  arguments["to"] = runs(in, int32, 500, 60, true);
  CHECK_THAT(error_of([&] { run_on_copy(backend(), arguments); }), mentions("node 'y': index_put_: indices[0]"));
  arguments["to"] = in.ids(int32, {500}, 30);
  CHECK(agrees(false));
}

}  // namespace
}  // namespace primref::cpu::testing
