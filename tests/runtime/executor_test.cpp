#include <primref/prims/prims.h>

#include "support/graphs.h"

namespace primref {
namespace {

/// Counts the memory that is asked of it.
class Accountant : public Backend {
 public:
  Accountant() : Backend("accountant") {}

  Storage allocate(int64_t bytes) override {
    const Storage block = Storage::on_host(bytes);
    peak = std::max(peak, held += bytes);
    return {{block.data.get(), [this, block](std::byte*) { held -= block.bytes; }}, bytes};
  }

  int64_t held = 0;
  int64_t peak = 0;
};

Graph negation(std::string_view input, std::string_view more = "") {
  return graph_of(input, R"({"op":"neg_","args":[{"ref":"x"}],"outputs":["y"]})", R"("y")", more);
}

TEST_CASE("a value is freed after its last use") {
  const Graph graph = trace({{"x", DType::float32, {1000}}}, [](llvm::ArrayRef<Array> in) {
    Array y = in[0];
    for (int step = 0; step < 10; ++step) y = y.call("neg");
    return std::vector{y};
  });
  Accountant backend;
  Executor(graph, backend).run({{"x", counting({1000})}});
  CHECK(backend.peak == 2 * 4000);
}

TEST_CASE("a functional graph writes one row of a cache without copying it") {
  const Graph graph =
      trace({{"cache", DType::float32, {1000, 2}}, {"at", DType::int64, {1}}, {"row", DType::float32, {1, 2}}},
            [](llvm::ArrayRef<Array> in) {
              return std::vector{in[0].call("index_copy_", {0, in[1], in[2]})};
            });
  Accountant backend;
  const Tensor cache = counting({1000, 2});
  Executor(decompose(graph, {.functional = true}), backend)
      .run({{"cache", cache}, {"at", vector_of(DType::int64, {1})}, {"row", counting({1, 2})}});
  CHECK(numbers(cache.view({6}, {1}, 0)) == Numbers{0, 1, 0, 1, 4, 5});
  CHECK(backend.peak < 100);
}

TEST_CASE("a copy that turns out to be a view at run time is not written to") {
  const Graph graph = graph_of(
      R"({"name":"x","dtype":"float32","shape":["n",2]},{"name":"at","dtype":"int64","shape":[1]})",
      R"({"op":"t","args":[{"ref":"x"}],"outputs":["t"]},{"op":"contiguous","args":[{"ref":"t"}],"outputs":["c"]},
       {"op":"index_fill.int_Scalar","args":[{"ref":"c"},0,{"ref":"at"},9],"outputs":["y"]})",
      R"("y")");
  const Tensor x = counting({1, 2});
  CHECK(numbers(run(graph, {{"x", x}, {"at", vector_of(DType::int64, {1})}})[0]) == Numbers{0, 9});
  CHECK(numbers(x) == Numbers{0, 1});
}

TEST_CASE("an input that a functional op only reads is left alone") {
  const Graph graph = trace({{"x", DType::float32, {3}}, {"at", DType::int64, {1}}}, [](llvm::ArrayRef<Array> in) {
    return std::vector{in[0].call("index_fill.int_Scalar", {0, in[1], 9})};
  });
  const Tensor x = counting({3});
  CHECK(numbers(run(decompose(graph, {.functional = true}), {{"x", x}, {"at", vector_of(DType::int64, {1})}})[0]) ==
        Numbers{0, 9, 2});
  CHECK(numbers(x) == Numbers{0, 1, 2});
}

TEST_CASE("an argument is copied into its declared layout, and back") {
  const Tensor x = counting({2, 2});
  const Value y =
      run(negation(R"({"name":"x","dtype":"float32","shape":[2,2],"strides":[1,4],"offset":3})"), {{"x", x}})[0];
  CHECK(numbers(x) == Numbers{0, -1, -2, -3});
  CHECK(y.tensor().id() == x.id());
}

TEST_CASE("arguments are checked against the inputs") {
  const Graph graph =
      negation(R"({"name":"x","dtype":"float32","shape":["2*n"]},{"name":"other","dtype":"float32","shape":["n"]})",
               R"(,"symbols":{"n":{"min":1,"max":3}})");
  const auto refusal = [&](const Arguments& arguments) { return error_of([&] { run(graph, arguments); }); };
  CHECK(refusal({{"x", counting({4})}, {"other", counting({2})}}) == "no error");
  CHECK_THAT(refusal({{"x", counting({4})}}), mentions("the input 'other' (float32[n]) is missing"));
  CHECK_THAT(refusal({{"x", counting({4})}, {"othre", counting({2})}}), mentions("did you mean 'other'"));
  CHECK_THAT(refusal({{"x", counting({4})}, {"other", counting({3})}}),
             mentions("must be float32[n] where n is 2, but is float32[3]"));
  CHECK_THAT(refusal({{"x", counting({8})}, {"other", counting({4})}}), mentions("n is 4, but must be at most 3"));
  CHECK_THAT(refusal({{"x", counting({4}, DType::int32)}, {"other", counting({2})}}), mentions("but is int32[4]"));
  const Tensor x = counting({4});
  CHECK_THAT(refusal({{"x", x}, {"other", x.view({2}, {1}, 1)}}), mentions("shares memory with 'other'"));
  CHECK(numbers(x) == Numbers{0, 1, 2, 3});
}

TEST_CASE("what sizes leave open is checked at run time, also after lowering") {
  const Graph graph = graph_of(
      R"({"name":"x","dtype":"float32","shape":["n"]},{"name":"at","dtype":"int32","shape":["k"]},{"name":"s","dtype":"float32","shape":["m"]})",
      R"({"op":"index_add","args":[{"ref":"x"},0,{"ref":"at"},{"ref":"s"}],"outputs":["y"]})", R"("y")");
  const Graph lowered = decompose(graph);
  const Tensor at = vector_of(DType::int32, {1, 1});
  CHECK(numbers(run(lowered, {{"x", counting({2})}, {"at", at}, {"s", counting({2})}})[0]) == Numbers{0, 2});
  CHECK_THAT(error_of([&] {
               run(lowered, {{"x", counting({2})}, {"at", at}, {"s", counting({1})}});
             }),
             mentions("index_add: source is"));
}

TEST_CASE("a buffer keeps its value from run to run, and the graph's own weights stay as they were") {
  Graph graph = negation(R"({"name":"x","dtype":"float32","shape":[2],"role":"buffer"})");
  CHECK_THAT(error_of([&] { run(graph, {}); }), mentions("came without weights"));
  graph.inputs[0].weights = std::make_shared<Weights>(Weights{8, [] { return *counting({2}).storage(); }});
  Executor executor(graph, reference_backend());
  CHECK(numbers(executor.run({})[0]) == Numbers{0, -1});
  CHECK(numbers(executor.run({})[0]) == Numbers{0, 1});
  CHECK(numbers(run(graph, {})[0]) == Numbers{0, -1});
}

}  // namespace
}  // namespace primref
