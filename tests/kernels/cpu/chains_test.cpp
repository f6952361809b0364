// Chains that run block by block give what their nodes give on the reference.
#include "chain_runs.h"

namespace primref::cpu::testing {
namespace {

using enum DType;

/// The outcome is the reference's, and on one instruction set it has the same bits with any number of threads.
Outcome check_graph(const Graph& graph, const Tensors& inputs, double tolerance = 1e-4) {
  const Outcome expected = outcome_of(graph, reference_backend(), inputs);
  Outcome alone;
  in_each_setting([&](Builder&) {
    const Outcome actual = outcome_of(graph, backend(), inputs);
    if (num_threads() == 1) alone = actual;
    num_threads() == 1 ? compare(expected, actual, tolerance) : compare(alone, actual, 0);
  });
  return alone;
}

Outcome check(const Tensors& inputs, Body body, double tolerance = 1e-4) {
  check_graph(lowered(inputs, body, true), inputs, tolerance);
  return check_graph(lowered(inputs, body), inputs, tolerance);
}

using Chains = std::vector<std::string>;

/// `x0[x1] += x2[x3] * x4`.
Array pass_messages(In x) { return x[0].index_put_(In{x[1]}, x[2].index(In{x[3]}).call("mul.Tensor", {x[4]}), true); }

Tensors graph_inputs(Inputs& in, DType dtype = float32, int64_t edges = 2503) {
  return {in.fractions(dtype, {61, 33}), in.ids(int32, {edges}, 61, Spread::with_negatives),
          in.fractions(dtype, {97, 33}), in.ids(int64, {edges}, 97, Spread::with_negatives),
          in.fractions(dtype, {edges, 1})};
}

Array causal_attention(In x) { return x[0].call("scaled_dot_product_attention", {x[1], x[2], {}, 0.0, true}); }

Tensors attention_inputs(Inputs& in, int64_t length = 101, DType dtype = float32) {
  return {in.fractions(dtype, {1, 2, length, 5}), in.fractions(dtype, {1, 2, length, 5}),
          in.fractions(dtype, {1, 2, length, 5})};
}

TEST_CASE("cpu: a chain scatters its rows in the order of their indices", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, int32})
    CHECK(check(graph_inputs(in, dtype), pass_messages, 0).chains == Chains{"index mul index_put"});
  CHECK(check(graph_inputs(in, bfloat16, 503), pass_messages, 1e-2).chains == Chains{"index mul index_put"});

  Tensors inputs = graph_inputs(in, float32, 503);
  const auto replaces = [](In x) { return x[0].index_put_(In{x[1]}, x[2].index(In{x[3]}).call("neg")); };
  CHECK(check(inputs, replaces, 0).chains == Chains{"index neg index_put"});
  inputs[1] = in.ids(int64, {503}, 40, Spread::skewed);
  for (const char* reduction : {"amax", "amin"}) {
    const auto reduces = [&](In x) {
      const Array rows = x[1].call("unsqueeze", {1}).call("expand", {Ints{503, 33}});
      return x[0].call("scatter_reduce_.two", {0, rows, x[2].index(In{x[3]}), reduction, false});
    };
    CHECK(check(inputs, reduces, 0).chains == Chains{"index scatter_reduce"});
  }
}

