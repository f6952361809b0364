// A compiler without exceptions fits a model to its chip, with a rule of its own for `relu`, and walks the result.
#include <primref/pass.h>

#include <cstdio>

namespace pass = primref::pass;
using pass::Value;

/// `where(x < 0, 0, x)`.
pass::Result<std::vector<Value>> relu(const pass::Emit& emit, const std::vector<Value>& args) {
  auto is_negative = emit("aten.lt.Scalar", {args[0], Value::integer(0)});
  if (!is_negative) return is_negative;
  auto zeros = emit("aten.zeros_like", {args[0]});
  if (!zeros) return zeros;
  return emit("aten.where.self", {is_negative->front(), zeros->front(), args[0]});
}

int report(const pass::Error& error) {
  std::fprintf(stderr, "%s\n", error.message.c_str());
  return 1;
}

int main(int argc, char** argv) {
  const auto model = pass::Graph::load(argc > 1 ? argv[1] : "model.pt2");
  if (!model) return report(model.error());

  pass::Options options;
  options.target = "accelerator";
  options.rules["aten.relu.default"] = relu;
  const auto lowered = model->decompose(options);
  if (!lowered) return report(lowered.error());

  const auto program = lowered->program();
  if (!program) return report(program.error());
  for (const pass::Node& node : program->nodes) {
    for (const Value& result : node.results) std::printf("%s: %s = ", result.text.c_str(), result.dtype.c_str());
    std::printf("%s\n", node.op.c_str());
  }
}
