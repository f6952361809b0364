// Targets that limit dtypes, ops, shapes, layouts and asserts.
#include <primref/decomp/check.h>
#include <primref/prims/prims.h>

#include "support/graphs.h"

namespace primref {
namespace {

DecomposeOptions for_keys(std::string_view keys) {
  return {.target = target_from_json(fmt::format(R"({{"format":"primref.target","version":1,{}}})", keys))};
}

Graph fitted(const Graph& graph, const DecomposeOptions& options = {.target = Target::accelerator()}) {
  const Graph lowered = graph_from_json(to_json(decompose(graph, options)));
  REQUIRE(check(lowered, options.target).empty());
  return lowered;
}

const TracedInput kTable{"x", DType::float32, {3, 4}};

TEST_CASE("each index is wrapped and checked against its own dim before they become one") {
  const Graph graph = fitted(traced({kTable, {"i", DType::int64, {1}}, {"j", DType::int64, {1}}}, [](auto in) {
    return in[0].index({in[1], in[2]});
  }));
  CHECK(count_of(graph, "index_select") == 1);
  const auto at = [&](int64_t i, int64_t j) {
    return numbers(run(
        graph, {{"x", counting({3, 4})}, {"i", vector_of(DType::int64, {i})}, {"j", vector_of(DType::int64, {j})}})[0]);
  };
  CHECK(at(1, -1) == Numbers{7});
  CHECK(at(-3, 2) == Numbers{2});
  CHECK_THAT(error_of([&] { at(0, 4); }), mentions("is 4, outside [-4, 4) for dim 1"));
  // Cut to 32 bits, it would be a valid index.
  CHECK_THAT(error_of([&] { at(0, (INT64_C(1) << 32) + 1); }), mentions("j[0] is 4294967297"));
}

TEST_CASE("int64 is narrowed, the host widens the outputs, and what may overflow is marked and watched") {
  const Graph graph =
      fitted(traced({{"n", DType::int64, {1}}}, [](auto in) { return in[0].call("mul.Scalar", {65536}); }));
  CHECK(graph.inputs[0].value.tensor().dtype() == DType::int32);
  CHECK(graph.inputs[0].host.dtype() == DType::int64);
  CHECK(graph.nodes[0].may_overflow);
  const Value product = run(graph, {{"n", vector_of(DType::int64, {-3})}})[0];
  CHECK(product.tensor().dtype() == DType::int64);
  CHECK(numbers(product) == Numbers{-196608});
  CHECK_THAT(error_of([&] {
               run(graph, {{"n", vector_of(DType::int64, {32768})}});
             }),
             mentions("may not fit in int32"));

  const Graph proved =
      fitted(traced({{"flags", DType::boolean, {9}}}, [](auto in) { return in[0].call("cumsum", {0}); }));
  CHECK(count_of(proved, "_assert_async") == 0);
}

TEST_CASE("a listed ref that cannot be narrowed is lowered") {
  const TracedInput counts{"n", DType::int64, {3}};
  const auto narrowed = [&](std::string_view op, const Args& args) {
    const Graph graph = traced({counts}, [&](auto in) { return in[0].call(op, args); });
    const Graph lowered = fitted(graph, for_keys(fmt::format(R"("ops":["accelerator","{}"])", op)));
    return numbers(run(lowered, {{"n", vector_of(DType::int64, {-4, 2, 9})}})[0]);
  };
  CHECK(narrowed("clamp", {0, 5}) == Numbers{0, 2, 5});
  CHECK(narrowed("less.Scalar", {INT64_C(1) << 32}) == Numbers{1, 1, 1});
  CHECK(narrowed("true_divide.Scalar", {INT64_C(1) << 33}) == Numbers{-0x1p-31, 0x1p-32, 0x9p-33});
}

TEST_CASE("a promotion to int64 is spelled out before narrowing") {
  const Graph graph =
      fitted(traced({{"flags", DType::boolean, {2}}}, [](auto in) { return in[0].call("add.Scalar", {3}); }));
  const Value sum = run(graph, {{"flags", vector_of(DType::boolean, {true, false})}})[0];
  CHECK(sum.tensor().dtype() == DType::int64);
  CHECK(numbers(sum) == Numbers{4, 3});
}

TEST_CASE("a caller's rule also replaces a prim that a later pass brings in") {
  DecomposeOptions options = for_keys(R"("ops":["accelerator"],"without":["abs","where"])");
  options.rules["aten.abs.default"] = [](Builder& b, const Tensor& x) { return maximum(b, x, b("neg", {x})); };
  // The watch over the product takes its absolute value.
  const Graph graph =
      fitted(traced({{"n", DType::int64, {1}}}, [](auto in) { return in[0].call("mul.Scalar", {65536}); }), options);
  CHECK(count_of(graph, "maximum") == 1);
  CHECK_THAT(error_of([&] {
               run(graph, {{"n", vector_of(DType::int64, {-40000})}});
             }),
             mentions("may not fit in int32"));
}

TEST_CASE("where ATen fixes int64, a cast follows at once") {
  const Graph graph = fitted(traced({kTable}, [](auto in) { return in[0].call("argsort", {1, true}); }));
  CHECK(ops_of(graph) == "sort _to_copy");
  CHECK(numbers(run(graph, {{"x", counting({3, 4})}})[0]) == Numbers{3, 2, 1, 0, 3, 2, 1, 0, 3, 2, 1, 0});
}

TEST_CASE("a target limits an op by dtype, rank and argument") {
  const Graph sum = graph_of(
      R"({"name":"x","dtype":"float16","shape":[1,2,2]})",
      R"({"op":"add.Tensor","args":[{"ref":"x"},{"ref":"x"}],"kwargs":{"alpha":2},"outputs":["y"]})", R"("y")");
  const auto ops_under = [&](std::string_view limit) {
    const DecomposeOptions options = for_keys(fmt::format(R"("ops":["prims"],"limits":[{{"op":"add",{}}}])", limit));
    CHECK(check(sum, options.target).size() == 1);
    const Graph graph = fitted(sum, options);
    CHECK(numbers(run(graph, {{"x", counting({1, 2, 2}, DType::float16)}})[0]) == Numbers{0, 3, 6, 9});
    return ops_of(graph);
  };
  CHECK(ops_under(R"("dtypes":["float32"])") == "_to_copy add _to_copy");
  CHECK_THAT(ops_under(R"("max_rank":2)"), mentions("view add view"));
  CHECK(ops_under(R"("args":{"alpha":[1]})") == "mul add");
  CHECK_THAT(error_of([&] { ops_under(R"("dtypes":["int32"])"); }), mentions("is float16, and not int32"));
}

TEST_CASE("rules that lead back to each other end in an error or a result, never in a loop") {
  const Graph graph = traced({kTable, {"at", DType::int32, {2}}}, [](auto in) {
    return in[0].call("index_select", {0, in[1]});
  });
  CHECK_THAT(error_of([&] { decompose(graph, for_keys(R"("ops":["prims"],"without":["index"])")); }),
             mentions("does not take aten.index.Tensor, lowered from aten.index_select"));
  DecomposeOptions options;
  options.rules["aten.index.Tensor"] = [](Builder& b, const Tensor& self, const Tensors& at) {
    return b("index_select", {self, 0, at[0]});
  };
  CHECK(count_of(decompose(graph, options), "index") == 1);
}

TEST_CASE("asserts are kept, dropped, or returned as a verdict that holds back the mutations") {
  const Graph graph =
      traced({{"x", DType::float32, {3}}, {"at", DType::int32, {1}}, {"v", DType::float32, {1}}}, [](auto in) {
        return in[0].call("index_add_", {0, in[1], in[2]});
      });
  CHECK(count_of(fitted(graph, for_keys(R"("ops":["prims"])")), "_assert_async") == 1);
  CHECK(ops_of(fitted(graph, for_keys(R"("ops":["prims"],"asserts":"drop")"))) == "index_put_");
  const Graph judged = fitted(graph, for_keys(R"("ops":["prims"],"asserts":"output")"));
  CHECK(count_of(judged, "_assert_async") == 0);
  for (const int64_t at : {1, 7, -1}) {
    const Tensor x = counting({3});
    const auto outputs =
        run(judged, {{"x", x}, {"at", vector_of(DType::int32, {at})}, {"v", vector_of(DType::float32, {10})}});
    CHECK(numbers(outputs.back()) == Numbers{at == 1 ? 1.0 : 0.0});
    CHECK(numbers(x) == Numbers{0, at == 1 ? 11.0 : 1.0, 2});
  }
}

TEST_CASE("binding sizes folds the asserts that it decides") {
  const Graph graph =
      decompose(graph_of(R"({"name":"x","dtype":"float32","shape":["n"]},{"name":"y","dtype":"float32","shape":["m"]})",
                         R"({"op":"dot","args":[{"ref":"x"},{"ref":"y"}],"outputs":["z"]})", R"("z")"));
  REQUIRE(count_of(graph, "_assert_scalar") > 0);
  const Graph bound = bind_sizes(graph, {.symbols = {{"n", 3}}, .shapes = {{"y", {3}}}});
  CHECK(count_of(bound, "_assert_scalar") == 0);
  CHECK(numbers(run(bound, {{"x", counting({3})}, {"y", counting({3})}})[0]) == Numbers{5});
  CHECK_THAT(error_of([&] { bind_sizes(graph, {.symbols = {{"n", 3}, {"m", 4}}}); }), mentions("cannot be multiplied"));
}

TEST_CASE("sizes at which a copy would be a view of a written tensor cannot be bound") {
  const Graph graph = graph_of(R"({"name":"x","dtype":"float32","shape":["n",3,3],"strides":[9,1,3]})",
                               R"({"op":"reshape","args":[{"ref":"x"},[{"size":"3*n"},3]],"outputs":["y"]},
                                  {"op":"fill_.Scalar","args":[{"ref":"x"},3],"outputs":["z"]})",
                               R"("y")");
  CHECK(count_of(bind_sizes(graph, {.symbols = {{"n", 2}}}), "_assert_scalar") == 0);
  CHECK_THAT(error_of([&] { bind_sizes(graph, {.symbols = {{"n", 1}}}); }), mentions("gives a view"));
}

TEST_CASE("a partial graph marks what the target lacks for the host") {
  const Graph graph = traced({kTable}, [](auto in) { return in[0].call("neg").call("exp"); });
  DecomposeOptions options = for_keys(R"("ops":["accelerator"],"without":["exp"])");
  CHECK_THAT(error_of([&] { decompose(graph, options); }), mentions("aten.exp.default"));
  options.partial = true;
  const Graph partial = fitted(graph, options);
  CHECK(joined(partial.nodes, " ", [](const Node& node) { return node.on_host ? "host" : "chip"; }) == "chip host");
}

}  // namespace
}  // namespace primref