TEST_CASE("cpu: a chain scatters rows straight from their table, with a factor for each part", "[cpu]") {
  Inputs in;
  const auto factors_first = [](In x) {
    return x[0].index_put_(In{x[1]}, x[4].call("mul.Tensor", {x[2].index(In{x[3]})}), true);
  };
  const auto unscaled = [](In x) { return x[0].index_put_(In{x[1]}, x[2].index(In{x[3]}), true); };
  const auto strided = [](In x) {
    const Array table = x[2].call("repeat", {Ints{2, 1, 1}}).index({Slice({}, {}, 2)});
    const Array factors = x[4].call("transpose.int", {0, 1}).call("contiguous").call("transpose.int", {0, 1});
    return pass_messages({x[0], x[1], table, x[3], factors});
  };
  for (const auto& [parts, each] : {std::pair(1, 64), std::pair(4, 16), std::pair(8, 4), std::pair(3, 23)}) {
    Tensors inputs{in.fractions(float32, {31, parts, each}), in.ids(int64, {301}, 31, Spread::with_negatives),
                   in.fractions(float32, {41, parts, each}), in.ids(int32, {301}, 41, Spread::with_negatives),
                   in.fractions(float32, {301, parts, 1})};
    for (const Body body : {Body(pass_messages), Body(factors_first), Body(unscaled), Body(strided)}) {
      CHECK(joined(check_graph(lowered(inputs, body), inputs, 0).chains).ends_with("index_put"));
    }
    inputs[4] = in.fractions(float32, {parts, 1});
    check_graph(lowered(inputs, pass_messages), inputs, 0);
    inputs[4] = in.whole_numbers(int32, {301, parts, 1});
    check_graph(lowered(inputs, pass_messages), inputs, 0);
  }
}

TEST_CASE("cpu: a chain multiplies and reduces the rows that it scatters", "[cpu]") {
  Inputs in;
  Tensors inputs = graph_inputs(in, float32, 311);
  inputs[4] = in.fractions(float32, {66, 33});
  const auto layer = [](In x) {
    const Array pair = x[2].index(In{x[3]}).call("unsqueeze", {1}).call("mul.Tensor", {x[2].index({Slice(0, 2)})});
    const Array messages = pair.call("flatten.using_ints", {1}).call("mm", {x[4]}).call("softmax.int", {1});
    return x[0].index_put_(In{x[1]}, messages, true);
  };
  CHECK(check(inputs, layer).chains == Chains{"index mul mm amax sub exp sum div index_put"});
}

TEST_CASE("cpu: a chain that scatters copies few rows of a wide operand at a time", "[cpu]") {
  Inputs in;
  const Tensors inputs{in.whole_numbers(float32, {7}), in.ids(int32, {640}, 7), in.whole_numbers(float32, {640, 256})};
  const auto totals = [](In x) { return x[0].index_put_(In{x[1]}, x[2].call("sum.dim_IntList", {Ints{1}}), true); };
  const Outcome outcome = check(inputs, totals, 0);
  CHECK(outcome.chains == Chains{"sum index_put"});
  CHECK(outcome.largest_scratch < 8 * kSmallBlock);
}

TEST_CASE("cpu: the sign of a scattered zero doesn't depend on the number of threads", "[cpu]") {
  Inputs in;
  const Tensors inputs{in.fractions(float32, {256}), in.ids(int32, {256}, 256),
                       in.b("tril", {in.mask({256, 150}, 0.9)}), in.b("full", {Ints{256, 150}, -0.0})};
  const auto signs = [](In x) {
    const Array largest = x[3].call("masked_fill.Scalar", {x[2].call("logical_not"), 0.0}).call("amax", {Ints{1}});
    return x[0].index_put_(In{x[1]}, largest).call("reciprocal");
  };
  const Graph graph = lowered(inputs, signs);
  Outcome alone;
  in_each_setting([&](Builder&) {
    const Outcome actual = outcome_of(graph, backend(), inputs, {true, 4 * kSmallBlock});
    if (num_threads() == 1) alone = actual;
    compare(alone, actual, 0);
  });
  CHECK(alone.chains == Chains{"bitwise_not where amax index_put"});
}

TEST_CASE("cpu: a chain sums and compares bags of gathered rows", "[cpu]") {
  Inputs in;
  for (const DType dtype : {float32, float16}) {
    const Tensors inputs{in.whole_numbers(dtype, {97, 70}), in.ids(int32, {53, 2, 7}, 97, Spread::with_negatives)};
    for (const char* fold : {"sum.dim_IntList", "amax"}) {
      const auto bags = [&](In x) { return x[0].index({x[1].index({Slice(), 1})}).call(fold, {Ints{1}}).call("neg"); };
      CHECK(check(inputs, bags, 0).chains.size() == 1);
    }
  }
}

