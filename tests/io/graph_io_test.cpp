#include <primref/conform/compare.h>
#include <primref/io/safetensors.h>

#include <random>

#include "support/graphs.h"

namespace primref {
namespace {

constexpr std::string_view kInput = R"({"name":"x","dtype":"float32","shape":[4]})";

std::string refusal(std::string_view node) {
  return error_of([&] { graph_of(kInput, node, R"("y")"); });
}

struct TemporaryFolder {
  TemporaryFolder() { std::filesystem::create_directory(path); }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  Path path = std::filesystem::temp_directory_path() / fmt::format("primref-test-{}", std::random_device()());
};

TEST_CASE("a bad node is refused with its place and its cause") {
  CHECK_THAT(refusal(R"({"op":"aten.rleu.default","args":[{"ref":"x"}],"outputs":["y"]})"),
             mentions("did you mean 'aten.relu.default'"));
  CHECK_THAT(refusal(R"({"op":"relu","args":[{"ref":"y"}],"outputs":["y"]})"),
             mentions("nodes[0].args[0].ref: no input or earlier node is named 'y'"));
  CHECK_THAT(refusal(R"({"op":"relu","args":[{"ref":"x"}],"outputs":["x"]})"), mentions("'x' is given to two values"));
  CHECK_THAT(refusal(R"({"op":"relu","args":[3],"outputs":["y"]})"), mentions("'self' must be Tensor, not 3"));
  CHECK_THAT(refusal(R"({"op":"relu","args":[{"ref":"x"}],"kwargs":{"slef":1},"outputs":["y"]})"),
             mentions("no argument 'slef'"));
  CHECK_THAT(refusal(R"({"op":"select.int","args":[{"ref":"x"},1,0],"outputs":["y"]})"),
             mentions("node 'y': select: dim is 1, outside [-1, 1)"));
  CHECK_THAT(refusal(R"({"op":"view","args":[{"ref":"x"},[{"size":"k"}]],"outputs":["y"]})"),
             mentions("binds the symbol 'k'"));
  CHECK_THAT(refusal(R"({"op":"relu","args":[{"ref":"x"}],"outputs":[{"name":"y","dtype":"float32","shape":[5]}]})"),
             mentions("'y' is float32[4], not float32[5]"));
  CHECK_THAT(refusal(R"({"op":"relu","args":[{"ref":"x"}],"outputs":[{"name":"y","dtype":"flaot32"}]})"),
             mentions("did you mean 'float32'"));
  CHECK_THAT(error_of([] { graph_from_json(R"({"format":"primref.graph","version":99})"); }),
             mentions("upgrade primref"));
  CHECK_THAT(error_of([] { graph_from_json(std::string(5000, '[') + std::string(5000, ']')); }), mentions("nested"));
}

TEST_CASE("the verifier refuses a use before its definition") {
  Graph graph = graph_of(
      kInput, R"({"op":"neg","args":[{"ref":"x"}],"outputs":["a"]},{"op":"neg","args":[{"ref":"a"}],"outputs":["y"]})",
      R"("y")");
  std::swap(graph.nodes[0], graph.nodes[1]);
  CHECK_THAT(error_of([&] { verify(graph); }), mentions("node 'y': float32[4] is used before it is defined"));
}

TEST_CASE("a written graph has its defaults and its metadata, and an open slice end is null") {
  const Graph graph = graph_of(
      kInput, R"({"op":"slice.Tensor","args":[{"ref":"x"},0,1,9223372036854775807],"outputs":["y"]})", R"("y")");
  CHECK_THAT(
      to_json(graph),
      mentions(
          R"({"op":"aten.slice.Tensor","args":[{"ref":"x"},0,1,null,1],"outputs":[{"name":"y","dtype":"float32","shape":[3],"offset":1,"alias_of":"x"}]})"));
}

TEST_CASE("the example model gives PyTorch's outputs after a trip through each format") {
  const TemporaryFolder folder;
  const Graph lowered = decompose(load_graph("examples/gin_int32.pt2"));
  const TensorMap inputs = load_tensors("examples/gin_int32.inputs.safetensors");
  const Tensor expected = load_tensors("examples/gin_int32.outputs.safetensors").begin()->second;
  for (const char* name : {"model.json", "MODEL.PT2"}) {
    save_graph(lowered, folder.path / name);
    const Value output = run(load_graph(folder.path / name), {inputs.begin(), inputs.end()})[0];
    CHECK_FALSE(difference(expected, output.tensor(), Tolerance::for_models(DType::float32)));
  }
}

TEST_CASE("weights that share a storage are written once, and still share it") {
  const TemporaryFolder folder;
  Graph graph = graph_of(R"({"name":"w","dtype":"float32","shape":[2,2],"role":"parameter","storage":"s"},
                            {"name":"t","dtype":"float32","shape":[2],"strides":[2],"offset":1,"role":"buffer","storage":"s"})",
                         "", R"("t")");
  graph.inputs[0].weights = graph.inputs[1].weights =
      std::make_shared<Weights>(Weights{16, [] { return *counting({4}).storage(); }});
  CHECK(load_tensors(save_graph(graph, folder.path / "tied.json").back()).size() == 1);
  save_graph(graph, folder.path / "tied.pt2");
  for (const char* name : {"tied.json", "tied.pt2"}) {
    const Graph loaded = load_graph(folder.path / name);
    CHECK(loaded.inputs[0].weights == loaded.inputs[1].weights);
    CHECK(numbers(run(loaded, {})[0]) == Numbers{1, 3});
  }
}

TEST_CASE("the pass reads no weights, and saving holds one storage at a time") {
  const TemporaryFolder folder;
  Graph graph = load_graph("examples/gin_int32.pt2");
  std::vector<std::weak_ptr<std::byte>> fetched;
  size_t storages = 0;
  for (Input& input : graph.inputs) {
    if (!input.weights) continue;
    ++storages;
    const auto load = [&fetched, weights = input.weights] {
      CHECK(llvm::all_of(fetched, [](const auto& earlier) { return earlier.expired(); }));
      Storage storage = weights->load();
      fetched.push_back(storage.data);
      return storage;
    };
    input.weights = std::make_shared<Weights>(Weights{input.weights->bytes, load});
  }
  REQUIRE(storages > 1);
  const Graph lowered = decompose(graph, {.functional = true});
  save_graph(lowered, folder.path / "bare.json", /*with_weights=*/false);
  CHECK(fetched.empty());
  for (const char* name : {"whole.json", "whole.pt2"}) {
    fetched.clear();
    save_graph(lowered, folder.path / name);
    CHECK(fetched.size() == storages);
  }
}

TEST_CASE("a bad target is refused") {
  const auto refusal = [](std::string_view members) {
    return error_of([&] { target_from_json(fmt::format(R"({{"format":"primref.target","version":1,{}}})", members)); });
  };
  CHECK(refusal(R"("ops":["prims"],"comment":"passed over")") == "no error");
  CHECK_THAT(refusal(R"("ops":["aten.gahter"])"),
             mentions("ops[0]: there is no op 'aten.gahter'; did you mean 'aten.gather'"));
  CHECK_THAT(refusal(R"("ops":[],"mask":false)"), mentions("did you mean 'masks'"));
  CHECK_THAT(refusal(R"("ops":[],"index_dtypes":["int16"])"), mentions("int32 or int64"));
}

}  // namespace
}  // namespace primref
