// Passes go by what ops declare. Expected values are worked out by hand.
#include <primref/decomp/check.h>
#include <primref/graph/effects.h>
#include <primref/prims/forms.h>
#include <primref/refs/refs.h>

#include "support/graphs.h"

namespace primref {
namespace {

DecomposeOptions for_keys(std::string_view keys) {
  return {.target = target_from_json(fmt::format(R"({{"format":"primref.target","version":1,{}}})", keys)),
          .verifies_each_pass = true};
}

Graph graph_with(const ReadOptions& options, std::string_view nodes, std::string_view outputs) {
  return graph_from_json(fmt::format(R"({{"format":"primref.graph","version":1,"nodes":[{}],"outputs":[{}],
      "inputs":[{{"name":"x","dtype":"float32","shape":[2]}},{{"name":"y","dtype":"float32","shape":[2]}}]}})",
                                     nodes, outputs),
                         {}, options);
}

TEST_CASE("an op outside aten is defined in a registry of its own, and may write several arguments") {
  Registry ops(&builtin_ops());
  const auto swap = [](Builder& b, const Tensor& left, const Tensor& right) {
    const Tensor kept = b("clone", {left});
    b("copy_", {left, right});
    b("copy_", {right, kept});
    return Tensor(b("sub.Tensor", {left, right}));
  };
  ops.add({.signature = "mylib::swap(Tensor(a!) left, Tensor(b!) right) -> Tensor",
           .doc = "Exchanges two tensors' values, and gives their difference.",
           .meta = [](Checker&, const Tensor& left) { return Tensor::fresh(left.dtype(), left.shape()); },
           .rule = swap});
  const Graph graph = graph_with(
      {.ops = &ops}, R"({"op":"mylib.swap.default","args":[{"ref":"x"},{"ref":"y"}],"outputs":["d"]})", R"("d")");
  CHECK(effects_of(graph.nodes[0]).writes.size() == 2);
  CHECK(builtin_ops().find("mylib.swap.default") == nullptr);
  for (const Graph& form : {graph, decompose(graph, {.functional = true, .verifies_each_pass = true})}) {
    const Tensor x = vector_of(DType::float32, {1, 2});
    const Tensor y = vector_of(DType::float32, {10, 30});
    CHECK(numbers(run(form, {{"x", x}, {"y", y}})[0]) == Numbers{9, 28});
    CHECK(numbers(x) == Numbers{10, 30});
    CHECK(numbers(y) == Numbers{1, 2});
  }
}

TEST_CASE("an unknown op's schema, and not its name, says whether values around it may be merged") {
  const auto sines_after_clean_up = [](std::string_view name, std::vector<std::string> schemas) {
    const std::string nodes = fmt::format(R"({{"op":"sin","args":[{{"ref":"x"}}],"outputs":["before"]}},
        {{"op":"mylib.{}.default","args":[{{"ref":"x"}}],"arg_names":["x"],
          "outputs":[{{"name":"z","dtype":"float32","shape":[2]}}]}},
        {{"op":"sin","args":[{{"ref":"x"}}],"outputs":["after"]}},
        {{"op":"add.Tensor","args":[{{"ref":"before"}},{{"ref":"after"}}],"outputs":["sum"]}})",
                                          name);
    return count_of(decompose(graph_with({.schemas = std::move(schemas)}, nodes, R"("sum","z")")), "sin");
  };
  CHECK(sines_after_clean_up("peek_", {"mylib::peek_(Tensor x) -> Tensor"}) == 1);
  CHECK(sines_after_clean_up("peek", {"mylib::peek(Tensor(a!) x) -> Tensor"}) == 2);
  CHECK(sines_after_clean_up("peek", {}) == 2);
}

TEST_CASE("a written input that is returned, as it is or twice, survives a round trip") {
  const Graph graph = graph_of(R"({"name":"x","dtype":"float32","shape":[3]},
      {"name":"one","dtype":"float32","shape":[],"role":"constant","data":[7]})",
                               R"({"op":"select.int","args":[{"ref":"x"},0,0],"outputs":["first"]},
      {"op":"copy_","args":[{"ref":"first"},{"ref":"one"}],"outputs":["written"]})",
                               R"("x","x")");
  for (const Target& target : {Target::prims(), Target::core_aten(), Target::accelerator()}) {
    const Tensor x = counting({3});
    const Graph lowered = decompose(graph, {.target = target, .functional = true, .verifies_each_pass = true});
    const auto outputs = run(graph_from_json(to_json(lowered)), {{"x", x}});
    for (const Value& value : {outputs[0], outputs[1], Value(x)}) CHECK(numbers(value) == Numbers{7, 1, 2});
  }
}

