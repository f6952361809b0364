// Lowers a model to prims, and prints it.
#include <primref/decomp/decompose.h>
#include <primref/io/graph_io.h>

int main(int argc, char** argv) try {
  const primref::Graph model = primref::load_graph(argc > 1 ? argv[1] : "model.pt2");
  const primref::Graph lowered = primref::decompose(model, {.functional = true});
  fmt::print("{}", primref::to_text(lowered));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