/// `x0[x1] += ` the softmax of `x2[x3]` over the rows that share a destination.
Array share_out(In x) {
  const Array scores = x[2].index(In{x[3]}).call("neg").call("exp");
  const Array totals = x[0].call("zeros_like").index_put_(In{x[1]}, scores, true);
  return x[0].index_put_(In{x[1]}, scores.call("div.Tensor", {totals.index(In{x[1]})}), true);
}

TEST_CASE("cpu: chains compute a large value anew rather than store it", "[cpu]") {
  Inputs in;
  Tensors inputs = graph_inputs(in);
  const int64_t scores_bytes = 2503 * 33 * 4;
  const Outcome outcome = check(inputs, share_out);
  CHECK(outcome.chains == Chains{"index neg exp index_put", "index neg exp index div index_put"});
  CHECK(outcome.largest_result < scores_bytes / 8);

  const auto needs_all_rows = [](In x) {
    const Array scores = x[2].index(In{x[3]}).call("exp");
    return scores.call("sub.Tensor", {scores.call("amax", {Ints{0}})}).call("amin", {Ints{1}});
  };
  CHECK(check(inputs, needs_all_rows).chains == Chains{"index exp", "sub amin"});

  Elements(inputs[3]).set(Ints{2500}, int64_t{97});
  CHECK_THAT(check(inputs, share_out).error, mentions("indices[0][2500] is 97"));
}

TEST_CASE("cpu: a chain refuses as its nodes do, and has then written nothing", "[cpu]") {
  Inputs in;
  for (const size_t wrong : {1, 3}) {
    Tensors inputs = graph_inputs(in);
    Elements(inputs[wrong]).set(Ints{2500}, int64_t{97});
    CHECK_THAT(check(inputs, pass_messages, 0).error, mentions("indices[0][2500] is 97"));
  }
  Tensors inputs = graph_inputs(in, int32, 503);
  Elements(inputs[3]).set(Ints{500}, int64_t{-98});
  // The gather must refuse before the division does and before the write, although its chain ends later.
  const auto divides_between = [](In x) {
    const Array rows = x[2].index(In{x[3]});
    const Array one = x[4].call("floor_divide", {x[4]}).call("amax");
    return rows.call("mul.Tensor", {one});
  };
  CHECK_THAT(check(inputs, divides_between, 0).error, mentions("is -98"));
  const auto writes_between = [](In x) {
    const Array rows = x[2].index(In{x[3]});
    x[0].call("zero_");
    return rows.call("neg");
  };
  CHECK_THAT(check(inputs, writes_between, 0).error, mentions("is -98"));
}

TEST_CASE("cpu: a node doesn't wait for its chain beyond a write to what it reads", "[cpu]") {
  Inputs in;
  const Tensors inputs = graph_inputs(in, float32, 503);
  const auto overwrites = [](In x) {
    const Array rows = x[2].index(In{x[3]});
    x[2].call("neg_");
    return rows.call("mul.Tensor", {x[4]}).call("abs");
  };
  CHECK(check(inputs, overwrites, 0).chains == Chains{"mul abs"});
  const auto feeds_itself = [](In x) { return x[2].index_put_(In{x[1]}, x[2].index(In{x[3]}).call("neg"), true); };
  CHECK(check(inputs, feeds_itself, 0).chains == Chains{"neg index_put"});
}

