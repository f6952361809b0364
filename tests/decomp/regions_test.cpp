// Control flow in graphs that are written by hand. tests/interop/test_control_flow.py compares with PyTorch.
#include <primref/api/backends.h>
#include <primref/decomp/check.h>
#include <primref/io/pictures.h>

#include "support/graphs.h"

namespace primref {
namespace {

constexpr std::string_view kRows = R"({"name":"x","dtype":"float32","shape":["n",2]})";

std::string region(std::string_view inputs, std::string_view nodes, std::string_view outputs) {
  return fmt::format(R"({{"graph":{{"inputs":[{}],"nodes":[{}],"outputs":[{}]}}}})", inputs, nodes, outputs);
}

std::string pair_named(std::string_view name) {
  return fmt::format(R"({{"name":"{}","dtype":"float32","shape":[2]}})", name);
}

std::string node(std::string_view op, std::string_view args, std::string_view outputs) {
  return fmt::format(R"({{"op":"{}","args":[{}],"outputs":[{}]}})", op, args, outputs);
}

/// The first output on each backend, before and after each pass, with `x` counting through `rows` rows.
void require_first_output(const Graph& graph, int64_t rows, const Numbers& expected) {
  const SizeBindings sizes{.shapes = {{"x", {rows, 2}}}};
  std::vector<Graph> forms{graph};
  for (DecomposeOptions options : std::vector<DecomposeOptions>{{},
                                                                {.functional = true},
                                                                {.target = Target::core_aten()},
                                                                {.target = Target::accelerator(), .sizes = sizes}}) {
    options.verifies_each_pass = true;
    forms.push_back(graph_from_json(to_json(decompose(graph, options))));
    CHECK(check(forms.back(), options.target).empty());
  }
  for (const Graph& form : forms) {
    for (Backend* backend : {&reference_backend(), &backend_named("cpu")})
      CHECK(numbers(Executor(form, *backend).run({{"x", counting({rows, 2})}})[0]) == expected);
  }
}

Graph doubled_if_long() {
  const std::string doubles = region(kRows, node("mul.Tensor", R"({"ref":"x"},2)", R"("y")"), R"("y")");
  const std::string negates = region(kRows, node("neg", R"({"ref":"x"})", R"("y")"), R"("y")");
  return graph_of(
      kRows,
      node("higher_order.cond", fmt::format(R"({{"size":"n > 1"}},{},{},[{{"ref":"x"}}])", doubles, negates), R"("y")"),
      R"("y")");
}

TEST_CASE("cond runs one branch") {
  require_first_output(doubled_if_long(), 2, {0, 2, 4, 6});
  require_first_output(doubled_if_long(), 1, {0, -1});
}

TEST_CASE("while_loop runs until its condition fails, which may be at once") {
  const std::string is_small =
      region(kRows, node("sum", R"({"ref":"x"})", R"("s")") + "," + node("lt.Scalar", R"({"ref":"s"},10)", R"("b")"),
             R"("b")");
  const std::string triples = region(kRows, node("mul.Tensor", R"({"ref":"x"},3)", R"("y")"), R"("y")");
  const Graph graph = graph_of(
      kRows, node("higher_order.while_loop", fmt::format(R"({},{},[{{"ref":"x"}}],[])", is_small, triples), R"("y")"),
      R"("y")");
  require_first_output(graph, 1, {0, 27});
  require_first_output(graph, 3, {0, 1, 2, 3, 4, 5});
}

TEST_CASE("scan, map and associative_scan become while_loop or plain nodes") {
  const std::string two_pairs = pair_named("a") + "," + pair_named("b");
  const std::string sum = node("add.Tensor", R"({"ref":"a"},{"ref":"b"})", R"("c")");
  const std::string steps = region(two_pairs, sum + "," + node("clone", R"({"ref":"c"})", R"("d")"), R"("c","d")");
  const Graph scanned =
      graph_of(kRows,
               node("ones", "[2]", R"("start")") + "," +
                   node("higher_order.scan", steps + R"(,[{"ref":"start"}],[{"ref":"x"}],[])", R"("last","all")"),
               R"("all")");
  require_first_output(scanned, 3, {1, 2, 3, 5, 7, 10});
  CHECK(count_of(decompose(scanned), "while_loop") == 1);

  const std::string flips = region(pair_named("a"), node("flip", R"({"ref":"a"},[0])", R"("c")"), R"("c")");
  require_first_output(
      graph_of(kRows, node("higher_order.map_impl", flips + R"(,[{"ref":"x"}],[])", R"("y")"), R"("y")"), 2,
      {1, 0, 3, 2});

  const std::string adds = region(two_pairs, sum, R"("c")");
  require_first_output(
      graph_of(kRows, node("higher_order.associative_scan", adds + R"(,[{"ref":"x"}],[])", R"("y")"), R"("y")"), 5,
      {0, 1, 2, 4, 6, 9, 12, 16, 20, 25});
}

TEST_CASE("branches that disagree are refused") {
  const std::string same = region(kRows, node("neg", R"({"ref":"x"})", R"("y")"), R"("y")");
  const auto error = [&](std::string_view other) {
    const std::string args = fmt::format(R"(true,{},{},[{{"ref":"x"}}])", same, other);
    return error_of([&] { graph_of(kRows, node("higher_order.cond", args, R"("y")"), R"("y")"); });
  };
  CHECK_THAT(error(region(kRows, node("isnan", R"({"ref":"x"})", R"("y")"), R"("y")")), mentions("bool"));
  CHECK_THAT(error(region(kRows, "", "")), mentions("output"));
  CHECK_THAT(error(region("", "", "")), mentions("input"));
}

TEST_CASE("the pictures show the nodes within regions") {
  const Graph graph = doubled_if_long();
  for (const std::string& picture : {to_text(graph), to_dot(graph), to_html(graph)})
    CHECK_THAT(picture, mentions("neg"));
}

}  // namespace
}  // namespace primref
