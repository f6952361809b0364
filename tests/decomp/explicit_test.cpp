// The explicit form, its verifier, and targets that drop prims.
#include <llvm/ADT/StringExtras.h>
#include <primref/conform/checker.h>
#include <primref/conform/generate.h>
#include <primref/decomp/check.h>
#include <primref/decomp/explicit_form.h>
#include <primref/io/stablehlo.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>

#include "support/graphs.h"

namespace primref {
namespace {

constexpr std::string_view kInputs = R"({"name":"x","dtype":"float32","shape":[2,3]},
  {"name":"row","dtype":"float32","shape":[3]}, {"name":"h","dtype":"float16","shape":[2,3]},
  {"name":"i","dtype":"int32","shape":[3]}, {"name":"a","dtype":"float32","shape":["n",2]},
  {"name":"b","dtype":"float32","shape":["m",2]})";

Graph one_node(std::string_view call) {
  return graph_of(kInputs, fmt::format(R"({{{},"outputs":["y"]}})", call), R"("y")");
}

TEST_CASE("the verifier names what a node leaves implied, and the pass spells it out") {
  const auto [call, flaw] = GENERATE(table<std::string_view, std::string>({
      {R"("op":"add.Tensor","args":[{"ref":"x"},{"ref":"row"}])", "is broadcast"},
      {R"("op":"add.Tensor","args":[{"ref":"x"},{"ref":"h"}])", "is promoted"},
      {R"("op":"exp","args":[{"ref":"i"}])", "is promoted"},
      {R"("op":"add.Tensor","args":[{"ref":"x"},2])", "is a number"},
      {R"("op":"add.Scalar","args":[{"ref":"x"},2])", "this overload"},
      {R"("op":"sub.Tensor","args":[{"ref":"x"},{"ref":"x"}],"kwargs":{"alpha":2})", "alpha"},
      {R"("op":"amax","args":[{"ref":"x"},[1],true])", "keepdim"},
      {R"("op":"amax","args":[{"ref":"x"},[-1]])", "negative"},
      {R"("op":"amax","args":[{"ref":"x"},[1,0]])", "in order"},
      {R"("op":"sum.dim_IntList","args":[{"ref":"h"},[1]],"kwargs":{"dtype":{"scalar_type":"float16"}})",
       "accumulates"},
      {R"("op":"view_copy","args":[{"ref":"x"},[-1]])", "negative"},
      {R"("op":"expand_copy","args":[{"ref":"row"},[2,3]])", "adds dims"},
      {R"("op":"slice_copy.Tensor","args":[{"ref":"x"},1,1,9])", "not clamped"},
      {R"("op":"index.Tensor","args":[{"ref":"x"},[{"ref":"i"}]])", "in range"},
      {R"("op":"index.Tensor","args":[{"ref":"x"},[null,{"ref":"i"}]],"in_range":true)", "leading dims"},
      {R"("op":"index_put","args":[{"ref":"x"},[{"ref":"i"}],{"ref":"row"}],"in_range":true)", "values are broadcast"},
      {R"("op":"remainder.Tensor","args":[{"ref":"i"},{"ref":"i"}])", "its divisor"},
      {R"("op":"cat","args":[[{"ref":"a"},{"ref":"b"}],1])", "refuse its sizes"},
  }));
  INFO(call);
  const Target target = Target::explicit_form();
  const Graph graph = one_node(call);
  CHECK_THAT(joined(check(graph, target), "\n", [](const Misfit& misfit) { return misfit.reason; }), mentions(flaw));
  CHECK(check(graph_from_json(to_json(decompose(graph, {.target = target}))), target).empty());
}

TEST_CASE("each example of the op reference is explicit") {
  Target target = Target::explicit_form();
  target.asserts = Asserts::drop;
  for (const ExplicitPrim& prim : explicit_prims()) {
    if (prim.example == nullptr || builtin_ops().at(prim.op).is_assert()) continue;
    GraphBuilder b(builtin_ops());
    const auto as_input = [&](const Tensor& x) { return b.add_input(b.names.take("x"), x.dtype(), x.shape()); };
    Node node =
        b.node_for(builtin_ops().at(prim.op), Value(prim.example()).map(as_input, std::identity()).get<Value::List>());
    node.in_range = true;
    for (const Misfit& misfit : check(b.finish(b.numbered_outputs(b.append(node))), target)) FAIL_CHECK(misfit.reason);
  }
}

TEST_CASE("a node says when its indices are unique") {
  const auto is_unique = [](std::string_view call) {
    const Graph graph = graph_from_json(to_json(decompose(one_node(call), {.target = Target::explicit_form()})));
    return llvm::any_of(graph.nodes, [](const Node& node) { return node.unique_indices; });
  };
  CHECK(is_unique(R"("op":"flip","args":[{"ref":"x"},[1]])"));
  CHECK_FALSE(is_unique(R"("op":"index.Tensor","args":[{"ref":"x"},[{"ref":"i"}]])"));
  CHECK_FALSE(is_unique(R"("op":"repeat_interleave.self_int","args":[{"ref":"row"},2])"));
}

/// The op and the operands of each product in the explicit form of a graph.
std::string products_in(const Graph& graph, const Target& target = Target::explicit_form()) {
  std::vector<std::string> products;
  for (const Node& node : decompose(graph, {.target = target}).nodes) {
    if (node.op->family().ends_with("mm") || node.op->family() == "convolution")
      products.push_back(fmt::format("{} {} {}", node.op->name(), node.args[0].tensor(), node.args[1].tensor()));
  }
  return joined(products, "; ");
}

TEST_CASE("a product takes half-precision factors as they are, and repeats none") {
  const auto graph = [](std::string_view nodes) {
    return graph_of(R"({"name":"h","dtype":"float16","shape":[2,3]}, {"name":"bias","dtype":"float16","shape":[2]},
      {"name":"q","dtype":"bfloat16","shape":[1,6,5,8]}, {"name":"k","dtype":"bfloat16","shape":[1,2,7,8]})",
                    nodes, R"("y")");
  };
  const Graph linear = graph(R"({"op":"linear","args":[{"ref":"h"},{"ref":"h"},{"ref":"bias"}],"outputs":["y"]})");
  CHECK(products_in(linear) == "aten.mm.dtype float16[2, 3] float16[3, 2]");
  CHECK(products_in(graph(
            R"({"op":"_to_copy","args":[{"ref":"h"}],"kwargs":{"dtype":{"scalar_type":"float32"}},"outputs":["w"]},
    {"op":"linear","args":[{"ref":"w"},{"ref":"w"}],"outputs":["y"]})")) ==
        "aten.mm.dtype float16[2, 3] float16[3, 2]");
  CHECK(products_in(graph(R"({"op":"scaled_dot_product_attention","args":[{"ref":"q"},{"ref":"k"},{"ref":"k"}],
    "kwargs":{"enable_gqa":true},"outputs":["y"]})")) ==
        "aten.bmm.dtype bfloat16[2, 15, 8] bfloat16[2, 8, 7]; aten.bmm.dtype bfloat16[2, 15, 7] bfloat16[2, 7, 8]");
  CHECK(products_in(graph(R"({"op":"conv2d","args":[{"ref":"k"},{"ref":"k"}],"outputs":["y"]})")) ==
        "aten.convolution.default bfloat16[1, 2, 7, 8] bfloat16[1, 2, 7, 8]");

  // Only its own name adds `mm.dtype` to a target, and a limit on `mm` holds for it too.
  Target by_name = Target::explicit_form();
  by_name.remove("mm");
  by_name.add("mm");
  Target limited = Target::explicit_form();
  limited.limits["mm"].dtypes = {DType::float32};
  for (const Target& target : {by_name, limited})
    CHECK(products_in(linear, target) == "aten.mm.default float32[2, 3] float32[3, 2]");
}

TEST_CASE("a size is also given as a tree") {
  const Graph graph = decompose(one_node(R"("op":"cat","args":[[{"ref":"a"},{"ref":"a"},{"ref":"b"}]])"),
                                {.target = Target::explicit_form()});
  CHECK_THAT(to_json(graph), mentions(R"("2*n":["*",2,"n"])"));
}

TEST_CASE("a target can drop a prim or one overload, and calls keep their meaning") {
  const std::string base = GENERATE("prims", "explicit");
  const std::string dropped =
      GENERATE("gt", "ge lt", "gt ge ne", "eq", "sub", "neg", "abs", "maximum minimum", "expm1", "log1p", "tanh expm1",
               "bitwise_xor bitwise_or", "bitwise_not", "cumsum", "amin", "amax", "all", "mm", "convolution", "select",
               "diagonal", "add.Scalar", "mul.Scalar", "div.Scalar_mode", "pow.Tensor_Scalar");
  INFO(base << " without " << dropped);
  Target target = load_target(base);
  llvm::StringSet<> families;
  for (const llvm::StringRef op : llvm::split(dropped, ' ')) {
    target.remove(op);
    families.insert(op.split('.').first);
  }
  const Generator generator(
      {.wants =
           [&](std::string_view op) { return families.contains(llvm::StringRef(op).drop_front(5).split('.').first); },
       .dtypes = {DType::boolean, DType::uint8, DType::int32, DType::float16, DType::float32}});
  CheckOptions options = for_lowered_graphs(target, {.derives_bounds = true});
  const Subject subject = decomposed_subject(reference_backend(), {.target = target});
  int passed = 0;
  constexpr int kCalls = 40;
  for (int number = 0; number < kCalls; ++number) {
    const Verdict verdict = check_case(generator.generate(number), subject, options);
    if (verdict.status == Verdict::Status::failed) FAIL_CHECK(number << ": " << verdict.reason);
    passed += verdict.status == Verdict::Status::passed ? 1 : 0;
  }
  CHECK(passed > kCalls * 3 / 4);
}

TEST_CASE("prims that could only stand for each other are refused") {
  Target target = Target::prims();
  for (const char* op : {"gt", "lt", "ge", "le"}) target.remove(op);
  const Graph graph = one_node(R"("op":"gt.Tensor","args":[{"ref":"x"},{"ref":"x"}])");
  CHECK_THAT(error_of([&] { decompose(graph, {.target = target}); }), mentions("the target does not take aten.gt"));
}

TEST_CASE("what has no StableHLO is an error that names its node") {
  const Graph unknown = graph_of(kInputs, R"({"op":"mylib.swirl.default","args":[{"ref":"x"}],"arg_names":["x"],
    "schema":"mylib::swirl(Tensor x) -> Tensor","outputs":[{"name":"y","dtype":"float32","shape":[2]}]})",
                                 R"("y")");
  CHECK_THAT(error_of([&] { to_stablehlo(unknown); }), mentions("node 'y': mylib.swirl.default is unknown"));
  const Graph transform = one_node(R"("op":"fft_fft","args":[{"ref":"a"},null,0])");
  CHECK_THAT(error_of([&] { to_stablehlo(transform); }), mentions("node 'y") && mentions("needs a static length"));
}

}  // namespace
}  // namespace primref