TEST_CASE("cpu: attention stores no scores and no mask, whether it is lowered or not", "[cpu]") {
  Inputs in;
  const Tensors inputs = attention_inputs(in);
  const int64_t one_operand = inputs[0].numel().value() * 4;
  const auto twice = [](In x) { return causal_attention({causal_attention(x), x[1], x[2]}); };
  CHECK(check(inputs, twice).largest_result == one_operand);
  check(attention_inputs(in, 70, bfloat16), causal_attention, 2e-2);

  const Size length = Size::symbol("n", {0, 1000});
  const Shape shape{1, 2, length, 5};
  const Graph graph = traced({{"q", float32, shape}, {"k", float32, shape}, {"v", float32, shape}}, causal_attention);
  CHECK(check_graph(decompose(graph), inputs).largest_result == one_operand);
  check_graph(graph, inputs);
  CHECK(outcome_of(decompose(graph), backend(), inputs, {.is_on = false}).largest_result >= 2 * 101 * 101 * 4);
}

TEST_CASE("cpu: masked columns are skipped only where that changes nothing", "[cpu]") {
  Inputs in;
  Tensors inputs = attention_inputs(in);
  Elements(inputs[2]).set(Ints{0, 1, 100, 3}, HUGE_VAL);
  Elements(inputs[0]).set(Ints{0, 0, 7, 0}, std::nan(""));
  check(inputs, causal_attention);

  Tensor flags = in.mask({40, 150}, 0.8);
  in.b("zero_", {slice(in.b, flags, 1, 45, 150)});
  Elements(flags).set(Ints{30, 149}, true);
  for (const double filler : {0.0, 2.0}) {
    for (const char* fold : {"sum.dim_IntList", "amin"}) {
      const auto masks = [&](In x) {
        const Array kept = x[0].call("neg").call("masked_fill.Scalar", {x[1].call("logical_not"), filler});
        return kept.call("mul.Tensor", {kept}).call(fold, {Ints{1}});
      };
      CHECK(check({in.whole_numbers(float32, {40, 150}), flags}, masks, 0).chains.size() == 1);
    }
  }
}

TEST_CASE("cpu: a mask serves several matrices only if it is the same for all", "[cpu]") {
  Inputs in;
  const auto masks = [](In x) {
    const Array scores = x[0].call("matmul", {x[1]});
    return x[2].call("where.self", {scores, x[3]}).call("amax", {Ints{2}});
  };
  const auto masks_where_true = [](In x) {
    return x[0]
        .call("matmul", {x[1]})
        .call("masked_fill.Scalar", {x[2].call("logical_not"), 0})
        .call("sum.dim_IntList", {Ints{2}});
  };
  for (const Ints& shape : {Ints{61, 300}, Ints{3, 61, 300}}) {
    for (const int64_t diagonal : {-5, 70, 280}) {
      Tensor flags = in.b("tril", {in.b("full", {shape, true}), diagonal});
      // These make one band wide, and one ragged.
      Elements(flags).set(shape.size() == 2 ? Ints{30, 3} : Ints{1, 30, 3}, false);
      Elements(flags).set(shape.size() == 2 ? Ints{5, 140} : Ints{2, 5, 140}, true);
      const Tensors inputs{in.whole_numbers(float32, {3, 61, 4}), in.whole_numbers(float32, {3, 4, 300}), flags,
                           in.whole_numbers(float32, {3, 61, 1})};
      for (const Body body : {Body(masks), Body(masks_where_true)})
        CHECK(joined(check_graph(lowered(inputs, body), inputs, 0).chains).find("bmm") != std::string::npos);
    }
  }
}

TEST_CASE("cpu: chains form over sizes that depend on data", "[cpu]") {
  Inputs in;
  const auto keeps_some = [](In x) {
    const Array kept = x[4].index({Slice(), 0}).call("gt.Scalar", {x[0].value().dtype() == float32 ? 0 : 9});
    return x[0].index_put_(In{x[1].index({kept})}, x[2].index(In{x[3].index({kept})}).call("neg"), true);
  };
  CHECK(check(graph_inputs(in, float32, 503), keeps_some, 0).chains == Chains{"index neg index_put"});
  // None is kept.
  CHECK(check(graph_inputs(in, int32, 503), keeps_some, 0).chains.empty());
}

}  // namespace
}  // namespace primref::cpu::testing
