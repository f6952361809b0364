// Lowers `relu` by a rule of your own, for a backend that has `where` but no `maximum`.
#include <primref/decomp/decompose.h>
#include <primref/io/graph_io.h>
#include <primref/prims/prims.h>

using primref::Builder;
using primref::Tensor;

Tensor relu(Builder& b, const Tensor& x) { return where(b, lt(b, x, 0), 0, x); }

int main(int argc, char** argv) try {
  primref::DecomposeOptions options{.rules = {{"aten.relu.default", relu}}};
  options.target.remove("maximum");
  fmt::print("{}", to_text(decompose(primref::load_graph(argc > 1 ? argv[1] : "model.pt2"), options)));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