TEST_CASE("a constant's data must fit its declaration") {
  const auto error = [](std::string_view keys) {
    return error_of([&] { graph_of(fmt::format(R"({{"name":"c","role":"constant",{}}})", keys), "", R"("c")"); });
  };
  CHECK_THAT(error(R"("dtype":"int8","shape":[1],"data":[300])"), mentions("int8 cannot hold 300"));
  CHECK_THAT(error(R"("dtype":"int8","shape":[2],"strides":[2],"data":[1,2])"), mentions("must be contiguous"));
  CHECK(error(R"("dtype":"int8","shape":[2],"data":[1])") != "no error");
}

TEST_CASE("a chain of writes through ever deeper views gives a graph that grows as the chain does") {
  constexpr int kPairs = 1001;
  const Graph graph = traced({{"x", DType::float32, {2, 3}}}, [](auto in) {
    Array last = in[0];
    for (int i = 0; i < kPairs; ++i) last = last.call("t").call("add_.Tensor", {1});
    return last;
  });
  const Graph lowered = decompose(graph, {.target = Target::core_aten()});
  CHECK(lowered.nodes.size() < 5 * kPairs);
  const Tensor x = counting({2, 3});
  CHECK(numbers(run(lowered, {{"x", x}})[0]) == Numbers{1001, 1004, 1002, 1005, 1003, 1006});
  CHECK(numbers(x) == Numbers{1001, 1002, 1003, 1004, 1005, 1006});
}

TEST_CASE("an integer division by zero makes the verdict false") {
  const DecomposeOptions options = for_keys(R"("ops":["prims"],"layouts":false,"asserts":"output")");
  const std::string op = GENERATE("floor_divide", "remainder.Tensor", "fmod.Tensor");
  const Graph lowered = decompose(
      traced({{"x", DType::int32, {2}}, {"y", DType::int32, {2}}}, [&](auto in) { return in[0].call(op, {in[1]}); }),
      options);
  const auto verdict = [&](int divisor) {
    const Arguments arguments{{"x", vector_of(DType::int32, {7, 8})}, {"y", vector_of(DType::int32, {2, divisor})}};
    return numbers(run(lowered, arguments).back());
  };
  CHECK(verdict(3) == Numbers{1});
  CHECK(verdict(0) == Numbers{0});
}

TEST_CASE("a view's copy and its scatter stay out of a graph if the target is without them") {
  const Graph graph = traced({{"x", DType::float32, {3, 3}}}, [](auto in) {
    in[0].call("slice.Tensor", {0, 1, 2}).call("mul_.Tensor", {2});
    return in[0].call("diagonal");
  });
  const std::string op = GENERATE("diagonal_copy", "slice_scatter");
  const DecomposeOptions options = for_keys(fmt::format(R"("ops":["prims"],"layouts":false,"without":["{}"])", op));
  const Graph lowered = decompose(graph, options);
  CHECK(count_of(lowered, op) == 0);
  CHECK(numbers(run(lowered, {{"x", counting({3, 3})}})[0]) == Numbers{0, 8, 8});
  CHECK(!check(decompose(graph, for_keys(R"("ops":["prims"],"layouts":false)")), options.target).empty());
}

TEST_CASE("a write through a diagonal leaves no dead node") {
  const Graph graph = traced({{"x", DType::float32, {2, 2}}, {"y", DType::float32, {2}}}, [](auto in) {
    in[0].call("diagonal").call("copy_", {in[1]});
    return in[0];
  });
  const DecomposeOptions options = for_keys(R"("ops":["prims"],"layouts":false)");
  const Graph lowered = decompose(graph, options);
  CHECK(count_of(lowered, "diagonal_copy") == 0);
  CHECK(to_text(decompose(lowered, options)) == to_text(lowered));
  const Arguments arguments{{"x", counting({2, 2})}, {"y", vector_of(DType::float32, {8, 9})}};
  CHECK(numbers(run(lowered, arguments)[0]) == Numbers{8, 1, 2, 9});
}

TEST_CASE("an operand that wraps as it is promoted proves no range") {
  const std::string op = GENERATE("minimum", "clamp_max.Tensor");
  const Graph graph = graph_of(R"({"name":"x","dtype":"float32","shape":[5]})",
                               fmt::format(R"(
      {{"op":"full","args":[[],4294967295],"kwargs":{{"dtype":{{"scalar_type":"int64"}}}},"outputs":["wide"]}},
      {{"op":"arange","args":[3],"kwargs":{{"dtype":{{"scalar_type":"int32"}}}},"outputs":["steps"]}},
      {{"op":"{}","args":[{{"ref":"steps"}},{{"ref":"wide"}}],"outputs":["at"]}},
      {{"op":"index_select","args":[{{"ref":"x"}},0,{{"ref":"at"}}],"outputs":["y"]}})",
                                           op),
                               R"("y")");
  CHECK_THAT(error_of([&] { run(decompose(graph), {{"x", counting({5})}}); }), mentions("is -1, outside [0, 5)"));
}

}  // namespace
}  // namespace primref
