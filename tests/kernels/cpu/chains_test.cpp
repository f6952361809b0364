// Chains that run block by block give what their nodes give on the reference.
#include <primref/conform/compare.h>

#include <random>

#include "harness.h"
#include "support/graphs.h"

namespace primref::cpu::testing {
namespace {

using enum DType;
using In = llvm::ArrayRef<Array>;
using Body = llvm::function_ref<Array(In)>;

constexpr int64_t kSmallBlock = 1024;

struct Outcome {
  /// The output, and then the inputs as the run has left them.
  Tensors tensors;
  std::string error;
  /// The ops of each chain, without its views.
  std::vector<std::string> chains;
  int64_t largest_result = 0;
  int64_t largest_scratch = 0;
};

Graph lowered(const Tensors& inputs, Body body, bool functional = false) {
  std::vector<TracedInput> declared;
  for (const Tensor& input : inputs)
    declared.push_back({fmt::format("x{}", declared.size()), input.dtype(), input.shape()});
  return decompose(traced(declared, body), {.functional = functional});
}

Outcome outcome_of(const Graph& graph, Backend& on, const Tensors& inputs, Fusion fusion = {true, kSmallBlock}) {
  EagerBuilder b(reference_backend());
  Outcome outcome;
  Arguments arguments;
  for (size_t i = 0; i < inputs.size(); ++i)
    arguments[graph.inputs[i].name] = outcome.tensors.emplace_back(clone(b, inputs[i]));
  Executor executor(graph, on);
  executor.fusion = fusion;
  executor.profiler = [&](const Cost& cost) {
    outcome.largest_result = std::max(outcome.largest_result, cost.result_bytes);
    outcome.largest_scratch = std::max(outcome.largest_scratch, cost.scratch_bytes);
    const auto steps =
        llvm::make_filter_range(cost.nodes, [](const Node* node) { return node->op->kind != OpKind::view; });
    if (cost.nodes.size() > 1)
      outcome.chains.push_back(joined(steps, " ", [](const Node* node) { return node->op->family(); }));
  };
  try {
    outcome.tensors.insert(outcome.tensors.begin(), executor.run(arguments).front().tensor());
  } catch (const Error& error) {
    outcome.error = error.what();
  }
  return outcome;
}

void compare(const Outcome& wanted, const Outcome& actual, double within) {
  REQUIRE(actual.error == wanted.error);
  for (const auto& [a, b] : llvm::zip(wanted.tensors, actual.tensors)) {
    CHECK(has_strides(b, a.strides()));
    CHECK(difference(a, b, {within, within}).value_or("") == "");
  }
}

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

int program_count() {
  const char* wanted = std::getenv("PRIMREF_PROGRAMS");
  return wanted != nullptr ? std::stoi(wanted) : 40;
}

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
