#include <primref/decomp/check.h>
#include <primref/prims/prims.h>

#include <set>

#include "support/graphs.h"

namespace primref {
namespace {

constexpr std::string_view kRangeCheck = "ge lt bitwise_and all _assert_async";

/// `x.index_select(0, at)`.
Graph lookup(std::string_view index_dtype, std::string_view rows = "5") {
  return graph_of(
      fmt::format(R"({{"name":"x","dtype":"float32","shape":[{},2]}},{{"name":"at","dtype":"{}","shape":[2]}})", rows,
                  index_dtype),
      R"({"op":"aten.index_select.default","args":[{"ref":"x"},0,{"ref":"at"}],"outputs":["y"],"origin":{"source":"model.py:7"}})",
      R"("y")");
}

const TracedInput kTable{"x", DType::float32, {5, 2}};

TEST_CASE("index_select becomes its range check and one index, which know their origin") {
  const Graph lowered = decompose(lookup("int32"));
  CHECK(ops_of(lowered) == fmt::format("{} index", kRangeCheck));
  CHECK(to_json(lowered).find("int64") == std::string::npos);
  CHECK(lowered.nodes.back().names.front() == "y");
  for (const Node& node : lowered.nodes)
    CHECK(node.origin->op + " " + node.origin->source == "aten.index_select.default model.py:7");
  CHECK_THAT(error_of([&] {
               run(lowered, {{"x", counting({5, 2})}, {"at", vector_of(DType::int32, {0, -1})}});
             }),
             mentions("(model.py:7): index_select: index[1] is -1, outside [0, 5) for dim 0 of self float32[5, 2]"));
  CHECK(ops_of(decompose(lookup("int32"), {.checks = false})) == "index");
  CHECK(ops_of(decompose(lookup("int32"), {.keep = {"aten.index_select"}})) == "index_select");
}

TEST_CASE("an op that wraps negative indices leaves the range check to the prim") {
  const Graph graph = traced({kTable, {"at", DType::int64, {2}}}, [](auto in) { return in[0].call("take", {in[1]}); });
  CHECK(ops_of(decompose(graph)) == "view index");
}

TEST_CASE("a bound is clamped to the index's dtype") {
  const Graph graph = decompose(lookup("int32", R"("n")"));
  const Tensor row = counting({1, 2});
  const Tensor tall = row.view({INT64_C(1) << 31, 2}, {0, 1}, 0);
  const Graph expanded = decompose(graph_of(
      R"({"name":"x","dtype":"float32","shape":[2147483648,2],"strides":[0,1]},{"name":"at","dtype":"int32","shape":[1]})",
      R"({"op":"index_select","args":[{"ref":"x"},0,{"ref":"at"}],"outputs":["y"]})", R"("y")"));
  Graph unannotated = expanded;
  for (Node& node : unannotated.nodes) node.range_check = nullptr;
  CHECK(numbers(run(unannotated, {{"x", tall}, {"at", vector_of(DType::int32, {INT32_MAX})}})[0]) == Numbers{0, 1});
  CHECK_THAT(to_text(graph), mentions("min(n - 1, 2147483647)"));
}

TEST_CASE("a caller's rule replaces an op, and is held to its meta rule") {
  const auto with_rule = [](const Stage& rule) {
    return decompose(lookup("int64"), {.rules = {{"aten.index_select.default", rule}}});
  };
  const Graph graph = with_rule([](Builder& b, const Tensor& self, int64_t /*dim*/, const Tensor& at) {
    return b("embedding", {self, at});
  });
  CHECK(numbers(run(graph, {{"x", counting({5, 2})}, {"at", vector_of(DType::int64, {4, 0})}})[0]) ==
        Numbers{8, 9, 0, 1});
  CHECK_THAT(error_of([&] { with_rule([](Builder& b, const Tensor& self) { return clone(b, self); }); }),
             mentions("float32[5, 2] where float32[2, 2] is expected"));
  CHECK_THAT(error_of([&] { with_rule([](Builder& b, const Tensor& self) { return slice(b, self, 0, 0, 2); }); }),
             mentions("a view of self where a new tensor is expected"));
  CHECK(count_of(with_rule([](Call& call) { return call.builder.call(call.op, call.args); }), "index") == 1);
  CHECK_THAT(error_of([] { decompose(lookup("int64"), {.keep = {"aten.index_selct"}}); }),
             mentions("did you mean 'aten.index_select'"));
}

TEST_CASE("an int64-only target casts each index once, where it enters") {
  const Graph graph = traced({kTable, {"edges", DType::int32, {2, 3}}}, [](auto in) {
    return in[0].call("index_add", {0, in[1].index({1}), in[0].call("index_select", {0, in[1].index({0})})});
  });
  const Graph lowered = decompose(graph, for_target("int64_only"));
  REQUIRE(count_of(lowered, "_to_copy") == 1);
  CHECK_THAT(to_text(lowered), mentions("_to_copy(edges"));
  const auto misfits = check(decompose(graph), for_target("int64_only").target);
  REQUIRE(misfits.size() == 2);
  CHECK_THAT(misfits[0].reason, mentions("(int32[3], from input 'edges') must be int64"));
}

TEST_CASE("an int32-only target never lets a far index wrap into range") {
  const Tensor far = vector_of(DType::int64, {0, (INT64_C(1) << 32) + 1});
  const TracedInput at{"at", DType::int64, {2}};
  const std::vector graphs{
      lookup("int64"), lookup("int64", R"("n")"), traced({kTable, at}, [](auto in) { return in[0].index({in[1]}); }),
      traced({kTable, at}, [](auto in) { return in[0].call("take", {in[1]}); }), traced({kTable, at}, [](auto in) {
        return in[0].index({in[1], in[0].index({1}).call("gt.Scalar", {0})});
      })};
  for (const Graph& graph : graphs) {
    for (const char* target : {"int32_only", "fast_rows", "strict"}) {
      const Graph lowered = decompose(graph, for_target(target));
      CHECK(check(lowered, for_target(target).target).empty());
      CHECK_THAT(error_of([&] { run(lowered, {{"x", counting({5, 2})}, {"at", far}}); }), mentions("outside"));
    }
  }
}

TEST_CASE("a target keeps what it lists, unless ATen's form refuses its index dtype") {
  CHECK(ops_of(decompose(lookup("int32"), for_target("fast_rows"))) == "index_select");
  const Graph copy = traced({kTable, {"at", DType::int64, {5}}}, [](auto in) {
    return in[0].call("index_copy", {0, in[1], in[0]});
  });
  CHECK(count_of(decompose(copy, for_target("fast_rows")), "index_copy") == 0);
  const Graph gather = traced({kTable, {"at", DType::int32, {3, 2}}}, [](auto in) {
    return in[0].call("gather", {0, in[1]});
  });
  CHECK(to_json(decompose(gather)).find("int64") == std::string::npos);
  const Graph made = traced({kTable}, [](auto in) {
    return Array(in[0].call("index_select", {0, arange(in[0].builder(), 4, DType::int64)}));
  });
  CHECK(ops_of(decompose(made, for_target("int32_only"))) == "arange index");
}

TEST_CASE("without masks, a write is a where and a read is a nonzero") {
  const TracedInput mask{"mask", DType::boolean, {5}};
  const Graph write =
      decompose(traced({kTable, mask}, [](auto in) { return in[0].index_put_({in[1]}, 7); }), for_target("no_masks"));
  CHECK((count_of(write, "where") == 1 && count_of(write, "nonzero") == 0));
  CHECK(ops_of(decompose(traced({kTable, mask}, [](auto in) { return in[0].index({in[1]}); }),
                         for_target("no_masks"))) == "nonzero select index");
}

TEST_CASE("widening a sum into a large tensor converts only what is touched") {
  const Graph graph =
      traced({{"x", DType::bfloat16, {100}}, {"at", DType::int32, {4}}, {"terms", DType::bfloat16, {4}}}, [](auto in) {
        return in[0].call("index_add_", {0, in[1], in[2]});
      });
  const Graph lowered = decompose(graph, for_target("strict"));
  CHECK(to_text(lowered).find("float32[100]") == std::string::npos);
  const Tensor x = make_tensor(DType::bfloat16, {100}, std::vector<Scalar>(100, 256));
  run(lowered,
      {{"x", x}, {"at", vector_of(DType::int32, {1, 0, 1, 1})}, {"terms", vector_of(DType::bfloat16, {1, 2, 1, 2})}});
  CHECK(numbers(x.view({3}, {1}, 0)) == Numbers{256 + 2, 256 + 1 + 1 + 2, 256});
}

TEST_CASE("a graph that cannot fit is an error that names the prim and its source") {
  DecomposeOptions options;
  options.target.remove("scatter_reduce");
  const auto reducing = [](const char* reduce) {
    return traced({kTable, {"at", DType::int64, {5}}}, [&](auto in) {
      return in[0].call("index_reduce", {0, in[1], in[0], reduce});
    });
  };
  CHECK_THAT(error_of([&] { decompose(reducing("amax"), options); }),
             mentions("aten.scatter_reduce_.two, lowered from aten.index_reduce"));
  const Arguments arguments{{"x", counting({5, 2})}, {"at", vector_of(DType::int64, {0, 0, 0, 4, 4})}};
  CHECK(numbers(run(decompose(reducing("mean"), options), arguments)[0]) ==
        numbers(run(reducing("mean"), arguments)[0]));
}

TEST_CASE("functionalization carries a write through a view to its base and its other views") {
  const Graph graph = traced({kTable}, [](auto in) {
    Array column = in[0].index({Ellipsis, 1});
    in[0].call("t").index({Ellipsis, Slice(1, 3)}).call("add_.Scalar", {10});
    return column;
  });
  const Graph functional = decompose(graph, {.functional = true});
  CHECK(llvm::none_of(functional.nodes, [](const Node& node) { return node.op->mutates(); }));
  CHECK(functional.mutations.size() == 1);
  CHECK(check(functional, Target::prims()).empty());
  const Tensor x = counting({5, 2});
  CHECK(numbers(run(functional, {{"x", x}})[0]) == Numbers{1, 13, 15, 7, 9});
  CHECK(numbers(x) == Numbers{0, 1, 12, 13, 14, 15, 6, 7, 8, 9});
}

TEST_CASE("clean-up drops what does nothing, and keeps effects and refusals") {
  const TracedInput at{"at", DType::int64, {2}};
  const Graph idle = traced({kTable}, [](llvm::ArrayRef<Array> in) {
    in[0].call("exp");
    const Array same = in[0]
                           .call("t")
                           .call("t")
                           .call("view", {Shape{10}})
                           .call("view", {Shape{5, 2}})
                           .call("to.dtype", {DType::float32, false, true});
    return same.call("neg").call("mul.Tensor", {in[0].call("neg")});
  });
  CHECK(ops_of(decompose(idle)) == "neg mul");
  const Graph unused = traced({kTable, at}, [](auto in) {
    in[0].index({in[1]});
    return in[0].call("neg");
  });
  CHECK(ops_of(decompose(unused)) == "index neg");
  const auto twice = [&](bool writes_between) {
    return traced({kTable, at}, [&](auto in) {
      const Array first = in[0].call("index_select", {0, in[1]});
      if (writes_between) in[1].call("neg_");
      return first.call("add.Tensor", {in[0].call("neg").call("index_select", {0, in[1]})});
    });
  };
  CHECK(count_of(decompose(twice(false)), "_assert_async") == 1);
  CHECK(count_of(decompose(twice(true)), "_assert_async") == 2);
}

TEST_CASE("an unknown op passes through, is reported, and cannot run") {
  const Graph graph = graph_of(
      R"({"name":"x","dtype":"float32","shape":[2]})",
      R"({"op":"mylib.swirl.default","args":[{"ref":"x"},3],"outputs":[{"name":"s","dtype":"float32","shape":[4]}]},
                                  {"op":"aten.relu.default","args":[{"ref":"s"}],"outputs":["y"]})",
      R"("y")");
  const Graph lowered = decompose(graph);
  CHECK(ops_of(lowered) == "swirl full maximum");
  CHECK(Summary(graph, lowered).unknown.at("mylib.swirl.default") == 1);
  CHECK_THAT(error_of([&] { run(lowered, {{"x", counting({2})}}); }), mentions("mylib.swirl.default"));
  const Stage doubled = [](Builder& b, const Tensor& x) { return cat(b, {x, x}, 0); };
  CHECK(numbers(run(decompose(graph, {.rules = {{"mylib.swirl.default", doubled}}}), {{"x", counting({2})}})[0]) ==
        Numbers{0, 1, 0, 1});
}

TEST_CASE("a copy that restores a layout shares no name with its source") {
  const Graph graph =
      graph_of(R"({"name":"x","dtype":"float32","shape":[2,1]},{"name":"y","dtype":"float32","shape":[3,1,1]})",
               R"({"op":"aten.einsum.default","args":["Zc,...cc",[{"ref":"x"},{"ref":"y"}]],"outputs":[{"name":"z"}]})",
               R"("z")");
  const Graph lowered = decompose(graph);
  CHECK(count_of(lowered, "clone") == 1);
  std::set<std::string> names;
  for (const Node& node : lowered.nodes) CHECK(names.insert(node.names.front()).second);
}

}  // namespace
}  // namespace primref
